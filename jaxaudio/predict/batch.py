"""Works through many recordings, storing each one's rows as it is finished, so that it resumes."""

import dataclasses
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxaudio import parallel, progress
from jaxaudio.data import audio, inventory, paths
from jaxaudio.errors import UserError
from jaxaudio.predict import identity, shares, upgrade
from jaxaudio.predict.listening import Fields, Listening
from jaxaudio.storage import detections
from jaxaudio.storage.detections import Record, Recording


class Problem(NamedTuple):
    path: str
    skipped: bool
    problem: str


class _Met(NamedTuple):
    """What was learned of a file before its turn. The rest is not likely to be needed."""

    seen: identity.Seen
    content: str | None = None
    heard: Fields | None = None


def run(listening: Listening, recordings: Sequence[Path]) -> list[Problem]:
    """Adds the recordings that the record lacks, and returns the problems of all those given.

    Several files are heard at once, but they enter the record in turn.
    """
    record, problems, stopped = listening.record, [], threading.Event()
    index, shared = identity.Index(record), shares.read(record)
    sizes = {file: file.stat().st_size if file.is_file() else 0 for file in recordings}
    bar = progress.bar("Resuming" if record.recordings else "Listening", sum(sizes.values()))

    def meet(file: Path) -> _Met | UserError:
        shown = 0

        def advance(read: int) -> None:
            nonlocal shown
            if stopped.is_set():
                raise KeyboardInterrupt
            with bar.get_lock():
                bar.update(max(read - shown, 0))
            shown = max(read, shown)

        try:
            return _meet(listening, file, index, shared, advance)
        except UserError as error:
            return error
        finally:
            advance(sizes[file])

    try:
        for file, met in zip(recordings, parallel.each(meet, recordings), strict=True):
            problems += _enter_or_skip(listening, file, met, index)
    finally:
        stopped.set()
        bar.close()
    record.seal()
    shares.tidy(record)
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


def _meet(
    listening: Listening,
    file: Path,
    index: identity.Index,
    shared: shares.Shared,
    advance: Callable[[int], None],
) -> _Met:
    """Does the slow work on a file. It changes nothing that another file's turn depends on."""
    record, seen = index.record, identity.see(file)
    if identity.unchanged(record, seen):
        return _Met(seen)
    if shared.has(seen):
        return _Met(seen, *shared.take(seen, record))
    content = audio.digest(file)
    if (earlier := index.same(content, seen.location)) and record.has_rows(earlier):
        return _Met(seen, content)
    return _Met(seen, content, listening.hear(file, content, advance))


def _enter_or_skip(
    listening: Listening, file: Path, met: _Met | UserError, index: identity.Index
) -> list[Problem]:
    path = paths.printable(file)
    try:
        if isinstance(met, UserError):
            raise met
        return [Problem(path, False, said) for said in _enter(listening, file, met, index).remarks]
    except UserError as error:
        index.record.skip(os.path.realpath(file), path, str(error))
        return [Problem(path, True, str(error))]


def _enter(listening: Listening, file: Path, met: _Met, index: identity.Index) -> Recording:
    """Returns a file's entry in the record, after making or correcting that if need be."""
    record, seen = index.record, met.seen
    if known := identity.unchanged(record, seen):
        return known
    content = met.content or audio.digest(file)
    names: Fields = seen._asdict() | {"path": paths.printable(file), "content": content}
    earlier = index.same(content, seen.location)
    if earlier and record.has_rows(earlier):
        recording = dataclasses.replace(earlier, **names)
    else:
        heard = met.heard or listening.hear(file, content, lambda _: None)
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
