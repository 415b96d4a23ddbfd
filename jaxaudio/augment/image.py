"""Augmentations of what a front end made. They cost far less than making it again.

They have the signature of those in `waveform`. Levels are in the image's own units, in which 1 is
about its standard deviation, and 0 its mean.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio.augment import waveform
from jaxaudio.augment.waveform import Amount

Image = Float[Array, "frames bands channels"]
_SOUNDING = 2.0  # A frame has sound if its peak is within this of the image's.


def crop(
    key: PRNGKeyArray, x: Image, *, low: Amount, high: Amount, sample_rate: int, frames: int
) -> Float[Array, "kept bands channels"]:
    """Keeps at most `frames` frames about a random moment with sound. The amount is their speed."""
    if frames < 1:
        raise ValueError("a crop must have a frame or more")
    speed_key, place_key = jax.random.split(key)
    length, speed = min(frames, len(x)), waveform.draw_speed(speed_key, low, high)
    peaks = jax.lax.stop_gradient(x[..., 0]).max(axis=1)
    middle = waveform.sounding_place(place_key, peaks > peaks.max() - _SOUNDING, spread=length / 4)
    # It may overhang an end a little, which shifts a clip that is no longer than the crop.
    margin = length * speed / 2 - length / 8
    middle = jnp.clip(middle, margin, jnp.maximum(len(x) - margin, length * speed / 2))
    places = jnp.clip(middle + (jnp.arange(length) - length / 2) * speed, 0, len(x) - 1)
    before, share = places.astype(int), (places % 1)[:, None, None]
    return x[before] * (1 - share) + x[jnp.minimum(before + 1, len(x) - 1)] * share


def shift_bands(
    key: PRNGKeyArray, x: Image, *, low: Amount, high: Amount, sample_rate: int
) -> Image:
    """Moves the image up by the amount, in bands. The band at the edge repeats."""
    bands = x.shape[1]
    amount = jax.random.uniform(key, (), minval=low, maxval=high).clip(-bands, bands - 1)
    whole, padded = jnp.floor(amount), jnp.pad(x, ((0, 0), (bands, bands), (0, 0)), "edge")
    less, more = (
        jax.lax.dynamic_slice_in_dim(padded, bands - own.astype(int), bands, axis=1)
        for own in (whole, whole + 1)
    )
    return less + (amount - whole) * (more - less)


def equalize(key: PRNGKeyArray, x: Image, *, low: Amount, high: Amount, sample_rate: int) -> Image:
    """Imitates another microphone: adds a level and three cosines over the bands, each an amount.

    Only the first channel is a level.
    """
    curves = jnp.cos(jnp.linspace(0, jnp.pi, x.shape[1])[:, None] * jnp.arange(4))
    curve = curves @ jax.random.uniform(key, (4,), minval=low, maxval=high)
    return x + curve[:, None] * (jnp.arange(x.shape[2]) == 0)


def floor(key: PRNGKeyArray, x: Image, *, low: Amount, high: Amount, sample_rate: int) -> Image:
    """Raises all that is below the amount to it, as a noisier place would hide the faint parts."""
    return jnp.maximum(x, jax.random.uniform(key, (), minval=low, maxval=high))


def mask_time(key: PRNGKeyArray, x: Image, *, low: Amount, high: Amount, sample_rate: int) -> Image:
    """Zeroes a run of frames. The amount is its share of them."""
    return jnp.where(_run(key, len(x), low, high)[:, None, None], 0, x)


def mask_bands(
    key: PRNGKeyArray, x: Image, *, low: Amount, high: Amount, sample_rate: int
) -> Image:
    """Zeroes a run of bands. The amount is its share of them."""
    return jnp.where(_run(key, x.shape[1], low, high)[:, None], 0, x)


def _run(key: PRNGKeyArray, size: int, low: Amount, high: Amount) -> Array:
    middle, draw = jax.random.uniform(key, (2,))
    # A mask, not a slice: traced bounds cannot set a shape.
    return jnp.abs((jnp.arange(size) + 0.5) / size - middle) < (low + draw * (high - low)) / 2
