"""What the complex autoencoder learns to ignore: ways to draw an item and a transformed twin."""

import dataclasses
from typing import Protocol, runtime_checkable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio.dsp import spectral

_DEVIATION = 0.1  # Of an item's values.


@runtime_checkable
class Pairs(Protocol):
    """Training and extraction both go through `flatten`, so they see an item alike."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of an item."""

    @property
    def inputs(self) -> int: ...

    def items(self, example: Array, stride: int = 1) -> Float[Array, "items inputs"]: ...

    def draw(self, key: PRNGKeyArray, example: Array) -> Float[Array, "2 inputs"]: ...


def flatten(items: Float[Array, "items ..."], deviation: float) -> Float[Array, "items inputs"]:
    """Returns flat items with mean 0 and SD `deviation`. Silence stays 0."""
    return deviation * nn.standardize(items.reshape(len(items), -1), epsilon=1e-8)


@dataclasses.dataclass(frozen=True)
class ConstantQPairs:
    """Patches of `frames` frames. A twin is transposed or else displaced, with equal chance.

    Attributes:
        transpose: By up to so many bands, or 0 for never.
        shift: By up to so many frames, or 0 for never.
    """

    bands: int
    frames: int
    transpose: int
    shift: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frames, self.bands

    @property
    def inputs(self) -> int:
        return self.frames * self.bands

    @property
    def span(self) -> int:
        """The fewest frames that a pair can be drawn from."""
        return self.frames + 2 * self.shift

    def items(self, example: Array, stride: int = 1) -> Float[Array, "items inputs"]:
        return flatten(spectral.frames(example, self.frames, stride), _DEVIATION)

    def draw(self, key: PRNGKeyArray, example: Array) -> Float[Array, "2 inputs"]:
        lows = jnp.array([self.shift, -self.shift, -self.transpose, not self.shift])
        highs = [
            len(example) - self.frames - self.shift + 1,
            self.shift,
            self.transpose,
            1 + bool(self.transpose),
        ]
        start, delay, rise, transposes = jax.random.randint(key, (4,), lows, jnp.array(highs))
        starts = start, start + delay * (1 - transposes)
        x, y = (jax.lax.dynamic_slice_in_dim(example, at, self.frames) for at in starts)
        padded = jnp.pad(y, ((0, 0), (self.transpose,) * 2), constant_values=y.min())
        y = jax.lax.dynamic_slice_in_dim(
            padded, self.transpose - rise * transposes, self.bands, axis=1
        )
        return flatten(jnp.stack([x, y]), _DEVIATION)


@dataclasses.dataclass(frozen=True)
class WaveformPairs:
    """Hann-weighted stretches of `inputs` samples. A twin starts up to `shift` earlier or later."""

    inputs: int
    shift: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.inputs,)

    @property
    def span(self) -> int:
        return self.inputs + 2 * self.shift

    def items(self, example: Array, stride: int = 1) -> Float[Array, "items inputs"]:
        return flatten(
            spectral.frames(example, self.inputs, stride) * spectral.hann(self.inputs), 1.0
        )

    def draw(self, key: PRNGKeyArray, example: Array) -> Float[Array, "2 inputs"]:
        highs = jnp.array([len(example) - self.inputs - self.shift + 1, self.shift])
        start, delay = jax.random.randint(key, (2,), jnp.array([self.shift, -self.shift]), highs)
        both = (
            jax.lax.dynamic_slice_in_dim(example, at, self.inputs) for at in (start, start + delay)
        )
        return jnp.concatenate([*map(self.items, both)])


@dataclasses.dataclass(frozen=True)
class ImagePairs:
    """An image at two angles."""

    shape: tuple[int, ...]

    @property
    def inputs(self) -> int:
        return self.shape[0] * self.shape[1]

    def items(self, example: Array, stride: int = 1) -> Float[Array, "items inputs"]:
        return flatten(example[None], _DEVIATION)

    def draw(self, key: PRNGKeyArray, example: Array) -> Float[Array, "2 inputs"]:
        angles = jax.random.uniform(key, (2,), maxval=2 * jnp.pi)
        return flatten(jax.vmap(rotate, (None, 0))(example, angles), _DEVIATION)


def rotate(image: Float[Array, "h w"], angle: Float[Array, ""] | float) -> Float[Array, "h w"]:
    """Turns an image anticlockwise about its centre, by radians."""
    centre = (jnp.array(image.shape) - 1)[:, None, None] / 2
    y, x = jnp.indices(image.shape) - centre
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    places = jnp.stack([y * cos + x * sin, x * cos - y * sin]) + centre
    return jax.scipy.ndimage.map_coordinates(image, [*places], order=1)
