"""Tells which recording of a batch a file is, by its content and not by its name or its clock."""

import collections
import contextlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxaudio.data import audio
from jaxaudio.data.wav import Samples
from jaxaudio.errors import UserError
from jaxaudio.storage import files
from jaxaudio.storage.detections import Record, Recording


class Seen(NamedTuple):
    """What is quick to learn of a file: the fields of `Recording` with these names."""

    location: str
    glance: str
    touched: str


def see(file: Path) -> Seen:
    with audio.bytes_of(file) as stream:
        status, glance = os.fstat(stream.fileno()), files.glance(stream)
    return Seen(os.path.realpath(file), glance, f"{status.st_mtime_ns} {status.st_ctime_ns}")


def unchanged(record: Record, seen: Seen) -> Recording | None:
    """Returns the recording last seen at that location, unless it must be looked at again.

    It must if anything has touched its file since, or if its rows are lost.
    """
    last = record.recordings.get(record.last_at.get(seen.location, -1))
    is_untouched = last and (last.location, last.glance, last.touched) == seen
    return last if last and is_untouched and record.has_rows(last) else None


def is_in_place(record: Record, recording: Recording) -> bool:
    """Says whether a recording's location still holds it, and not another card's file."""
    if record.last_at.get(recording.location) != recording.number:
        return False
    with contextlib.suppress(UserError):
        return see(Path(recording.location)).glance == recording.glance
    return False


class Index:
    """Finds a record's recordings by their content, their location and their name."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._numbers: dict[str, set[int]] = collections.defaultdict(set)
        for recording in record.recordings.values():
            self._note(recording)

    def add(self, recording: Recording) -> None:
        self.record.add(recording)
        self._note(recording)

    def with_content(self, content: str) -> list[Recording]:
        return [own for own in self._noted(content) if own.content == content]

    def same(self, content: str, location: str) -> Recording | None:
        """Returns the recording that has this content and lay here, or has been moved here."""
        alike = self.with_content(content)
        here = (own for own in alike if own.location == location)
        namesakes = (own for own in alike if Path(own.location).name == Path(location).name)
        moved = (own for own in namesakes if not is_in_place(self.record, own))
        return next(here, None) or next(moved, None)

    def with_its_sound(self, new: Recording, file: Path) -> Iterator[Recording]:
        """Yields those that lay at this location, and whose samples this file's begin with."""
        for old in self._noted(new.location):
            if old.location == new.location and 0 < old.sounding <= new.sounding:
                is_whole = old.sounding == new.sounding
                if old.samples == (new.samples if is_whole else _checksum(file, old.sounding)):
                    yield old

    def migrated_namesakes(self, file: Path) -> list[Recording]:
        return [own for own in self._noted(file.name) if not own.glance]

    def _note(self, recording: Recording) -> None:
        for key in (recording.content, recording.location, Path(recording.path).name):
            self._numbers[key].add(recording.number)

    def _noted(self, key: str) -> list[Recording]:
        return [self.record.recordings[number] for number in sorted(self._numbers.get(key, ()))]


class Checksum:
    """A checksum of samples that come in blocks, up to the last that is not silent.

    So a file that is still being copied into its full size has that of the whole file's beginning.
    """

    def __init__(self) -> None:
        self.value, self.sounding = 0, 0
        self._running, self._frames = 0, 0

    def add(self, samples: Samples) -> None:
        samples, end = np.ascontiguousarray(samples), len(samples)
        if not samples[-1:].any():
            end = int(np.flatnonzero(samples.any(axis=1)).max(initial=-1)) + 1
        self._running = zlib.crc32(samples[:end].ravel().data, self._running)
        if end:
            self.value, self.sounding = self._running, self._frames + end
        self._running = zlib.crc32(samples[end:].ravel().data, self._running)
        self._frames += len(samples)


def _checksum(file: Path, frames: int) -> int:
    checksum = Checksum()
    with audio.opened(file) as sound:
        for _, part, _ in sound.parts([(0, frames)]):
            checksum.add(part)
    return checksum.value
