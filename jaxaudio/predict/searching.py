"""Search by example: a brief detector from a few calls, over what the ear has heard before."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxaudio import progress, slurm
from jaxaudio.data import audio, channels, dataset, inventory, measuring, paths
from jaxaudio.detection import (
    detector,
    hearing,
    hidden,
    labelled,
    material,
    survey,
    templates,
    training,
)
from jaxaudio.detection.detector import Detector
from jaxaudio.detection.hearing import Grid, Heard
from jaxaudio.errors import UserError
from jaxaudio.frontends import ear
from jaxaudio.predict import batch, finding, formats, identity, listening, output
from jaxaudio.run import config, process
from jaxaudio.storage import cache, claims, detections, files, manifests
from jaxaudio.storage.detections import Recording

MOST_ROWS = 10_000  # For each class.
_EFFORT = training.Effort(scenes=224, updates=110)
_FILES_AN_ENTRY = 64  # Of the cache.


class Found(NamedTuple):
    """The events, best first; the files that were searched, and were not; and what else to know."""

    rows: pd.DataFrame
    classes: list[str]
    recordings: list[Recording]
    skipped: list[batch.Problem]
    notes: list[str]


class _Share(NamedTuple):
    """The best rows in some of the recordings, and the entries of those."""

    rows: pd.DataFrame
    recordings: list[Recording]


def search(
    examples: dataset.Corpus,
    given: Sequence[Path],
    channel: int | None,
    seed: int,
    array: slurm.Array | None = None,
) -> Found:
    """With an `array`, its jobs measure the recordings, and then search them."""
    channels.check_chosen(channel)
    if not 0 <= seed <= 2**30:
        raise UserError(f"--seed is {seed}. Set it between 0 and {2**30}.")
    found, left_out = inventory.recordings(given)
    names = [*map(paths.printable, found)]
    listed = pd.DataFrame(
        {"path": names, "file": found, "origin": names, "channel": channel or channels.AUTOMATIC}
    )
    measured = _in_shares(array, measuring.try_to_measure, listed)
    recordings, faults = (pd.concat(parts) for parts in zip(*measured, strict=True))
    skipped = [batch.Problem(names[row], True, fault) for row, fault in faults.items()]
    if recordings.empty:
        raise UserError(
            f"None of the recordings can be read. {skipped[0].path} {skipped[0].problem}"
        )

    own, classes = _learn(examples, recordings, seed)
    shares = _in_shares(array, functools.partial(_search, own, classes), recordings)
    entries = itertools.chain.from_iterable(share.recordings for share in shares)
    searched = [dataclasses.replace(entry, number=n) for n, entry in enumerate(entries)]
    notes = examples.notes[1:] + left_out.sentences() + measuring.remarks(recordings)
    skipped = batch.unreadable_folders(left_out) + skipped
    return Found(_best([share.rows for share in shares]), classes, searched, skipped, notes)


def check(table: Path) -> None:
    """Refuses a table that exists, or a record that is not just that of a deleted search."""
    files.check_new(table)
    manifest = detections.folder(table.resolve()) / claims.BATCH
    if manifest.exists() and not manifests.read(manifest, detections.REMEDY).get("search"):
        raise UserError(f"{manifest.parent} holds the record of another table. {output.REMEDY}")


def write(table: Path, found: Found, channel: int | None) -> None:
    """Writes a search's table, and the record that `review` and `survey` read beside it."""
    parts = detections.folder(table.resolve())
    with claims.lock(parts):
        check(table)
        about = {"search": True, "classes": found.classes, "channel": channel}
        about["most_rows"] = MOST_ROWS
        skipped = {own.path: own.problem for own in found.skipped}
        detections.write_whole(parts, about, found.recordings, skipped)
        files.write(table, formats.as_csv(found.rows, header=True).encode())


def _in_shares(
    array: slurm.Array | None, function: Callable[[pd.DataFrame], Any], listed: pd.DataFrame
) -> list[Any]:
    """Returns the function's result for each share of a listing. This machine takes just one."""
    if not array:
        return [function(listed)]
    ends = itertools.accumulate(map(len, array.shares([*listed.file])), initial=0)
    shares = [listed[first:end] for first, end in itertools.pairwise(ends)]
    return array.map(functools.partial(_in_a_job, function), shares)


