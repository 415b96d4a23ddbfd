"""Reads one table of events: from Raven, from Audacity, or typed into a spreadsheet."""

import enum
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import pandas as pd

from jaxaudio.data import labels, sheets, table, verdicts
from jaxaudio.errors import UserError

_SECONDS = r"(_?time)?(_(in_)?(s|secs?|seconds))?"
_START = rf"(start|begin|onset){_SECONDS}|t_?(min|start)|min_t"
_END = rf"(end|stop|offset){_SECONDS}|t_?(max|end)|max_t"
_DURATION = rf"(duration|length|delta){_SECONDS}"
_OTHER_UNITS = r"(start|begin|onset)(_?time)?_(in_)?(ms|msec|milliseconds|samples?|frames?|min\w*)"
_FILE = r"begin_(path|file)|(audio_?|sound_|wav_)?(path|files?_?(name|path)?)|recording(_name)?"
_LABELS = ("species", "annotation", "label", "class", "common_name", "species_code", "tags")
_NOT_LABELS = r"selection|view|channel|notes?|comments?|verdict|(begin|end|low|high|delta|file)_.*|"
_SPLITTING = ("group", "fold", "split")
_PRESENCE = {"POS", "NEG", "UNK", ""}  # DCASE's tables have a column of these for each class.
_NUMBER = r'"?-?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?"?'


class Kind(enum.Enum):
    """What a table is, by its first lines."""

    RAVEN = enum.auto()
    LISTED = enum.auto()  # Events, with a column that names each one's recording.
    TIMED = enum.auto()  # Events under a header, of a recording that only its name can tell.
    AUDACITY = enum.auto()
    GUESSES = enum.auto()  # A detector's.
    CLIPS = enum.auto()  # Recordings and their labels, without times.
    OTHER = enum.auto()


class Table(NamedTuple):
    """A table's events, by line number.

    Attributes:
        rows: `start_s`, `end_s`, and maybe `of` for the recording, `channel`, `group`, `fold` and
            `split`. With `as_played`, times are as a player shows them, even if time is expanded.
        cells: All of its text, of which `labels` takes one column.
        columns: Those that may hold the labels, the likeliest first, with each name as written.
    """

    path: Path
    rows: pd.DataFrame
    cells: pd.DataFrame
    columns: dict[str, str]


def kind_of(path: Path) -> Kind:
    lines = sheets.peek(path)
    if ".birdnet." in path.name.lower() and verdicts.COLUMN not in "".join(lines).lower():
        return Kind.GUESSES
    if header := sheets.find_header(lines, _is_header):
        rows = [sheets.split(line, header.separator) for line in lines[header.lines_before + 1 :]]
        columns = {
            name: [row[place] for row in rows if place < len(row)]
            for place, name in enumerate(header.names)
        }
        if verdicts.are_guesses(columns):
            return Kind.GUESSES
        if "begin_time_s" in columns:
            return Kind.RAVEN
        return Kind.LISTED if _matching(_FILE, header.names) else Kind.TIMED
    if separator := _separator(lines):
        rows = [sheets.split(line, separator) for line in lines if _separator([line]) == separator]
        return Kind.GUESSES if all(map(_is_detection, rows)) else Kind.AUDACITY
    return Kind.CLIPS if sheets.find_header(lines, _lists_clips) else Kind.OTHER


def read(path: Path) -> Table:
    if not sheets.find_header(sheets.peek(path), _is_header):
        cells = _audacity(path)
        return Table(path, _times(path, cells).assign(as_played=True), cells, {"label": ""})
    cells, header = sheets.cells(path, _is_header, "start and end")
    is_raven = "begin_time_s" in cells
    carried = ("channel",) if is_raven else ("channel", *_SPLITTING)
    table.check_names(path, header.names, [*carried, *_LABELS])
    cells = cells.loc[:, ~cells.columns.duplicated()]
    rows = _times(path, cells).join(table.parse(path, cells, carried))
    rows["as_played"] = "start_s" not in cells
    if source := _file_column(cells):
        rows["of"] = cells[source].map(PureWindowsPath)  # Which takes either slash.
    if source and "file_offset_s" in cells:  # Raven's other times run on through all the files.
        offsets = _seconds(path, cells.file_offset_s)
        rows = rows.assign(start_s=offsets, end_s=offsets + rows.end_s - rows.start_s)
    elif source in ("begin_path", "begin_file") and cells[source].nunique() > 1:
        raise UserError(
            f"{path} covers several recordings, but has no File Offset (s). Add that measurement "
            "in Raven, and save the table again."
        )
    written = dict(zip(header.names, header.written, strict=True))
    others = [name for name in cells if name not in carried and _may_label(name, written[name])]
    usual = [name for name in _LABELS if name in cells]
    return Table(path, rows, cells, {name: written[name] for name in usual + others})


