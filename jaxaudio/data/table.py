"""Reads a table of clips: `path,label[,group,fold,split,start_s,end_s,channel]`."""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from jaxaudio.data import channels, columns, labels, sheets, verdicts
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
    "start_s": columns.START,
    "end_s": columns.END,
}


def is_header(names: list[str]) -> bool:
    return {*names} >= {*_REQUIRED}


def read(path: Path) -> pd.DataFrame:
    """Returns the columns that jaxaudio knows, indexed by line number."""
    sheet = sheets.read(path, is_header, "path and label")
    if not sheet.lines:
        raise UserError(f"{path} lists no clips. Add a row for each under the header.")
    check_names(sheet, _PARSERS)
    judged = sheet.cells | {"label": verdicts.apply(sheet, sheet.cells["label"])}
    table = pd.DataFrame(parse(sheet._replace(cells=judged), _PARSERS), index=sheet.lines)
    if "verdict" in sheet.cells and "start_s" in table:
        noted = {name: sheet.cells[name] for name in ("location", "checksum") if name in judged}
        table = table.assign(reviewed=True, rejected=verdicts.rejected(sheet), **noted)
    if "fold" in table and (numbered := table.fold.str.isdecimal()).nunique() > 1:
        line = numbered.idxmin()
        raise UserError(
            f"{path}, line {line}: fold is {table.fold[line]!r}, while other folds are numbers. "
            "Give every row a fold of the same kind."
        )
    return table


def check_names(sheet: sheets.Sheet, used: Iterable[str]) -> None:
    """Refuses a header that has one of the `used` columns twice, or under a similar name."""
    # Unless they are a pair, these two often say where a clip was cut from its source.
    paired = columns.have_times(sheet.names)
    telling = [name for name in sheet.names if paired or not re.search("onset|offset", name)]
    for name in used:
        if sheet.names.count(name) > 1:
            raise UserError(f"{sheet.path} has two columns named {name}. Rename or remove one.")
        near = columns.matching(_NEAR_MISSES.get(name, name), telling)
        if near and name not in sheet.names:
            raise UserError(
                f"{sheet.path} has a column {near[0]}, but none named {name}. Rename it to {name} "
                "if that is what it means, or else to something unlike it."
            )


def parse(sheet: sheets.Sheet, names: Iterable[str]) -> dict[str, list[Any]]:
    """Returns the values of those columns. One that is absent or wholly empty is left out."""
    values: dict[str, list[Any]] = {}
    problems = []
    for name in names:
        if not (name in _REQUIRED or any(sheet.cells.get(name, ()))):
            continue
        values[name] = []
        for line, text in zip(sheet.lines, sheet.cells[name], strict=True):
            try:
                values[name].append(_PARSERS[name](text))
            except ValueError as error:
                problems.append(f"{sheet.path}, line {line}: {name} is {text!r}. {error}")
    raise_all(problems)
    return values


def _filled(text: str) -> str:
    if not text:
        raise ValueError("Fill it in, or remove the row.")
    return text


def _label(text: str) -> str:
    return labels.spelled(_filled(text))


def _identifier(text: str) -> str:
    """Spreadsheets turn 7 into 7.0 and 007 into 7. Two spellings must not make two groups."""
    number = re.fullmatch(r"0*([0-9]+)([.,]0+)?", text)
    return number[1] if number else _label(text).casefold()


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


def _channel(text: str) -> int:
    if not re.fullmatch(r"([1-9]\d{0,2}([.,]0+)?)?", text):
        raise ValueError("Give a channel's number, from 1, or leave it empty.")
    return int(_identifier(text)) if text else channels.AUTOMATIC


_PARSERS: dict[str, Callable[[str], Any]] = {
    "path": _filled,
    "label": _label,
    "group": _identifier,
    "fold": _identifier,
    "split": _split,
    "start_s": seconds,
    "end_s": seconds,
    "channel": _channel,
}
