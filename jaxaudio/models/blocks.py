"""Layers that networks share. Every convolution is `conv_pool`, and so has its fast CPU form."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio import kernels

KERNEL_WIDTH = 3
Maps = Float[Array, "batch *space channels"]


def glorot_uniform(key: PRNGKeyArray, shape: Sequence[int], dtype: Any = jnp.float32) -> Array:
    """Draws Glorot's weights flat, which XLA compiles several times faster than a 3-D draw."""
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return jax.random.uniform(key, (math.prod(shape),), dtype, -limit, limit).reshape(shape)


def he_uniform(key: PRNGKeyArray, shape: Sequence[int], dtype: Any = jnp.float32) -> Array:
    """Draws He's weights, also flat."""
    limit = math.sqrt(6 / math.prod(shape[:-1]))
    return jax.random.uniform(key, (math.prod(shape),), dtype, -limit, limit).reshape(shape)


class ConvPool(nn.Module):
    """Convolution of width 3, ReLU and max-pool, along one or two axes.

    Attributes:
        strided: Whether to shorten the output with a stride of `pool` instead of with a max-pool.
            It is then never padded.
        padded: Whether to add zeros, so that neither the kernel nor the pool drops anything.
    """

    filters: int
    pool: int
    strided: bool = False
    form: kernels.Form | None = None
    padded: bool = False
    kernel_init: Any = glorot_uniform

    @nn.compact
    def __call__(self, x: Float[Array, "batch *space inputs"]) -> Float[Array, "batch ... filters"]:
        shape = (KERNEL_WIDTH,) * (x.ndim - 2) + (x.shape[-1], self.filters)
        kernel = self.param("kernel", self.kernel_init, shape)
        bias = self.param("bias", nn.initializers.zeros, (self.filters,))
        if self.strided and self.pool > 1:
            return nn.relu(_patches(x, self.pool) @ kernel.reshape(-1, self.filters) + bias)
        return kernels.conv_pool(x, kernel, bias, self.pool, padded=self.padded, form=self.form)


def _patches(x: Float[Array, "batch *space inputs"], stride: int) -> Float[Array, "batch ... taps"]:
    """Returns the patch at the start of each window of a max-pool of size `stride`."""
    spans = [(size - KERNEL_WIDTH + 1) // stride * stride for size in x.shape[1:-1]]
    taps = [[slice(i, i + span, stride) for i in range(KERNEL_WIDTH)] for span in spans]
    return jnp.concatenate([x[:, *tap] for tap in itertools.product(*taps)], axis=-1)


class Residual(nn.Module):
    """Adds a convolution of its input to its input. Its taps are `dilation` steps of time apart."""

    dilation: int = 1

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        batch, steps, *rest = x.shape
        padded = jnp.pad(x, [(0, 0), (0, -steps % self.dilation), *[(0, 0)] * len(rest)])
        # Every nth step makes a sequence of its own, in which the taps are neighbours.
        phases = padded.reshape(batch, -1, self.dilation, *rest).swapaxes(1, 2)
        convolve = ConvPool(x.shape[-1], 1, padded=True, name="conv")
        y = convolve(phases.reshape(batch * self.dilation, -1, *rest)).reshape(phases.shape)
        return x + y.swapaxes(1, 2).reshape(padded.shape)[:, :steps]


class Norm(nn.Module):
    """Scales each clip's maps to mean 0 and SD 1, then each channel by what it learns.

    Unlike batch normalisation, it makes a clip's score independent of its neighbours.
    """

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return nn.standardize(x, axis=tuple(range(1, x.ndim)), epsilon=1e-10) * scale + bias


class StandardizeBands(nn.Module):
    """Scales each band by its statistics in the training clips that the network is built on."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch frames bands c"]
    ) -> Float[Array, "batch frames bands c"]:
        mean = self.param("mean", lambda _: x.mean(axis=(0, 1)))
        scale = self.param("scale", lambda _: 1 / jnp.maximum(x.std(axis=(0, 1)), 1e-3))
        return (x - jax.lax.stop_gradient(mean)) * jax.lax.stop_gradient(scale)
