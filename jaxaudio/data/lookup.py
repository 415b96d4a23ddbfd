"""From what a user gives as DATA, a path or a name, to a listing."""

import contextlib
import tempfile
from pathlib import Path

from jaxaudio import cache
from jaxaudio.data import audio, sources, synthetic


def listing(data: Path | None, source: Path | None = None) -> sources.Listing:
    """`source` is the user's own copy of a named data set. Without `data`, synthetic calls."""
    name = str(data or "synthetic-calls")
    if name in synthetic.SETS and not (source or (data and data.exists())):
        return sources.find(_synthetic(name))
    if source or not (data and data.exists()):
        from jaxaudio.data import named  # tensorflow-datasets is slow to import.

        return sources.find(named.fetch(data.as_posix() if data else "", source))
    return sources.find(data)


def _synthetic(name: str) -> Path:
    home = cache.folder() / "synthetic" / audio.digest(Path(synthetic.__file__))[:12]
    if not (home / name).exists():
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            synthetic.SETS[name](Path(scratch, name))
            with contextlib.suppress(OSError):  # Another run was quicker.
                Path(scratch, name).rename(home / name)
    return home / name
