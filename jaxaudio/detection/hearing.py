"""The ear along a recording: what it makes of a moment depends only on the sound around that."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import soxr
from jaxtyping import Array, Bool, Float

from jaxaudio import parallel
from jaxaudio.data import channels
from jaxaudio.data.wav import Samples
from jaxaudio.detection import picture
from jaxaudio.frontends import ear, warped
from jaxaudio.models.ear import FRAMES_PER_STEP, EarNet
from jaxaudio.storage import files

Wave = Float[np.ndarray, " samples"]
PLACES_PER_STEP = 4  # A detector answers for so many moments in each step.
FRAMES_PER_PLACE = FRAMES_PER_STEP // PLACES_PER_STEP
MARGIN = 16  # Steps on each side of a chunk. Sound beyond them makes almost no difference.
_CHUNKS = (64, 128, 192, 256)  # Steps. The shorter are for what fits in them, such as a clip.
_NEAR = 1.5  # A rate within this factor of the grid's costs less to hear as it is than to resample.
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

    @functools.cached_property
    def window(self) -> int:
        return self.bands.window

    @functools.cached_property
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
        return contrast(self.features)

    def as_chunk(self) -> "Heard":
        """Returns it with margins, that repeat its ends."""
        return Heard(*(np.pad(own, [(MARGIN, MARGIN), (0, 0)][: own.ndim], "edge") for own in self))


def contrast(features: Any) -> Any:
    """Returns each band's level above its mean around each place, in NumPy or in JAX."""
    own = features[:, -PLACES_PER_STEP * ear.BANDS :]
    return own.reshape(-1, ear.BANDS).astype(np.float32) / _CONTRAST_WEIGHT


def hear(grid: Grid, wave: Wave) -> Heard:
    """Returns what the ear makes of a wave of whole steps."""
    return _of_steps(grid, wave, grid.sample_rate, len(wave) // grid.step)


def of_clip(grid: Grid, wave: Wave) -> Heard:
    """Returns what the ear makes of any wave, once silence has made it long enough."""
    return _of_steps(grid, wave, grid.sample_rate, clip_steps(grid, len(wave)))


def clip_steps(grid: Grid, samples: int) -> int:
    return max(math.ceil(samples / grid.step), ear.LEAST_FRAMES // FRAMES_PER_STEP)


def rate_for(grid: Grid, sample_rate: int) -> int:
    """Returns the rate at which a recording is heard: its own, if that is near the grid's."""
    is_near = max(sample_rate, grid.sample_rate) <= _NEAR * min(sample_rate, grid.sample_rate)
    return sample_rate if is_near else grid.sample_rate


def along(grid: Grid, parts: Iterable[Samples], sample_rate: int, channel: int) -> Iterator[Heard]:
    """Yields all of a recording in overlapping chunks. Each has a `MARGIN` on both sides."""
    rate = rate_for(grid, sample_rate)

    def work(chunk: tuple[Samples, int]) -> Heard:
        samples, steps = chunk
        heard = _of_steps(grid, channels.mono(samples, channel), rate, chunk_steps(steps))
        return Heard(*(own[:steps] for own in heard))

    step = Fraction(grid.step * rate, grid.sample_rate)
    return parallel.each(work, chunks(_resampled(parts, sample_rate, rate), step))


@functools.cache
def version() -> str:
    """Returns a text that changes whenever what is heard of the same samples may."""
    return " ".join(files.digest(Path(own)) for own in (__file__, picture.__file__))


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


def chunks(parts: Iterator[Samples], step: Fraction) -> Iterator[tuple[Samples, int]]:
    """Yields chunks whose middles follow each other, and the steps of each.

    Beyond the recording, margins are silent. A `step` is in samples, and need not be whole.
    """
    if (first := next(parts, None)) is None:
        return

    def at(steps: int) -> int:
        """Returns where so many steps end. The recording begins at 0."""
        return round(steps * step)

    silence, most = np.zeros((at(MARGIN), first.shape[1]), np.float32), _CHUNKS[-1]
    held, begun, end = [silence], -MARGIN, 0  # What is held runs from step `begun` to sample `end`.
    for part in itertools.chain([first], parts, [silence]):
        held, end = [*held, part], end + len(part)
        while end >= at(begun + most):
            whole, start = np.concatenate(held), at(begun)
            yield whole[: at(begun + most) - start], most
            begun += most - 2 * MARGIN
            held = [whole[at(begun) - start :]]
    if end > at(begun + 2 * MARGIN):
        yield np.concatenate(held), min(math.ceil(end / step) - begun, most)


def _of_steps(grid: Grid, wave: Wave, rate: int, steps: int) -> Heard:
    """Hears so many steps of a wave at any rate. If it is shorter, silence follows."""
    framing = picture.Framing(grid.sample_rate, grid.hop, grid.window, rate, steps)
    sound = picture.framed(framing, wave)
    return Heard(*jax.device_get(of_framed(grid, framing, ear.weights(grid.ear), sound)))


@functools.partial(jax.jit, static_argnums=(0, 1))
def of_framed(
    grid: Grid, framing: picture.Framing, weights: Any, sound: picture.Framed
) -> tuple[Array, ...]:
    """Returns the fields of `Heard`."""
    seen = picture.of(grid.bands, framing, sound)
    heard: Any = EarNet(parent=None).apply({"params": weights}, seen[None])
    by_place = jnp.maximum(seen[..., 1], 0).reshape(-1, FRAMES_PER_PLACE, ear.BANDS).mean(axis=1)
    levels = _CONTRAST_WEIGHT * by_place.reshape(-1, PLACES_PER_STEP * ear.BANDS)
    features = jnp.concatenate([heard.patterns[0], heard.features[0], levels], axis=1)
    return features.astype(jnp.float16), ear.sounding(seen) > 0