def listed_clips(path: Path) -> list[tuple[str, str]]:
    """Returns the name and the label of each recording in a table of the kind `CLIPS`."""
    cells, _ = sheets.cells(path, _lists_clips, "path and label")
    cells = cells.loc[:, ~cells.columns.duplicated()]
    source, column = _matching(_FILE, [*cells])[0], next(n for n in _LABELS if n in cells)
    names = (PureWindowsPath(text).name for text in cells[source])
    return [*zip(names, map(labels.spelled, cells[column]), strict=True)]


def label_columns(tables: Sequence[Table]) -> dict[Path, str | None]:
    """Chooses the column of labels for all tables at once, so that it means the same in each."""
    tables = [own for own in tables if len(own.rows) and not _classes(own)]
    filled = {name for own in tables for name in own.columns if own.cells[name].ne("").any()}
    chosen = {own.path: _label_column(own, filled) for own in tables}
    used = {*chosen.values()} - {None}
    for own in tables if len(used) > 1 else ():
        if len(used & {*own.columns}) > 1 or chosen[own.path] not in (*_LABELS, None):
            raise UserError(
                f"{own.path} has its labels in the column {chosen[own.path]}, while other tables "
                f"use {' or '.join(sorted(map(str, used - {chosen[own.path]})))}. Rename one."
            )
    return chosen


def labels_of(own: Table, column: str | None) -> pd.Series:
    """Returns each row's label, which is empty if it has none."""
    if classes := _classes(own):
        marks = own.cells[classes].rename(columns=own.columns)
        said = marks.apply(lambda row: _present(row.str.upper().to_dict()), axis=1)
    else:
        said = own.cells[column] if column else pd.Series("", own.rows.index, str)
    return verdicts.apply(own.path, own.cells, said).map(labels.spelled)


def _label_column(own: Table, filled: set[str]) -> str | None:
    # Raven adds an empty Annotation by itself. Any other usual column is one that the user meant.
    usual = [name for name in own.columns if name in _LABELS]
    usual = [name for name in usual if name in filled or name != "annotation"]
    added = [name for name in own.columns if name not in _LABELS and own.cells[name].ne("").any()]
    added = [name for name in added if not own.cells[name].str.fullmatch(r"-?\d+[.,]\d+").any()]
    if usual and usual[0] not in filled and (rivals := [n for n in usual + added if n in filled]):
        raise UserError(
            f"{own.path} has no labels in the column {usual[0]}, but text in {rivals[0]}. Fill in "
            f"{usual[0]}, or delete it if the labels are in {rivals[0]}."
        )
    if usual or not added:
        return next(iter(usual), None)
    if len(added) > 1:
        raise UserError(
            f"{own.path} has several columns that could hold the labels: {', '.join(added)}. "
            "Rename the right one to Annotation."
        )
    if own.cells[added[0]].str.fullmatch(r"-?\d*").all():
        raise UserError(
            f"{own.path} has numbers in the column {added[0]}, which could be labels or a "
            "measurement. Rename it to Annotation if they are labels, or else delete it."
        )
    return added[0]


def _classes(own: Table) -> list[str]:
    """Returns the columns that each say whether one class is present."""
    values = {name: {*own.cells[name].str.upper()} for name in own.columns if name not in _LABELS}
    return [name for name, found in values.items() if found <= _PRESENCE and found - {""}]


