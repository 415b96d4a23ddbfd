"""Reads Raven selection tables and Audacity labels, and finds the recordings that they are of."""

import collections
import csv
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from jaxaudio.data import paths, table
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.errors import UserError, raise_all

UNNAMED = "event"  # The label, if no annotation has one.
_SUFFIXES = (".txt", ".tsv", ".csv")
_TIMES = ("begin_time_s", "end_time_s")
_LABELS = ("species", "annotation", "label", "class", "common_name", "species_code", "tags")
_RAVENS_OWN = r"selection|view|channel|notes?|comments?|(begin|end|low|high|delta|file)_.*|"
_NUMBER = r'"?-?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?"?'
_TWO_TIMES = r"(?m)^ *{0} *{1} *{0} *(?:{1}|\r|$)"
_PEEK_BYTES = 4096


def among(candidates: Iterable[Path], files: Iterable[Path]) -> list[Path]:
    """The annotation tables among `candidates`, if `files` are annotated recordings at all.

    They are if any is Raven's, or is named after a recording and has rows of times. BirdNET's
    guesses do not count.
    """
    texts = [
        f for f in candidates if f.suffix.lower() in _SUFFIXES and ".birdnet." not in f.name.lower()
    ]
    if not texts:
        return []
    by_stem = _index(filter(paths.is_audio, files), lambda file: file.stem)
    heads = {file: _head(file) for file in texts}
    named = {file for file in texts if _named_after(file, by_stem)}
    sure = {f for f, head in heads.items() if _is_raven(head) or (f in named and _separator(head))}
    # Then one that is empty, unreadable or misnamed must not be passed over without a word.
    likely = {
        f
        for f in texts
        if f.suffix.lower() == ".txt" and (f in named or _separator(heads[f]) == "\t")
    }
    return sorted(sure | likely) if sure else []


def read(root: Path, tables: Sequence[Path]) -> tuple[pd.DataFrame, list[str]]:
    """A listing's rows for the intervals that `tables` mark in recordings under `root`, and notes.

    A table without rows says that its whole recording is background.
    """
    recordings = paths.recordings(root)
    by_stem, by_name = _index(recordings, lambda f: f.stem), _index(recordings, lambda f: f.name)
    rows: list[dict[str, Any]] = []
    problems, columns = [], set()
    for path in tables:
        try:
            found, column = _raven(path) if _is_raven(_head(path)) else (_audacity(path), None)
            columns |= {column} - {None}
            if not found and (own := _named_after(path, by_stem)):
                found = [{"line": 1, "label": BACKGROUND, "start_s": math.nan, "end_s": math.nan}]
            own = [] if all("of" in row for row in found) else _named_after(path, by_stem)
            for row in found:
                file = _pick(path, row, by_name[_key(row["of"].name)] if "of" in row else own)
                rows.append(row | {"file": file, "origin": f"{file} ({path}, line {row['line']})"})
        except UserError as error:
            problems.append(str(error))
    raise_all(problems)
    if not rows or all(row["label"] == BACKGROUND for row in rows):
        raise UserError(f"The tables in {root} mark no sound. Annotate some, and export again.")

    # Raven lists a selection once for each view and channel.
    clips = pd.DataFrame(rows).drop_duplicates(["file", "start_s", "end_s", "label"])
    if not clips.label.isin(["", BACKGROUND]).all():
        raise_all(
            [
                f"{o} has no label. Give it one, or delete it."
                for o in clips.origin[clips.label == ""]
            ]
        )
    clips = clips.assign(
        path=[paths.printable(file.relative_to(root).as_posix()) for file in clips.file],
        label=clips.label.replace("", UNNAMED),
        origin=clips.origin.map(paths.printable),
        annotated=True,
    )
    notes = [f"Labels are from the Raven column {', '.join(sorted(map(str, columns)))}."] * bool(
        columns
    )
    if left := sorted(set(recordings) - set(clips.file)):
        notes.append(
            f"Recordings without annotations, left out: {len(left)}, such as "
            f"{paths.printable(left[0].relative_to(root))}. An empty table makes one background."
        )
    return clips.drop(columns=["line", "of"], errors="ignore").reset_index(drop=True), notes


def _head(file: Path) -> str:
    with file.open("rb") as stream:  # Its ASCII, in whichever encoding.
        return stream.read(_PEEK_BYTES).replace(b"\0", b"").decode("ascii", "ignore")


def _is_raven(head: str) -> bool:
    return "begin_time" in table.column(head)


def _separator(text: str) -> str | None:
    """What stands between two times at the start of a line: Audacity's tab, or a spreadsheet's."""
    return next((s for s in "\t;," if re.search(_TWO_TIMES.format(_NUMBER, s), text)), None)


