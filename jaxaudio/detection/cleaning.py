"""Finds where a call lies in time and frequency, and takes it out without the noise."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import ndimage, signal

from jaxaudio.detection.hearing import Wave

Spectrum = Float[np.ndarray, " bins"]
_FLOOR_QUANTILE = 0.25
_FLOOR_GAIN = 1.6  # That quantile of smoothed noise lies so far below its mean.
_RANGE = 1e-6
_USABLE = 0.93  # Of the bins. Filters leave the rest so empty that any click stands out there.
_STANDS_OUT = 3.0  # Times the noise's power. Smoothed noise is seldom above it.
_STEADY = 0.03  # A class with less `excess` in every bin is a steady sound, that fills its clips.
_TYPICAL = 0.7  # A bin is a class's if it is used by more than the rest of its calls.
_MOMENTS = 8
_CLEARLY_ALIKE = 0.15  # The correlation of calls in some range of bins, if they are cut alike.
_IN_STEP = 0.4  # Of the best range's correlation.
_IN_BAND = 0.2  # Of the `excess` in the class's best bin.
_BAND_MARGIN = 1.12  # Another animal may be so much higher or lower.
_FRINGE = 0.03  # Of what stands out in a call lies beyond each end of its band.
_ACTIVE_DB = 18.0  # Below a clip's clearest moment.
_LEAST_CLARITY = 1.5 * _STANDS_OUT
PAUSE_FRAMES = 8  # A shorter pause lies within one call.
_FAINTEST_PART_DB = 12.0


class Excess(NamedTuple):
    """How far each bin stands out of the noise: in all, and at each of a few moments."""

    overall: Spectrum
    course: Float[np.ndarray, "moments bins"]


@dataclasses.dataclass(frozen=True, eq=False)
class Analysis:
    """A wave's spectrogram, and the steady noise in it. Frames are half a window apart."""

    wave: Wave
    window: int

    @property
    def hop(self) -> int:
        return self.window // 2

    @functools.cached_property
    def spectra(self) -> np.ndarray:
        padded = np.pad(self.wave - self.wave.mean(), (0, max(self.window - len(self.wave), 0)))
        return signal.stft(padded, nperseg=self.window, boundary="even")[2].T

    @functools.cached_property
    def power(self) -> Float[np.ndarray, "frames bins"]:
        return ndimage.uniform_filter(np.abs(self.spectra) ** 2, 3).clip(0)

    @functools.cached_property
    def floor(self) -> Spectrum:
        inner = self.power[2:-2] if len(self.power) > 8 else self.power  # The ends are half silent.
        quantile = np.sort(inner, axis=0)[int(_FLOOR_QUANTILE * len(inner))]
        return (
            _FLOOR_GAIN * ndimage.uniform_filter1d(quantile, 3) + _RANGE * self.power.max() + 1e-24
        )

    def frames(self, start: int, stop: int) -> slice:
        return slice(start // self.hop, -(-stop // self.hop) + 1)

    def excess(self, start: int, stop: int) -> Excess:
        """Returns how much each bin stands out of the noise, between two samples."""
        ratios = self.power[self.frames(start, stop)] / self.floor
        above = ndimage.uniform_filter1d(np.log(np.maximum(ratios / _STANDS_OUT, 1)), 3)
        above[:, :2] = above[:, round(_USABLE * above.shape[1]) :] = 0
        # Over the time in which anything does, so that a loose clip says as much as a tight one.
        moments = above.sum(axis=1)
        weighted = above * (moments / (moments.sum() + 0.01 * above.size))[:, None]
        ends = np.linspace(0, len(above), _MOMENTS + 1)
        frames = np.arange(len(above))
        shares = np.minimum(frames + 1, ends[1:, None]) - np.maximum(frames, ends[:-1, None])
        return Excess(weighted.sum(axis=0), shares.clip(0) @ above)


class Call(NamedTuple):
    """A sound that can be set into any scene.

    Attributes:
        clean: It alone.
        rest: What was heard with it.
        spectrum: Its power when it is clearest.
        clarity: How far that stood above the noise in its own recording.
        hz: The shares of the sample rate between which it lies.
    """

    clean: Wave
    rest: Wave
    spectrum: Spectrum
    clarity: float
    hz: tuple[float, float]


def band_of(excesses: Sequence[Excess]) -> Spectrum | None:
    """Returns how much each bin belongs to a class, from 0 to 1, or None if its sound is steady."""
    typical = np.quantile([own.overall for own in excesses], _TYPICAL, axis=0)
    if typical.max() < _STEADY:
        return None
    shares = np.clip(2 * typical / (_IN_BAND * typical.max()) - 1, 0, 1)
    bins = np.arange(len(shares))
    ends = [np.maximum(bins / _BAND_MARGIN - 1, 0), bins * _BAND_MARGIN + 2]
    band = np.array([shares[int(a) : int(b)].max() for a, b in zip(*ends, strict=True)])

    # Other animals may have sung with the calls, but not in step with them.
    ranges = [where for (where,) in ndimage.find_objects(ndimage.label(band > 0)[0])]
    courses = np.stack([own.course for own in excesses])
    likenesses = [_likeness(courses[..., where]) for where in ranges]
    for where, own in zip(ranges, likenesses, strict=True):
        band[where] *= max(likenesses) < _CLEARLY_ALIKE or own >= _IN_STEP * max(likenesses)
    return band


def _likeness(courses: Float[np.ndarray, "calls moments bins"]) -> float:
    """Returns the mean correlation of two calls' courses in time."""
    changes = (courses - courses.mean(axis=1, keepdims=True)).reshape(len(courses), -1)
    units = changes / (np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9)
    pairs = max(len(units) * (len(units) - 1), 1)
    return ((units.sum(axis=0) ** 2).sum() - (units**2).sum()) / pairs


def clarity(power: Float[np.ndarray, "*frames bins"], floor: Spectrum) -> Any:
    """Returns how far a sound stands above a noise. Its best few bins count most."""
    return np.linalg.norm((power / floor).astype(np.float64), ord=4, axis=-1)


def active(analysis: Analysis, band: Spectrum | None, pause: int) -> list[tuple[int, int]]:
    """Returns the samples between which a clip's calls lie. A shorter `pause` joins two."""
    whole = [(0, len(analysis.wave))]
    if band is None:
        return whole
    kept = analysis.power * _mask(analysis, band) ** 2
    clearness, loudness = clarity(kept, analysis.floor), kept.sum(axis=1)
    loudest = loudness[clearness >= _LEAST_CLARITY].max(initial=0)
    is_active = (clearness >= _LEAST_CLARITY) & (loudness > loudest / 10 ** (_ACTIVE_DB / 10))
    frames = np.flatnonzero(is_active)
    runs = np.split(frames, np.flatnonzero(np.diff(frames) * analysis.hop > pause) + 1)
    runs = [
        r for r in runs if loudness[r].max(initial=0) > loudest / 10 ** (_FAINTEST_PART_DB / 10)
    ]
    ends = [(int(r[0] - 1) * analysis.hop, int(r[-1] + 1) * analysis.hop) for r in runs]
    return [(max(start, 0), min(stop, len(analysis.wave))) for start, stop in ends] or whole


def take(analysis: Analysis, band: Spectrum | None, spans: Sequence[tuple[int, int]]) -> list[Call]:
    """Returns the sound in each span of samples."""
    mask = np.ones_like(analysis.power) if band is None else _mask(analysis, band)
    whole = signal.istft((analysis.spectra * mask).T, nperseg=analysis.window)[1]
    calls = []
    for start, stop in spans:
        power = (analysis.power * mask**2)[analysis.frames(start, stop)] + 1e-30
        # A steady sound is its own floor, and may be heard far above any other.
        floor = (
            analysis.floor if band is not None else np.full(power.shape[1], _RANGE * power.max())
        )
        clearness = clarity(power, floor)
        heard = np.cumsum(np.log1p(power / floor).max(axis=0) ** 4 + 1e-30)
        low, high = np.searchsorted(heard, heard[-1] * np.array([_FRINGE, 1 - _FRINGE]))
        fade = signal.windows.tukey(stop - start, min(analysis.hop / (stop - start), 0.2))
        clean, raw = whole[start:stop], analysis.wave[start:stop] - analysis.wave.mean()
        clean, rest = ((fade * own).astype(np.float32) for own in (clean, raw - clean))
        hz = max(low - 1, 0) / analysis.window, min((high + 1) / analysis.window, 0.5)
        calls.append(Call(clean, rest, power[clearness.argmax()], float(clearness.max()), hz))
    return calls


def _mask(analysis: Analysis, band: Spectrum) -> Float[np.ndarray, "frames bins"]:
    """Returns gains that keep what stands out of the noise, within a class's band."""
    ratios = analysis.power / analysis.floor
    return (band * np.clip((ratios - 1.5) / 2.5, 0, 1)).astype(np.float32)
