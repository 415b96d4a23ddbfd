"""Reads a table of detections, ours or BirdNET's. A million rows take about a second."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv

from jaxaudio.data import columns, inventory, labels, paths, sheets
from jaxaudio.errors import UserError
from jaxaudio.storage import files

_MOST_BYTES = 2**31
_LABELS = ("label", "common_name", *columns.LABELS)
_NUMBERS = {
    "start_s": f"begin_time_s|{columns.START}",
    "end_s": columns.END,
    "score": columns.SCORES,
    "offset_s": "file_offset_s",
    "low_hz": r"low(_freq(uency)?)?_hz",
    "high_hz": r"high(_freq(uency)?)?_hz",
}
_OF_A_RECORDING = ["time", "zone", "recorder", "latitude", "longitude"]
_NO_CALLS = (labels.BACKGROUND, "nocall")  # Ours for an empty window, and BirdNET's for a file.


class Table(NamedTuple):
    """Detections, and the recordings that they are in.

    Attributes:
        rows: Each one's `recording`, `start_s`, `end_s`, `label`, `score`, `low_hz`, `high_hz`, and
            any `verdict` that was typed into the table. Background rows are left out.
        named: By `recording`: its `path` as written, the `table` that names it, its `number` among
            those with one path, whether times in it are `as_played`, the `end_s` of its last row
            if the table has every window, and what its first row says of the recorder.
    """

    source: Path
    rows: pd.DataFrame
    named: pd.DataFrame


def read(source: Path) -> Table:
    """Reads one table, or a folder with a table for each recording, as BirdNET writes them."""
    if not source.exists():
        raise UserError(f"{source} does not exist. Give the table of jaxaudio predict or search.")
    if source.is_dir():
        tables = [_one(path, source) for path in _in_folder(source)]
    else:
        tables = [_one(source, source.parent)]
    firsts = np.cumsum([0, *(len(named) for _, named in tables)])
    each = [own.assign(recording=own.recording + firsts[n]) for n, (own, _) in enumerate(tables)]
    rows = pd.concat(each, ignore_index=True).astype({"label": "category", "verdict": "category"})
    words = pd.Series([name for name in rows.label.cat.categories if len(name) > 1], dtype=object)
    if len(twins := words[words.str.casefold().duplicated()]):
        raise UserError(f"{source} spells {twins.iloc[0]!r} in two letter cases. Choose one.")
    return Table(source, rows, pd.concat([named for _, named in tables], ignore_index=True))


def _is_header(names: list[str]) -> bool:
    return columns.have_times(names) and bool(columns.matching(columns.SCORES, names))


def _is_of_one_recording(path: Path) -> bool:
    return ".birdnet." in path.name.lower()


def _in_folder(folder: Path) -> list[Path]:
    tables = filter(sheets.is_table, inventory.walk(folder))
    found = [
        path
        for path in tables
        if _is_of_one_recording(path) and sheets.find_header(sheets.peek(path), _is_header)
    ]
    # BirdNET can write each recording's rows in several forms at once.
    forms = {path.name.lower().rpartition(".birdnet.")[2] for path in found}
    if not forms:
        raise UserError(f"{folder} has none of BirdNET's tables. Give one table of detections.")
    return [path for path in found if path.name.lower().endswith(min(forms))]


def _one(path: Path, root: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    cells, names, is_ours = _cells(path)
    # Rows that are empty go, and so do the headers of tables that were joined.
    is_kept = cells[[*names.values()]].notna().any(axis=1)
    is_kept &= _text(cells[names["label"]], sheets.column) != names["label"]
    cells = cells if is_kept.all() else cells[is_kept].copy()
    for name in ("path", "label", "start_s", "end_s", "score"):
        if name in names:
            _refuse(path, cells[names[name]].isna(), f"it has no {names[name]}. Fill that in.")
    for name in {*cells} - {names.get("path"), names["label"]}:  # As R writes an empty cell.
        if (is_missing := cells[name] == "NA").any():
            cells[name] = cells[name].mask(is_missing.fillna(False))
    rows = pd.DataFrame(
        {name: _numbers(path, cells[names[name]]) for name in _NUMBERS if name in names}
    ).reindex(columns=[*_NUMBERS])
    if "offset_s" in names and "path" in names:  # Raven's other times run on through all files.
        rows = rows.assign(start_s=rows.offset_s, end_s=rows.offset_s + rows.end_s - rows.start_s)
    is_in_order = rows.start_s.between(0, rows.end_s)
    _refuse(path, ~is_in_order, "it starts before 0, or after it ends. Correct the times.")
    _refuse(path, ~rows.score.between(0, 1), "its score is not between 0 and 1. Rescale them all.")

    rows["label"] = _text(cells[names["label"]], labels.spelled)
    blank = pd.Series(np.nan, cells.index, "category")
    rows["verdict"] = _text(cells["verdict"], str.strip) if "verdict" in cells else blank
    keys = pd.DataFrame({"path": blank, "number": np.nan})
    if "path" in names:
        keys["path"] = _text(cells[names["path"]], files.unguarded)
    codes = keys.path.cat.codes.astype(int)
    if is_ours and "recording" in cells:
        keys["number"] = _numbers(path, cells["recording"])
        codes += len(keys.path.cat.categories) * keys.number.fillna(0).astype(int)
    rows["recording"] = pd.factorize(codes)[0]
    firsts = rows[~rows.recording.duplicated()]
    named = keys.loc[firsts.index].join(cells.loc[firsts.index].reindex(columns=_OF_A_RECORDING))
    named = named.astype(object).assign(start_s=firsts.start_s).reset_index(drop=True)
    if "path" not in names or (named.empty and _is_of_one_recording(path)):
        named = named.reindex([0]).assign(path=re.split(r"(?i)\.birdnet\.", path.name)[0])
    if folder := path.parent.relative_to(root).parts:  # Sites often share their files' names.
        is_bare = ~named.path.str.contains(r"[\\/]")
        named.loc[is_bare, "path"] = paths.printable("/".join(folder)) + "/" + named.path[is_bare]
    has_windows = (rows.label == labels.BACKGROUND).any()
    named["end_s"] = rows.groupby("recording").end_s.max() if has_windows else np.nan
    rows = rows.drop(columns="offset_s")
    if no_calls := {*_NO_CALLS} & {*rows.label.cat.categories}:
        rows = rows.assign(label=rows.label.cat.remove_categories(no_calls)).dropna(subset="label")
    return rows, named.assign(table=path, as_played=not is_ours)


def _cells(path: Path) -> tuple[pd.DataFrame, dict[str, str], bool]:
    """Returns the cells by line number, the column that has each field, and whether it is ours."""
    lines = sheets.peek(path)
    if is_workbook := sheets.is_workbook(path):
        with_table = (own for own in sheets.lines(path) if sheets.find_header(own, _is_header))
        lines = next(with_table, [])
    if not (header := sheets.find_header(lines, _is_header)):
        raise UserError(
            f"{path} has no header with a start, an end and a score. Give the CSV or Raven table "
            "of jaxaudio predict or search, or one of BirdNET's."
        )
    names = _fields(path, header.names)
    used = {*names.values(), *_OF_A_RECORDING, "recording", "verdict"}
    if twice := [name for name in used if header.names.count(name) > 1]:
        raise UserError(f"{path} has two columns named {twice[0]}. Rename or remove one.")
    source = io.BytesIO("".join(lines).encode()) if is_workbook else path
    encoding = "utf_8" if is_workbook else sheets.encoding(path, _MOST_BYTES)
    cells = _parsed(path, source, encoding, header).filter(used)
    return cells, names, not any("(" in cell for cell in header.written)


def _parsed(path: Path, source: Any, encoding: str, header: sheets.Header) -> pd.DataFrame:
    """Returns the text under a header, by line number. An empty cell is missing."""
    names, ragged = header.names, {}

    def set_aside(row: Any) -> str:
        ragged[row.number] = row.text
        return "skip"

    # The header is read too, since pyarrow refuses a table with no rows.
    try:
        cells = csv.read_csv(
            source,
            csv.ReadOptions(
                use_threads=False,
                skip_rows=header.lines_before,
                column_names=names,
                encoding=encoding,
            ),
            csv.ParseOptions(
                delimiter=header.separator,
                quote_char=False if "begin_time_s" in names else '"',  # Raven knows no quoting.
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, "string"),
                include_columns=[*dict.fromkeys(names)],
                strings_can_be_null=True,
                null_values=["", " "],
            ),
        ).to_pandas(types_mapper=pd.ArrowDtype)
    except pyarrow.ArrowInvalid as error:
        raise UserError(f"{path} cannot be read as a table. Check its quotes.") from error
    lines = np.arange(len(cells) + len(ragged)) + header.lines_before + 1
    cells.index = lines[~np.isin(lines, [*ragged])]
    if ragged:
        others = [_fitted(path, line, text, header) for line, text in ragged.items()]
        cells = pd.concat(
            [cells, pd.DataFrame(others, [*ragged], cells.columns, cells.dtypes.iloc[0])]
        )
    return cells.sort_index().iloc[1:]


def _fitted(path: Path, line: int, text: str, header: sheets.Header) -> dict[str, str | None]:
    """Returns the cells of a row that ends early, or has empty ones beyond the header."""
    row = sheets.split(text, header.separator)
    if any(row[len(header.written) :]) or text.count('"') % 2:
        raise UserError(f"{path}, line {line}: its cells do not fit the header. Check its quotes.")
    return {name: cell or None for name, cell in zip(header.names, row, strict=False)}


def _fields(path: Path, header: list[str]) -> dict[str, str]:
    found = {name: columns.matching(pattern, header) for name, pattern in _NUMBERS.items()}
    found["score"].sort(key=lambda name: name not in ("score", "confidence"))
    found["label"] = [name for name in _LABELS if name in header]
    with_files = [name for name in columns.matching(columns.FILE, header) if name != "recording"]
    found["path"] = sorted(with_files, key=lambda name: "path" not in name)
    needed = ["start_s", "end_s", "label"] + ([] if _is_of_one_recording(path) else ["path"])
    if lacking := [name for name in needed if not found[name]]:
        raise UserError(f"{path} has no column {lacking[0]}. Add it, or rename the one that it is.")
    return {name: own[0] for name, own in found.items() if own}


def _text(cells: pd.Series, clean: Any) -> pd.Series:
    """Cleans each distinct text once."""
    codes, texts = pd.factorize(cells)
    cleaned = pd.Categorical([clean(text.strip()) for text in texts.tolist()])
    return pd.Series(cleaned.take(codes, allow_fill=True), cells.index)


def _numbers(path: Path, cells: pd.Series) -> pd.Series:
    try:
        numbers = cells.astype("float64[pyarrow]").astype(float)
    except ValueError:  # Some have a decimal comma, a space or a percent sign.
        texts = cells.str.strip().str.replace(",", ".").str.replace(r" ?%$", "e-2", regex=True)
        numbers = pd.to_numeric(texts.astype(object), errors="coerce").astype(float)
    _refuse(path, cells.notna() & ~np.isfinite(numbers), f"{cells.name} is not a number. Fix it.")
    return numbers


def _refuse(path: Path, is_bad: pd.Series, problem: str) -> None:
    if is_bad.any():
        raise UserError(f"{path}, line {is_bad.idxmax()}: {problem}")
