"""Sorts the material for scenes, and adds the sounds that are none of the classes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import soxr
from scipy import stats

from jaxaudio.detection import cleaning, head, imaginary
from jaxaudio.detection.cleaning import Analysis, Call
from jaxaudio.detection.hearing import FRAMES_PER_PLACE, Wave
from jaxaudio.detection.labelled import CLIP
from jaxaudio.detection.material import Material, Piece, Taken

Rng = np.random.Generator
MADE = -1  # In place of the stretch, or of the part, of a background that is imaginary.
MADE_SHARE = 0.12  # Of the decoys and the backgrounds, if there are real ones.
LEAST_SPEED_SD, _MOST_SPEED_SD = 0.035, 0.1
_OF_PITCH_SD = 0.3  # Speed varies by this share of how much a class's calls differ in pitch.
_USABLE_DB = 11.0  # Of a call's `cleaning.clarity`.
_ALIKE_SHARE = 0.6  # Of the strangers.
_MOST_DECOYS = 512


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """The material, sorted by part, with the sounds that are none of the classes.

    Attributes:
        calls: By part, each class's.
        pieces: By part and kind: those with no call, those with marks, and those of loose clips.
        decoys: By part, stretches of background that were taken out as calls are.
        rejected: By part, the false detections that a reviewer found.
        empty: Noises that are heard only by themselves. A call would stand out in their missing
            frequencies however faint it was.
        speed_sd: Of the logarithm of the speed at which a sound is played.
    """

    material: Material
    calls: dict[int, list[list[Taken]]]
    pieces: dict[int, tuple[list[Piece], list[Piece], list[Piece]]]
    decoys: dict[int, list[Call]]
    rejected: dict[int, list[Taken]]
    strangers: list[Call]
    noises: list[Piece]
    empty: list[Piece]
    speed_sd: float


def prepare(own: Material, scenes: int) -> Stage:
    """Prepares enough sounds that are none of the classes for so many scenes."""
    rng, made, window = np.random.default_rng(0), imaginary.sounds(), own.grid.bands.window
    nothing = np.zeros(0, head.CALL)
    waves, without_calls = [*made.noises[:scenes]], []
    if (own.kinds == CLIP).all():  # Nothing real shows what plain hiss is like.
        waves += imaginary.plain(made.noises.shape[1])
        without_calls = imaginary.dull(made.noises.shape[1])
    noises, empty = (
        [Piece(wave, nothing, Analysis(wave, window).floor, MADE) for wave in kind]
        for kind in (waves, without_calls)
    )
    calls: dict[int, dict[Any, list[Taken]]] = {}
    for taken in _clear_enough(own):
        calls.setdefault(own.parts[taken.stretch], {}).setdefault(taken.labels, []).append(taken)
    pieces: Any = {part: ([], [], []) for part in own.parts}
    for piece in own.pieces:
        kind = 2 if own.kinds[piece.stretch] == CLIP else int(piece.calls["sure"].any())
        pieces[own.parts[piece.stretch]][kind].append(piece)

    real = [piece for piece in own.pieces if own.kinds[piece.stretch] != CLIP]
    decoys: dict[int, list[Call]] = {}
    for _ in range(min(scenes, _MOST_DECOYS)):
        piece = any_of(rng, real if real and rng.random() > MADE_SHARE else noises)
        part = MADE if piece.stretch == MADE else own.parts[piece.stretch]
        decoys.setdefault(part, []).extend(_decoy(rng, own, piece))
    strangers = [_stranger(rng, own, wave) for wave in made.strangers[: 2 * scenes]]
    by_class = {part: [*each.values()] for part, each in calls.items()}
    rejected: dict[int, list[Taken]] = {}
    for taken in own.rejected:
        rejected.setdefault(own.parts[taken.stretch], []).append(taken)
    return Stage(own, by_class, pieces, decoys, rejected, strangers, noises, empty, _speed_sd(own))


def any_of(rng: Rng, among: Sequence[Any]) -> Any:
    return among[int(rng.integers(len(among)))]


def _clear_enough(own: Material) -> list[Taken]:
    """Leaves out the faintest calls, of which too little is left once their noise is gone."""
    levels = pd.Series([10 * np.log10(taken.call.clarity + 1e-9) for taken in own.calls])
    kinds = [f"{taken.labels} {own.parts[taken.stretch]}" for taken in own.calls]
    least = levels.groupby(kinds).transform("median").clip(upper=_USABLE_DB)
    return [taken for taken, is_kept in zip(own.calls, levels >= least, strict=True) if is_kept]


def _speed_sd(own: Material) -> float:
    pitches = pd.Series([np.log(taken.call.spectrum.argmax() + 1) for taken in own.calls])
    middles = pitches.groupby([str(taken.labels) for taken in own.calls]).transform("median")
    spread = stats.median_abs_deviation(pitches - middles, scale="normal")
    return float(np.clip(_OF_PITCH_SD * spread, LEAST_SPEED_SD, _MOST_SPEED_SD))


def _decoy(rng: Rng, own: Material, piece: Piece) -> list[Call]:
    """Returns a stretch with no call that is taken out as if it were one. Loud ones come often."""
    like, place = any_of(rng, own.calls), FRAMES_PER_PLACE * own.grid.hop
    length, band = min(len(like.call.clean), len(piece.wave)), own.bands[like.labels[0]]
    first = rng.integers(max(len(piece.wave) - 4 * length, 0) + 1)
    analysis = Analysis(piece.wave[first : first + 4 * length], own.grid.bands.window)
    clearness = cleaning.clarity(analysis.power * (1 if band is None else band), analysis.floor)
    middle = int(clearness.argmax()) * analysis.hop
    start = min(max(middle - length // 2, 0), len(analysis.wave) - length)
    places = (first + start) / place, (first + start + length) / place
    if ((piece.calls["start"] < places[1]) & (piece.calls["stop"] > places[0])).any():
        return []
    return cleaning.take(analysis, band, [(start, start + length)]) if analysis.wave.any() else []


def _stranger(rng: Rng, own: Material, wave: Wave) -> Call:
    """Returns about a call's length of an imaginary song. Many are played at that call's pitch."""
    like, sounding = any_of(rng, own.calls).call, np.flatnonzero(wave)
    wave = wave[sounding[0] : sounding[-1] + 1] if len(sounding) > 1 else wave
    if rng.random() < _ALIKE_SHARE:
        pitch = (np.abs(np.fft.rfft(wave)).argmax() + 1) / len(wave)
        wanted = np.sqrt((like.hz[0] + 0.01) * like.hz[1]) * 2 ** rng.uniform(-0.6, 0.6)
        wave = soxr.resample(wave, np.clip(wanted / pitch, 1 / 8, 4), 1)
    length = min(int(len(like.clean) * 2 ** rng.uniform(-1, 1.5)) + 2, len(wave))
    loudest = np.abs(wave).argmax()
    start = np.clip(loudest - rng.integers(length), 0, len(wave) - length)
    analysis = Analysis(wave[start : start + length], own.grid.bands.window)
    return cleaning.take(analysis, None, [(0, length)])[0]
