"""Tells what a table is by its first lines, so that a folder of thousands is quick to sort."""

import enum
import re
from pathlib import Path

from jaxaudio.data import columns, paths, sheets, verdicts
from jaxaudio.data.matching import Recordings
from jaxaudio.errors import UserError

NUMBER = r'"?-?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?"?'
_SPEAKS_OF_TIMES = r"(?i)(?<![a-z])(start|begin|onset|offset|xmin|from[\t;,]to)"
_SPEAKS_OF_LABELS = r"(\w+_)?(label|species|class|category|common_name)"


class Kind(enum.Enum):
    """What a table is."""

    RAVEN = enum.auto()
    LISTED = enum.auto()  # Events, with a column that names each one's recording.
    TIMED = enum.auto()  # Events under a header, of a recording that only its name can tell.
    AUDACITY = enum.auto()  # Rows that begin with two numbers.
    GUESSES = enum.auto()  # A detector's.
    OTHER = enum.auto()


def kind_of(path: Path, recordings: Recordings) -> Kind:
    lines = _peek(path)
    if header := sheets.find_header(lines, columns.have_times):
        cells = _cells(lines, header)
        if verdicts.are_guesses(cells):
            return Kind.GUESSES
        if "begin_time_s" in cells:
            return Kind.RAVEN
        return Kind.LISTED if recordings.column_of(cells) else Kind.TIMED
    if separator := separator_of(lines):
        rows = [
            sheets.split(line, separator) for line in lines if separator_of([line]) == separator
        ]
        return Kind.GUESSES if _are_detections(rows) else Kind.AUDACITY
    return Kind.GUESSES if ".birdnet." in path.name.lower() else Kind.OTHER


def separator_of(lines: list[str]) -> str | None:
    """Returns what stands between two times that begin a line: a tab, or a spreadsheet's mark."""
    for mark in "\t;,":
        if any(re.match(rf" *{NUMBER} *{mark} *{NUMBER} *({mark}|$)", line) for line in lines):
            return mark
    return None


def is_tabbed(path: Path) -> bool:
    return separator_of(_peek(path)) == "\t"


def may_mark_events(path: Path, recordings: Recordings) -> bool:
    """Says whether a table that cannot be read as events yet speaks of times in the recordings."""
    lines = _peek(path)
    speaks_of_times = bool(re.search(_SPEAKS_OF_TIMES, "".join(lines[:5])))
    if recordings.of_table(path) or recordings.beginning(path.name):
        has_numbers = any(re.match(rf"(\S+[\t;, ])?{NUMBER}[\t;, ]", line) for line in lines)
        return speaks_of_times or has_numbers
    words = {word.strip() for line in lines for word in re.split(r'[\t;,|" ]', line)}
    if any(recordings.named_by(word) for word in words if not word.isdecimal()):
        return speaks_of_times or bool(re.match(r"[^\t;,]+([\t;,]\d+\.\d+){2}", lines[0]))
    has_labels = any(re.match(rf"{NUMBER}\t{NUMBER}\t[^\W\d]", line) for line in lines)
    return has_labels or bool(sheets.find_header(lines, _has_times_and_labels))


def _has_times_and_labels(names: list[str]) -> bool:
    return (
        columns.have_times(names)
        and not columns.matching(columns.FILE, names)
        and bool(columns.matching(_SPEAKS_OF_LABELS, names))
    )


def listed_labels(path: Path, recordings: Recordings) -> list[tuple[Path, str]]:
    """Returns the recordings that a table gives a label as a whole, each with that label."""

    def is_header(names: list[str]) -> bool:
        return all(columns.matching(own, names) for own in (columns.FILE, _SPEAKS_OF_LABELS))

    if not sheets.find_header(_peek(path), is_header):
        return []
    found = []
    for lines in sheets.lines(path):
        header = sheets.find_header(lines, is_header)
        if header and (source := recordings.column_of(cells := _cells(lines, header))):
            labels = cells[columns.matching(_SPEAKS_OF_LABELS, cells)[0]]
            for name, label in zip(cells[source], labels, strict=True):
                if label and len(files := recordings.named_by(name)) == 1:
                    found.append((files[0], paths.folded(label)))
    return found


def _peek(path: Path) -> list[str]:
    try:
        return sheets.peek(path)
    except (UserError, OSError):  # Whoever needs its rows will say why there are none.
        return []


def _cells(lines: list[str], header: sheets.Header) -> dict[str, list[str]]:
    """Returns the columns, however ragged the rows."""
    cells: dict[str, list[str]] = {name: [] for name in header.names}
    for line in filter(str.strip, lines[header.lines_before + 1 :]):
        row = dict(zip(header.names, sheets.split(line, header.separator), strict=False))
        for name, column in cells.items():
            column.append(row.get(name, ""))
    return cells


def _are_detections(rows: list[list[str]]) -> bool:
    """Says whether a program wrote these labels.

    BirdNET adds scores, and our times have seven decimals where Audacity's have six.
    """
    scores = [row[3] if len(row) > 3 else "" for row in rows]
    is_scored = all(re.fullmatch(r"[01]([.,]\d+)?", score) for score in scores)
    is_ours = all(re.fullmatch(r"\d+\.\d{7}", time) for row in rows for time in row[:2])
    return is_ours or (is_scored and not all(map(str.isdecimal, scores)))
