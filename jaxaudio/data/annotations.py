"""Joins a folder's tables of events into one listing."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jaxaudio.data import channels, events, paths
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.data.matching import Recordings
from jaxaudio.errors import UserError, raise_all

UNNAMED = "event"  # The label, if no annotation has one.


def read(
    root: Path, tables: Sequence[Path], recordings: Recordings
) -> tuple[pd.DataFrame, list[str]]:
    """Returns a listing's rows for the intervals that `tables` mark, and the columns of labels.

    A table without rows says that its whole recording is background.
    """
    found = _each(lambda path: events.read(path, recordings), tables)
    chosen = events.label_columns(found)
    parts = _each(lambda own: _rows(own, chosen.get(own.sheet.path), recordings), found)
    clips = pd.DataFrame([row for rows in parts for row in rows])
    if clips.empty or (clips.label == BACKGROUND).all():
        raise UserError(f"The tables in {root} mark no sound. Annotate some, and export again.")
    shown = {file: paths.printable(file.relative_to(root).as_posix()) for file in {*clips.file}}
    clips["path"] = clips.file.map(shown.get)
    if "channel" in clips:
        clips["channel"] = clips.channel.fillna(channels.AUTOMATIC).astype(int)
    if "group" in clips:  # An empty table has no row to name one in.
        clips["group"] = clips.group.fillna(clips.path.where(clips.start_s.isna()))
    _check_filled(clips)
    # Raven lists a selection once for each view.
    clips = clips.drop_duplicates([*clips.filter(["path", "start_s", "end_s", "label", "channel"])])
    clips = clips.assign(label=clips.label.replace("", UNNAMED), annotated=True)
    written = {own.sheet.written.get(str(chosen.get(own.sheet.path)), "") for own in found}
    return clips.reset_index(drop=True), sorted(written - {""})


def check_timed(clips: pd.DataFrame) -> None:
    """Refuses a call without times. Only background or an unsure row may be a whole recording."""
    untimed = clips.origin[clips.start_s.isna() & (clips.label != BACKGROUND)]
    raise_all([f"{origin} has no times. Fill them in, or delete the row." for origin in untimed])


def _each(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Returns all the results, or raises one error for all the tables that have one."""
    results, problems = [], []
    for item in items:
        try:
            results.append(function(item))
        except UserError as error:
            problems.append(str(error))
    raise_all(problems)
    return results


def _rows(table: events.Table, column: str | None, recordings: Recordings) -> list[dict[str, Any]]:
    path, lines, values = table.sheet.path, table.sheet.lines, dict(table.values)
    if lines:
        values["label"] = events.labels_of(table, column)
    elif recordings.of_table(path):
        lines, values = [1], {"start_s": [math.nan], "end_s": [math.nan], "label": [BACKGROUND]}
    named = values.pop("of", [None] * len(lines))
    files: dict[str | None, Path] = {}
    rows = []
    for place, (line, text) in enumerate(zip(lines, named, strict=True)):
        if text not in files:
            files[text] = recordings.pick(path, text, line)
        origin = paths.printable(f"{files[text]} ({path}, line {line})")
        row = {"file": files[text], "origin": origin, "as_played": table.as_played}
        rows.append(row | {name: cells[place] for name, cells in values.items()})
    return rows


def _check_filled(clips: pd.DataFrame) -> None:
    lacks = {name: clips[name].isna() for name in clips.filter(["group", "fold", "split"])}
    if not clips.label.isin(["", BACKGROUND]).all():
        lacks["label"] = clips.label == ""
    raise_all(
        [
            f"{origin} has no {name}, though other rows do. Fill that in, or delete the row."
            for name, rows in lacks.items()
            for origin in clips.origin[rows]
        ]
    )
