"""Augmentations of what a front end made. They cost far less than making it again.

They have the signature of those in `waveform`. Levels are in the image's own units, in which 1 is
about its standard deviation, and 0 its mean.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio.augment import waveform
from jaxaudio.augment.waveform import Amount

Image = Float[Array, "frames bands channels"]
_BUMP_SD = 0.06  # Of the bands, and up to twice that.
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
    return _rows_at(x, middle + (jnp.arange(length) - length / 2) * speed)


def stretch(key: PRNGKeyArray, x: Image, *, low: Amount, high: Amount, sample_rate: int) -> Image:
    """Changes the speed by the amount, about the middle frame. Beyond its ends, x is mirrored."""
    last = len(x) - 1
    places = last / 2 + (jnp.arange(len(x)) - last / 2) * waveform.draw_speed(key, low, high)
    return _rows_at(x, last - abs(last - abs(places)))


def scale_mels(
    key: PRNGKeyArray,
    x: Image,
    *,
    low: Amount,
    high: Amount,
    sample_rate: int,
    low_hz: float,
    high_hz: float,
) -> Image:
    """Multiplies every frequency by the amount, in bands of HTK's mels between these two."""
    centres_hz = np.geomspace(700 + low_hz, 700 + high_hz, x.shape[1] + 2)[1:-1] - 700
    sources_hz = centres_hz / waveform.draw_speed(key, low, high)
    places = jnp.interp(sources_hz, jnp.asarray(centres_hz), jnp.arange(x.shape[1]))
    return _rows_at(x.swapaxes(0, 1), places).swapaxes(0, 1)


def bump(key: PRNGKeyArray, x: Image, *, low: Amount, high: Amount, sample_rate: int) -> Image:
    """Adds a Gaussian over the bands, as high as the amount, anywhere, to the first channel."""
    place, width, height = jax.random.uniform(key, (3,))
    distances = (jnp.linspace(0, 1, x.shape[1]) - place) / (_BUMP_SD * (1 + width))
    curve = (low + height * (high - low)) * jnp.exp(-(distances**2) / 2)
    return x + curve[:, None] * (jnp.arange(x.shape[2]) == 0)


def _rows_at(x: Float[Array, "rows a b"], places: Float[Array, " new"]) -> Float[Array, "new a b"]:
    """Interpolates between rows. Beyond the ends, those repeat."""
    places = places.clip(0, len(x) - 1)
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
