"""Reads one table of events: from Raven, from Audacity, or typed into a spreadsheet."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxaudio.data import columns, kinds, labels, sheets, table, verdicts
from jaxaudio.data.matching import Recordings
from jaxaudio.errors import UserError

_SPLITTING = ("group", "fold", "split")
_ADDED_UNASKED = ("annotation", "tags")  # By Raven. Any other usual column is one the user meant.
_PRESENCE = ("POS", "NEG", "UNK")  # DCASE's tables have a column of these for each class.
_DECIMAL = r"-?\d+[.,]\d+(e-?\d+)?"
_BAND = r"\w*(freq|hz)\w*|f_?(min|max)|(min|max)_f|low|high|top|bottom"


class Table(NamedTuple):
    """A table's events.

    Attributes:
        sheet: All of its text.
        values: By column: `start_s`, `end_s`, and maybe `of` for the recording, `channel`, `group`,
            `fold` and `split`.
        as_played: Whether its times are as a player shows them, even if time is expanded.
        spare: The columns that have no other use, and so may hold the labels.
    """

    sheet: sheets.Sheet
    values: dict[str, list[Any]]
    as_played: bool
    spare: list[str]


def read(path: Path, recordings: Recordings) -> Table:
    if not sheets.find_header(sheets.peek(path), columns.have_times):
        sheet = _audacity(path)
        return Table(sheet, _times(sheet), True, ["label"])
    sheet = sheets.read(path, columns.have_times, "start and end")
    cells, is_raven = sheet.cells, "begin_time_s" in sheet.cells
    carried = ("channel",) if is_raven else ("channel", *_SPLITTING)
    table.check_names(sheet, [*carried, *columns.LABELS])
    values = _times(sheet) | table.parse(sheet, carried)
    used = {*carried, *columns.matching(f"{columns.START}|{columns.END}|{columns.DURATION}", cells)}
    if source := recordings.column_of(cells):
        folder = [name for name in columns.matching(columns.FOLDER, cells) if name != source][:1]
        values["of"] = [
            "/".join(filter(None, parts))
            for parts in zip(*(cells[n] for n in [*folder, source]), strict=True)
        ]
        used |= {*folder, *columns.matching(columns.FILE, cells)}
    if source and "file_offset_s" in cells:  # Raven's other times run on through all the files.
        offsets = _seconds(sheet, "file_offset_s")
        times = zip(offsets, values["start_s"], values["end_s"], strict=True)
        values |= {"start_s": offsets, "end_s": [at + end - start for at, start, end in times]}
    elif source in ("begin_path", "begin_file") and len({*cells[source]}) > 1:
        raise UserError(
            f"{path} covers several recordings, but has no File Offset (s). Add that measurement "
            "in Raven, and save the table again."
        )
    return Table(sheet, values, "start_s" not in cells, [n for n in cells if n not in used])


def label_columns(tables: Sequence[Table]) -> dict[Path, str | None]:
    """Chooses the column of labels for all tables at once, so that it means the same in each."""
    tables = [own for own in tables if own.sheet.lines and not _classes(own)]
    filled = {name for own in tables for name in _filled(own, own.spare)}
    chosen = {own.sheet.path: _label_column(own, filled) for own in tables}
    used = {name for name in chosen.values() if name is not None}
    for own in tables if len(used) > 1 else ():
        column = chosen[own.sheet.path]
        if len(_filled(own, used)) > 1 or column not in (*columns.LABELS, None):
            raise UserError(
                f"{own.sheet.path} has its labels in the column {column}, while other tables use "
                f"{' or '.join(sorted(used - {column}))}. Rename one."
            )
    return chosen


def labels_of(own: Table, column: str | None) -> list[str]:
    """Returns each row's label, which is empty if it has none."""
    if classes := _classes(own):
        said = [_present(own.sheet, classes, row) for row in range(len(own.sheet.lines))]
    else:
        said = [""] * len(own.sheet.lines) if column is None else own.sheet.cells[column]
    return [*map(labels.spelled, verdicts.apply(own.sheet, said))]


def _filled(own: Table, names: Iterable[str]) -> list[str]:
    return [name for name in names if any(own.sheet.cells.get(name, ()))]


def _added(own: Table) -> list[str]:
    """Returns the filled columns that have no name that is known."""
    known = "|".join([columns.OTHERS, columns.SCORES, *columns.LABELS])
    return [name for name in _filled(own, own.spare) if not re.fullmatch(known, name)]


def _is_measured(own: Table, name: str) -> bool:
    """Says whether a column has decimals, numbers with a unit, or the numbers of the rows."""
    cells = own.sheet.cells[name]
    is_numbers = all(re.fullmatch(r"[-\d.,;:e+ ]*|nan|na", cell, re.IGNORECASE) for cell in cells)
    has_unit_or_no_name = "(" in own.sheet.written[name] or name in ("", "unnamed_0", "id")
    return (is_numbers and has_unit_or_no_name) or any(re.fullmatch(_DECIMAL, c) for c in cells)


