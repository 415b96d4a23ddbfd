"""Lists the labelled clips that a folder or a table stands for, without opening any audio."""

import functools
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jaxaudio.data import (
    annotations,
    columns,
    inventory,
    kinds,
    labels,
    reading,
    sheets,
    table,
    verdicts,
)
from jaxaudio.data.inventory import LeftOut
from jaxaudio.data.matching import Recordings
from jaxaudio.data.paths import is_audio, printable
from jaxaudio.errors import UserError, raise_all
from jaxaudio.storage.files import glance, unguarded

_CLIP_TABLES = ("clips.csv", "clips.xlsx")
_UNUSED = "tables that are not used"


class Listing(NamedTuple):
    """Labelled clips that have not been read yet.

    Attributes:
        name: What to call the data in messages and reports.
        source: The folder or table.
        clips: One row each: `path` as the user knows it, `file` to open, `label`, the `sounds`
            that this stands for, whether it is `unsure`, `origin` to name it in a message, and any
            of `group`, `fold`, `split`, `start_s`, `end_s` and `channel`. With `annotated`, the
            rest of each file is background. A `reviewed` row is a detection with a verdict, and
            one that is background may only have been `rejected` as one class.
        notes: How the source was read, then what was left out, and what else the user should know.
        left_out: Every file that was not used, by the reason.
    """

    name: str
    source: Path
    clips: pd.DataFrame
    notes: list[str]
    left_out: dict[str, list[str]]


class _Read(NamedTuple):
    """The rows of one way of reading, that way in words, and the tables that it used."""

    clips: pd.DataFrame
    how: str
    tables: Sequence[Path]


def find(data: Path, read_as: str | None = None) -> Listing:
    """Lists a table, or a folder: by its `clips.csv`, else its annotations, else its subfolders.

    Args:
        read_as: `folders` or `annotations`, for a folder that can be read both ways.
    """
    if read_as not in (None, reading.FOLDERS, reading.ANNOTATIONS):
        raise UserError(f"read_as is {read_as!r}. Use {reading.FOLDERS} or {reading.ANNOTATIONS}.")
    if not data.exists():
        raise UserError(f"{data} does not exist. Give a folder of class folders, or a table.")
    left_out, root = LeftOut(), data if data.is_dir() else data.parent
    read = (_folder if data.is_dir() else _one_table)(data, read_as, left_out)
    return _listed(data, root, read, left_out)


def one_class(data: Path) -> Listing | None:
    """Lists a recording, or a folder with no subfolders or labels, as a class of its name."""
    left_out = LeftOut()
    everything = [*inventory.walk(data, left_out)] if data.is_dir() else [data]
    files, root = [*filter(is_audio, everything)], data if data.is_dir() else data.parent
    if not (data.exists() and files) or any(file.parent != root for file in files):
        return None
    tables = reading.sort_tables([*filter(sheets.is_table, everything)], Recordings(files))
    if tables.marks or any(path.name.lower() in _CLIP_TABLES for path in everything):
        return None
    left_out.add(inventory.NOT_AUDIO, (path for path in everything if not is_audio(path)))
    label = labels.spelled(printable(data.resolve().name if data.is_dir() else data.stem))
    rows = [
        {"path": printable(f.name), "file": f, "label": label, "origin": printable(f)}
        for f in files
    ]
    return _listed(
        data, root, _Read(pd.DataFrame(rows), f"one class: {len(rows)} recordings", []), left_out
    )


def joined(each: Sequence[Listing]) -> Listing:
    """Returns several listings as one. A `group` that two of them name is one group."""
    if len(each) == 1:
        return each[0]
    for column in ("fold", "split"):
        has = [own for own in each if column in own.clips]
        if lacks := [own for own in each if has and column not in own.clips]:
            raise UserError(
                f"{has[0].source} has a {column} column, and {lacks[0].source} has none. Give one "
                "to each, or remove it."
            )
    clips = pd.concat(
        [own.clips.assign(path=f"{own.name}/" + own.clips.path) for own in each], ignore_index=True
    )
    if "group" in clips:
        clips["group"] = clips.group.fillna(clips.file.map(printable))
    # What a label means can depend on the others: noise alone would be a class.
    clips, _ = labels.interpret(clips.assign(label=clips.written))
    _check_spelling(clips)
    how = " ".join(f"{own.name}: {own.notes[0]}" for own in each)
    notes = [f"{own.name}: {note}" for own in each for note in own.notes[1:]]
    left_out = {
        f"in {own.name}, {why}": names for own in each for why, names in own.left_out.items()
    }
    return Listing(
        " and ".join(own.name for own in each), each[0].source, clips, [how, *notes], left_out
    )


