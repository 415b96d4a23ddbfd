"""The STFT, the mel spectrogram and PCEN as librosa defines them, but with time first."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float

# Slaney's mel scale: linear up to 1 kHz, which is 15 mels; then 27 mels to each factor of 6.4.
_BREAK_HZ = 1000.0
_BREAK_MEL = 15.0
_LOG_STEP = np.log(6.4) / 27

_MOST_GROUPS, _LEAST_GROUP = 8, 16  # Of bands. Fewer would not fill a vector.


class WindowTooLong(ValueError):
    """A longer signal would cure it."""


def check_window(name: str, size: int, most: int, unit: str = "samples") -> None:
    """Returns nothing if a window of `size` fits in `most`, and else raises `WindowTooLong`."""
    if size > most:
        raise WindowTooLong(f"{name} is {size} {unit}, more than the clip's {most}. Lower {name}.")


def check_hop(name: str, hop: int, window: int) -> None:
    """Returns nothing if `hop` leaves no gaps between windows, and else raises `ValueError`."""
    if hop > window:
        raise ValueError(
            f"{name} is {hop}, which leaves gaps between windows of {window}. Lower {name}."
        )


def top_hz(sample_rate: int, low_hz: float, high_hz: float | None) -> float:
    """Returns `high_hz`, or else half the sample rate, after checking the range."""
    top = sample_rate / 2 if high_hz is None else high_hz
    if top > sample_rate / 2:
        raise ValueError(
            f"high_hz is {top:g}, above half the sample rate, {sample_rate / 2:g}. Lower high_hz."
        )
    if not 0 <= low_hz < top:
        raise ValueError(f"low_hz is {low_hz:g}, outside 0 to {top:g} Hz. Change low_hz.")
    return float(top)


def frames(
    signal: Float[Array, "samples *rest"], size: int, hop: int
) -> Float[Array, "frames size *rest"]:
    """Returns every whole stretch of `size` samples that starts at a multiple of `hop`."""
    starts = jnp.arange(0, len(signal) - size + 1, hop)
    return jax.vmap(lambda start: jax.lax.dynamic_slice_in_dim(signal, start, size))(starts)


def stft(wave: Float[Array, " samples"], *, n_fft: int, hop: int) -> Complex[Array, "frames bins"]:
    """Returns the spectra of Hann-windowed frames centred on every `hop`-th sample.

    The signal is taken to be zero beyond its ends.
    """
    return jnp.fft.rfft(frames(jnp.pad(wave, n_fft // 2), n_fft, hop) * hann(n_fft))


def istft(
    spectrum: Complex[Array, "frames bins"],
    *,
    hop: int,
    present: Bool[Array, " frames"] | None = None,
) -> Float[Array, " samples"]:
    """Returns the signal whose `stft` is nearest to `spectrum`.

    It runs to the end of the last frame, so cut it to the length that you want.

    Args:
        spectrum: An STFT with an even `n_fft`.
        hop: The step between frames, which must divide `n_fft`.
        present: Which frames count; by default, all of them.
    """
    n_fft = 2 * (spectrum.shape[1] - 1)
    if n_fft % hop:
        raise ValueError(f"hop is {hop}, which does not divide n_fft, {n_fft}. Change hop.")
    if present is None:
        present = jnp.ones(len(spectrum), bool)
    window = present[:, None] * hann(n_fft)

    def overlap_add(frames: Array) -> Array:
        # A sum of shifted slices, which is much faster than a scatter.
        parts = jnp.split(frames, n_fft // hop, axis=1)
        shifted = [jnp.pad(p, ((i, len(parts) - 1 - i), (0, 0))) for i, p in enumerate(parts)]
        return functools.reduce(jnp.add, shifted).ravel()[n_fft // 2 :]

    weight = overlap_add(window**2)
    return overlap_add(jnp.fft.irfft(spectrum) * window) / jnp.where(weight > 0, weight, 1)


def hann(size: int) -> Float[np.ndarray, " size"]:
    """Returns a periodic Hann window of `size` samples."""
    return np.hanning(size + 1)[:-1].astype(np.float32)  # Periodic, not symmetric.


def spectrogram(
    wave: Float[Array, " samples"], *, n_fft: int, hop: int
) -> Float[Array, "frames bins"]:
    """Returns the power in each bin of the `stft`."""
    spectrum = stft(wave, n_fft=n_fft, hop=hop)
    return spectrum.real**2 + spectrum.imag**2  # Unlike abs, differentiable at silence.


def root(power: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Returns the square root, with a gradient of 0 at silence."""
    return jnp.where(power == 0, 0, jnp.sqrt(jnp.where(power == 0, 1, power)))


