"""The STFT and the mel spectrogram, as librosa defines them, but with time as the first axis."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float

# Slaney's mel scale: linear up to 1 kHz, which is 15 mels; then 27 mels to each factor of 6.4.
_BREAK_HZ, _BREAK_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


def stft(wave: Float[Array, " samples"], *, n_fft: int, hop: int) -> Complex[Array, "frames bins"]:
    """Hann-windowed frames centred on every `hop`-th sample, with zeros beyond the ends."""
    padded = jnp.pad(wave, n_fft // 2)
    starts = jnp.arange(0, len(padded) - n_fft + 1, hop)
    frames = jax.vmap(lambda start: jax.lax.dynamic_slice(padded, [start], [n_fft]))(starts)
    return jnp.fft.rfft(frames * _hann(n_fft))


def istft(
    spectrum: Complex[Array, "frames bins"], *, hop: int, present: Bool[Array, " frames"]
) -> Float[Array, " samples"]:
    """The signal whose `stft` is nearest to the `present` frames. `hop` must divide `n_fft`."""
    n_fft = 2 * (spectrum.shape[1] - 1)
    window = present[:, None] * _hann(n_fft)

    def overlap_add(frames: Array) -> Array:
        # A sum of shifted slices, which is much faster than a scatter.
        parts = jnp.split(frames, n_fft // hop, axis=1)
        shifted = [jnp.pad(p, ((i, len(parts) - 1 - i), (0, 0))) for i, p in enumerate(parts)]
        return functools.reduce(jnp.add, shifted).ravel()[n_fft // 2 :]

    weight = overlap_add(window**2)
    return overlap_add(jnp.fft.irfft(spectrum) * window) / jnp.where(weight > 0, weight, 1)


def _hann(size: int) -> Float[np.ndarray, " size"]:
    return np.hanning(size + 1)[:-1].astype(np.float32)  # Periodic, not symmetric.


def mel_filters(*, sample_rate: int, n_fft: int, bands: int) -> Float[np.ndarray, "bins bands"]:
    """Triangles of unit area, evenly spaced in mels from 0 Hz to half the sample rate."""
    top = sample_rate / 2 / _BREAK_HZ
    top_mel = _BREAK_MEL * top if top < 1 else _BREAK_MEL + np.log(top) / _LOG_STEP
    mels = np.linspace(0, top_mel, bands + 2)
    edges_hz = _BREAK_HZ * np.where(
        mels < _BREAK_MEL, mels / _BREAK_MEL, np.exp((mels - _BREAK_MEL) * _LOG_STEP)
    )
    low, centre, high = edges_hz[:-2], edges_hz[1:-1], edges_hz[2:]
    hz = np.fft.rfftfreq(n_fft, 1 / sample_rate)[:, None]
    triangles = np.minimum((hz - low) / (centre - low), (high - hz) / (high - centre))
    return (np.maximum(triangles, 0) * 2 / (high - low)).astype(np.float32)


def mel_spectrogram(
    wave: Float[Array, " samples"], *, sample_rate: int, n_fft: int, hop: int, bands: int
) -> Float[Array, "frames bands"]:
    """Power in each mel band."""
    spectrum = stft(wave, n_fft=n_fft, hop=hop)
    power = spectrum.real**2 + spectrum.imag**2  # Unlike abs, differentiable at silence.
    filters = mel_filters(sample_rate=sample_rate, n_fft=n_fft, bands=bands)
    return jnp.matmul(power, filters, precision="highest")


def power_to_db(
    power: Float[Array, "*shape"], *, range_db: float = 80.0, floor: float = 1e-10
) -> Float[Array, "*shape"]:
    """Decibels, no lower than those of `floor` or than `range_db` below the peak."""
    db = 10 * jnp.log10(jnp.maximum(power, floor))
    return jnp.maximum(db, db.max() - range_db)