def _raven(path: Path) -> tuple[list[dict[str, Any]], str | None]:
    cells = table.cells(path, _TIMES)
    cells = cells.loc[:, ~cells.columns.duplicated() & cells.ne("").any()]
    if cells.empty:
        return [], None
    column = _label_column(path, cells)
    source = next((name for name in ("begin_path", "begin_file") if name in cells), None)
    if source and "file_offset_s" not in cells and cells[source].nunique() > 1:
        raise UserError(
            f"{path} covers several recordings, but has no File Offset (s). Add that measurement "
            "in Raven, and save the table again."
        )
    rows = []
    for line, row in zip(cells.index, cells.to_dict("records"), strict=True):
        start, end = _interval(path, line, *(row.get(name, "") for name in _TIMES))
        found: dict[str, Any] = {"line": line, "label": _label(row.get(column, ""))}
        if source:
            found["of"] = PureWindowsPath(row[source])  # Which takes either slash.
        if source and "file_offset_s" in row:  # The other times run on through all the files.
            offset, _ = _interval(path, line, row["file_offset_s"], row["file_offset_s"])
            start, end = offset, offset + end - start
        rows.append(found | {"start_s": start, "end_s": end})
    return rows, column


def _label_column(path: Path, cells: pd.DataFrame) -> str | None:
    if usual := [name for name in _LABELS if name in cells]:
        return usual[0]
    added = [name for name in cells if not re.fullmatch(_RAVENS_OWN, name)]
    # A measurement has decimals; a label may be a whole number.
    added = [name for name in added if not cells[name].str.fullmatch(r"-?\d+[.,]\d+").any()]
    if len(added) > 1:
        raise UserError(
            f"{path} has several columns that could hold the labels: {', '.join(added)}. Rename "
            "the right one to Annotation."
        )
    return added[0] if added else None


def _audacity(path: Path) -> list[dict[str, Any]]:
    text = table.decode(path) if path.stat().st_size else ""
    separator = _separator(text) or "\t"
    rows: list[dict[str, Any]] = []
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip('\t;," ')]
    for number, line in lines:
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
        timed = any(re.match(_NUMBER + r"(\s|$)", cell) for cell in cells[:2])
        # A backslash begins a label's frequencies, and a title may come before the first label.
        if cells[0] == "\\" or not (timed or rows or number == lines[-1][0]):
            continue
        if len(cells) < 2:
            raise UserError(
                f"{path}, line {number} is not a start, an end and a label with tabs between them. "
                "Export the labels from Audacity again, or move the file away."
            )
        start, end = _interval(path, number, *cells[:2])
        rows.append(
            {"line": number, "label": _label("".join(cells[2:3])), "start_s": start, "end_s": end}
        )
    return rows


def _label(text: str) -> str:
    return table.label(text) if text.strip() else ""


def _interval(path: Path, line: int, *texts: str) -> tuple[float, float]:
    try:
        start, end = map(table.seconds, texts)
        if not start <= end:
            raise ValueError("Give a start, and an end that is not before it.")
    except ValueError as error:
        raise UserError(f"{path}, line {line}: the times are {texts}. {error}") from error
    return start, end


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _index(files: Iterable[Path], name: Callable[[Path], str]) -> dict[str, list[Path]]:
    index = collections.defaultdict(list)
    for file in files:
        index[_key(name(file))].append(file)
    return index


def _named_after(path: Path, by_stem: dict[str, list[Path]]) -> list[Path]:
    """The recordings called a, for a.txt, a.Table.1.selections.txt, a.wav.txt or a_labels.txt."""
    stem = _key(path.stem)
    ending = r"(\.wav|\.flac|\.mp3)?(\.table\.\d+)?([-_. ](labels?|annotations?|selections?))?$"
    return by_stem.get(stem) or by_stem.get(re.sub(ending, "", stem, count=1), [])


def _pick(path: Path, row: dict[str, Any], candidates: Sequence[Path]) -> Path:
    """Of recordings with one name, that whose folders agree best with the row's or the table's."""
    if not candidates and "of" in row:
        raise UserError(
            f"{path}, line {row['line']}: there is no recording {row['of'].name!r} in or below the "
            "data's folder. Copy it there."
        )
    if not candidates:
        raise UserError(f"{path} has no recording of its name. Name both alike, or move it away.")

    def agreement(file: Path) -> tuple[int, bool, int]:
        said = [*map(_key, reversed(row["of"].parts))] if "of" in row else []
        pairs = [a == _key(b) for a, b in zip(said, reversed(file.parts), strict=False)]
        shared = len({*file.parent.parts} & {*path.parent.parts})
        return [*pairs, False].index(False), file.parent == path.parent, shared

    best, *rest = sorted(candidates, key=agreement, reverse=True)
    if rest and agreement(rest[0]) == agreement(best):
        raise UserError(f"{path} could be of {best} or of {rest[0]}. Rename or move one.")
    return best
