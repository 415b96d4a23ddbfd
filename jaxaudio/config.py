"""Finds a recipe, applies overrides to it, and checks its values."""

import ast
import difflib
import importlib
import math
import pkgutil
import re
import runpy
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict, FrozenConfigDict

from jaxaudio import configs
from jaxaudio.configs import thesis_raw
from jaxaudio.errors import UserError, raise_all

# Inclusive. The upper ends are far beyond real use; they turn a typo into a quick refusal.
_RANGES = {
    "num_seeds": (1, 10_000),
    "data.clip_seconds": (1e-4, 3600),
    "data.sample_rate": (1, 2_000_000),
    "data.num_folds": (2, 1000),
    "data.validation_fraction": (0, 0.5),
    "frontend.n_fft": (2, 2**16),
    "frontend.hop": (1, 2**16),
    "frontend.bands": (1, 4096),
    "model.depth": (1, 100),
    "model.pool": (1, 4096),
    "model.unpooled": (0, 100),
    "train.epochs": (1, 100_000),
    "train.batch_size": (1, 1_000_000),
    "train.learning_rate": (0, math.inf),
}


def load(name: str, overrides: Mapping[str, Any] | None = None) -> FrozenConfigDict:
    """Returns a built-in recipe, or the one in a `.py` file, with dotted keys overridden.

    Overrides may be given as text, as on the command line.
    """
    config = _recipe(name)
    for key, value in (overrides or {}).items():
        _override(config, key, value)
    values = flatten(config.to_dict())
    raise_all(
        [
            f"config.{key} is {value}. Set it between {low} and {high}."
            for key, (low, high) in _RANGES.items()
            if (value := values.get(key)) is not None and not low <= value <= high
        ]
    )
    return FrozenConfigDict(config)


def flatten(config: dict[str, Any]) -> dict[str, Any]:
    """A nested dictionary's values by dotted key."""
    return flatten_dict(config, sep=".")


def _recipe(name: str) -> ConfigDict:
    if name.endswith(".py"):
        return _from_file(Path(name))
    known = [module.name for module in pkgutil.iter_modules(configs.__path__)]
    if name not in known:
        raise UserError(f"There is no config {name!r}. Use {', '.join(known)} or a .py file.")
    return importlib.import_module(f"{configs.__name__}.{name}").get_config()


def _from_file(path: Path) -> ConfigDict:
    if not path.is_file():
        raise UserError(f"The config file {path} does not exist. Check the path.")
    sys.path.append(str(path.resolve().parent))  # So that it can name a model beside it.
    try:
        config = runpy.run_path(str(path))["get_config"]()
        keys = _fixed_keys(config)
    except Exception as error:
        raise UserError(
            f"{path} failed with {error!r}. Its get_config() must return a ConfigDict."
        ) from error
    known = _fixed_keys(thesis_raw.get_config())
    problems = [f"{path}: {_no_such_key(key, known)}" for key in keys if key not in known]
    if missing := [key for key in known if key not in keys]:
        problems.append(f"{path} lacks config.{missing[0]}. Start from one in jaxaudio.configs.")
    raise_all(problems)
    return config


def _fixed_keys(config: ConfigDict) -> list[str]:
    """All keys but the options of the front end and the model, which those check themselves."""
    return [k for k in flatten(config.to_dict()) if not re.match(r"(frontend|model)\.(?!name$)", k)]


def _no_such_key(key: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(key, known, n=1)
    hint = f"Did you mean config.{close[0]}?" if close else f"Use one of: {', '.join(known)}."
    return f"There is no key config.{key}. {hint}"


def _override(config: ConfigDict, key: str, value: Any) -> None:
    if key not in (known := flatten(config.to_dict())):
        raise UserError(_no_such_key(key, known))
    parent, _, leaf = key.rpartition(".")
    section = config[parent] if parent else config
    kind = section.get_type(leaf)
    try:
        section[leaf] = _parse(value, kind) if isinstance(value, str) else value
    except (ValueError, TypeError, SyntaxError, KeyError) as error:
        raise UserError(
            f"config.{key} cannot be {value!r}. Give a value of type {kind.__name__}."
        ) from error


def _parse(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "false": False}[text.lower()]
    return kind(text) if kind in (int, float, str) else ast.literal_eval(text)
