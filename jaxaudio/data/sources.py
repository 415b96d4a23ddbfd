"""Lists the labelled clips that a folder or a table stands for, without opening any audio."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from jaxaudio.data import audio, table
from jaxaudio.errors import UserError, raise_all


class Listing(NamedTuple):
    """Labelled clips that have not been read yet.

    Attributes:
        name: What to call the data in messages and reports.
        source: The folder or table.
        clips: One row each: `path` as the user knows it, `file` to open, `label`, `origin` to
            name it in a message, and any of `group`, `fold`, `split`, `start_s` and `end_s`.
        notes: What the user should know about how the source was understood.
    """

    name: str
    source: Path
    clips: pd.DataFrame
    notes: list[str]


def find(data: Path) -> Listing:
    """Lists a table, a folder that holds one as `clips.csv`, or a folder of class folders."""
    if not data.exists():
        raise UserError(f"{data} does not exist. Give a folder of class folders, or a table.")
    if data.is_dir():
        tables = sorted(path for path in data.iterdir() if path.name.lower() == "clips.csv")
        listing = _from_table(tables[0]) if tables else _from_folders(data)
    else:
        listing = _from_table(data)
    _check_labels(data, listing.clips)
    return listing


def _from_table(path: Path) -> Listing:
    clips = table.read(path)
    files = [_locate(path.parent, text) for text in clips.path]
    raise_all(
        [
            f"{path}, line {line}: there is no file {text}. Give its path from {path.parent}/, or "
            "remove the row."
            for line, text, file in zip(clips.index, clips.path, files, strict=True)
            if file is None
        ]
    )
    origins = [f"{file} ({path}, line {n})" for n, file in zip(clips.index, files, strict=True)]
    clips = clips.assign(file=files, origin=list(map(_printable, origins)))
    name = path.resolve().parent.name if path.name.lower() == "clips.csv" else path.name
    return Listing(_printable(name), path.resolve(), clips.reset_index(drop=True), [])


def _locate(root: Path, text: str) -> Path | None:
    """Finds a file whose path may have been written on Windows or macOS."""
    slashed = text.replace("\\", "/")
    spellings = [text, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed)]
    # Unlike Path.is_file, this also says no to a name that is too long.
    return next((root / s for s in spellings if os.path.isfile(root / s)), None)  # noqa: PTH113


def _from_folders(root: Path) -> Listing:
    files = [f for f in walk(root) if f.suffix.lower() in audio.SUFFIXES | audio.UNSUPPORTED]
    paths = {file: _printable(file.relative_to(root).as_posix()).split("/") for file in files}
    tops = {parts[0].lower() for parts in paths.values() if len(parts) > 2}
    by_split = len(tops) > 1 and tops <= table.SPLIT_NAMES.keys()
    level = int(by_split)  # Class folders lie in train/ and test/, or else directly in the root.

    rows, loose = [], []
    for file, parts in paths.items():
        if len(parts) < level + 2:
            loose.append("/".join(parts))
            continue
        label = unicodedata.normalize("NFC", parts[level])
        row = {"path": "/".join(parts), "file": file, "label": label, "origin": _printable(file)}
        rows.append(row | ({"split": table.SPLIT_NAMES[parts[0].lower()]} if by_split else {}))
    if not rows:
        raise UserError(
            f"{root} has no class folders with audio in them. Put each class's clips in a folder "
            "named after it, or list them in a clips.csv with the columns path and label."
        )

    clips, notes = pd.DataFrame(rows), []
    if loose:
        notes.append(f"Audio files in no class folder, left out: {len(loose)}, such as {loose[0]}.")
    folders = {_printable(path.name) for path in _visible(root) if path.is_dir()}
    if empty := sorted(folders - {parts[0] for parts in paths.values()}):
        notes.append(f"Folders without audio are not classes: {', '.join(empty)}.")
    return Listing(_printable(root.resolve().name), root.resolve(), clips, notes)


def _visible(folder: Path) -> list[Path]:
    hidden = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
    return sorted(path for path in folder.iterdir() if not path.name.startswith(hidden))


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Visible files, in order. Follows links, except to a folder that it is already inside."""
    above |= {folder.resolve()}
    for path in _visible(folder):
        if not path.is_dir():
            yield path
        elif path.resolve() not in above:
            yield from walk(path, above)


def _printable(name: str | Path) -> str:
    """A file name as text that a table can hold, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace").replace("\r", "\\r")


def _check_labels(data: Path, clips: pd.DataFrame) -> None:
    first = clips.drop_duplicates("label")
    if len(first) < 2 and "start_s" not in clips:  # Intervals have the background as another.
        raise UserError(
            f"{data} has only one class, {first.label.iloc[0]!r}. Add clips of another, or give "
            "the folder that directly holds the class folders."
        )
    # Single letters are exempt: a and A are different syllables in birdsong annotation.
    words = first[first.label.str.len() > 1]
    raise_all(
        [
            " and ".join(f"{row.label!r} at {row.origin}" for row in alike.itertuples())
            + " differ only in letter case. Spell one class one way, or two classes differently."
            for _, alike in words.groupby(words.label.str.casefold())
            if len(alike) > 1
        ]
    )
