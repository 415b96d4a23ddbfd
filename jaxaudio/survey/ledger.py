"""The file of verdicts. Rows that are not changed stay as they are, whoever wrote them."""

import csv
import dataclasses
import io
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxaudio.data import inventory, labels, sheets, table, verdicts
from jaxaudio.errors import UserError
from jaxaudio.storage import files
from jaxaudio.survey.recordings import Recordings
from jaxaudio.survey.table import Table

MEASURE = "measure"  # The queue whose verdicts are a random sample.
_NEEDED = ("path", "start_s", "end_s", "label", "verdict")
_OF_A_DETECTION = ["path", "start_s", "end_s", "label", "score", "verdict", "low_hz", "high_hz"]
_AS_FOUND = ["found_label", "found_start_s", "found_end_s", "location", "checksum"]
_COLUMNS = [*_OF_A_DETECTION, "channel", "queue", *_AS_FOUND]
_SAME = 0.006  # A spreadsheet may round times and scores to hundredths.


class Verdict(NamedTuple):
    """What a detection truly is, or `background` or `unsure`, and its row in the file."""

    truth: str
    queue: str
    cells: Mapping[str, str]


def beside(source: Path) -> Path:
    whole = source.resolve() if source.is_dir() else source
    return whole.with_name(f"{whole.name if source.is_dir() else whole.stem}.verdicts.csv")


class Ledger:
    """The verdicts on a table's rows. A verdict in the file overrules one in the table itself.

    Attributes:
        verdicts: By the detection's row.
        notes: Of verdicts that are on no row.
    """

    def __init__(self, found: Table, recordings: Recordings) -> None:
        if found.source.name.lower().endswith(".verdicts.csv"):
            raise UserError(f"{found.source} holds verdicts. Give the table that they are on.")
        self.path, self._rows, self._facts = beside(found.source), found.rows, recordings.facts
        self._typed, self._spellings = _typed_into(found), _spellings(found.rows)
        self.verdicts: dict[int, Verdict] = {}
        self._texts: dict[int | str, str] = {}
        self._load()

    def refresh(self) -> None:
        """Reads the file again if something else has changed it."""
        if self._stamp != _stamp(self.path):
            self._load()

    def write(self, changes: Mapping[int, Mapping[str, str] | None]) -> None:
        """Puts these rows' cells on the disk, or takes them off, all or none."""
        texts, now = dict(self._texts), dict(self.verdicts)
        for row, cells in changes.items():
            before, notes = now.pop(row, None), self._notes_on.get(row, {})
            texts.pop(row, None)
            if cells:
                now[row] = _verdict(cells, self._spellings)
            elif row in self._typed:
                now[row] = self._typed[row]
            if not cells and before and notes:
                cells = {**before.cells, "verdict": "", "queue": ""}
            if cells:
                texts[row] = self._line([notes.get(n) or cells.get(n, "") for n in self._names])
        files.write(self.path, "".join([self._head, *texts.values()]).encode())
        self._texts, self.verdicts, self._stamp = texts, now, _stamp(self.path)

    def meant(self, text: str) -> str:
        """Returns the label that a reviewer's text stands for."""
        return _meant(text, self._spellings)

    def as_table(self) -> pd.DataFrame:
        """Returns each verdict's `truth` and `queue`, by its row."""
        said = [own[:2] for own in self.verdicts.values()]
        return pd.DataFrame(said, pd.Index([*self.verdicts], int), ["truth", "queue"], object)

    def _line(self, cells: list[str]) -> str:
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=self._separator, lineterminator="\n")
        writer.writerow(map(files.guarded, cells))
        return buffer.getvalue()

    def _load(self) -> None:
        """If the file is refused, nothing changes here, and it is read again next time."""
        stamp = _stamp(self.path)
        stored = _read(self.path, self._rows, self._facts) if stamp and stamp[0] else _Stored()
        names = [*map(sheets.column, stored.header)]
        added = [name for name in _COLUMNS if name not in names]
        self._separator, self._names = stored.separator, names + added
        self._head = stored.title + self._line([*stored.header, *added])
        self._texts, self._notes_on, self.notes = stored.texts, stored.notes_on, stored.notes
        self.verdicts, self._stamp = self._typed | stored.verdicts, stamp


@dataclasses.dataclass
class _Stored:
    """A file of verdicts.

    Attributes:
        texts: Of its rows, each by its detection if it has one.
        notes_on: By detection, the filled cells in the user's own columns.
    """

    title: str = ""
    header: Sequence[str] = ()
    separator: str = ","
    texts: dict[int | str, str] = dataclasses.field(default_factory=dict)
    notes_on: dict[int, dict[str, str]] = dataclasses.field(default_factory=dict)
    verdicts: dict[int, Verdict] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)


