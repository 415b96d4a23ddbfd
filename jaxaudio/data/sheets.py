"""The cells of a table as people really save it: as text with any separator, or as a workbook."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import python_calamine

from jaxaudio.errors import UserError

IsHeader = Callable[[list[str]], bool]  # Given a row's cells as `column` spells them.

_TEXTS, _WORKBOOKS = (".txt", ".tsv", ".csv", ".textgrid"), (".xlsx", ".xlsm", ".xls", ".ods")
_MAX_BYTES = 2**28
_PEEK_BYTES = 2**14


class Header(NamedTuple):
    """Where a table's header is, and its cells as they are written."""

    lines_before: int
    separator: str
    written: list[str]

    @property
    def names(self) -> list[str]:
        return [column(cell) for cell in self.written]


class Sheet(NamedTuple):
    """Every cell under a header as trimmed text, so that labels such as NA and 007 survive.

    Attributes:
        lines: Each row's number in the file.
        cells: By the column's name as `column` spells it. Of two with one name, the first counts.
        written: Each of those names as it is written.
        names: All of them, in order.
    """

    path: Path
    lines: list[int]
    cells: dict[str, list[str]]
    written: dict[str, str]
    names: list[str]


def is_table(file: Path) -> bool:
    return file.suffix.lower() in _TEXTS + _WORKBOOKS and file.is_file()


def is_workbook(file: Path) -> bool:
    return file.suffix.lower() in _WORKBOOKS


def column(text: str) -> str:
    """Makes start_s of `Start (s)`, `START S` and `start-s`."""
    return "_".join(re.findall(r"[^\W_]+", text.casefold()))


def peek(path: Path) -> list[str]:
    """Returns the first lines of each sheet: enough, in ASCII, to tell what kind of table it is."""
    if is_workbook(path):
        return [line for text in _worksheets(path) for line in text[:_PEEK_BYTES].splitlines()]
    with path.open("rb") as stream:
        head = stream.read(_PEEK_BYTES)
    lines = head.replace(b"\0", b"").decode("ascii", "ignore").splitlines()
    return lines[:-1] if len(head) == _PEEK_BYTES else lines


def find_header(lines: list[str], is_header: IsHeader) -> Header | None:
    for lines_before, line in enumerate(lines):
        for separator in "\t;|,":
            if separator in line and is_header([*map(column, line.split(separator))]):
                return Header(lines_before, separator, split(line, separator))
    return None


def split(line: str, separator: str) -> list[str]:
    """Returns one line's cells. Between tabs a quote is text, unless two enclose the whole cell."""
    if separator != "\t":
        text = line.strip("\r\n")[: csv.field_size_limit()]
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]
    cells = [cell.strip() for cell in line.split("\t")]
    quoted = [re.fullmatch(r'"((?:[^"]|"")*)"', cell) for cell in cells]
    return [m[1].replace('""', '"').strip() if m else c for c, m in zip(cells, quoted, strict=True)]


def lines(path: Path) -> list[list[str]]:
    """Returns the lines of each sheet. A text file has one sheet."""
    texts = _worksheets(path) if is_workbook(path) else [_decode(path)]
    return [io.StringIO(text, newline=None).readlines() for text in texts]


def read(path: Path, is_header: IsHeader, wanted: str) -> Sheet:
    """Returns the table under the first header. `wanted` names its columns, for a message."""
    found = [(own, header) for own in lines(path) if (header := find_header(own, is_header))]
    if not found:
        raise UserError(
            f"{path} has no header that names the columns {wanted}. Add one, and save the table "
            "as CSV."
        )
    if len(found) > 1:
        raise UserError(f"{path} has {len(found)} sheets with such a table. Join them into one.")
    ((own, header),) = found
    names, rows = header.names, {}
    for line, row in _rows(path, own, header):
        is_header_again = column(row[0]) == names[0] and [*map(column, row)] == names
        if not any(row) or is_header_again:  # As where tables were joined.
            continue
        if any(row[len(names) :]):
            raise UserError(
                f"{path}, line {line}: there are more cells than column names. Put double quotes "
                "around any cell that contains the separator."
            )
        rows[line] = (row + [""] * len(names))[: len(names)]
    places = {name: names.index(name) for name in names}
    cells = {name: [row[place] for row in rows.values()] for name, place in places.items()}
    written = {name: header.written[place] for name, place in places.items()}
    return Sheet(path, [*rows], cells, written, names)


def _rows(path: Path, own: list[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yields line numbers and rows, from the header on."""
    body, line = own[header.lines_before :], header.lines_before + 1
    if header.separator == "\t":  # Raven knows no quoting, so two " marks must not join rows.
        yield from enumerate((split(text, "\t") for text in body), line)
        return
    # Strict, or one stray quote would swallow all the rows after it.
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            separators = len(header.written) - 1
            if any("\n" in cell and cell.count(header.separator) >= separators > 0 for cell in row):
                raise csv.Error("a quote that opens here encloses what may be other rows")
            yield line, [cell.strip() for cell in row] or [""]
            line = header.lines_before + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Check the quotes there.") from error


def encoding(path: Path, most_bytes: int = _MAX_BYTES) -> str:
    _check_size(path, most_bytes)
    encodings = ["utf_8", "utf_16", "cp1252"]
    matches = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1)
    if not matches:
        raise UserError(f"{path} is not a text table. Save it as CSV in UTF-8, or give a folder.")
    # The first that fits, not the likeliest: a few Chinese labels can look like Windows-1252.
    return min((match.encoding for match in matches), key=encodings.index)


def _decode(path: Path) -> str:
    return path.read_bytes().decode(encoding(path)).removeprefix("\ufeff")


def _worksheets(path: Path) -> list[str]:
    """Returns each sheet as text with tabs between its cells."""
    _check_size(path)
    try:
        with python_calamine.CalamineWorkbook.from_path(path) as book:
            grids = [
                book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in book.sheet_names
            ]
    except python_calamine.CalamineError as error:
        raise UserError(
            f"{path} cannot be opened as a workbook ({error}). Save it again, or move it away."
        ) from error
    return ["".join("\t".join(map(_shown, row)) + "\n" for row in grid) for grid in grids]


def _shown(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return re.sub(r"[\t\r\n]", " ", str(value))


def _check_size(path: Path, most_bytes: int = _MAX_BYTES) -> None:
    if path.stat().st_size > most_bytes:
        raise UserError(f"{path} is over {most_bytes >> 20} MiB. Split it, or move it away.")
