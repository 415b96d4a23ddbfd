"""Finds a user's files, without the litter that operating systems leave among them."""

import os
from collections.abc import Iterator
from pathlib import Path

from jaxaudio.data import audio

_HIDDEN = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith(_HIDDEN))


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Visible files, in order. Follows links, except to a folder that it is already inside."""
    above |= {folder.resolve()}
    for path in visible(folder):
        if not path.is_dir():
            yield path
        elif path.resolve() not in above:
            yield from walk(path, above)


def is_audio(file: Path) -> bool:
    return file.suffix.lower() in audio.SUFFIXES | audio.UNSUPPORTED


def recordings(path: Path) -> list[Path]:
    """The audio files in a folder and below it, or else just `path`."""
    return [*filter(is_audio, walk(path))] if path.is_dir() else [path]


def printable(name: str | Path) -> str:
    """A file name as text that a table can hold, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace").replace("\r", "\\r")
