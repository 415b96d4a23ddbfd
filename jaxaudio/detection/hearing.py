"""The ear along a recording: what it makes of a moment depends only on the sound around that."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import soxr
from jaxtyping import Array, Bool, Float

from jaxaudio import parallel
from jaxaudio.data import channels
from jaxaudio.data.wav import Samples
from jaxaudio.frontends import ear, warped
from jaxaudio.models.ear import FRAMES_PER_STEP, EarNet

Wave = Float[np.ndarray, " samples"]
PLACES_PER_STEP = 4  # A detector answers for so many moments in each step.
FRAMES_PER_PLACE = FRAMES_PER_STEP // PLACES_PER_STEP
MARGIN = 16  # Steps on each side of a chunk. Sound beyond them makes almost no difference.
_CHUNKS = (64, 256)  # Steps. The shorter is for what fits in it, such as a clip.
_REACH = 10  # Levels are relative to those of so many steps on each side.
_RANGE_DB = 70.0
_CONTRAST_WEIGHT = 3.0  # It then varies about as much as the ear's own outputs.


@dataclasses.dataclass(frozen=True)
class Grid:
    """The rate, frames and bands in which a detector listens, and the ear's weights."""

    sample_rate: int
    hop: int
    low_hz: float
    ear: str

    @property
    def step(self) -> int:
        """The samples from one of the ear's outputs to the next."""
        return FRAMES_PER_STEP * self.hop

    @property
    def place_s(self) -> float:
        return FRAMES_PER_PLACE * self.hop / self.sample_rate

    @property
    def bands(self) -> warped.Warped:
        return warped.Warped(self.sample_rate, self.hop, ear.BANDS, self.low_hz, parent=None)


class Heard(NamedTuple):
    """What is heard at each step, and whether there is any sound in it.

    The features are the ear's patterns, its last layer, and the picture's own contrast, in which a
    head can find a faint call that the ear passes over.
    """

    features: Float[np.ndarray, "steps features"]
    is_sounding: Bool[np.ndarray, " steps"]

    @property
    def contrast(self) -> Float[np.ndarray, "places bands"]:
        """Each band's level above its mean around that moment."""
        own = self.features[:, -PLACES_PER_STEP * ear.BANDS :]
        return own.reshape(-1, ear.BANDS).astype(np.float32) / _CONTRAST_WEIGHT

    def as_chunk(self) -> "Heard":
        """Returns it with margins, that repeat its ends."""
        return Heard(*(np.pad(own, [(MARGIN, MARGIN), (0, 0)][: own.ndim], "edge") for own in self))


def hear(grid: Grid, wave: Any) -> Heard:
    """Returns what the ear makes of a wave of whole steps."""
    weights = ear.Ear(grid.sample_rate, file=grid.ear, parent=None).frozen()["frozen"]
    return Heard(*jax.device_get(_hear(grid, weights, wave)))


def of_clip(grid: Grid, wave: Wave) -> Heard:
    """Returns what the ear makes of any wave, once silence has made it long enough."""
    steps = max(-(-len(wave) // grid.step), ear.LEAST_FRAMES // FRAMES_PER_STEP)
    return hear(grid, np.pad(wave, (0, steps * grid.step - len(wave))))


def along(grid: Grid, parts: Iterable[Samples], sample_rate: int, channel: int) -> Iterator[Heard]:
    """Yields all of a recording in overlapping chunks. Each has a `MARGIN` on both sides."""

    def work(chunk: Samples) -> Heard:
        steps = -(-len(chunk) // grid.step)
        size = chunk_steps(steps)
        wave = np.pad(channels.mono(chunk, channel), (0, size * grid.step - len(chunk)))
        return Heard(*(own[:steps] for own in hear(grid, wave)))

    resampled = _resampled(parts, sample_rate, grid.sample_rate)
    return parallel.each(work, _chunks(resampled, _CHUNKS[-1] * grid.step, MARGIN * grid.step))


def chunk_steps(steps: int) -> int:
    """Returns the length to pad a chunk to, so that few programs are compiled."""
    return next(size for size in _CHUNKS if size >= steps)


def _resampled(parts: Iterable[Samples], old: int, new: int) -> Iterator[Samples]:
    if old == new:
        yield from parts
        return
    stream = None
    for part in parts:
        stream = stream or soxr.ResampleStream(old, new, part.shape[1])
        yield stream.resample_chunk(part)
    if stream:
        yield stream.resample_chunk(part[:0], last=True)


def _chunks(parts: Iterator[Samples], length: int, margin: int) -> Iterator[Samples]:
    """Yields chunks whose middles follow each other. Beyond the recording, margins are silent."""
    if (first := next(parts, None)) is None:
        return
    silence = np.zeros((margin, first.shape[1]), np.float32)
    held, count = [silence], margin
    for part in itertools.chain([first], parts, [silence]):
        held, count = [*held, part], count + len(part)
        while count >= length:
            whole = np.concatenate(held)
            yield whole[:length]
            held, count = [whole[length - 2 * margin :]], count - length + 2 * margin
    if count > 2 * margin:
        yield np.concatenate(held)


@functools.partial(jax.jit, static_argnums=0)
def _hear(grid: Grid, weights: Any, wave: Float[Array, " samples"]) -> tuple[Array, ...]:
    picture = _picture(grid.bands, wave)
    heard: Any = EarNet(parent=None).apply({"params": weights}, picture[None])
    by_place = jnp.maximum(picture[..., 1], 0).reshape(-1, FRAMES_PER_PLACE, ear.BANDS).mean(axis=1)
    contrast = _CONTRAST_WEIGHT * by_place.reshape(-1, PLACES_PER_STEP * ear.BANDS)
    features = jnp.concatenate([heard.patterns[0], heard.features[0], contrast], axis=1)
    return features.astype(jnp.float16), ear.sounding(picture) > 0


def _picture(
    bands: warped.Warped, wave: Float[Array, " samples"]
) -> Float[Array, "frames bands 6"]:
    """Returns `ear.image`, but with the means of a moving window in place of the whole clip's."""
    wave, steps = warped.centred(wave), len(wave) // bands.hop // FRAMES_PER_STEP
    frames = steps * FRAMES_PER_STEP
    power = bands.band_power(wave, bands.window, bands.hop)[:frames]
    distances = np.abs(np.arange(steps) - np.arange(steps)[:, None])
    nearness = np.maximum(1 - distances / _REACH, 0).astype(np.float32)

    def by_step(values: Array) -> Array:
        return values.reshape(steps, FRAMES_PER_STEP, -1)

    def by_frame(values: Array) -> Array:
        return values.repeat(FRAMES_PER_STEP, axis=0)

    peaks = (nearness * by_step(power).max(axis=(1, 2))).max(axis=1, keepdims=True)
    floor = by_frame(peaks) * 10 ** (-_RANGE_DB / 10) + 1e-20
    db = 10 * jnp.log10(power + floor)
    sounding = power.max(axis=1, keepdims=True) > floor
    totals, counts = (nearness @ by_step(x).sum(axis=1) for x in (db * sounding, 1.0 * sounding))
    means = jnp.where(by_frame(counts) > 0, by_frame(totals / (counts + 1e-9)), db)
    flutter = ear.flutter(ear.fine_power(bands, wave, frames), floor[..., None] / 8)
    return jnp.concatenate([warped.relative_to(means, db, sounding), flutter], axis=2)
