"""What a detector's ear looks at: `ear.image`, but with means that move along the recording."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
from jaxtyping import Array, Float, Int

from jaxaudio.dsp import spectral
from jaxaudio.frontends import ear, warped
from jaxaudio.models.ear import FRAMES_PER_STEP

_REACH = 10  # Levels are relative to those of so many steps on each side.
_RANGE_DB = 70.0
_CACHED_SAMPLES = 2**15  # The frames of so many are transformed at a time, and stay in cache.


class Framing(NamedTuple):
    """How so many steps of a wave are cut into blocks of frames.

    The wave's `rate` need not be that of the bands. A frame then lasts as many seconds and begins
    at the nearest sample, so nothing is resampled.
    """

    sample_rate: int
    hop: int
    window: int
    rate: int
    steps: int

    @property
    def stretch(self) -> float:
        return self.rate / self.sample_rate

    @property
    def margin(self) -> int:
        """The samples that a block reads beyond each of its ends."""
        return math.ceil(self.window * self.stretch)

    @property
    def frames(self) -> int:
        """Of a block."""
        most = max(_CACHED_SAMPLES // self.hop, 1)
        return min(2 ** int(math.log2(most)), self.steps * FRAMES_PER_STEP)

    @property
    def span(self) -> int:
        """The samples of a block, with its margins."""
        return math.ceil(self.frames * self.hop * self.stretch) + 2 * self.margin

    @property
    def starts(self) -> Int[np.ndarray, " blocks"]:
        firsts = np.arange(0, self.steps * FRAMES_PER_STEP, self.frames)
        return np.round(firsts * self.hop * self.stretch).astype(np.int32)


class Framed(NamedTuple):
    """A wave with margins, and what `warped.centred` would measure of it, in fewer passes.

    Attributes:
        blocks: The first that has sound, and the one after the last.
    """

    wave: Any
    offset: Any
    peak: Any
    blocks: Any


def framed(framing: Framing, wave: Float[np.ndarray, " samples"]) -> Framed:
    """Readies a wave for `of`. If it is shorter than the steps, silence follows."""
    starts, margin = framing.starts, framing.margin
    padded = np.zeros(starts[-1] + framing.span, np.float32)
    own = padded[margin:][: len(wave)]
    own[:] = wave[: len(own)]
    is_sound = own != 0  # Zeros count as padding.
    if not (count := np.count_nonzero(is_sound)):
        return Framed(padded, np.float32(0), np.float32(1), np.zeros(2, np.int32))
    offset = own.sum() / np.float32(count)
    peak = max(own.max() - offset, offset - own.min(), np.float32(1e-30))
    first, last = margin + is_sound.argmax(), margin + is_sound.tobytes().rindex(1)
    blocks = np.array([(starts + framing.span <= first).sum(), (starts <= last).sum()], np.int32)
    return Framed(padded, offset, peak, blocks)


def of(bands: warped.Warped, framing: Framing, sound: Framed) -> Float[Array, "frames bands 6"]:
    """Returns the picture of a wave."""
    (power, fine), steps = _powers(bands, framing, sound), framing.steps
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
    flutter = ear.flutter(fine, floor[..., None] / 8)
    return jnp.concatenate([warped.relative_to(means, db, sounding), flutter], axis=2)


def _powers(
    bands: warped.Warped, framing: Framing, sound: Framed
) -> tuple[Float[Array, "frames bands"], Float[Array, "frames 4 bands"]]:
    """Returns each band's power in each frame, and at four moments within that."""

    def fill(block: Any, powers: list[Array]) -> list[Array]:
        start = jnp.asarray(framing.starts)[block]
        own = jax.lax.dynamic_slice_in_dim(sound.wave, start, framing.span)
        own = jnp.where(own == 0, 0, (own - sound.offset) / sound.peak)
        made = [_of_block(bands, framing, own, parts) for parts in (1, ear.SUBFRAMES)]
        update = jax.lax.dynamic_update_index_in_dim
        return [update(old, new, block, 0) for old, new in zip(powers, made, strict=True)]

    blocks, frames = len(framing.starts), framing.steps * FRAMES_PER_STEP
    blank = [jnp.zeros((blocks, framing.frames * parts, ear.BANDS)) for parts in (1, ear.SUBFRAMES)]
    coarse, fine = jax.lax.fori_loop(sound.blocks[0], sound.blocks[1], fill, blank)
    by_frame = coarse.reshape(-1, ear.BANDS), fine.reshape(-1, ear.SUBFRAMES, ear.BANDS)
    return by_frame[0][:frames], by_frame[1][:frames]


def _of_block(
    bands: warped.Warped, framing: Framing, block: Float[Array, " span"], parts: int
) -> Float[Array, "moments bands"]:
    """Returns each band's power in so many parts of each frame."""
    length, hop = (own / parts * framing.stretch for own in (framing.window, framing.hop))
    size = scipy.fft.next_fast_len(math.ceil(length), real=True)
    times = np.arange(size) - size // 2
    hann = np.cos(np.pi * np.clip(times / length, -0.5, 0.5)) ** 2
    middles = framing.margin + np.round(np.arange(framing.frames * parts) * hop).astype(np.int32)
    cut = jax.vmap(lambda at: jax.lax.dynamic_slice_in_dim(block, at, size))(middles - size // 2)
    spectra = jnp.fft.rfft(cut * hann.astype(np.float32))
    filters = bands.filters(framing.window // parts, np.fft.rfftfreq(size, 1 / framing.rate))
    return spectral.apply_filters(spectra.real**2 + spectra.imag**2, filters)
