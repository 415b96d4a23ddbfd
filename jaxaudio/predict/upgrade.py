"""Migrates a batch of format version 1, which kept rows but not whose they were."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxaudio.errors import UserError
from jaxaudio.storage import detections, files
from jaxaudio.storage.detections import Record, Recording

_TICKS = 10**7  # In a second: the table's times have seven decimals.
_SAME_SCORE = 1e-5


def from_version_1(
    record: Record, output: Path, recordings: Sequence[Path], names: Sequence[str]
) -> None:
    """Enters the table's rows in `record`. Each recording's stay until it is heard again."""
    if record.about["format"] != "csv":
        stored = {path.stem for path in record.folder.glob("*.rows")}
        if output.exists() and stored - {_key(file) for file in recordings if file.is_file()}:
            raise UserError(
                f"{output} is from jaxaudio 0.3, and has rows of recordings that were not given "
                f"now. Give those too, or {detections.REMEDY}."
            )
        return
    if output.exists():
        for number, (path, rows) in enumerate(files.read_table(output).groupby("path", sort=False)):
            record.add(_recording(record, number, str(path), rows, names))
    record.seal()


def is_same(record: Record, old: Recording, new: Recording, file: Path) -> bool:
    """Says whether a migrated recording is this one: by version 1's own key, or by its rows."""
    is_there = old.path == new.path or old.location == new.location
    if is_there and (record.folder / f"{_key(file)}.rows").exists():
        return True
    was, now = (np.fromfile(record.rows_file(own), detections.ROW) for own in (old, new))
    now = now[now["listed"]]
    return (
        np.array_equal(was["label"], now["label"])
        and np.allclose(was["start"] / old.sample_rate, now["start"] / new.sample_rate, atol=1e-6)
        and np.allclose(was["score"], now["score"], rtol=0, atol=_SAME_SCORE)
    )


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
        sounding=0,
        samples=0,
        rows=record.store([rows]),
        began=began,
    )


def _key(file: Path) -> str:
    status = file.stat()
    about = json.dumps([os.fsdecode(file.resolve()), status.st_size, status.st_mtime_ns])
    return hashlib.sha256(about.encode()).hexdigest()[:24]
