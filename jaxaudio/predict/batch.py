"""Works through many recordings, storing each one's rows as it is finished, so that it resumes."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxaudio import progress
from jaxaudio.data import audio, inventory, paths
from jaxaudio.data.wav import Samples
from jaxaudio.errors import UserError
from jaxaudio.predict import detect, identity
from jaxaudio.predict.ensemble import Ensemble
from jaxaudio.storage import detections
from jaxaudio.storage.detections import Record, Recording


class Problem(NamedTuple):
    path: str
    skipped: bool
    problem: str


def run(
    model: Ensemble, recordings: Sequence[Path], options: detect.Options, record: Record
) -> list[Problem]:
    """Adds the recordings that `record` lacks, and returns the problems of all those given."""
    index, problems = identity.Index(record), []
    sizes = [file.stat().st_size if file.is_file() else 0 for file in recordings]
    with progress.bar("Resuming" if record.recordings else "Listening", sum(sizes)) as bar:
        for file, size in zip(recordings, sizes, strict=True):
            before, path = bar.n, paths.printable(file)

            def advance(read: int, before: int = before) -> None:
                bar.update(max(before + read - bar.n, 0))

            try:
                recording = _enter(model, file, options, index, advance)
                problems += [Problem(path, False, remark) for remark in recording.remarks]
            except UserError as error:
                record.skip(os.path.realpath(file), path, str(error))
                problems.append(Problem(path, True, str(error)))
            advance(size)
    return problems


def unreadable_folders(left_out: inventory.LeftOut) -> list[Problem]:
    """Such a folder may hold recordings, so it counts as skipped."""
    found = left_out.named().get(inventory.UNREADABLE, [])
    return [Problem(path, True, "cannot be opened. Check its permissions.") for path in found]


def problems_of(record: Record) -> list[Problem]:
    """Returns the problems of all the files that a record was ever given."""
    skipped = [Problem(path, True, problem) for path, problem in record.skipped.values()]
    heard = record.recordings.values()
    return skipped + [Problem(own.path, False, remark) for own in heard for remark in own.remarks]


def check_whole(record: Record) -> None:
    """Refuses to go on to a table that would lack a recording's rows."""
    if lost := [own for own in record.recordings.values() if not record.has_rows(own)]:
        raise UserError(
            f"{record.rows_file(lost[0])} is missing or damaged. It held the rows of "
            f"{lost[0].path}. Give that recording again, or {detections.REMEDY}."
        )


def remarks(model: Ensemble, sound: audio.Sound) -> list[str]:
    """Returns what the user should know of a recording that has been read to its end."""
    header = sound.header()
    said = [*filter(None, [header.problem, sound.recorder.doubt])]
    lowest = min(model.run.data.sample_rate.min(), model.config.data.sample_rate)
    if header.sample_rate < lowest:
        said.append(
            f"was recorded at {header.sample_rate} Hz, so it lacks high frequencies that all "
            f"training clips had ({lowest} Hz). Its scores may mislead."
        )
    if header.expansion > 1 and model.run.manifest["format_version"] == 1:
        said.append(
            f"is time-expanded, so it is heard at its true {header.sample_rate} Hz. If this run "
            "was trained on such files, it heard them slowed down: train it again."
        )
    return said


def about(sound: audio.Sound) -> dict[str, Any]:
    """Returns the fields of a `Recording` that a file's name and header give."""
    began, serial, position, expansion, _ = sound.recorder
    latitude, longitude = position or (None, None)
    return {
        "sample_rate": sound.sample_rate,
        "expansion": expansion,
        "began": began and began.isoformat(),
        "serial": serial,
        "latitude": latitude,
        "longitude": longitude,
    }


def _enter(
    model: Ensemble,
    file: Path,
    options: detect.Options,
    index: identity.Index,
    advance: Callable[[int], None],
) -> Recording:
    """Returns a file's entry in the record, after hearing it if need be."""
    record, seen = index.record, identity.see(file)
    if (known := identity.unchanged(record, seen)) and record.has_rows(known):
        return known
    content = audio.digest(file)
    names: dict[str, Any] = seen._asdict() | {"path": paths.printable(file), "content": content}
    earlier = index.same(content, seen.location)
    if earlier and record.has_rows(earlier):
        recording = dataclasses.replace(earlier, **names)
    else:
        heard = _hear(model, file, options, record, advance)
        recording = Recording(number=len(record.recordings), **names, **heard)
        if earlier := earlier or index.earlier_state(recording, file):
            recording = dataclasses.replace(recording, number=earlier.number)
        elif copies := index.with_content(content):
            twice = f"has the same bytes as {copies[0].path}, so its sounds are listed twice."
            recording = dataclasses.replace(recording, remarks=[*recording.remarks, twice])
    index.add(recording)
    return recording


def _hear(
    model: Ensemble,
    file: Path,
    options: detect.Options,
    record: Record,
    advance: Callable[[int], None],
) -> dict[str, Any]:
    """Stores a file's rows, and returns the fields of a `Recording` that hearing it gives."""
    checksum = 0

    def blocks(sound: audio.Sound) -> Iterator[Samples]:
        nonlocal checksum
        for block in sound.blocks():
            checksum = identity.extend_checksum(checksum, block)
            advance(sound.decoder.bytes_read)
            yield block

    with audio.opened(file) as sound:
        rows = record.store(detect.rows(model, sound, options, blocks(sound)))
        heard = {"frames": sound.header().frames, "samples": checksum, "rows": rows}
        return about(sound) | heard | {"remarks": remarks(model, sound)}
