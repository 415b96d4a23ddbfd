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
from jaxaudio.predict import detect, finding, identity, upgrade
from jaxaudio.run.decisions import Decision
from jaxaudio.run.finder import Finder
from jaxaudio.run.model import Model
from jaxaudio.storage import detections
from jaxaudio.storage.detections import Record, Recording


class Problem(NamedTuple):
    path: str
    skipped: bool
    problem: str


def run(
    model: Model, recordings: Sequence[Path], options: detect.Options, record: Record
) -> list[Problem]:
    """Adds the recordings that `record` lacks, and returns the problems of all those given."""
    index, problems, decision = identity.Index(record), [], options.decision(model)
    sizes = [file.stat().st_size if file.is_file() else 0 for file in recordings]
    with progress.bar("Resuming" if record.recordings else "Listening", sum(sizes)) as bar:
        for file, size in zip(recordings, sizes, strict=True):
            before, path = bar.n, paths.printable(file)

            def advance(read: int, before: int = before) -> None:
                bar.update(max(before + read - bar.n, 0))

            try:
                recording = _enter(model, file, options, decision, index, advance)
                problems += [Problem(path, False, remark) for remark in recording.remarks]
            except UserError as error:
                record.skip(os.path.realpath(file), path, str(error))
                problems.append(Problem(path, True, str(error)))
            advance(size)
    return problems


def unreadable_folders(left_out: inventory.LeftOut) -> list[Problem]:
    """Reports folders that cannot be listed. They may hold recordings, so count as skipped."""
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


def remarks(model: Model | None, sound: audio.Sound, header: audio.Header) -> list[str]:
    """Returns what the user should know of a recording that has been read to its end."""
    said = [*filter(None, [header.problem, sound.recorder.doubt])]
    if model is None:
        return said
    lowest = min(model.run.data.sample_rate.min(), model.sample_rate)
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
    model: Model,
    file: Path,
    options: detect.Options,
    decision: Decision,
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
        heard = _hear(model, file, content, options, decision, record, advance)
        recording = Recording(number=len(record.recordings), **names, **heard)
        recording = _placed(recording, earlier, file, index)
    index.add(recording)
    return recording


def _placed(
    new: Recording, earlier: Recording | None, file: Path, index: identity.Index
) -> Recording:
    """Gives a recording the number of its earlier state, if it has one, or else warns of a twin.

    A file that was tagged, or copied to its end, is the same recording. One with another time or
    recorder may not be, so then both stay.
    """
    twins = [] if earlier else [*index.with_its_sound(new, file)]
    before = [old for old in twins if _agree(old, new)]
    before += [
        old
        for old in index.migrated_namesakes(file)
        if upgrade.is_same(index.record, old, new, file)
    ]
    if earlier := earlier or next(iter(before), None):
        return dataclasses.replace(new, number=earlier.number)
    if twins := twins + index.with_content(new.content):
        twice = f"has the same sound as {twins[0].path}, heard before, so it is listed twice."
        return dataclasses.replace(new, remarks=[*new.remarks, twice])
    return new


def _agree(old: Recording, new: Recording) -> bool:
    return old.began in (None, new.began) and old.serial in (None, new.serial)


def _hear(
    model: Model,
    file: Path,
    content: str,
    options: detect.Options,
    decision: Decision,
    record: Record,
    advance: Callable[[int], None],
) -> dict[str, Any]:
    """Stores a file's rows, and returns the fields of a `Recording` that hearing it gives."""
    checksum = identity.Checksum()

    def blocks(sound: audio.Sound) -> Iterator[Samples]:
        for block in sound.blocks():
            checksum.add(block)
            advance(sound.decoder.bytes_read)
            yield block

    def facts(sound: audio.Sound) -> dict[str, Any]:
        return {"header": sound.header(), "sounding": checksum.sounding, "samples": checksum.value}

    with audio.opened(file) as sound:
        if isinstance(model, Finder):
            channel = model.channel(options.channel)
            found, known = finding.remembered(
                model,
                content,
                channel,
                lambda: (model.events(sound, blocks(sound), channel), facts(sound)),
            )
            frames = audio.Header(*known["header"]).frames
            rows = record.store(
                detect.of_events(model, found, sound.sample_rate, frames, options, decision)
            )
        else:
            rows, known = (
                record.store(detect.rows(model, sound, options, blocks(sound))),
                facts(sound),
            )
        header = audio.Header(*known.pop("header"))
        return (
            about(sound)
            | known
            | {"frames": header.frames, "rows": rows, "remarks": remarks(model, sound, header)}
        )
