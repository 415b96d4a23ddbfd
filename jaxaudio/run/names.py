"""Gives names to the objects in a config, so that it can be stored, and finds them again."""

import contextlib
import pkgutil
import re
from collections.abc import Mapping
from typing import Any

from jaxaudio.errors import UserError
from jaxaudio.storage import code

OBJECT = "@"  # Marks an option that is an object's name, and not just text.
_NAMELESS = "unnamed:"
_nameless: dict[str, Any] = {}


def is_plain(value: Any) -> bool:
    """Says whether JSON can hold a value."""
    if type(value) in (tuple, list):
        return all(map(is_plain, value))
    return value is None or isinstance(value, str | int | float)


def name_of(thing: Any) -> str:
    """Returns `module:attribute` if that finds the object, or else a name for this process only."""
    name = f"{getattr(thing, '__module__', None)}:{getattr(thing, '__qualname__', None)}"
    with contextlib.suppress(ImportError, AttributeError, ValueError):
        if pkgutil.resolve_name(name) is thing:
            return name
    kind = re.sub(r"\W", "", getattr(thing, "__name__", type(thing).__name__))
    name = f"{_NAMELESS}{kind}_{code.describe(thing)[:12]}"
    _nameless[name] = thing
    return name


def resolve(name: str, key: str) -> Any:
    """Returns the object of that name. `key` says where the config has it, for a message."""
    if name in _nameless:
        return _nameless[name]
    if name.startswith(_NAMELESS):
        raise UserError(
            f"config.{key} was an object that cannot be imported. To use a run in another process, "
            "define its code at the top level of a module."
        )
    try:
        if not re.search(r"[.:]", name):
            raise ValueError("there is none of that name")
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot build config.{key}={name!r}: {error}. Give a built-in name, or your own as "
            "module:name."
        ) from error


def resolve_options(options: Mapping[str, Any], section: str) -> dict[str, Any]:
    """Returns a section's options, with objects in place of the names that stand for them."""
    return {
        key: resolve(value[1:], f"{section}.{key}") if stands_for_object(value) else value
        for key, value in options.items()
    }


def stands_for_object(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(rf"{OBJECT}[\w.]+:[\w.]+", value))
