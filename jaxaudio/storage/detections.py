"""The record behind a table of detections: each recording that was ever heard, and its rows.

The table is written from it, so a second card adds its rows and the first card's stay.
"""

import dataclasses
import hashlib
import json
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxaudio.storage import claims, files, manifests

# Times are in the recording's samples, and a label is a place in the run's names. A row that is
# not `listed` is a detection that the table leaves to a better one of the same window.
ROW = np.dtype(
    [("start", "<i8"), ("stop", "<i8"), ("label", "<i4"), ("score", "<f4"), ("listed", "?")]
)
BANDED_ROW = np.dtype([*ROW.descr, ("low_hz", "<f4"), ("high_hz", "<f4")])  # A detector's event.
REMEDY = "choose another --output. The table was not changed"
_LOG = "recordings.jsonl"
_ROWS_AT_ONCE = 50_000
_HELD_BYTES = 2**20
_SYNC_S = 1.0


@dataclasses.dataclass(frozen=True)
class Recording:
    """A recording that has been heard.

    Attributes:
        number: Its place in the table. A later entry with this number corrects this one.
        path: As the user gave it.
        location: The absolute path where it was last seen.
        content: The digest of its bytes.
        glance: A digest of its size and a few of its bytes, which is quick to take.
        touched: When its file was last changed, as the system tells it. These three are not known
            of a recording that was migrated from format version 1, and its `glance` is empty.
        sounding: The number of frames before any silence at its end.
        samples: A checksum of those frames, once decoded.
        rows: The digest of its rows, which is also their file's name.
        began: In ISO 8601, with the zone if the recorder stated one.
        remarks: What the user should know of it, in words that follow its name.
    """

    number: int
    path: str
    location: str
    content: str
    glance: str
    touched: str
    sample_rate: int
    frames: int
    sounding: int
    samples: int
    rows: str
    expansion: int = 1
    began: str | None = None
    serial: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    remarks: Any = ()


class Record:
    """The open record of a folder. No kill loses a change once its method has returned.

    A power cut may lose the last second's changes, unless the record has been sealed since.

    Attributes:
        recordings: By number.
        last_at: By location, the number of the recording that was seen there last.
        skipped: By location, the path and the problem of each file that could not be heard.
    """

    def __init__(self, folder: Path, about: dict[str, Any], *, to_add: bool = True) -> None:
        self.folder, self.about, self._lines = folder, about, 0
        self._synced = time.monotonic()
        self._storing = threading.Lock()
        self.recordings: dict[int, Recording] = {}
        self.last_at: dict[str, int] = {}
        self.skipped: dict[str, tuple[str, str]] = {}
        with files.intact(folder / _LOG, REMEDY) as log:
            content = log.read_bytes() if log.exists() else b""
            whole = content[: content.rfind(b"\n") + 1]  # A kill may leave half a line.
            for line in whole.splitlines():
                entry = json.loads(line)
                if entry.pop("checksum") != manifests.digest(entry)[:8]:
                    raise ValueError(f"line {self._lines + 1} has changed since it was written")
                self._apply(entry)
            if self._lines < about.get("lines", 0):
                raise ValueError("it is shorter than when the table was written")
        if to_add and whole != content:
            os.truncate(log, len(whole))

    @property
    def row(self) -> np.dtype:
        return BANDED_ROW if self.about.get("banded") else ROW

    def add(self, recording: Recording) -> None:
        self._append(dataclasses.asdict(recording))

    def skip(self, location: str, path: str, problem: str) -> None:
        if self.skipped.get(location) != (path, problem):
            self._append({"location": location, "path": path, "problem": problem})

    def sync(self) -> None:
        """Waits until the disk has all changes. That takes longer than to hear a short file."""
        if self._lines:
            with (self.folder / _LOG).open("ab") as stream:
                os.fsync(stream.fileno())
        self._synced = time.monotonic()

    def seal(self) -> None:
        """Notes how long the record is, so that a loss of its end will be noticed."""
        self.sync()
        manifests.write(self.folder / claims.BATCH, self.about | {"lines": self._lines})

    def store(self, parts: Iterable[np.ndarray]) -> str:
        """Stores arrays of `row`, and returns their digest. Any thread may call it."""
        with tempfile.SpooledTemporaryFile(_HELD_BYTES, dir=str(self.folder)) as held:
            running = hashlib.sha256()
            for rows in parts:
                held.write(content := rows.tobytes())
                running.update(content)
            path = self.folder / "rows" / running.hexdigest()[:24]
            with self._storing:
                if not _is_whole(path):  # Most short recordings have the same rows: none.
                    held.seek(0)
                    with files.writing(path) as stream:
                        shutil.copyfileobj(held, stream)
        return path.name

    def has_rows(self, recording: Recording) -> bool:
        return _is_whole(self.rows_file(recording))

    def rows_file(self, recording: Recording) -> Path:
        return self.folder / "rows" / Path(recording.rows).name

    def rows(self, recording: Recording) -> Iterator[np.ndarray]:
        """Yields a recording's rows, some thousands at a time."""
        with self.rows_file(recording).open("rb") as stream:
            while len(rows := np.fromfile(stream, self.row, _ROWS_AT_ONCE)):
                yield rows

    def batches(self) -> Iterator[list[tuple[np.ndarray, Recording]]]:
        """Yields all rows with their recordings, some thousands at a time."""
        held, count = [], 0
        for recording in self.recordings.values():
            for rows in self.rows(recording):
                held.append((rows, recording))
                if (count := count + len(rows)) >= _ROWS_AT_ONCE:
                    yield held
                    held, count = [], 0
        if held:
            yield held

    def _append(self, entry: dict[str, Any]) -> None:
        with (self.folder / _LOG).open("ab") as stream:
            stream.write(_line(entry))
        self._apply(entry)
        if time.monotonic() - self._synced > _SYNC_S:
            self.sync()

    def _apply(self, entry: dict[str, Any]) -> None:
        self._lines += 1
        location = entry["location"]
        if "problem" in entry:
            self.skipped[location] = entry["path"], entry["problem"]
            self.last_at.pop(location, None)
            return
        self.recordings[entry["number"]] = Recording(**entry)
        self.last_at[location] = entry["number"]
        self.skipped.pop(location, None)


def _is_whole(rows: Path) -> bool:
    return rows.is_file() and files.digest(rows)[:24] == rows.name


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry | {"checksum": manifests.digest(entry)[:8]}).encode() + b"\n"


def write_whole(
    parts: Path, about: dict[str, Any], recordings: list[Recording], skipped: dict[str, str]
) -> None:
    """Writes a record that will not grow. `skipped` has the problem of each such path."""
    entries = [*map(dataclasses.asdict, recordings)]
    entries += [{"location": path, "path": path, "problem": why} for path, why in skipped.items()]
    manifests.write(parts / claims.BATCH, about | {"lines": len(entries)})
    files.write(parts / _LOG, b"".join(map(_line, entries)))


def folder(table: Path) -> Path:
    return table.with_name(f"{table.name}.parts")


def beside(table: Path) -> Record | None:
    """Opens a table's record just to read it. Those of format version 1 list no recordings."""
    parts = folder(table.resolve())
    if not (parts / _LOG).exists():
        return None
    return Record(parts, manifests.read(parts / claims.BATCH, REMEDY), to_add=False)
