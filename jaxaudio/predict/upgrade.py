"""Migrates a batch of format version 1, which kept rows but not whose they were."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxaudio.data import paths
from jaxaudio.errors import UserError
from jaxaudio.storage import detections, files
from jaxaudio.storage.detections import Record, Recording

_TICKS = 10**7  # In a second: the table's times have seven decimals.


def from_version_1(
    record: Record, output: Path, recordings: Sequence[Path], names: Sequence[str]
) -> None:
    """Enters the table's rows in `record`, but for recordings that are here to be heard again."""
    stored = {path.stem for path in record.folder.glob("*.rows")}
    here = [file for file in recordings if file.is_file() and _key(file) in stored]
    if len(here) < len(stored) and output.exists():
        if record.about["format"] != "csv":
            raise UserError(
                f"{output} is from jaxaudio 0.3, and has rows of recordings that were not given "
                f"now. Give those too, or {detections.REMEDY}."
            )
        heard_again = {*map(paths.printable, here), *map(os.path.realpath, here)}
        table = files.read_table(output)
        kept = table[[heard_again.isdisjoint([p, os.path.realpath(p)]) for p in table.path]]
        for number, (path, rows) in enumerate(kept.groupby("path", sort=False)):
            record.add(_recording(record, number, str(path), rows, names))
    record.seal()


def _recording(
    record: Record, number: int, path: str, table: pd.DataFrame, names: Sequence[str]
) -> Recording:
    rows = np.ones(len(table), detections.ROW)
    rows["start"], rows["stop"] = (table[["start_s", "end_s"]].to_numpy().T * _TICKS).round()
    rows["label"], rows["score"] = pd.Index(names).get_indexer(table.label), table.score
    first, began = table.iloc[0], None
    if pd.notna(first.get("time")):
        start = pd.Timestamp(first["time"]) - pd.Timedelta(first.start_s, "s")
        began = start.round("s").isoformat()
    return Recording(
        number=number,
        path=path,
        location=os.path.realpath(path),
        content=hashlib.sha256(rows.tobytes()).hexdigest(),  # Nothing is known of the file's own.
        glance="",
        touched="",
        sample_rate=_TICKS,
        frames=int(rows["stop"].max()),
        samples=0,
        rows=record.store([rows]),
        began=began,
    )


def _key(file: Path) -> str:
    status = file.stat()
    about = json.dumps([os.fsdecode(file.resolve()), status.st_size, status.st_mtime_ns])
    return hashlib.sha256(about.encode()).hexdigest()[:24]
