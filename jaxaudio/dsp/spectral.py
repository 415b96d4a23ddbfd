"""The STFT, the mel spectrogram and PCEN as librosa defines them, but with time first."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float

# Slaney's mel scale: linear up to 1 kHz, which is 15 mels; then 27 mels to each factor of 6.4.
_BREAK_HZ, _BREAK_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27
_FILTER_GROUPS = 8


class WindowTooLong(ValueError):
    """A longer signal would cure it."""


def check_window(name: str, size: int, most: int, unit: str = "samples") -> None:
    if size > most:
        raise WindowTooLong(f"{name} is {size} {unit}, more than the clip's {most}. Lower {name}.")


def check_hop(name: str, hop: int, window: int) -> None:
    if hop > window:
        raise ValueError(
            f"{name} is {hop}, which leaves gaps between windows of {window}. Lower {name}."
        )


def top_hz(sample_rate: int, low_hz: float, high_hz: float | None) -> float:
    """`high_hz`, or else half the sample rate, after checking the range."""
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
    """Every whole stretch of `size` samples that starts at a multiple of `hop`."""
    starts = jnp.arange(0, len(signal) - size + 1, hop)
    return jax.vmap(lambda start: jax.lax.dynamic_slice_in_dim(signal, start, size))(starts)


def stft(wave: Float[Array, " samples"], *, n_fft: int, hop: int) -> Complex[Array, "frames bins"]:
    """Hann-windowed frames centred on every `hop`-th sample, with zeros beyond the ends."""
    return jnp.fft.rfft(frames(jnp.pad(wave, n_fft // 2), n_fft, hop) * hann(n_fft))


def istft(
    spectrum: Complex[Array, "frames bins"], *, hop: int, present: Bool[Array, " frames"]
) -> Float[Array, " samples"]:
    """The signal whose `stft` is nearest to the `present` frames. `hop` must divide `n_fft`."""
    n_fft = 2 * (spectrum.shape[1] - 1)
    window = present[:, None] * hann(n_fft)

    def overlap_add(frames: Array) -> Array:
        # A sum of shifted slices, which is much faster than a scatter.
        parts = jnp.split(frames, n_fft // hop, axis=1)
        shifted = [jnp.pad(p, ((i, len(parts) - 1 - i), (0, 0))) for i, p in enumerate(parts)]
        return functools.reduce(jnp.add, shifted).ravel()[n_fft // 2 :]

    weight = overlap_add(window**2)
    return overlap_add(jnp.fft.irfft(spectrum) * window) / jnp.where(weight > 0, weight, 1)


def hann(size: int) -> Float[np.ndarray, " size"]:
    return np.hanning(size + 1)[:-1].astype(np.float32)  # Periodic, not symmetric.


def spectrogram(
    wave: Float[Array, " samples"], *, n_fft: int, hop: int
) -> Float[Array, "frames bins"]:
    """Power in each bin."""
    spectrum = stft(wave, n_fft=n_fft, hop=hop)
    return spectrum.real**2 + spectrum.imag**2  # Unlike abs, differentiable at silence.


def root(power: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The square root, with a gradient of 0 at silence."""
    return jnp.where(power == 0, 0, jnp.sqrt(jnp.where(power == 0, 1, power)))


def mel_edges(bands: int, low_hz: float, high_hz: float) -> Float[np.ndarray, " edges"]:
    """Evenly spaced in mels. Band k rises from edge k, peaks at the next, and ends at the third."""
    ends = [hz / _BREAK_HZ for hz in (low_hz, high_hz)]
    low, high = (_BREAK_MEL * x if x < 1 else _BREAK_MEL + np.log(x) / _LOG_STEP for x in ends)
    mels = np.linspace(low, high, bands + 2)
    return _BREAK_HZ * np.where(
        mels < _BREAK_MEL, mels / _BREAK_MEL, np.exp((mels - _BREAK_MEL) * _LOG_STEP)
    )


def triangles(
    edges_hz: Float[np.ndarray, " edges"], *, sample_rate: int, n_fft: int
) -> Float[np.ndarray, "bins bands"]:
    """Filters of unit area between the edges."""
    low, centre, high = edges_hz[:-2], edges_hz[1:-1], edges_hz[2:]
    hz = np.fft.rfftfreq(n_fft, 1 / sample_rate)[:, None]
    heights = np.minimum((hz - low) / (centre - low), (high - hz) / (high - centre))
    return (np.maximum(heights, 0) * 2 / (high - low)).astype(np.float32)


def mel_filters(
    *, sample_rate: int, n_fft: int, bands: int, low_hz: float = 0.0, high_hz: float | None = None
) -> Float[np.ndarray, "bins bands"]:
    """Triangles evenly spaced in mels, by default from 0 Hz to half the sample rate."""
    edges_hz = mel_edges(bands, low_hz, top_hz(sample_rate, low_hz, high_hz))
    return triangles(edges_hz, sample_rate=sample_rate, n_fft=n_fft)


def unit_sum(filters: Float[np.ndarray, "bins bands"]) -> Float[np.ndarray, "bins bands"]:
    """Makes each band a mean of its bins. One that has none stays zero."""
    return filters / np.maximum(filters.sum(axis=0), 1e-30)


def apply_filters(
    x: Float[Array, "frames bins"], filters: Float[np.ndarray, "bins bands"]
) -> Float[Array, "frames bands"]:
    """`x @ filters`. Each group of adjacent bands skips the many bins where it is zero."""
    parts = []
    for group in np.array_split(filters, min(_FILTER_GROUPS, filters.shape[1]), axis=1):
        used = np.asarray(group.any(axis=1))
        bins = slice(used.argmax(), len(used) - used[::-1].argmax())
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
    """Power in each mel band."""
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
    """Divides each band by its recent level, which removes steady noise, and compresses it.

    `time_constant` is in frames. The level starts at the band's mean, as if the sound had gone on.
    """
    rate = (np.sqrt(1 + 4 * time_constant**2) - 1) / (2 * time_constant**2)

    def follow(level: Array, frame: Array) -> tuple[Array, Array]:
        level += float(rate) * (frame - level)
        return level, level

    _, levels = jax.lax.scan(follow, magnitude.mean(axis=0), magnitude)
    return (magnitude / (1e-6 + levels) ** gain + bias) ** exponent - bias**exponent


def power_to_db(
    power: Float[Array, "*shape"], *, range_db: float = 80.0, floor: float = 1e-10
) -> Float[Array, "*shape"]:
    """Decibels, no lower than those of `floor` or than `range_db` below the peak."""
    db = 10 * jnp.log10(jnp.maximum(power, floor))
    return jnp.maximum(db, db.max() - range_db)
