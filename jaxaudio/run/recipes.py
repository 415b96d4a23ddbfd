"""Finds a recipe, built in or the user's own, and gives it a form that can be stored."""

import difflib
import importlib
import pkgutil
import re
import sys
import types
from collections.abc import Collection
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxaudio import configs
from jaxaudio.errors import UserError, raise_all
from jaxaudio.run import names, schema

PART = r"(frontend|model|augment\.\w+)"  # The sections whose keys depend on what they name.


def run_file(path: Path) -> dict[str, Any]:
    """Returns what a user's Python file defines. It may import, and name, the modules beside it."""
    if not path.is_file():
        raise UserError(f"The file {path} does not exist. Check the path.")
    sys.path.append(str(path.resolve().parent))
    module = types.ModuleType(path.stem)
    module.__file__ = str(path)
    # If importing its name finds this very file, its classes can be stored by name.
    found = PathFinder.find_spec(path.stem)
    is_found = found and found.origin and path.samefile(found.origin)
    if not is_found or path.stem in sys.stdlib_module_names:
        module.__name__ = f"<{path.stem}>"
    sys.modules[module.__name__] = module
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return vars(module)
    except Exception as error:
        del sys.modules[module.__name__]
        raise UserError(f"{path} failed with {error!r}. Correct it.") from error


def find(name: str) -> ConfigDict:
    """Returns the built-in recipe of that name, or the one in that `.py` file."""
    if name.endswith(".py"):
        return _from_file(Path(name))
    known = [module.name for module in pkgutil.iter_modules(configs.__path__)]
    if name not in known:
        raise UserError(f"There is no config {name!r}. Use {', '.join(known)} or a .py file.")
    return importlib.import_module(f"{configs.__name__}.{name}").get_config()


def _from_file(path: Path) -> ConfigDict:
    defined = run_file(path)
    try:
        config = defined["get_config"]()
        config.to_dict()
    except Exception as error:
        raise UserError(
            f"{path} failed with {error!r}. Its get_config() must return a ConfigDict."
        ) from error
    return adopt(config, str(path))


def adopt(given: ConfigDict, where: str) -> ConfigDict:
    """Returns a user's config with names for its objects, and defaults for the keys it lacks."""
    config = ConfigDict(given)
    known = [*schema.KEYS, "frontend.name", "model.name"]
    keys = _fixed_keys(config)
    problems = [f"{where}: {no_such_key(key, known)}" for key in keys if key not in known]
    if missing := [key for key in known if key not in keys and key not in schema.KEYS]:
        problems.append(f"{where} lacks config.{missing[0]}. Start from one in jaxaudio.configs.")
    raise_all(problems)
    return filled(_with_names(config, ""))


def _with_names(section: ConfigDict, prefix: str) -> ConfigDict:
    named = ConfigDict()
    for key, value in section.items():
        if isinstance(value, ConfigDict):
            named[key] = _with_names(value, f"{prefix}{key}.")
        elif value is None:  # It keeps its type, for an override.
            named[key] = placeholder(section.get_type(key))
        else:
            named[key] = as_named(prefix + key, value)
    return named


def as_named(key: str, value: Any) -> Any:
    """Returns a value as it can be stored: an object becomes its name."""
    if isinstance(value, dict | ConfigDict):
        return {name: as_named(f"{key}.{name}", own) for name, own in value.items()}
    if key == "train.callbacks" and isinstance(value, list | tuple):
        return ",".join(as_named(key, own) for own in value)
    if isinstance(value, np.generic):
        return value.item()
    if names.is_plain(value):
        return value
    is_option = key not in schema.KEYS and not key.endswith((".name", ".function"))
    return names.OBJECT * is_option + names.name_of(value)


def filled(given: ConfigDict) -> ConfigDict:
    """Returns a copy with all the keys of the schema, each of its own type."""
    config = schema.defaults()
    for name, value in ConfigDict(given).items():
        if name not in config:
            config[name] = value
        elif not isinstance(value, ConfigDict):
            _set(config, name, value, name)
        else:
            for leaf, own in value.items():
                _set(config[name], leaf, own, f"{name}.{leaf}")
    return config


def _set(section: ConfigDict, leaf: str, value: Any, key: str) -> None:
    try:
        section[leaf] = value
    except TypeError as error:
        kind = section.get_type(leaf).__name__
        raise UserError(
            f"config.{key} cannot be {value!r}. Give a value of type {kind}."
        ) from error


def _fixed_keys(config: ConfigDict) -> list[str]:
    """Returns all keys but the options of a front end, model or augmentation."""
    return [
        key
        for key in flatten_dict(config.to_dict(), sep=".")
        if not re.match(rf"{PART}\.(?!name$)", key)
    ]


def no_such_key(key: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(key, known, n=1)
    hint = f"Did you mean config.{close[0]}?" if close else f"Use one of: {', '.join(known)}."
    return f"There is no key config.{key}. {hint}"
