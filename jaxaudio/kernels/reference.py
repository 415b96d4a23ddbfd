"""`conv_pool` as anyone would write it: the definition that the other forms must match."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaudio.kernels.block import Block


def conv_pool(
    x: Float[Array, "batch height width inputs"],
    w: Float[Array, "kernel_h kernel_w inputs outputs"],
    b: Float[Array, " outputs"],
    block: Block,
) -> Float[Array, "batch pooled_h pooled_w outputs"]:
    """Returns the pooled convolution, computed by XLA's own convolution and pooling."""
    y = jax.lax.conv_general_dilated(
        block.pad(x, w.shape), w, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    window = (1, *block.pool, 1)
    y = jax.nn.relu(y + b) if block.relu else y + b
    return jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, window, window, "VALID")