def _label_column(own: Table, filled: set[str]) -> str | None:
    path, cells = own.sheet.path, own.sheet.cells
    usual = [name for name in columns.LABELS if name in cells]
    usual = [name for name in usual if name in filled or name not in _ADDED_UNASKED]
    if usual[:2] == ["annotation", "label"] and all(map(str.isdecimal, cells["annotation"])):
        usual.pop(0)  # crowsetta numbers its annotations.
    added = [name for name in _added(own) if not _is_measured(own, name)]
    if usual and usual[0] not in filled and (rivals := _filled(own, usual + added)):
        raise UserError(
            f"{path} has no labels in the column {usual[0]}, but text in {rivals[0]}. Fill in "
            f"{usual[0]}, or delete it if the labels are in {rivals[0]}."
        )
    if usual:
        return usual[0]
    if len(added) > 1:
        raise UserError(
            f"{path} has several columns that could hold the labels: {', '.join(added)}. Rename "
            "the right one to Annotation."
        )
    unknown = [name for name in _added(own) if not re.fullmatch(rf"{_BAND}|unnamed_0|id|", name)]
    is_whole = added and all(re.fullmatch(r"-?\d*", cell) for cell in cells[added[0]])
    if is_whole or (not added and unknown and "begin_time_s" not in cells):
        raise UserError(
            f"{path} has no column of labels, but numbers in {(added or unknown)[0]}, which could "
            "be labels or a measurement or a detector's scores. Name the labels' column Annotation."
        )
    return next(iter(added), None)


def _classes(own: Table) -> list[str]:
    """Returns the columns that each say whether one class is present, if that is all there is."""
    cells = own.sheet.cells
    classes = [name for name in own.spare if any(c.upper() in _PRESENCE for c in cells[name])]
    texts = [name for name in _added(own) if not (name in classes or _is_measured(own, name))]
    is_plain = any(cell == "POS" for name in classes for cell in cells[name])
    return [] if _filled(own, columns.LABELS) or (texts and not is_plain) else classes


def _present(sheet: sheets.Sheet, classes: list[str], row: int) -> str:
    marks = {sheet.written[name]: sheet.cells[name][row].upper() for name in classes}
    for name, mark in marks.items():
        if mark not in (*_PRESENCE, ""):
            raise UserError(
                f"{sheet.path}, line {sheet.lines[row]}: {name} is {mark!r}. Write POS, NEG or UNK."
            )
    if present := [name for name, mark in marks.items() if mark == "POS"]:
        return ",".join(present)
    is_absent = "NEG" in marks.values() and "UNK" not in marks.values()
    return labels.BACKGROUND if is_absent else labels.UNSURE


def _times(sheet: sheets.Sheet) -> dict[str, list[Any]]:
    patterns = columns.START, columns.END, columns.DURATION
    starts, ends, durations = (columns.matching(own, sheet.cells) for own in patterns)
    if "begin_time_s" in starts:
        starts, ends = ["begin_time_s"], columns.matching("end_time_s", ends)
    if len(starts) != 1 or len(ends or durations) != 1:
        raise UserError(
            f"{sheet.path} does not have just one start and one end in seconds. Name those columns "
            "start_s and end_s, and give the others unlike names."
        )
    start_s, end_s = _seconds(sheet, starts[0]), _seconds(sheet, (ends or durations)[0])
    if not ends:
        end_s = [start + duration for start, duration in zip(start_s, end_s, strict=True)]
    for line, start, end in zip(sheet.lines, start_s, end_s, strict=True):
        if not (start <= end or (math.isnan(start) and math.isnan(end))):
            raise UserError(
                f"{sheet.path}, line {line}: the times are {start:g} and {end:g}. Give a start, "
                "and an end that is not before it."
            )
    return {"start_s": start_s, "end_s": end_s}


def _seconds(sheet: sheets.Sheet, column: str) -> list[float]:
    found = []
    for line, text in zip(sheet.lines, sheet.cells[column], strict=True):
        try:
            found.append(table.seconds(text))
        except ValueError as error:
            raise UserError(
                f"{sheet.path}, line {line}: the times include {text!r}. {error}"
            ) from error
    return found


def _audacity(path: Path) -> sheets.Sheet:
    lines = [line for sheet in sheets.lines(path) for line in sheet] if path.stat().st_size else []
    separator = kinds.separator_of(lines) or "\t"
    rows: dict[int, list[str]] = {}
    numbered = [(n, line) for n, line in enumerate(lines, 1) if line.strip('\t;," \n')]
    for number, line in numbered:
        cells = sheets.split(line, separator)
        timed = any(re.match(kinds.NUMBER + r"(\s|$)", cell) for cell in cells[:2])
        # A backslash begins a label's frequencies, and a title may come before the first label.
        if cells[0] == "\\" or not (timed or rows or number == numbered[-1][0]):
            continue
        start, end, label, *more = [*cells, "", ""]
        is_shifted = re.fullmatch(_DECIMAL, label) and (separator != "\t" or any(more))
        if (
            len(cells) < 2
            or is_shifted
            or any(c for c in more if not re.fullmatch(kinds.NUMBER, c))
        ):
            raise UserError(
                f"{path}, line {number} is not a start, an end and a label. Export the labels from "
                "Audacity again, add a header with start, end and label, or move the file away."
            )
        rows[number] = [start, end, label]
    names = ["start", "end", "label"]
    by_column = {name: [row[place] for row in rows.values()] for place, name in enumerate(names)}
    return sheets.Sheet(path, [*rows], by_column, dict.fromkeys(names, ""), names)
