"""Lists the labelled clips that a folder or a table stands for, without opening any audio."""

import os
import unicodedata
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from jaxaudio.data import annotations, labels, table
from jaxaudio.data.paths import is_audio, printable, visible, walk
from jaxaudio.errors import UserError, raise_all


class Listing(NamedTuple):
    """Labelled clips that have not been read yet.

    Attributes:
        name: What to call the data in messages and reports.
        source: The folder or table.
        clips: One row each: `path` as the user knows it, `file` to open, `label`, the `sounds`
            that this stands for, `origin` to name it in a message, and any of `group`, `fold`,
            `split`, `start_s` and `end_s`. With `annotated`, the rest of each file is background.
        notes: What the user should know about how the source was understood.
    """

    name: str
    source: Path
    clips: pd.DataFrame
    notes: list[str]


def find(data: Path) -> Listing:
    """Lists a table, or a folder: by its `clips.csv`, else its annotations, else its subfolders."""
    if not data.exists():
        raise UserError(f"{data} does not exist. Give a folder of class folders, or a table.")
    folders = False
    if not data.is_dir():
        marks = annotations.among([data], data.parent.iterdir())
        listing = _from_annotations(data, data.parent, [data]) if marks else _from_table(data)
    elif tables := sorted(path for path in data.iterdir() if path.name.lower() == "clips.csv"):
        listing = _from_table(tables[0])
    elif tables := annotations.among(files := [*walk(data)], files):
        listing = _from_annotations(data, data, tables)
    else:
        listing, folders = _from_folders(data, files), True
    clips, meanings = labels.interpret(listing.clips, folders=folders)
    _check_spelling(clips)
    clips, merged = labels.merge_rows(clips)
    return listing._replace(clips=clips, notes=listing.notes + meanings + merged)


def _from_annotations(data: Path, root: Path, tables: list[Path]) -> Listing:
    return Listing(printable(data.resolve().name), data.resolve(), *annotations.read(root, tables))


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
    clips = clips.assign(file=files, origin=list(map(printable, origins)))
    name = path.resolve().parent.name if path.name.lower() == "clips.csv" else path.name
    return Listing(printable(name), path.resolve(), clips.reset_index(drop=True), [])


def _locate(root: Path, text: str) -> Path | None:
    """Finds a file whose path may have been written on Windows or macOS."""
    slashed = text.replace("\\", "/")
    spellings = [text, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed)]
    # Unlike Path.is_file, this also says no to a name that is too long.
    return next((root / s for s in spellings if os.path.isfile(root / s)), None)  # noqa: PTH113


def _from_folders(root: Path, files: list[Path]) -> Listing:
    files = [*filter(is_audio, files)]
    paths = {file: printable(file.relative_to(root).as_posix()).split("/") for file in files}
    tops = {parts[0].lower() for parts in paths.values() if len(parts) > 2}
    by_split = len(tops) > 1 and tops <= table.SPLIT_NAMES.keys()
    level = int(by_split)  # Class folders lie in train/ and test/, or else directly in the root.

    rows, loose = [], []
    for file, parts in paths.items():
        if len(parts) < level + 2:
            loose.append("/".join(parts))
            continue
        label = unicodedata.normalize("NFC", parts[level])
        row = {"path": "/".join(parts), "file": file, "label": label, "origin": printable(file)}
        rows.append(row | ({"split": table.SPLIT_NAMES[parts[0].lower()]} if by_split else {}))
    if not rows:
        raise UserError(
            f"{root} has no class folders with audio in them. Put each class's clips in a folder "
            "named after it, list them in a clips.csv with the columns path and label, or put "
            "Raven or Audacity tables beside them."
        )

    clips, notes = pd.DataFrame(rows), []
    if loose:
        notes.append(f"Audio files in no class folder, left out: {len(loose)}, such as {loose[0]}.")
    folders = {printable(path.name) for path in visible(root) if path.is_dir()}
    if empty := sorted(folders - {parts[0] for parts in paths.values()}):
        notes.append(f"Folders without audio are not classes: {', '.join(empty)}.")
    return Listing(printable(root.resolve().name), root.resolve(), clips, notes)


def _check_spelling(clips: pd.DataFrame) -> None:
    first = clips.assign(label=clips.sounds).explode("label").dropna(subset="label")
    first = first.drop_duplicates("label").astype({"label": str})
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