def _listed(data: Path, root: Path, read: _Read, left_out: LeftOut) -> Listing:
    clips, meanings = labels.interpret(read.clips)
    if "annotated" in clips:
        annotations.check_timed(clips)
    _check_spelling(clips)
    clips, merged = labels.merge_rows(clips)
    found = inventory.some(sorted({*read.clips.label}))
    notes = [f"Read as {read.how}. Labels: {found}.", *left_out.sentences(root), *meanings, *merged]

    source = data if "annotated" in clips or not read.tables else read.tables[0]
    named_after = source.parent if source.name.lower() in _CLIP_TABLES else source
    name = printable(named_after.resolve().name)
    return Listing(name, source.resolve(), clips, notes, left_out.named(root))


def _one_table(path: Path, read_as: str | None, left_out: LeftOut) -> _Read:
    header = sheets.find_header(sheets.peek(path), table.is_header)
    is_of_events = header and columns.have_times(header.names) and "start_s" not in header.names
    if header and not is_of_events and read_as != reading.ANNOTATIONS:
        return _from_table(path)
    everything = [*inventory.walk(path.parent)]
    files = [*filter(is_audio, everything)]
    kind = kinds.kind_of(path, Recordings(files))
    if kind == kinds.Kind.GUESSES:
        raise UserError(f"{path} is taken for a detector's guesses. {verdicts.REMEDY}")
    if kind == kinds.Kind.OTHER:
        return _from_table(path)  # Which says what it lacks.
    left_out.add(_UNUSED, (own for own in everything if own != path and sheets.is_table(own)))
    return _from_annotations(path.parent, [path], files, left_out)


def _folder(root: Path, read_as: str | None, left_out: LeftOut) -> _Read:
    everything = [*inventory.walk(root, left_out)]
    files = [*filter(is_audio, everything)]
    tables = [*filter(sheets.is_table, everything)]
    on_top = {path.name.lower(): path for path in tables if path.parent == root}
    name = next(filter(on_top.__contains__, _CLIP_TABLES), None)
    if name and not read_as:
        read = _from_table(on_top[name])
        listed = {*map(os.path.realpath, read.clips.file.unique())}
        unlisted = (file for file in files if os.path.realpath(file) not in listed)
        left_out.add(f"recordings that {name} does not list", unlisted)
        left_out.add(_UNUSED, (path for path in tables if path != on_top[name]))
    else:
        read = _by_tables_or_folders(root, files, tables, read_as, left_out)
    accounted = {*files, *tables, *read.clips.file}
    left_out.add(inventory.NOT_AUDIO, (path for path in everything if path not in accounted))
    return read


def _by_tables_or_folders(
    root: Path, files: list[Path], all_tables: list[Path], read_as: str | None, left_out: LeftOut
) -> _Read:
    tables = reading.sort_tables(all_tables, recordings := Recordings(files))
    used = [] if read_as == reading.FOLDERS else tables.marks and tables.marks + tables.maybe
    left_out.add(reading.GUESSES, tables.guesses)
    left_out.add(_UNUSED, sorted({*all_tables} - {*used, *tables.guesses}))
    if used:
        try:
            read = _from_annotations(root, sorted(used), files, left_out)
        except UserError as error:
            if read_as or len({file.parent for file in files}) < 2:
                raise
            hint = f"If {root} holds class folders, add --read-as={reading.FOLDERS}."
            raise UserError(f"{error} {hint}") from error
        if not read_as:
            reading.check_not_class_folders(root, files, {*read.clips.file}, tables.marks)
        return read
    if read_as == reading.ANNOTATIONS:
        raise UserError(
            f"{root} has no tables with a start and an end. {_why_none(root, left_out)}"
        )
    rows = _class_folders(root, files, left_out)
    if not rows:
        raise UserError(
            f"{root} has no class folders with audio in them. Put each class's clips in a folder "
            "named after it, list them in a clips.csv with the columns path and label, or put "
            f"tables of annotations beside them. {_why_none(root, left_out)}".strip()
        )
    if not read_as:
        folder_of = {row["file"]: row["label"] for row in rows}
        reading.check_not_sites(root, folder_of, tables.others, recordings)
    return _Read(pd.DataFrame(rows), f"class folders: {len(rows)} recordings", [])


