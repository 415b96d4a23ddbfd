"""Reads what scenes are made of: calls without their noise, and pieces of the recordings."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxaudio import parallel
from jaxaudio.detection import cleaning, head, survey
from jaxaudio.detection.cleaning import Analysis, Call, Spectrum
from jaxaudio.detection.hearing import FRAMES_PER_PLACE, Grid, Wave
from jaxaudio.detection.labelled import CLIP, EVENT, REJECTED, Labelled
from jaxaudio.errors import UserError

SCENE_FRAMES = 512
_MOST_SAMPLES, _MOST_PIECES = 2**26, 1024  # Of all pieces. More recordings are sampled.
_MOST_CALL_SAMPLES = 2**24
_LONGEST_TIGHT = 128  # Frames. A longer clip is searched for its calls, even among tight ones.
_FAINTEST_DB = 15.0  # Of the calls in a long clip, below its loudest.


class Taken(NamedTuple):
    """A call, the numbers of its classes, and the row of the stretch that it is from."""

    call: Call
    labels: tuple[int, ...]
    stretch: int


@dataclasses.dataclass(frozen=True, eq=False)
class Piece:
    """At most a scene's length of a stretch, with the `head.CALL`s in it.

    Attributes:
        floor: Its steady noise.
        first: Where it begins, in its recording's samples.
    """

    wave: Wave
    calls: np.ndarray
    floor: Spectrum
    stretch: int
    first: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Material:
    """All that scenes are made of.

    Attributes:
        seconds: Of each class's typical call.
        bands: Which bins are each class's, unless its sound is steady.
        rejected: False detections, each with the class that it is not.
    """

    labelled: Labelled
    classes: list[str]
    grid: Grid
    seconds: list[float]
    bands: list[Spectrum | None]
    calls: list[Taken]
    pieces: list[Piece]
    rejected: list[Taken]

    @functools.cached_property
    def parts(self) -> list[int]:
        """Each stretch's."""
        return self.labelled.stretches.part.tolist()

    @functools.cached_property
    def kinds(self) -> np.ndarray:
        """Each stretch's."""
        return self.labelled.stretches.kind.to_numpy()

    @functools.cached_property
    def ear_bands(self) -> Bool[np.ndarray, "classes bands"]:
        """Which of the ear's bands are each class's."""
        bins = self.grid.bands.edges_hz()[1:-1] / self.grid.sample_rate * self.grid.bands.window
        each = [np.ones(1) if own is None else own for own in self.bands]
        shares = np.stack([np.interp(bins, np.arange(len(own)), own) for own in each])
        return shares >= shares.max(axis=1, keepdims=True) / 2