def _in_a_job(function: Callable[[pd.DataFrame], Any], share: pd.DataFrame) -> Any:
    process.set_up()
    return function(share)


def _search(own: Detector, classes: list[str], recordings: pd.DataFrame) -> _Share:
    tables, searched = [], []
    added = 0  # Rows, since the best were last picked.
    for row, chunks in _heard(own.grid, recordings):
        events = detector.in_recording(own.events(chunks), own.grid, row.sample_rate, row.frames)
        with audio.opened(row.file) as sound:
            about = listening.about(sound) | {"path": row.path}
        searched.append(_entry(row, about))
        rows = finding.listed(events, np.zeros(len(classes)), 0.0)
        tables.append(formats.table(rows, about, classes))
        if (added := added + len(rows)) > MOST_ROWS * len(classes):
            tables, added = [_best(tables)], 0
    return _Share(_best(tables), searched)


def _entry(row: Any, about: dict[str, Any]) -> Recording:
    """A search is never resumed, so its record has no rows, nor checksums of the samples."""
    known = {"content": row.file_digest, "frames": row.frames, "sounding": 0, "samples": 0}
    return Recording(0, **identity.see(row.file)._asdict(), **known, **about, rows="")


def _best(tables: list[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat([own for own in tables if len(own)] or tables[:1], ignore_index=True)
    ranked = rows.sort_values("score", ascending=False, kind="stable")
    return ranked.groupby("label").head(MOST_ROWS).reset_index(drop=True)


def _learn(
    examples: dataset.Corpus, recordings: pd.DataFrame, seed: int
) -> tuple[Detector, list[str]]:
    """Trains on the examples, set into the recordings that are to be searched."""
    stretches, marks = labelled.of(examples.rows, recordings)
    # Whoever marks a few examples does not mean that the rest of that recording has none.
    kinds = stretches.kind.replace(labelled.ANNOTATED, labelled.UNLABELLED)
    given = labelled.Labelled(stretches.assign(part=0, kind=kinds), marks)
    if not (classes := given.classes):
        raise UserError(f"{examples.source} has only background. Give an example of a call.")
    found = survey.survey(given.calls, config.load("default").detector.ear)
    effort = _EFFORT.for_classes(len(classes))
    own = material.read(given, found)
    with progress.bar("Learning the examples", effort.scenes) as bar:
        learned = hidden.first_head(own, seed, [0], *effort, bar.update)
    shapes = templates.chosen(templates.of(own), [0], templates.FOR_A_DETECTOR)
    return dataclasses.replace(learned, templates=shapes), classes


def _heard(grid: Grid, recordings: pd.DataFrame) -> Iterator[tuple[Any, Iterator[Heard]]]:
    """Yields each recording's row and chunks. Those that were heard before come from the cache."""
    code = files.digest(ear.locate(grid.ear)), hearing.version()
    how = dataclasses.astuple(grid), code, measuring.decoder_version()
    with progress.bar("Searching", len(recordings)) as bar:
        for first in range(0, len(recordings), _FILES_AN_ENTRY):
            rows = [*recordings[first : first + _FILES_AN_ENTRY].itertuples()]
            key = ascii((how, [(row.file_digest, int(row.channel)) for row in rows]))
            path = cache.large(key, functools.partial(_write, grid, rows))
            with path.open("rb") as stream:
                for row in rows:
                    chunks = (Heard(np.load(stream), np.load(stream)) for _ in itertools.count())
                    yield row, itertools.takewhile(lambda chunk: len(chunk.features), chunks)
                    bar.update()


def _write(grid: Grid, rows: list[Any], path: Path) -> None:
    """Writes each recording's chunks, and after them an empty one."""
    end = Heard(np.zeros((0, 0), np.float16), np.zeros(0, bool))
    with path.open("wb") as stream:
        for row in rows:
            with audio.naming(row.path), audio.opened(row.file) as sound:
                chunks = hearing.along(grid, sound.blocks(), row.sample_rate, row.channel)
                for array in itertools.chain(itertools.chain.from_iterable(chunks), end):
                    np.save(stream, array)