def _read(path: Path, rows: pd.DataFrame, facts: pd.DataFrame) -> _Stored:
    sheet = sheets.read(path, _is_header, ", ".join(_NEEDED))
    table.check_names(sheet, _NEEDED)
    sheet.cells["verdict"] = ["" if own == "NA" else own for own in sheet.cells["verdict"]]
    table.parse(sheet, ["path", "label"])
    verdicts.apply(sheet, sheet.cells["label"])  # These two name the line of any slip.
    (lines,), spellings, strays = sheets.lines(path), _spellings(rows), []
    header: Any = sheets.find_header(lines, _is_header)
    stored = _Stored("".join(lines[: header.lines_before]), header.written, header.separator)
    spans = itertools.pairwise([*sheet.lines, len(lines) + 1])
    for place, ((line, end), row) in enumerate(
        zip(spans, _rows_of(sheet, rows, facts), strict=True)
    ):
        cells = {name: files.unguarded(own[place]) for name, own in sheet.cells.items()}
        verdict = _verdict(cells, spellings) if cells["verdict"] else None
        earlier = stored.verdicts.get(row)
        if verdict and earlier and verdict.truth != earlier.truth:
            raise UserError(
                f"{path}, line {line} contradicts an earlier verdict on the same detection. Delete "
                "one of them."
            )
        if verdict and row < 0:
            strays.append(str(line))
        if row in stored.texts and verdict and not earlier:
            stored.texts[f"before {line}"] = stored.texts.pop(row)
        is_own = row >= 0 and row not in stored.texts
        text = "".join(lines[line - 1 : end - 1]).rstrip("\n") + "\n"
        stored.texts[row if is_own else f"line {line}"] = text
        if is_own:
            stored.notes_on[row] = {k: v for k, v in cells.items() if v and k not in _COLUMNS}
        if is_own and verdict:
            stored.verdicts[row] = verdict
    if strays:
        stored.notes.append(
            f"{len(strays)} verdicts in {path.name} are on no row of the table, so are kept but "
            f"not used (lines {inventory.some(strays)})."
        )
    return stored


def _is_header(names: list[str]) -> bool:
    return {*names} >= {*_NEEDED}


def _stamp(path: Path) -> tuple[int, ...] | None:
    status = path.stat() if path.exists() else None
    return status and (status.st_size, status.st_mtime_ns, status.st_ino)


def _spellings(rows: pd.DataFrame) -> dict[str, str]:
    """Returns the table's labels by their spelling in any case, and by their own."""
    names = [*rows.label.cat.categories]
    return {name.casefold(): name for name in names if len(name) > 1} | {n: n for n in names}


def _meant(truth: str, spellings: Mapping[str, str]) -> str:
    truth = labels.spelled(truth)
    return spellings.get(truth) or spellings.get(truth.casefold()) or labels.plain(truth)


def _verdict(cells: Mapping[str, str], spellings: Mapping[str, str]) -> Verdict:
    truth = _meant(verdicts.meaning(cells["verdict"], cells["label"]), spellings)
    return Verdict(truth, cells.get("queue", "").casefold(), cells)


def _typed_into(found: Table) -> dict[int, Verdict]:
    rows, spellings = found.rows[found.rows.verdict.notna()], _spellings(found.rows)
    try:
        return {
            row: _verdict({"label": label, "verdict": said}, spellings)._replace(cells={})
            for row, label, said in zip(rows.index, rows.label, rows.verdict, strict=True)
            if said
        }
    except ValueError as error:
        raise UserError(f"{found.source}: {error}") from error


def _rows_of(sheet: sheets.Sheet, rows: pd.DataFrame, facts: pd.DataFrame) -> list[int]:
    """Returns the detection that each line is of, or -1."""

    def as_found(name: str) -> list[str]:
        first = sheet.cells.get(f"found_{name}", sheet.cells[name])
        return [a or b for a, b in zip(first, sheet.cells[name], strict=True)]

    times = {name: as_found(name) for name in ("start_s", "end_s")}
    lines = pd.RangeIndex(len(sheet.lines), name="line")
    said = pd.DataFrame(table.parse(sheet._replace(cells=times), times), lines, [*times], float)
    cells, spellings = pd.DataFrame(sheet.cells, lines, dtype=object), _spellings(rows)
    cells = (
        cells.reindex(columns=["path", "checksum", "score"]).astype(object).fillna("").astype(str)
    )
    labels_meant = [_meant(name, spellings) for name in as_found("label")]
    said = said.assign(
        recording=_recordings_of(cells, facts),
        label=rows.label.cat.categories.get_indexer(labels_meant),
        score=pd.to_numeric(cells.score.str.replace(",", "."), "coerce"),
    )
    near = rows[rows.recording.isin(said.recording)].reset_index(names="row")
    near = near.assign(label=near.label.cat.codes.astype(int)).sort_values("start_s")
    pairs = pd.merge_asof(
        said.reset_index().dropna(subset="start_s").sort_values("start_s"),
        near,
        "start_s",
        by=["recording", "label"],
        tolerance=_SAME,
        direction="nearest",
    ).set_index("line")
    pairs = pairs.reindex(lines)
    # The next card may have a detection of the same name and time, but hardly of the same score.
    is_its_audio = (cells.checksum == "") | (cells.checksum == said.recording.map(facts.glance))
    is_same = is_its_audio | ((pairs.score_x - pairs.score_y).abs() <= _SAME)
    is_same &= (pairs.end_s_x - pairs.end_s_y).abs() <= _SAME
    return pairs.row.where(is_same, -1).astype(int).tolist()


def _recordings_of(cells: pd.DataFrame, facts: pd.DataFrame) -> np.ndarray:
    """Returns each line's recording, or -1. One that has moved is known by its checksum."""
    keys = zip(facts.path, facts.glance.fillna(""), strict=True)
    by_both = {key: recording for recording, key in enumerate(keys)}
    by_glance = {glance: recording for (_, glance), recording in by_both.items() if glance}
    alone = facts.path.drop_duplicates(keep=False)
    by_path = dict(zip(alone, alone.index, strict=True))
    found = [
        by_both.get((path, checksum), by_glance.get(checksum, by_path.get(path, -1)))
        for path, checksum in zip(map(files.unguarded, cells.path), cells.checksum, strict=True)
    ]
    return np.array(found, int)
