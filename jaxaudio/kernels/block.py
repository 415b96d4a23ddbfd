"""What a block does besides its convolution, and the shapes that follow from that."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float


class Block(NamedTuple):
    """The options of `conv_pool`, for an input with a height and a width."""

    pool: tuple[int, int]
    relu: bool
    padded: bool

    def pooled_shape(self, x: Sequence[int], w: Sequence[int]) -> tuple[int, ...]:
        """Returns the output's shape. Both shapes may have leading axes, and it has those of x."""
        sizes = zip(x[-3:-1], w[-4:-2], self.pool, strict=True)
        pooled = [(n + pool - 1 if self.padded else n - k + 1) // pool for n, k, pool in sizes]
        return (*x[:-3], *pooled, w[-1])

    def pad(
        self, x: Float[Array, "batch height width inputs"], w: Sequence[int]
    ) -> Float[Array, "batch padded_h padded_w inputs"]:
        """Returns x with the zeros that `padded` stands for, if any."""
        sizes = zip(x.shape[1:3], w[:2], self.pool, strict=True)
        widths = [((k - 1) // 2, k // 2 + -n % pool) for n, k, pool in sizes]
        return jnp.pad(x, [(0, 0), *widths, (0, 0)]) if self.padded else x
