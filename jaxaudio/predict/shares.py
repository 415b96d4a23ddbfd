"""Shares a batch's recordings among the jobs of a cluster.

Each job keeps a record of its own, inside the batch's, so it resumes when it is requeued. The
command then takes what they heard, in the order of the files, just as if it had heard them itself.
"""

import contextlib
import dataclasses
import functools
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jaxaudio import parallel, slurm
from jaxaudio.data import audio, paths
from jaxaudio.errors import UserError
from jaxaudio.predict import identity
from jaxaudio.predict.detect import Options
from jaxaudio.predict.listening import Fields, Listening
from jaxaudio.run.model import Model
from jaxaudio.storage import claims, manifests
from jaxaudio.storage.detections import Record, Recording

_FOLDER = "shares"


@dataclasses.dataclass(frozen=True)
class Shared:
    """By location, what a job heard there, and that job's record."""

    entries: dict[str, tuple[Recording, Record]]

    def has(self, seen: identity.Seen) -> bool:
        _, share = self.entries.get(seen.location, (None, None))
        return bool(share and identity.unchanged(share, seen))

    def take(self, seen: identity.Seen, record: Record) -> tuple[str, Fields]:
        """Copies a recording's rows to the batch's record, and returns its content and fields."""
        own, share = self.entries[seen.location]
        record.store(share.rows(own))
        of_the_file = {*seen._fields, "number", "path", "content"}
        return own.content, {k: v for k, v in vars(own).items() if k not in of_the_file}


def read(record: Record) -> Shared:
    """Returns all that jobs have heard for this batch, whichever command submitted them."""
    entries: dict[str, tuple[Recording, Record]] = {}
    for folder in sorted((record.folder / _FOLDER).glob("*")):
        with contextlib.suppress(UserError):  # What a damaged one held is heard again.
            share = Record(folder, _of_a_share(record.about), to_add=False)
            entries |= {own.location: (own, share) for own in share.recordings.values()}
    return Shared(entries)


def hear(
    array: slurm.Array,
    load: Callable[[], Model],
    options: Options,
    recordings: Sequence[Path],
    record: Record,
) -> None:
    """Has jobs hear the recordings that nobody has heard yet, and waits. Each calls `load`."""
    shared = read(record)

    def is_waiting(file: Path) -> bool:
        with contextlib.suppress(UserError):  # The batch will report it, with no job needed.
            seen = identity.see(file)
            return not (identity.unchanged(record, seen) or shared.has(seen))
        return False

    waiting = [file.absolute() for file in recordings if is_waiting(file)]
    work = functools.partial(_hear_share, load, options, record.folder, record.about)
    array.map(work, array.shares(waiting))


def tidy(record: Record) -> None:
    """Deletes the jobs' records, if the batch's has taken all that they heard."""
    if all(place in record.last_at or place in record.skipped for place in read(record).entries):
        shutil.rmtree(record.folder / _FOLDER, ignore_errors=True)


def _of_a_share(about: Fields) -> Fields:
    """Returns what a job's record has in common with the batch's: the kind of its rows."""
    return {"banded": about.get("banded", False)}


def _hear_share(
    load: Callable[[], Model], options: Options, parts: Path, about: Fields, files: list[Path]
) -> None:
    model, folder = load(), parts / _FOLDER / manifests.digest([*map(paths.printable, files)])[:16]
    if manifests.digest(model.run.manifest)[: len(about["run"])] != about["run"]:
        raise UserError("The run changed while the job waited.")
    with claims.lock(folder, wait=True):  # An earlier command's job may have the same files.
        share = Record(folder, _of_a_share(about))
        for heard in _new(Listening(model, options, share), files):
            share.add(Recording(number=len(share.recordings), **heard))
        share.sync()


def _new(listening: Listening, files: list[Path]) -> Iterator[Fields]:
    """Yields the fields of each file that can be heard, and that the record lacks."""

    def hear_one(file: Path) -> Fields | None:
        with contextlib.suppress(UserError):  # The batch will meet the same fault, and report it.
            if not identity.unchanged(listening.record, seen := identity.see(file)):
                names = seen._asdict() | {"path": "", "content": audio.digest(file)}
                return names | listening.hear(file, names["content"], lambda _: None)
        return None

    return filter(None, parallel.each(hear_one, files))
