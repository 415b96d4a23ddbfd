"""The thesis's network: convolution and pooling blocks, a dense layer, and the class scores."""

import flax.linen as nn
from jaxtyping import Array, Float

from jaxaudio import kernels
from jaxaudio.errors import UserError
from jaxaudio.models import heads
from jaxaudio.models.blocks import KERNEL_WIDTH, ConvPool, Norm, Residual, glorot_uniform


class InputTooSmall(UserError):
    """A network's blocks would leave nothing of its input."""


def remaining(size: int, *, depth: int, pool: int, unpooled: int) -> int:
    """Returns what is left of an axis after `depth` blocks. The first `unpooled` do not pool."""
    for block in range(depth):
        size = max(size - (KERNEL_WIDTH - 1), 0) // (1 if block < unpooled else pool)
    return size


def unpooled_blocks(size: int, *, depth: int, pool: int) -> int:
    """Returns how many first blocks lose their pools.

    By the thesis's rule, it is as few as leave something of `size`.
    """
    fits = (n for n in range(depth) if remaining(size, depth=depth, pool=pool, unpooled=n))
    return next(fits, depth)


class ConvNet(nn.Module):
    """Blocks of 10, 20, 30, ... filters: in one dimension on waveforms, in two on spectrograms.

    Attributes:
        num_classes: How many logits to return.
        depth: The number of blocks.
        pool: The size and stride of each pool, along every axis.
        unpooled: How many of the first blocks do not pool; by default, as few as possible.
        filters: Each block's number of filters, in place of 10, 20, 30, ...
        strided: Whether strides replace the max-pools.
        norm: Whether each block's output is normalised.
        residual: Whether a residual convolution follows each block.
        dilated: How many residual convolutions follow the last block, dilated by 1, 2, 4, ...
        head: How the last maps become a vector: flatten, mean_max, attention or recurrent.
        form: Which form of `conv_pool` runs; by default, the fastest.
    """

    num_classes: int
    depth: int = 7
    pool: int = 4
    unpooled: int | None = None
    filters: tuple[int, ...] | None = None
    strided: bool = False
    norm: bool = False
    residual: bool = False
    dilated: int = 0
    head: str = "flatten"
    form: kernels.Form | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "batch *space channels"]) -> Float[Array, "batch classes"]:
        x = heads.summarize(self.head, self.encode(x))
        x = nn.relu(nn.Dense(64, kernel_init=glorot_uniform, name="hidden")(x))
        return nn.Dense(self.num_classes, kernel_init=glorot_uniform, name="logits")(x)

    @nn.nowrap
    def unpooled_for(self, size: int) -> int:
        if self.unpooled is None:
            return unpooled_blocks(size, depth=self.depth, pool=self.pool)
        return self.unpooled

    @nn.nowrap
    def encode(self, x: Float[Array, "batch *space channels"]) -> Float[Array, "batch ... filters"]:
        shortest = min(x.shape[1:-1])
        unpooled = self.unpooled_for(shortest)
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
            if self.norm:
                x = Norm(name=f"norm{block}")(x)
            if self.residual:
                x = Residual(name=f"residual{block}")(x)
        for block in range(self.dilated):
            x = Residual(2**block, name=f"dilated{block}")(x)
        return x
