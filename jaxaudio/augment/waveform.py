"""Augmentations of one waveform. Each draws its amount uniformly from `low` to `high`.

All have one signature, which a user's own must have too. The caller adds `jit` and `vmap`.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio.dsp import vocoder

Wave = Float[Array, " samples"]


def time(key: PRNGKeyArray, wave: Wave, *, low: float, high: float, sample_rate: int) -> Wave:
    """Plays the clip faster or slower at the same pitch. The amount multiplies the speed."""
    if not 0.1 <= low <= high <= 10:
        raise ValueError("a speed must be between 0.1 and 10")
    # By ratio, so that 2/3 and 3/2 are equally far from 1.
    rate = low * (high / low) ** jax.random.uniform(key)
    return vocoder.time_stretch(wave, rate, n_fft=window(sample_rate))


def pitch(key: PRNGKeyArray, wave: Wave, *, low: float, high: float, sample_rate: int) -> Wave:
    """Raises or lowers the pitch at the same speed. The amount is in semitones."""
    if not -36 <= low <= high <= 36:
        raise ValueError("a shift must be between -36 and 36 semitones")
    semitones = jax.random.uniform(key, (), minval=low, maxval=high)
    return vocoder.pitch_shift(wave, semitones, highest=high, n_fft=window(sample_rate))


def uniform(
    key: PRNGKeyArray, wave: Wave, *, low: float, high: float, sample_rate: int, unit: float = 1.0
) -> Wave:
    """Adds noise that is uniform from 0 to the amount, counted in `unit`s of full scale."""
    level, key = _amount(key, low, high)
    return wave + level * unit * jax.random.uniform(key, wave.shape)


def gaussian(
    key: PRNGKeyArray, wave: Wave, *, low: float, high: float, sample_rate: int, unit: float = 1.0
) -> Wave:
    """Adds white noise whose SD is the amount, counted in `unit`s of full scale."""
    level, key = _amount(key, low, high)
    return wave + level * unit * jax.random.normal(key, wave.shape)


def snr(key: PRNGKeyArray, wave: Wave, *, low: float, high: float, sample_rate: int) -> Wave:
    """Adds white noise that is weaker than the sound by the amount, in decibels."""
    db, key = _amount(key, low, high)
    # Neither padding nor a recorder's constant offset is sound.
    sounding = wave != 0
    power = jnp.where(sounding.any(), wave.var(where=sounding), 0)
    return wave + jnp.sqrt(power) * 10 ** (-db / 20) * jax.random.normal(key, wave.shape)


def _amount(key: PRNGKeyArray, low: float, high: float) -> tuple[Array, PRNGKeyArray]:
    amount_key, key = jax.random.split(key)
    return jax.random.uniform(amount_key, (), minval=low, maxval=high), key


def window(sample_rate: int) -> int:
    """At least 40 ms: librosa's 2048 at the thesis's rates, which would smear sound at 8 kHz."""
    return 2 ** max(math.ceil(math.log2(0.04 * sample_rate)), 4)
