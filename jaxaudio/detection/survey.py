"""Fits a detector's rate and hop to the calls: how high they reach, and how long they last."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import soxr

from jaxaudio.data import audio, channels, dataset
from jaxaudio.detection import cleaning
from jaxaudio.detection.cleaning import Analysis
from jaxaudio.detection.hearing import Grid, Wave
from jaxaudio.detection.labelled import CLIP

CALL_FRAMES = 32  # Of a typical call.
CONTEXT_FRAMES = 48  # On each side of a mark, to tell the noise from.
_POINT_S = 1.0  # The length of a mark that has none.
# Few hops and rates are used, so that two searches often share what the ear heard.
_HOPS = np.array([32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024])
_LEAST_LOWERED_HOP = 40
_HEADROOM = 1.3  # From the top of the calls to half the rate.
_EXAMPLES = 16  # Of a class.
_MOST_FRAMES = 512  # Of an example.
_TIGHT_SHARE = 0.45  # Of a clip that its call fills.
_CLEAREST = 0.75  # This quantile of that share counts, since only a part of a faint call is heard.
_TIGHT_FRAMES = 64


class Survey(NamedTuple):
    """A grid, and for each class the seconds of a typical call and whether its clips are tight."""

    grid: Grid
    seconds: pd.Series
    is_tight: pd.Series


def survey(
    calls: pd.DataFrame, ear: str, low_hz: float = 0.0, sample_rate: int | None = None
) -> Survey:
    """Listens to some of each class's `calls`. A given `sample_rate` is kept."""
    rate = sample_rate or dataset.natural_rate(calls)
    calls = with_lengths(calls)
    hop = nearest_hop(dataset.durations(calls).median(), rate)
    first = Grid(rate, hop, 0.0, ear)
    chosen = calls.sample(frac=1, random_state=0).groupby("label").head(_EXAMPLES)
    found = pd.DataFrame(
        {label: _of_class(own, first) for label, own in chosen.groupby("label")},
        ["top_hz", "seconds", "is_tight"],
    ).T.astype({"top_hz": float, "seconds": float, "is_tight": bool})

    seconds, needed = np.exp(np.log(found.seconds).mean()), 2 * _HEADROOM * found.top_hz.max()
    while not sample_rate and rate / 2 >= max(needed, 4 * low_hz):
        if seconds * rate / 2 / CALL_FRAMES < _LEAST_LOWERED_HOP:
            break
        rate //= 2
    return Survey(
        Grid(rate, nearest_hop(seconds, rate), low_hz, ear), found.seconds, found.is_tight
    )


def with_lengths(marks: pd.DataFrame) -> pd.DataFrame:
    """Gives each mark that is a point the length of the others, around that point."""
    is_point = marks.stop - marks.start <= 1
    usual_s = _POINT_S if is_point.all() else dataset.durations(marks[~is_point]).median()
    half = (is_point * usual_s * marks.sample_rate / 2).astype(int)
    return marks.assign(start=(marks.start - half).clip(lower=0), stop=marks.stop + half)


def waves(rows: pd.DataFrame, rate: int) -> list[Wave]:
    """Returns each row's stretch at one rate."""

    def read(sound: audio.Sound, own: list) -> Iterator[tuple[int, Wave]]:
        for place, samples in sound.stretches([(row.start, row.stop) for row in own]):
            wave = channels.mono(samples, own[place].channel)
            yield own[place].Index, soxr.resample(wave, own[place].sample_rate, rate)

    found = dataset.for_each_file(lambda *file: [*read(*file)], rows.reset_index(drop=True))
    return [wave for _, wave in sorted((pair for own in found for pair in own), key=lambda p: p[0])]


def in_context(
    calls: pd.DataFrame, grid: Grid, most_frames: int
) -> list[tuple[Analysis, int, int]]:
    """Returns each call's beginning, with a mark's surroundings, and where in that it lies."""
    per_frame = grid.hop * calls.sample_rate / grid.sample_rate
    context = (CONTEXT_FRAMES * per_frame * (calls.kind != CLIP)).astype(int)
    stops = np.minimum(calls.stop, calls.start + (most_frames * per_frame).astype(int))
    firsts = (calls.start - context).clip(lower=0)
    read = waves(calls.assign(start=firsts, stop=stops + context), grid.sample_rate)
    ratios = (grid.sample_rate / calls.sample_rate).to_numpy()
    spans = (np.stack([calls.start - firsts, stops - firsts]) * ratios).T.astype(int).tolist()
    found = []
    for wave, (start, stop) in zip(read, spans, strict=True):
        wave = np.pad(wave, (0, max(start + 2 - len(wave), 0)))
        found.append(
            (Analysis(wave, grid.bands.window), start, min(max(stop, start + 2), len(wave)))
        )
    return found


def _of_class(calls: pd.DataFrame, grid: Grid) -> tuple[float, float, bool]:
    examples = in_context(calls, grid, _MOST_FRAMES)
    band = cleaning.band_of([analysis.excess(*span) for analysis, *span in examples])
    top = 0.5 if band is None else np.flatnonzero(band).max() / grid.bands.window
    given = dataset.durations(calls).to_numpy()
    is_clip = (calls.kind == CLIP).to_numpy()
    if not is_clip.any():
        return top * grid.sample_rate, np.median(given), True

    clips = [analysis for (analysis, *_), chosen in zip(examples, is_clip, strict=True) if chosen]
    spans = [cleaning.active(clip, band, cleaning.PAUSE_FRAMES * grid.hop) for clip in clips]
    lengths = np.array([len(clip.wave) for clip in clips])
    shares = [own[-1][1] - own[0][0] for own in spans] / lengths
    is_tight = (
        np.quantile(shares, _CLEAREST) >= _TIGHT_SHARE
        and np.median(lengths) <= _TIGHT_FRAMES * grid.hop
    )
    longest = [max(stop - start for start, stop in own) for own in spans]
    # Short calls in loose clips often come in a rhythm, which too fine a hop would not see.
    heard_s = max(np.median(longest), CALL_FRAMES / 2 * grid.hop) / grid.sample_rate
    lengths_s = given if is_tight else np.where(is_clip, heard_s, given)
    return top * grid.sample_rate, np.median(lengths_s), bool(is_tight)


def nearest_hop(seconds: float, rate: int) -> int:
    most = 512 if rate < 32_000 else 1024  # Or a frame would blur what a long call is made of.
    wanted = min(seconds * rate / CALL_FRAMES, most)
    return int(_HOPS[np.abs(np.log(_HOPS / wanted)).argmin()])
