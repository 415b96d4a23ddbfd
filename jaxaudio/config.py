"""Finds a recipe, applies overrides to it, and checks its values."""

import ast
import copy
import dataclasses
import difflib
import importlib
import pkgutil
import re
import runpy
import sys
import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict, FrozenConfigDict

from jaxaudio import configs, limits
from jaxaudio.augment import catalogue, policy
from jaxaudio.configs import thesis_raw
from jaxaudio.errors import UserError, raise_all
from jaxaudio.models import AUTOENCODER, BUILT_IN

_PART = r"(frontend|model|augment\.\w+)"
_GIVEN = ("sample_rate", "num_classes", "form", "name", "parent")  # Fields that are not options.


def load(name: str, overrides: Mapping[str, Any] | None = None) -> FrozenConfigDict:
    """Returns a built-in recipe, or the one in a `.py` file, with dotted keys overridden.

    Overrides may be given as text, as on the command line.
    """
    return _checked(_changed(_recipe(name), overrides or {}), {})


def change(base: ConfigDict, overrides: Mapping[str, Any]) -> FrozenConfigDict:
    """Returns a copy whose changes are checked. A dictionary replaces a whole section."""
    return _checked(_changed(base, overrides), flatten(base.to_dict()))


def _changed(base: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    config = copy.deepcopy(ConfigDict(base))
    # Names first, since they decide which other keys there are.
    for key, value in sorted(overrides.items(), key=lambda item: not item[0].endswith(".name")):
        if match := re.fullmatch(r"augment\.(\w+)\.\w+", key):
            _define(config, [match[1]])
        _override(config, key, value)
    _define(config, policy.names(f"{config.augment.expand},{config.augment.online}"))
    return config


def _checked(config: ConfigDict, before: Mapping[str, Any]) -> FrozenConfigDict:
    """Refuses values that are out of range, but not those that it had `before`."""
    values = flatten(config.to_dict())
    # A front end or model of the user's own may mean anything by its keys.
    own = tuple(
        f"{s}." for s in BUILT_IN if config[s].get("name") not in [*BUILT_IN[s], AUTOENCODER]
    )
    new = {key: value for key, value in values.items() if repr(value) != repr(before.get(key))}
    judged = {key: value for key, value in new.items() if not key.startswith(own)}
    raise_all([*limits.problems(judged, values)])
    return FrozenConfigDict(config)


def _define(config: ConfigDict, names: Collection[str]) -> None:
    for name in {*names} & catalogue.SECTIONS.keys() - {*config.augment}:
        config.augment[name] = ConfigDict(catalogue.SECTIONS[name])


def restore(stored: dict[str, Any]) -> FrozenConfigDict:
    """Returns a manifest's config. To build any of it, go through `own_code.stored_config`."""
    return change(_with_unset_keys(ConfigDict(FrozenConfigDict(stored))), {})


def flatten(config: dict[str, Any]) -> dict[str, Any]:
    """A nested dictionary's values by dotted key."""
    return flatten_dict(config, sep=".")


def run_file(path: Path) -> dict[str, Any]:
    """What a user's Python file defines. It may import, and name, the modules beside it."""
    if not path.is_file():
        raise UserError(f"The file {path} does not exist. Check the path.")
    sys.path.append(str(path.resolve().parent))
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        raise UserError(f"{path} failed with {error!r}. Correct it.") from error


def _recipe(name: str) -> ConfigDict:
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
        keys = _fixed_keys(config)
    except Exception as error:
        raise UserError(
            f"{path} failed with {error!r}. Its get_config() must return a ConfigDict."
        ) from error
    base = thesis_raw.get_config()
    known, defaults = _fixed_keys(base), flatten(base.to_dict())
    problems = [f"{path}: {_no_such_key(key, known)}" for key in keys if key not in known]
    if missing := [key for key in known if key not in keys and defaults[key] is not None]:
        problems.append(f"{path} lacks config.{missing[0]}. Start from one in jaxaudio.configs.")
    raise_all(problems)
    return _with_unset_keys(config)


def _with_unset_keys(config: ConfigDict) -> ConfigDict:
    base = thesis_raw.get_config()
    for key in _fixed_keys(base):
        section, _, leaf = key.rpartition(".")
        if section and leaf not in config[section]:
            config[section][leaf] = base[section].get_ref(leaf)
    return config


def _fixed_keys(config: ConfigDict) -> list[str]:
    """All keys but the options of a front end, model or augmentation, which checks its own."""
    return [key for key in flatten(config.to_dict()) if not re.match(rf"{_PART}\.(?!name$)", key)]


def _no_such_key(key: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(key, known, n=1)
    hint = f"Did you mean config.{close[0]}?" if close else f"Use one of: {', '.join(known)}."
    return f"There is no key config.{key}. {hint}"


def _options(config: ConfigDict, section: str) -> dict[str, type] | None:
    """The options of the section's front end or model, with their types, if that is built in."""
    module = BUILT_IN.get(section, {}).get(config[section].get("name"))
    if module is None:
        return None
    fields = dataclasses.fields(module)  # type: ignore[arg-type]
    # Of `tuple[int, ...] | None`, just `tuple`.
    kinds: dict[str, Any] = {
        field.name: (*typing.get_args(field.type), field.type)[0] for field in fields
    }
    return {
        name: typing.get_origin(kind) or kind for name, kind in kinds.items() if name not in _GIVEN
    }


def _override(config: ConfigDict, key: str, value: Any) -> None:
    parent, _, leaf = key.rpartition(".")
    known = flatten(config.to_dict())
    options = {
        f"{s}.{k}": kind for s in BUILT_IN for k, kind in (_options(config, s) or {}).items()
    }
    options |= {
        f"augment.{name}.{option}": kind
        for name in policy.known(config)
        for option, kind in catalogue.COMMON.items()
    }
    whole = isinstance(value, dict) and re.fullmatch(_PART, key)
    if not whole and key not in known | options:
        raise UserError(_no_such_key(key, known | options))
    section = config[parent] if parent else config
    if whole:
        section[leaf] = ConfigDict(value)
        return
    kind = section.get_type(leaf) if key in known else options[key]
    try:
        section[leaf] = _parse(value, kind) if isinstance(value, str) else value
    except (ValueError, TypeError, SyntaxError, KeyError, OverflowError) as error:
        raise UserError(
            f"config.{key} cannot be {value!r}. Give a value of type {kind.__name__}."
        ) from error
    if leaf == "name" and value != known[key] and (takes := _options(config, parent)) is not None:
        for option in {*section} - {*takes, "name"}:  # Those of the one before.
            del section[option]


def _parse(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "false": False}[text.lower()]
    if kind is tuple:  # With or without brackets, and 4 is (4,).
        return tuple(ast.literal_eval(f"[{text.strip(' ()[]')}]"))
    return kind(text) if kind in (int, float, str) else ast.literal_eval(text)
