"""Applies overrides to a recipe, checks its values, and turns it to and from its stored form."""

import ast
import copy
import dataclasses
import re
import typing
from collections.abc import Collection, Mapping
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict, FrozenConfigDict

from jaxaudio.augment import catalogue
from jaxaudio.errors import UserError, raise_all
from jaxaudio.run import augmentation, recipes, schema
from jaxaudio.run.networks import AUTOENCODER, BUILT_IN

_GIVEN = ("sample_rate", "num_classes", "form", "name", "parent")  # Fields that are not options.


def load(recipe: str | ConfigDict, overrides: Mapping[str, Any] | None = None) -> FrozenConfigDict:
    """Returns a built-in recipe, the one in a `.py` file, or the given one, with keys overridden.

    Overrides are by dotted key, and may be given as text, as on the command line.
    """
    given = recipes.find(recipe) if isinstance(recipe, str) else recipes.adopt(recipe, "The config")
    return _checked(_changed(given, overrides or {}), {})


def change(base: ConfigDict, overrides: Mapping[str, Any]) -> FrozenConfigDict:
    """Returns a copy whose changes are checked. A dictionary replaces a whole section."""
    return _checked(_changed(base, overrides), flatten(base.to_dict()))


def as_stored(config: ConfigDict) -> dict[str, Any]:
    """Returns what a manifest keeps of a config."""
    return completed(config.to_dict())


def completed(values: dict[str, Any]) -> dict[str, Any]:
    """Returns a config's values with defaults for those that are unset or came in a later release.

    Callbacks are left out, since they change no result.
    """
    flat = flatten(values)
    flat |= {name: key.default for name, key in schema.KEYS.items() if flat.get(name) is None}
    del flat["train.callbacks"]
    return unflatten_dict(flat, sep=".")


def _changed(base: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    config = copy.deepcopy(ConfigDict(base))
    # Names first, since they decide which other keys there are.
    for key, value in sorted(overrides.items(), key=lambda item: not item[0].endswith(".name")):
        if match := re.fullmatch(r"augment\.(\w+)\.\w+", key):
            _define(config, [match[1]])
        _override(config, key, recipes.as_named(key, value))
    for name, own in schema.KEYS.items():
        if config[name] is None:
            config.update_from_flattened_dict({name: own.default})
    _define(config, augmentation.names(f"{config.augment.expand},{config.augment.online}"))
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
    raise_all([*schema.problems(judged, values)])
    return FrozenConfigDict(config)


def _define(config: ConfigDict, used: Collection[str]) -> None:
    for name in {*used} & catalogue.SECTIONS.keys() - {*config.augment}:
        config.augment[name] = ConfigDict(catalogue.SECTIONS[name])


def restore(stored: dict[str, Any]) -> FrozenConfigDict:
    """Returns a manifest's config. To build any of it, go through `own_code.stored_config`."""
    return change(recipes.filled(FrozenConfigDict(completed(stored))), {})


def flatten(config: dict[str, Any]) -> dict[str, Any]:
    """Returns a nested dictionary's values by dotted key."""
    return flatten_dict(config, sep=".")


def _options(config: ConfigDict, section: str) -> dict[str, type] | None:
    """Returns the options of a built-in front end or model, with their types."""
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
        for name in augmentation.known(config)
        for option, kind in catalogue.COMMON.items()
    }
    whole = isinstance(value, dict) and re.fullmatch(recipes.PART, key)
    if not whole and key not in known | options:
        raise UserError(recipes.no_such_key(key, known | options))
    section = config[parent] if parent else config
    if whole:
        section[leaf] = ConfigDict(value)
        return
    kind = section.get_type(leaf) if key in known else options[key]
    kind = str if kind is object else kind  # Any object has been given a name by now.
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
