"""Changes a sound's speed without its pitch, or its pitch without its speed, as librosa does.

The amounts may be traced, so each example of a batch can have its own. Shapes cannot follow a
traced value, so a result is as long as its input: cut short, or padded with zeros.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, ScalarLike

from jaxaudio.dsp import spectral

_OVERLAP = 4
_REACH = 24  # Samples on each side, enough to pass 90% of the band unchanged.
_TAPS = range(-2, 4)  # Around a point between samples 0 and 1.


def phase_vocoder(
    spectrum: Complex[Array, "given bins"], rate: ScalarLike, *, frames: int
) -> Complex[Array, "{frames} bins"]:
    """Returns the first `frames` frames of the STFT of the sound, played `rate` times as fast."""
    spectrum = jnp.pad(spectrum, ((0, 2), (0, 0)))  # Silence follows the end.
    magnitude = jnp.sqrt(spectrum.real**2 + spectrum.imag**2)
    # Phases are kept as unit complex numbers, so adding two is a product, with no trigonometry.
    unit = jnp.where(magnitude > 0, spectrum * (1 / magnitude), 1)

    def advance(phase: Array, time: Array) -> tuple[Array, Array]:
        i = jnp.minimum(time.astype(int), len(spectrum) - 2)
        level = magnitude[i] + (time - i) * (magnitude[i + 1] - magnitude[i])
        return phase * unit[i + 1] * unit[i].conj(), level * phase

    return jax.lax.scan(advance, unit[0], _times(frames, rate))[1]


def time_stretch(
    wave: Float[Array, " samples"], rate: ScalarLike, *, n_fft: int = 2048
) -> Float[Array, " samples"]:
    """Returns `wave` played `rate` times as fast, at the same pitch and in as many samples."""
    hop = n_fft // _OVERLAP
    spectrum, present = _stretched(wave, rate, n_fft, len(wave))
    result = spectral.istft(spectrum, hop=hop, present=present)[: len(wave)]
    return jnp.where(jnp.arange(len(wave)) < jnp.round(len(wave) / rate), result, 0)


def pitch_shift(
    wave: Float[Array, " samples"], semitones: ScalarLike, *, highest: float, n_fft: int = 2048
) -> Float[Array, " samples"]:
    """Returns `wave` raised by `semitones`, at the same speed.

    It is stretched and then read faster. `semitones` must not exceed `highest`, which is static
    because it sets the length of the stretched signal.
    """
    factor = 2 ** (jnp.asarray(semitones) / 12)
    longest = math.ceil(len(wave) * 2 ** (highest / 12))
    spectrum, present = _stretched(wave, 1 / factor, n_fft, longest)
    # Reading faster would fold what it lifts past half the sample rate back into the band. So
    # fade that out, over the last 5%, while it is still a spectrum.
    lifted = jnp.linspace(0, jnp.maximum(factor, 1), spectrum.shape[1])
    fade = jnp.clip((1 - lifted) / 0.05, 0, 1)
    spectrum *= fade**2 * (3 - 2 * fade)
    stretched = spectral.istft(spectrum, hop=n_fft // _OVERLAP, present=present)
    # At twice the rate, a short polynomial between the samples is accurate.
    return _interpolate(_double_rate(stretched), 2 * factor, len(wave))


def _times(count: int, step: ScalarLike) -> Float[Array, " count"]:
    """Multiples of `step`, nudged so that rounding cannot leave 3 * (2 / 3) below 2."""
    return jnp.arange(count) * jnp.float32(step) * (1 + 2**-22)


def _stretched(wave: Array, rate: ScalarLike, n_fft: int, samples: int) -> tuple[Array, Array]:
    """Returns enough stretched frames for `samples` samples, and which lie before the end."""
    hop = n_fft // _OVERLAP
    spectrum = spectral.stft(wave, n_fft=n_fft, hop=hop)
    frames = math.ceil(samples / hop) + _OVERLAP // 2
    stretched = phase_vocoder(spectrum, rate, frames=frames)
    present = _times(frames, rate) < len(spectrum)
    return stretched, present


def _double_rate(wave: Float[Array, " n"]) -> Float[Array, " 2*n"]:
    """Puts a sample between every two, by a windowed sinc."""
    weights = np.sinc(np.arange(-_REACH, _REACH) + 0.5) * np.kaiser(2 * _REACH, 7)
    padded = jnp.pad(wave, (_REACH - 1, _REACH))
    between = sum(float(w) * padded[i : i + len(wave)] for i, w in enumerate(weights))
    return jnp.stack([wave, between], axis=1).ravel()


def _interpolate(wave: Float[Array, " n"], step: Array, count: int) -> Float[Array, " count"]:
    """Reads `wave` at every `step`-th point, on the polynomial through the nearest samples."""
    # float32 cannot hold a late position finely, so add up whole and fractional parts apart.
    block, rest = jnp.divmod(jnp.arange(count), 1024)
    coarse = block * (1024 * step % 1)
    fine = coarse - jnp.floor(coarse) + rest * step
    index = block * (1024 * step).astype(int) + coarse.astype(int) + fine.astype(int)
    offset = fine - jnp.floor(fine)
    result = jnp.zeros(count)
    for tap in _TAPS:
        samples = wave.at[index + tap].get(mode="clip", wrap_negative_indices=False)
        result += samples * math.prod((offset - k) / (tap - k) for k in _TAPS if k != tap)
    return result
