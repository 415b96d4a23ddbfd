"""The thesis's network: convolution and pooling blocks, a dense layer, and the class scores."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio import kernels
from jaxaudio.errors import UserError

_KERNEL_WIDTH = 3


class InputTooSmall(UserError):
    """A network's blocks would leave nothing of its input."""


def remaining(size: int, *, depth: int, pool: int, unpooled: int) -> int:
    """What is left of an axis after `depth` blocks, of which the first `unpooled` do not pool."""
    for block in range(depth):
        size = max(size - (_KERNEL_WIDTH - 1), 0) // (1 if block < unpooled else pool)
    return size


def unpooled_blocks(size: int, *, depth: int, pool: int) -> int:
    """The thesis's rule: the first blocks lose their pools, as few as leave something of `size`."""
    fits = (n for n in range(depth) if remaining(size, depth=depth, pool=pool, unpooled=n))
    return next(fits, depth)


def glorot_uniform(key: PRNGKeyArray, shape: Sequence[int], dtype: Any = jnp.float32) -> Array:
    """Glorot's initialiser, drawn flat: XLA compiles that several times faster than a 3-D draw."""
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return jax.random.uniform(key, (math.prod(shape),), dtype, -limit, limit).reshape(shape)


class ConvPool(nn.Module):
    """Convolution of width 3 without padding, ReLU and max-pool, along one or two axes.

    Attributes:
        strided: Whether to shorten the output with a stride of `pool` instead of with a max-pool.
    """

    filters: int
    pool: int
    strided: bool = False
    form: kernels.Form | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "batch *space inputs"]) -> Float[Array, "batch ... filters"]:
        shape = (_KERNEL_WIDTH,) * (x.ndim - 2) + (x.shape[-1], self.filters)
        kernel = self.param("kernel", glorot_uniform, shape)
        bias = self.param("bias", nn.initializers.zeros, (self.filters,))
        if self.strided and self.pool > 1:
            return nn.relu(_patches(x, self.pool) @ kernel.reshape(-1, self.filters) + bias)
        return kernels.conv_pool(x, kernel, bias, self.pool, form=self.form)


def _patches(x: Float[Array, "batch *space inputs"], stride: int) -> Float[Array, "batch ... taps"]:
    """The patch at the start of each window that a max-pool of size `stride` would have had."""
    spans = [remaining(size, depth=1, pool=stride, unpooled=0) * stride for size in x.shape[1:-1]]
    taps = [[slice(i, i + span, stride) for i in range(_KERNEL_WIDTH)] for span in spans]
    return jnp.concatenate([x[:, *tap] for tap in itertools.product(*taps)], axis=-1)


class ConvNet(nn.Module):
    """Blocks of 10, 20, 30, ... filters: in one dimension on waveforms, in two on spectrograms.

    Attributes:
        num_classes: How many logits to return.
        depth: The number of blocks.
        pool: The size and stride of each pool, along every axis.
        unpooled: How many of the first blocks do not pool; by default, as few as possible.
        filters: Each block's number of filters, in place of 10, 20, 30, ...
        strided: Whether strides replace the max-pools.
        form: Which form of `conv_pool` runs; by default, the fastest.
    """

    num_classes: int
    depth: int = 7
    pool: int = 4
    unpooled: int | None = None
    filters: tuple[int, ...] | None = None
    strided: bool = False
    form: kernels.Form | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "batch *space channels"]) -> Float[Array, "batch classes"]:
        shortest = min(x.shape[1:-1])
        unpooled = self.unpooled
        if unpooled is None:
            unpooled = unpooled_blocks(shortest, depth=self.depth, pool=self.pool)
        if not remaining(shortest, depth=self.depth, pool=self.pool, unpooled=unpooled):
            raise InputTooSmall(
                f"{self.depth} blocks, {min(unpooled, self.depth)} of them unpooled, leave nothing "
                f"of an input of size {x.shape[1:-1]}. Lower config.model.depth, or raise "
                "config.data.clip_seconds."
            )
        filters = self.filters or range(10, 10 * self.depth + 1, 10)
        if len(filters) != self.depth or not all(isinstance(n, int) and n > 0 for n in filters):
            raise UserError(
                f"config.model.filters is {filters}. Give a positive whole number for each of the "
                f"{self.depth} blocks, or change config.model.depth."
            )
        for block, count in enumerate(filters):
            pool = 1 if block < unpooled else self.pool
            x = ConvPool(count, pool, self.strided, self.form, name=f"block{block}")(x)
        x = x.reshape(len(x), -1)
        x = nn.relu(nn.Dense(64, kernel_init=glorot_uniform, name="hidden")(x))
        return nn.Dense(self.num_classes, kernel_init=glorot_uniform, name="logits")(x)
