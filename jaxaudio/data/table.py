"""Reads a `path,label[,group,fold,split,start_s,end_s]` table as people really save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd

from jaxaudio.errors import UserError, raise_all

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_REQUIRED = ("path", "label")
# Ignoring one of these without a word could leak a group, or train on whole recordings.
_NEAR_MISSES = {
    "group": r"group_?(s|id|name)",
    "fold": r"fold_?(s|id)",
    "start_s": r"(start|begin)(_?time)?(_s|_secs?|_seconds)?",
    "end_s": r"(end|stop)(_?time)?(_s|_secs?|_seconds)?",
}
_MAX_BYTES = 2**28


def read(path: Path) -> pd.DataFrame:
    """The columns that jaxaudio knows, indexed by line number. A wholly empty one is left out."""
    found = _clip_cells(path)
    columns: dict[str, list[Any]] = {}
    problems = []
    for name, parse in _PARSERS.items():
        if name not in found or not (name in _REQUIRED or found[name].ne("").any()):
            continue
        columns[name] = []
        for line, text in found[name].items():
            try:
                columns[name].append(parse(text))
            except ValueError as error:
                problems.append(f"{path}, line {line}: {name} is {text!r}. {error}")
    raise_all(problems)
    table = pd.DataFrame(columns, index=found.index)
    if "fold" in table and (numbered := table.fold.str.isdecimal()).nunique() > 1:
        line = numbered.idxmin()
        raise UserError(
            f"{path}, line {line}: fold is {table.fold[line]!r}, while other folds are numbers. "
            "Give every row a fold of the same kind."
        )
    return table


def cells(path: Path, required: tuple[str, ...]) -> pd.DataFrame:
    """Every cell under the header as trimmed text, so that labels such as NA and 007 survive.

    The header is the first line that has the `required` columns.
    """
    header, rows = None, {}
    for line, row in _rows(path, required):
        names = [column(cell) for cell in row]
        header = header or names
        if not any(row) or names == header:  # Joined tables repeat their header.
            continue
        if any(row[len(header) :]):
            raise UserError(
                f"{path}, line {line}: there are more cells than column names. Put double quotes "
                "around any cell that contains the separator."
            )
        rows[line] = (row + [""] * len(header))[: len(header)]
    return pd.DataFrame(rows.values(), index=list(rows), columns=header)


def _clip_cells(path: Path) -> pd.DataFrame:
    found = cells(path, _REQUIRED)
    header = list(found)
    if found.empty:
        raise UserError(f"{path} lists no clips. Add a row for each under the header.")
    if twice := [name for name in _PARSERS if header.count(name) > 1]:
        raise UserError(f"{path} has two columns named {twice[0]}. Rename or remove one.")
    for wanted, pattern in _NEAR_MISSES.items():
        if wanted not in header and (near := [n for n in header if re.fullmatch(pattern, n)]):
            raise UserError(
                f"{path} has a column {near[0]}, but none named {wanted}. Rename it to {wanted} if "
                "that is what it means, or else to something unlike it."
            )
    return found


def _rows(path: Path, required: tuple[str, ...]) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and rows, from the header on."""
    lines = io.StringIO(decode(path), newline=None).readlines()
    skipped, separator = _find_header(path, lines, required)
    # Strict, or one stray quote would swallow all the rows after it.
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}. Check the quotes there.") from error


def decode(path: Path) -> str:
    if path.stat().st_size > _MAX_BYTES:
        raise UserError(
            f"{path} is over {_MAX_BYTES >> 20} MiB. Give a table of clips or a folder."
        )
    encodings = ["utf_8", "utf_16", "cp1252"]
    matches = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1)
    if not matches:
        raise UserError(f"{path} is not a text table. Save it as CSV in UTF-8, or give a folder.")
    # The first that fits, not the likeliest: a few Chinese labels can look like Windows-1252.
    return str(min(matches, key=lambda match: encodings.index(match.encoding)))


def _find_header(path: Path, lines: list[str], required: tuple[str, ...]) -> tuple[int, str]:
    """How many lines come before the header, and its separator."""
    for skipped, line in enumerate(lines):
        for separator in ",;\t|":
            if {*map(column, line.split(separator))} >= {*required}:
                return skipped, separator
    raise UserError(
        f"{path} has no header that names the columns {' and '.join(required)}. Add one, and "
        "save the table as CSV."
    )


def column(text: str) -> str:
    """Makes start_s of `Start (s)`, `START S` and `start-s`."""
    return "_".join(re.findall(r"[^\W_]+", text.casefold()))


def _filled(text: str) -> str:
    if not text:
        raise ValueError("Fill it in, or remove the row.")
    return text


def label(text: str) -> str:
    """Text that looks the same is the same."""
    return unicodedata.normalize("NFC", " ".join(_filled(text).split()))


def _identifier(text: str) -> str:
    """Spreadsheets turn 7 into 7.0 and 007 into 7. Two spellings must not make two groups."""
    number = re.fullmatch(r"0*([0-9]+)([.,]0+)?", text)
    return number[1] if number else label(text).casefold()


def _split(text: str) -> str:
    if text.casefold() not in SPLIT_NAMES:
        raise ValueError("Write train, validation or test.")
    return SPLIT_NAMES[text.casefold()]


def seconds(text: str) -> float:
    if not text:
        return math.nan
    if not re.fullmatch(r"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
        raise ValueError("Give seconds from the start of the file, such as 12.5.")
    return float(text.replace(",", "."))


_PARSERS: dict[str, Callable[[str], Any]] = {
    "path": _filled,
    "label": label,
    "group": _identifier,
    "fold": _identifier,
    "split": _split,
    "start_s": seconds,
    "end_s": seconds,
}
