"""Augmentations of one waveform. Each draws its amount uniformly from `low` to `high`.

All have one signature, which a user's own must have too. The caller adds `jit` and `vmap`.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxaudio.dsp import vocoder

Wave = Float[Array, " samples"]
# It is an array if it differs between the replicas of one program.
Amount = float | np.floating | Float[Array, ""] | Float[np.ndarray, ""]


def time(key: PRNGKeyArray, wave: Wave, *, low: Amount, high: Amount, sample_rate: int) -> Wave:
    """Plays the clip faster or slower at the same pitch. The amount multiplies the speed."""
    return vocoder.time_stretch(wave, draw_speed(key, low, high), n_fft=window(sample_rate))


def pitch(key: PRNGKeyArray, wave: Wave, *, low: float, high: float, sample_rate: int) -> Wave:
    """Raises or lowers the pitch at the same speed. The amount is in semitones."""
    if not -36 <= low <= high <= 36:
        raise ValueError("a shift must be between -36 and 36 semitones")
    semitones = jax.random.uniform(key, (), minval=low, maxval=high)
    return vocoder.pitch_shift(wave, semitones, highest=high, n_fft=window(sample_rate))


def uniform(
    key: PRNGKeyArray, wave: Wave, *, low: Amount, high: Amount, sample_rate: int, unit: float = 1.0
) -> Wave:
    """Adds noise that is uniform from 0 to the amount, counted in `unit`s of full scale."""
    level, key = _amount(key, low, high)
    return wave + level * unit * jax.random.uniform(key, wave.shape)


def gaussian(
    key: PRNGKeyArray, wave: Wave, *, low: Amount, high: Amount, sample_rate: int, unit: float = 1.0
) -> Wave:
    """Adds white noise whose SD is the amount, counted in `unit`s of full scale."""
    level, key = _amount(key, low, high)
    return wave + level * unit * jax.random.normal(key, wave.shape)


def snr(key: PRNGKeyArray, wave: Wave, *, low: Amount, high: Amount, sample_rate: int) -> Wave:
    """Adds white noise that is weaker than the sound by the amount, in decibels."""
    db, key = _amount(key, low, high)
    return wave + jnp.sqrt(power(wave)) * 10 ** (-db / 20) * jax.random.normal(key, wave.shape)


def gain(key: PRNGKeyArray, wave: Wave, *, low: Amount, high: Amount, sample_rate: int) -> Wave:
    """Makes the clip louder by the amount, in decibels."""
    return wave * 10 ** (_amount(key, low, high)[0] / 20)


def shift(key: PRNGKeyArray, wave: Wave, *, low: Amount, high: Amount, sample_rate: int) -> Wave:
    """Delays the clip by the amount, as a share of its length. Its end comes round to the start."""
    return jnp.roll(wave, jnp.round(_amount(key, low, high)[0] * len(wave)).astype(int))


def speed(key: PRNGKeyArray, wave: Wave, *, low: Amount, high: Amount, sample_rate: int) -> Wave:
    """Plays the clip like a tape, so that pitch rises with speed. The amount multiplies both."""
    places = jnp.arange(len(wave)) * draw_speed(key, low, high)
    return jax.scipy.ndimage.map_coordinates(wave, [places], order=1)


def excerpt(
    key: PRNGKeyArray, wave: Wave, *, low: float, high: float, sample_rate: int
) -> Float[Array, " kept"]:
    """Keeps as many samples as the amount, from about a random moment when there is sound."""
    length, block = min(int(high), len(wave)), min(256, len(wave))
    if length < 1:
        raise ValueError("an excerpt must have a sample or more")
    peaks = jnp.ptp(wave[: len(wave) // block * block].reshape(-1, block), axis=1)
    middle = block * sounding_place(key, peaks > peaks.max() / 30, spread=length / block / 4)
    return jax.lax.dynamic_slice_in_dim(
        wave, jnp.maximum(middle - length / 2, 0).astype(int), length
    )


def background(
    key: PRNGKeyArray,
    wave: Wave,
    *,
    low: Amount,
    high: Amount,
    sample_rate: int,
    sounds: Float[Array | np.ndarray, "sounds length"],
) -> Wave:
    """Adds one of `sounds`, weaker than the clip by the amount, in decibels."""
    db, key = _amount(key, low, high)
    row, start = jax.random.randint(key, (2,), 0, jnp.array(sounds.shape))
    noise = jnp.roll(jnp.asarray(sounds)[row], start)[: len(wave)]
    return wave + jnp.sqrt(power(wave) / (power(noise) + 1e-20)) * 10 ** (-db / 20) * noise


def power(wave: Wave) -> Float[Array, ""]:
    """Returns a wave's power, without its padding or a recorder's constant offset."""
    sounding = wave != 0
    return jnp.where(sounding.any(), wave.var(where=sounding), 0)


def draw_speed(key: PRNGKeyArray, low: Amount, high: Amount) -> Float[Array, ""]:
    """Draws a speed evenly by ratio, so that 2/3 and 3/2 are equally far from 1."""
    return jnp.asarray(low * (high / low) ** jax.random.uniform(key))


def sounding_place(
    key: PRNGKeyArray, sounding: Bool[Array, " places"], *, spread: float
) -> Float[Array, ""]:
    """Draws a place within `spread` of one that sounds. A silent one is hardly ever drawn."""
    draw, offset = jax.random.uniform(key, (2,))
    totals = jnp.cumsum(sounding + 1e-3)
    return (totals < draw * totals[-1]).sum() + (2 * offset - 1) * spread


def _amount(key: PRNGKeyArray, low: Amount, high: Amount) -> tuple[Array, PRNGKeyArray]:
    amount_key, key = jax.random.split(key)
    return jax.random.uniform(amount_key, (), minval=low, maxval=high), key


def window(sample_rate: int) -> int:
    """Returns an FFT size of at least 40 ms. That is librosa's 2048 at the thesis's rates."""
    return 2 ** max(math.ceil(math.log2(0.04 * sample_rate)), 4)