def _to_mels(hz: float) -> float:
    ratio = hz / _BREAK_HZ
    return _BREAK_MEL * ratio if ratio < 1 else _BREAK_MEL + np.log(ratio) / _LOG_STEP


def mel_edges(bands: int, low_hz: float, high_hz: float) -> Float[np.ndarray, " edges"]:
    """Returns `bands + 2` frequencies in hertz that are evenly spaced in mels.

    Band k rises from edge k, peaks at the next, and ends at the third.
    """
    low, high = _to_mels(low_hz), _to_mels(high_hz)
    mels = np.linspace(low, high, bands + 2)
    return _BREAK_HZ * np.where(
        mels < _BREAK_MEL, mels / _BREAK_MEL, np.exp((mels - _BREAK_MEL) * _LOG_STEP)
    )


def triangles(
    edges_hz: Float[np.ndarray, " edges"], *, sample_rate: int, n_fft: int
) -> Float[np.ndarray, "bins bands"]:
    """Returns triangular filters of unit area between the edges."""
    low, centre, high = edges_hz[:-2], edges_hz[1:-1], edges_hz[2:]
    hz = np.fft.rfftfreq(n_fft, 1 / sample_rate)[:, None]
    rising = (hz - low) / (centre - low)
    falling = (high - hz) / (high - centre)
    heights = np.minimum(rising, falling)
    return (np.maximum(heights, 0) * 2 / (high - low)).astype(np.float32)


def mel_filters(
    *, sample_rate: int, n_fft: int, bands: int, low_hz: float = 0.0, high_hz: float | None = None
) -> Float[np.ndarray, "bins bands"]:
    """Returns triangles evenly spaced in mels, by default from 0 Hz to half the sample rate."""
    edges_hz = mel_edges(bands, low_hz, top_hz(sample_rate, low_hz, high_hz))
    return triangles(edges_hz, sample_rate=sample_rate, n_fft=n_fft)


def unit_sum(filters: Float[np.ndarray, "bins bands"]) -> Float[np.ndarray, "bins bands"]:
    """Returns the filters scaled to make each band a mean of its bins. An empty one stays zero."""
    return filters / np.maximum(filters.sum(axis=0), 1e-30)


def apply_filters(
    x: Float[Array, "frames bins"], filters: Float[np.ndarray, "bins bands"]
) -> Float[Array, "frames bands"]:
    """Returns `x @ filters`. Each group of adjacent bands skips the many bins where it is zero."""
    parts = []
    groups = min(math.ceil(filters.shape[1] / _LEAST_GROUP), _MOST_GROUPS)
    for group in np.array_split(filters, groups, axis=1):
        used = np.asarray(group.any(axis=1))
        unused_above = used[::-1].argmax()
        bins = slice(used.argmax(), len(used) - unused_above)
        parts.append(jnp.matmul(x[:, bins], group[bins], precision="highest"))
    return jnp.concatenate(parts, axis=1)


def mel_spectrogram(
    wave: Float[Array, " samples"],
    *,
    sample_rate: int,
    n_fft: int,
    hop: int,
    bands: int,
    low_hz: float = 0.0,
    high_hz: float | None = None,
) -> Float[Array, "frames bands"]:
    """Returns the power in each mel band, for frames centred on every `hop`-th sample."""
    filters = mel_filters(
        sample_rate=sample_rate, n_fft=n_fft, bands=bands, low_hz=low_hz, high_hz=high_hz
    )
    return apply_filters(spectrogram(wave, n_fft=n_fft, hop=hop), filters)


def pcen(
    magnitude: Float[Array, "frames bands"],
    *,
    time_constant: float,
    gain: float = 0.98,
    bias: float = 2.0,
    exponent: float = 0.5,
) -> Float[Array, "frames bands"]:
    """Returns each band divided by its recent level, which removes steady noise, and compressed.

    `time_constant` is in frames. The level starts at the band's mean, as if the sound had gone on.
    """
    rate = (np.sqrt(1 + 4 * time_constant**2) - 1) / (2 * time_constant**2)

    def follow(level: Array, frame: Array) -> tuple[Array, Array]:
        level += float(rate) * (frame - level)
        return level, level

    _, levels = jax.lax.scan(follow, magnitude.mean(axis=0), magnitude)
    normalised = magnitude / (1e-6 + levels) ** gain
    return (normalised + bias) ** exponent - bias**exponent


def power_to_db(
    power: Float[Array, "*shape"], *, range_db: float = 80.0, floor: float = 1e-10
) -> Float[Array, "*shape"]:
    """Returns decibels, no lower than those of `floor` or than `range_db` below the peak."""
    db = 10 * jnp.log10(jnp.maximum(power, floor))
    return jnp.maximum(db, db.max() - range_db)