def _why_none(root: Path, left_out: LeftOut) -> str:
    remedy = [verdicts.REMEDY] if reading.GUESSES in left_out.by_reason else []
    return " ".join(left_out.sentences(root) + remedy)


def _from_annotations(
    root: Path, tables: list[Path], files: list[Path], left_out: LeftOut
) -> _Read:
    clips, named = annotations.read(root, tables, Recordings(files))
    annotated = {*clips.file}
    left_out.add("recordings without annotations", (f for f in files if f not in annotated))
    how = f"annotated recordings: {clips.start_s.count()} marks in {len(annotated)} recordings"
    if named:
        how += f", labelled in the column {' or '.join(named)}"
    return _Read(clips, how, tables)


def _from_table(path: Path) -> _Read:
    clips = table.read(path)
    keys = clips.reindex(columns=["path", "location", "checksum"], fill_value="")
    find = functools.cache(functools.partial(_recording, path))
    files = [find(*key) for key in keys.itertuples(index=False)]
    clips = clips.drop(columns=["location", "checksum"], errors="ignore")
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
    how = f"a table of clips: {len(clips)} rows of {printable(path.name)}"
    return _Read(clips.reset_index(drop=True), how, [path])


def _recording(table: Path, text: str, location: str, checksum: str) -> Path | None:
    """Finds a row's file. `review` also notes where it was, and what it held."""
    places = [_locate(table.parent, own) for own in (unguarded(text), location) if own]
    for file in (found := [*filter(None, places)]):
        with file.open("rb") as stream:
            if not checksum or glance(stream) == checksum:
                return file
    if found:
        raise UserError(
            f"{found[0]} is not the recording that was reviewed in {table}. Put that one's path in "
            "the table. If this one has only been tagged or converted, clear its checksum there."
        )
    return None


def _locate(root: Path, text: str) -> Path | None:
    """Finds a file whose path may have been written on Windows or macOS."""
    slashed = text.replace("\\", "/")
    spellings = [text, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed)]
    # Unlike Path.is_file, this also says no to a name that is too long.
    return next((root / s for s in spellings if os.path.isfile(root / s)), None)  # noqa: PTH113


def _class_folders(root: Path, files: list[Path], left_out: LeftOut) -> list[dict[str, Any]]:
    paths = {file: printable(file.relative_to(root).as_posix()).split("/") for file in files}
    tops = {parts[0].lower() for parts in paths.values() if len(parts) > 2}
    by_split = len(tops) > 1 and tops <= table.SPLIT_NAMES.keys()
    level = int(by_split)  # Class folders lie in train/ and test/, or else directly in the root.

    rows = []
    for file, parts in paths.items():
        if len(parts) < level + 2:
            left_out.add("recordings in no class folder", [file])
            continue
        label = labels.spelled(parts[level]) or parts[level]
        row = {"path": "/".join(parts), "file": file, "label": label, "origin": printable(file)}
        rows.append(row | ({"split": table.SPLIT_NAMES[parts[0].lower()]} if by_split else {}))
    named = {path for found in left_out.by_reason.values() for path in found}
    with_audio = {root / file.relative_to(root).parts[0] for file in files}
    folders = {path for path in root.iterdir() if path.is_dir() and not inventory.is_clutter(path)}
    left_out.add("folders without audio", sorted(folders - with_audio - named))
    return rows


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