def read(labelled: Labelled, found: survey.Survey) -> Material:
    grid, classes, calls = found.grid, labelled.classes, survey.with_lengths(labelled.calls)
    frames = (calls.stop - calls.start) / calls.sample_rate * grid.sample_rate / grid.hop
    is_tight = found.is_tight[calls.label].to_numpy() & (frames <= _LONGEST_TIGHT)
    is_loose = (calls.kind == CLIP) & ~is_tight
    loose = calls.stretch[is_loose].unique()
    exact = calls[~calls.stretch.isin(loose) & ~calls.index.duplicated()]
    exact = _sample(exact, _most_calls(grid))
    examples = survey.in_context(exact, grid, SCENE_FRAMES)

    rows = _piece_rows(labelled, grid, loose)
    analyses = [Analysis(wave, grid.bands.window) for wave in survey.waves(rows, grid.sample_rate)]
    measured = [*parallel.each(_measured, analyses)]
    excesses = [analysis.excess(*span) for analysis, *span in examples]
    excesses += [excess for _, excess in measured]
    sounds = [*exact.sounds, *rows.sounds]
    bands = [
        cleaning.band_of(
            [excess for excess, own in zip(excesses, sounds, strict=True) if name in own]
        )
        for name in classes
    ]

    def labels_and_band(sounds: tuple[str, ...]) -> tuple[tuple[int, ...], Spectrum | None]:
        labels = tuple(map(classes.index, sounds))
        own: Any = [bands[label] for label in labels]
        return labels, None if any(band is None for band in own) else np.max(own, axis=0)

    taken = []
    for row, (analysis, start, stop) in zip(exact.itertuples(), examples, strict=True):
        labels, band = labels_and_band(row.sounds)
        taken += [
            Taken(call, labels, row.stretch)
            for call in cleaning.take(analysis, band, [(start, stop)])
        ]

    marks = dict([*_with_lengths(labelled).groupby("stretch")])
    pieces, in_clips = [], []
    for row, analysis, (floor, _) in zip(rows.itertuples(), analyses, measured, strict=True):
        if row.kind == CLIP:
            labels, band = labels_and_band(row.sounds)
            own, inside = _in_clip(analysis, band, labels, grid)
            in_clips += [Taken(call, labels, row.stretch) for call in own]
        else:
            inside = _marked(marks.get(row.stretch), row, grid, classes)
        pieces.append(Piece(analysis.wave, inside, floor, row.stretch, row.start))
    seconds, taken = found.seconds[classes].tolist(), taken + _loudest(in_clips)
    taken = [own for own in taken if own.call.clean.any() or own.call.rest.any()]
    if not taken:
        raise UserError(f"Every call is silent, such as {calls.origin.iloc[0]}. Check the times.")
    rejected = _rejected(labelled.stretches, grid, classes, bands)
    return Material(labelled, classes, grid, seconds, bands, taken, pieces, rejected)


def as_calls(start: int, stop: int, call: Call, labels: tuple[int, ...], grid: Grid) -> list[tuple]:
    """Returns the `head.CALL`s of a sound that lies between two samples of a scene."""
    edges_hz, place = grid.bands.edges_hz(), FRAMES_PER_PLACE * grid.hop
    band = np.interp(
        np.multiply(call.hz, grid.sample_rate), edges_hz, np.linspace(0, 1, len(edges_hz))
    )
    return [(start / place, stop / place, label, *band, True) for label in labels]


def _rejected(
    stretches: pd.DataFrame, grid: Grid, classes: list[str], bands: list[Spectrum | None]
) -> list[Taken]:
    """Takes false detections out of their noise, just as the calls that they were taken for."""
    own = stretches[stretches.kind == REJECTED].reset_index(names="stretch")
    own = own.assign(label=own.get(REJECTED), kind=np.where(own.is_event.eq(True), EVENT, CLIP))
    own = _sample(own[own.label.isin(classes)], _most_calls(grid))
    found = []
    for row, (analysis, *span) in zip(
        own.itertuples(), survey.in_context(own, grid, SCENE_FRAMES), strict=True
    ):
        label = classes.index(row.label)
        (call,) = cleaning.take(analysis, bands[label], [(span[0], span[1])])
        found.append(Taken(call, (label,), row.stretch))
    return found


def _most_calls(grid: Grid) -> int:
    return _MOST_CALL_SAMPLES // (4 * survey.CALL_FRAMES * grid.hop)


def _measured(analysis: Analysis) -> tuple[Spectrum, cleaning.Excess]:
    passing = dataclasses.replace(analysis)  # So that the spectrograms of all are never held.
    return passing.floor, passing.excess(0, len(passing.wave))


