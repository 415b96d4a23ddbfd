"""`conv_pool` as one matrix product, for GPUs, TPUs and CPUs without the fused kernel.

Under `vmap`, a convolution with batched weights becomes a grouped convolution, which is slow
everywhere. A matrix product just becomes a batched matrix product. With so few channels the cost is
memory traffic, so what matters is how often the unpooled output is written and read.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

# A banded kernel for p positions is mostly zeros once p is large: (p + 2) / 3 times the work.
_MAX_PHASES = 8
_MAX_DIRECT_TAPS = 9


def conv_pool(
    x: Float[Array, "batch height width inputs"],
    w: Float[Array, "kernel_h kernel_w inputs outputs"],
    b: Float[Array, " outputs"],
    pool: tuple[int, int],
    relu: bool,
) -> Float[Array, "batch pooled_h pooled_w outputs"]:
    pool_h, pool_w = pool
    pooled_h = (x.shape[1] - w.shape[0] + 1) // pool_h
    pooled_w = (x.shape[2] - w.shape[1] + 1) // pool_w
    if x.shape[-1] == 1 and w[..., 0].size <= _MAX_DIRECT_TAPS:
        y = _multiply_add(x, w, pooled_h * pool_h, pooled_w * pool_w)
    else:
        y = _convolve(x, w, pooled_h * pool_h, pooled_w * pool_w, min(pool_w, _MAX_PHASES))
    windows = y.reshape(len(x), pooled_h, pool_h, pooled_w, pool_w, len(b))
    # Along the width first, so that a tie goes to the first position in row-major order.
    pooled = _max(_max(windows, 4, pool_w), 2, pool_h)
    # Bias and ReLU keep the order within a window, so they can wait until it is one value.
    return jax.nn.relu(pooled + b) if relu else pooled + b


def _multiply_add(
    x: Float[Array, "batch in_h in_w 1"],
    w: Float[Array, "kernel_h kernel_w 1 outputs"],
    height: int,
    width: int,
) -> Float[Array, "batch height width outputs"]:
    """Unlike a matrix product, this fuses with the pool, so its result is never written."""
    taps = itertools.product(*map(range, w.shape[:2]))
    products = (x[:, i : i + height, j : j + width] * w[i, j, 0] for i, j in taps)
    return functools.reduce(jnp.add, products)


def _convolve(
    x: Float[Array, "batch in_h in_w inputs"],
    w: Float[Array, "kernel_h kernel_w inputs outputs"],
    height: int,
    width: int,
    phases: int,
) -> Float[Array, "batch height width outputs"]:
    """The first `height` x `width` positions, computed `phases` adjacent ones to a matrix row."""
    kernel_h, kernel_w, inputs, outputs = w.shape
    blocks, span = -(-width // phases), phases + kernel_w - 1
    reach = -(-span // phases)  # How many blocks of x one block of the result reads.
    padded = (blocks + reach - 1) * phases
    x = jnp.pad(x[:, :, :padded], ((0, 0), (0, 0), (0, max(padded - x.shape[2], 0)), (0, 0)))
    x = x.reshape(*x.shape[:2], -1, phases * inputs)
    patches = jnp.concatenate(
        [
            x[:, i : i + height, j : j + blocks, : (span - j * phases) * inputs]
            for i in range(kernel_h)
            for j in range(reach)
        ],
        axis=-1,
    )
    shifted = [jnp.pad(w, ((0, 0), (p, phases - 1 - p), (0, 0), (0, 0))) for p in range(phases)]
    banded = jnp.stack(shifted, axis=3).reshape(-1, phases * outputs)
    return (patches @ banded).reshape(len(x), height, -1, outputs)[:, :, :width]


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _max(x: Float[Array, "..."], axis: int, size: int) -> Float[Array, "..."]:
    """`x.max(axis)`, whose gradient goes to the first maximum and keeps only its small index."""
    return x.max(axis)


def _max_forward(
    x: Float[Array, "..."], axis: int, size: int
) -> tuple[Float[Array, "..."], Int[Array, "..."]]:
    return x.max(axis), jax.lax.argmax(x, axis, jnp.int8 if size <= 128 else jnp.int32)


def _max_backward(
    axis: int, size: int, winner: Int[Array, "..."], dy: Float[Array, "..."]
) -> tuple[Float[Array, "..."]]:
    return (jnp.expand_dims(dy, axis) * jax.nn.one_hot(winner, size, axis=axis, dtype=dy.dtype),)


_max.defvjp(_max_forward, _max_backward)
