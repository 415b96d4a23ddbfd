"""Which code a stored folder may name: what this user has trained with, or agrees to now."""

import hashlib
import importlib.util
import logging
import re
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

import platformdirs

from jaxaudio.errors import UserError

_in_this_process: set[Path] = set()


def remember(names: Iterable[str]) -> None:
    """Notes that the user has named this code in a config of their own."""
    for name in names:
        _in_this_process.add(record := _record(name))
        try:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(name, "utf-8")
        except OSError as error:
            message = "%s. So give --trust=%s when you open this run."
            logging.getLogger(__name__).warning(message, error, name)


def require(workdir: Path, names: Iterable[str], agreed: Collection[str]) -> None:
    """Raises a `UserError` unless all the names are remembered or `agreed`. It imports nothing."""
    records = {name: _record(name) for name in sorted({*names} - {*agreed})}
    strange = [n for n, path in records.items() if not (path in _in_this_process or path.exists())]
    if strange:
        raise UserError(
            f"{workdir} names code that is not part of jaxaudio: {', '.join(map(repr, strange))}. "
            "Nothing was run. If you know that code and trust it, put its folder on PYTHONPATH and "
            "add --trust=NAME for each name."
        )


def _record(name: str) -> Path:
    """Returns the file that vouches for a name, as long as its module lies where it does now.

    So a stranger's file is not trusted for having the name of one of the user's.
    """
    package = re.split(r"[.:]", name)[0]
    if package in sys.modules:
        module = sys.modules[package]
        origin = getattr(module, "__file__", None) or next(
            iter(getattr(module, "__path__", [])), ""
        )
    elif spec := package and importlib.util.find_spec(package):
        origin = spec.origin or next(iter(spec.submodule_search_locations or []), "")
    else:
        origin = ""
    key = ascii((name, origin and str(Path(origin).resolve())))
    folder = platformdirs.user_config_path("jaxaudio") / "trusted"
    return folder / hashlib.sha256(key.encode()).hexdigest()[:32]