def _sample(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """Returns so many rows, from each label and part in turn, and at least one of each label."""
    shuffled = rows.sample(frac=1, random_state=0)
    turns = shuffled.groupby(["label", "part"]).cumcount().to_numpy()
    in_turn = shuffled.iloc[np.argsort(turns, kind="stable")]
    return in_turn[(np.arange(len(rows)) < most) | ~in_turn.label.duplicated().to_numpy()]


def _with_lengths(labelled: Labelled) -> pd.DataFrame:
    marks = labelled.marks.join(labelled.stretches.sample_rate, on="stretch")
    return pd.concat([survey.with_lengths(marks[~marks.unsure]), marks[marks.unsure]])


def _piece_rows(labelled: Labelled, grid: Grid, loose: np.ndarray) -> pd.DataFrame:
    """Returns pieces that cover every stretch but the tight clips, or a sample of them."""
    stretches = labelled.stretches.reset_index(names="stretch")
    stretches = stretches[~stretches.kind.isin([CLIP, REJECTED]) | stretches.stretch.isin(loose)]
    lengths = SCENE_FRAMES * grid.hop * stretches.sample_rate // grid.sample_rate
    counts = np.ceil((stretches.stop - stretches.start) / lengths).astype(int)
    rows = stretches.assign(length=lengths).loc[stretches.index.repeat(counts)]
    rows = rows.reset_index(drop=True)
    starts = rows.start + rows.groupby("stretch").cumcount() * rows.length
    starts = np.minimum(starts, rows.stop - rows.length).clip(lower=rows.start)
    rows = rows.assign(start=starts, stop=np.minimum(starts + rows.length, rows.stop))
    rows["label"] = rows.kind + rows.sounds.map(str)
    by_stretch = rows.groupby("stretch")
    for stretch, own in labelled.marks[~labelled.marks.unsure].groupby("stretch"):
        here = by_stretch.get_group(stretch)
        holding = np.searchsorted(here.start, own.start, "right") - 1
        rows.loc[here.index[holding.clip(0)], "label"] = "marked"
    if rows.empty:
        return rows
    mean_samples = ((rows.stop - rows.start) * grid.sample_rate / rows.sample_rate).mean()
    return _sample(rows, min(int(_MOST_SAMPLES / mean_samples), _MOST_PIECES))


def _marked(marks: pd.DataFrame | None, piece: Any, grid: Grid, classes: list[str]) -> np.ndarray:
    """Returns the marks in a piece as `head.CALL`s. One that is mostly outside it is not sure."""
    if marks is None:
        return np.zeros(0, head.CALL)
    place = FRAMES_PER_PLACE * grid.hop * piece.sample_rate / grid.sample_rate
    calls = []
    for mark in marks[(marks.start < piece.stop) & (marks.stop > piece.start)].itertuples():
        start, stop = max(mark.start, piece.start), min(mark.stop, piece.stop)
        is_whole = 2 * (stop - start) > min(mark.stop - mark.start, piece.stop - piece.start)
        times = (start - piece.start) / place, (stop - piece.start) / place
        labels = [head.ANY] if mark.unsure else map(classes.index, mark.sounds)
        calls += [(*times, label, np.nan, np.nan, is_whole and not mark.unsure) for label in labels]
    return np.array(calls, head.CALL)


def _in_clip(
    analysis: Analysis, band: Spectrum | None, labels: tuple[int, ...], grid: Grid
) -> tuple[list[Call], np.ndarray]:
    """Returns the calls in a piece of a loose clip. The rest of it may hold fainter ones."""
    passing = dataclasses.replace(analysis)
    spans = cleaning.active(passing, band, cleaning.PAUSE_FRAMES * grid.hop)
    calls = cleaning.take(passing, band, spans)
    end = len(passing.wave) / FRAMES_PER_PLACE / grid.hop
    inside = [(0, end, label, np.nan, np.nan, False) for label in labels]
    for span, call in zip(spans, calls, strict=True):
        inside += as_calls(*span, call, labels, grid)
    return calls, np.array(inside, head.CALL)


def _loudest(taken: list[Taken]) -> list[Taken]:
    """Leaves out what is far fainter than the loudest in its clip, which may be another animal."""
    levels = pd.Series([own.call.spectrum.sum() for own in taken], dtype=float)
    loudest = levels.groupby([own.stretch for own in taken]).transform("max")
    is_kept = levels >= loudest / 10 ** (_FAINTEST_DB / 10)
    return [own for own, kept in zip(taken, is_kept, strict=True) if kept]