def _present(row: Mapping[str, str]) -> str:
    if present := [name for name, value in row.items() if value == "POS"]:
        return ",".join(present)
    return labels.UNSURE if "UNK" in row.values() else labels.BACKGROUND


def _is_header(names: list[str]) -> bool:
    has_start = _matching(f"{_START}|{_OTHER_UNITS}", names)
    return bool(
        has_start and _matching(r"(end|stop|offset|duration|length|delta).*|" + _END, names)
    )


def _lists_clips(names: list[str]) -> bool:
    return bool(_matching(_FILE, names) and {*names} & {*_LABELS})


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, name)]


def _may_label(name: str, written: str) -> bool:
    if "(" in written:  # A measurement's unit.
        return False
    known = (_NOT_LABELS, _START, _END, _DURATION, _FILE, verdicts.SCORES, *_LABELS)
    return not re.fullmatch("|".join(known), name)


def _file_column(cells: pd.DataFrame) -> str | None:
    filled = [name for name in _matching(_FILE, [*cells]) if cells[name].ne("").any()]
    return min(filled, key=lambda name: "path" not in name, default=None)


def _times(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    starts, ends, durations = (_matching(own, [*cells]) for own in (_START, _END, _DURATION))
    if "begin_time_s" in starts:
        starts, ends = ["begin_time_s"], _matching("end_time_s", ends)
    if len(starts) != 1 or len(ends or durations) != 1:
        raise UserError(
            f"{path} does not have just one start and one end in seconds. Name those columns "
            "start_s and end_s, and give the others unlike names."
        )
    start, end = _seconds(path, cells[starts[0]]), _seconds(path, cells[(ends or durations)[0]])
    end = end if ends else start + end
    if (wrong := ~(start <= end) & (start.notna() | end.notna())).any():
        raise UserError(
            f"{path}, line {wrong.idxmax()}: the times are {start[wrong].iloc[0]:g} and "
            f"{end[wrong].iloc[0]:g}. Give a start, and an end that is not before it."
        )
    return pd.DataFrame({"start_s": start, "end_s": end})


def _seconds(path: Path, texts: pd.Series) -> pd.Series:
    found = []
    for line, text in texts.items():
        try:
            found.append(table.seconds(text))
        except ValueError as error:
            raise UserError(f"{path}, line {line}: the times include {text!r}. {error}") from error
    return pd.Series(found, texts.index, float)


def _separator(lines: list[str]) -> str | None:
    """Returns what stands between two times that begin a line: a tab, or a spreadsheet's mark."""
    for mark in "\t;,":
        if any(re.match(rf" *{_NUMBER} *{mark} *{_NUMBER} *({mark}|$)", line) for line in lines):
            return mark
    return None


def _is_detection(row: list[str]) -> bool:
    """BirdNET adds a score to each label. Our times have seven decimals, and Audacity's six."""
    is_scored = len(row) == 4 and re.fullmatch(r"[01][.,]\d+", row[3])
    return bool(is_scored or all(re.fullmatch(r"\d+\.\d{7}", time) for time in row[:2]))


def _audacity(path: Path) -> pd.DataFrame:
    lines = [line for sheet in sheets.lines(path) for line in sheet] if path.stat().st_size else []
    separator = _separator(lines) or "\t"
    rows: dict[int, list[str]] = {}
    numbered = [(n, line) for n, line in enumerate(lines, 1) if line.strip('\t;," \n')]
    for number, line in numbered:
        cells = sheets.split(line, separator)
        timed = any(re.match(_NUMBER + r"(\s|$)", cell) for cell in cells[:2])
        # A backslash begins a label's frequencies, and a title may come before the first label.
        if cells[0] == "\\" or not (timed or rows or number == numbered[-1][0]):
            continue
        if len(cells) < 2:
            raise UserError(
                f"{path}, line {number} is not a start, an end and a label with tabs between them. "
                "Export the labels from Audacity again, or move the file away."
            )
        rows[number] = [*cells, ""][:3]
    return pd.DataFrame(rows.values(), list(rows), ["start", "end", "label"], dtype=str)
