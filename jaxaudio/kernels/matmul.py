"""`conv_pool` as one matrix product, for GPUs, TPUs and CPUs without the fused kernel.

Under `vmap`, a convolution with batched weights becomes a grouped convolution, which is slow
everywhere. A matrix product just becomes a batched matrix product. With so few channels the cost is
memory traffic, so what matters is how often the unpooled output is written and read.
"""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad
from jaxtyping import Array, Float, Int

from jaxaudio.kernels import primitives
from jaxaudio.kernels.block import Block

# A banded kernel for p positions is mostly zeros once p is large: (p + 2) / 3 times the work.
_MAX_PHASES = 8
_MAX_DIRECT_TAPS = 9


def conv_pool(
    x: Float[Array, "batch height width inputs"],
    w: Float[Array, "kernel_h kernel_w inputs outputs"],
    b: Float[Array, " outputs"],
    block: Block,
) -> Float[Array, "batch pooled_h pooled_w outputs"]:
    """Returns the pooled convolution, computed without a convolution primitive."""
    pool_h, pool_w = block.pool
    _, pooled_h, pooled_w, _ = block.pooled_shape(x.shape, w.shape)
    x = block.pad(x, w.shape)
    if x.shape[-1] == 1 and w[..., 0].size <= _MAX_DIRECT_TAPS:
        y = _multiply_add(x, w, pooled_h * pool_h, pooled_w * pool_w)
    else:
        y = _convolve(x, w, pooled_h * pool_h, pooled_w * pool_w, min(pool_w, _MAX_PHASES))
    windows = y.reshape(len(x), pooled_h, pool_h, pooled_w, pool_w, len(b))
    # Along the width first, so that a tie goes to the first position in row-major order.
    pooled = _max(_max(windows, 4, pool_w), 2, pool_h)
    # Bias and ReLU keep the order within a window, so they can wait until it is one value.
    return jax.nn.relu(pooled + b) if block.relu else pooled + b


def _multiply_add(
    x: Float[Array, "batch in_h in_w 1"],
    w: Float[Array, "kernel_h kernel_w 1 outputs"],
    height: int,
    width: int,
) -> Float[Array, "batch height width outputs"]:
    """Convolves by multiplying and adding.

    Unlike a matrix product, this fuses with the pool, so its result is never written.
    """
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
    """Returns the first `height` x `width` positions, `phases` adjacent ones to a matrix row."""
    kernel_h, kernel_w, inputs, outputs = w.shape
    blocks = math.ceil(width / phases)
    span = phases + kernel_w - 1  # How many positions of x one block of the result reads.
    reach = math.ceil(span / phases)  # How many blocks of x those lie in.
    padded = (blocks + reach - 1) * phases
    missing = max(padded - x.shape[2], 0)
    x = jnp.pad(x[:, :, :padded], ((0, 0), (0, 0), (0, missing), (0, 0)))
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


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _max(x: Float[Array, "..."], axis: int, size: int) -> Float[Array, "..."]:
    """Returns `x.max(axis)`, whose gradient goes to the first maximum and keeps only its index."""
    return x.max(axis)


def _max_forward(
    x: Float[Array, "..."], axis: int, size: int
) -> tuple[Float[Array, "..."], Int[Array, "..."]]:
    index_type = jnp.int8 if size <= 128 else jnp.int32
    return _max(x, axis, size), jax.lax.argmax(x, axis, index_type)


def _max_backward(
    axis: int, size: int, winner: Int[Array, "..."], dy: Float[Array, "..."]
) -> tuple[Float[Array, "..."]]:
    is_winner = jax.nn.one_hot(winner, size, axis=axis, dtype=dy.dtype)
    return (jnp.expand_dims(dy, axis) * is_winner,)


@_max.defjvp
def _max_jvp(
    axis: int, size: int, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    y, winner = _max_forward(primals[0], axis, size)
    from_end = axis - primals[0].ndim  # Still the same axis once vmap has put others in front.
    (dy,) = _pick_p.bind(winner, tangents[0], axis=from_end, size=size)
    return y, dy


# Picking the winners' tangents and spreading cotangents back to them are primitives, each the
# other's transpose. Left to itself, JAX would transpose the spread into a masked sum, which the CPU
# compiler of jaxlib 0.10.2 fuses wrongly under two Jacobians, returning garbage.


def _pick(winner: Array, dx: Array, *, axis: int, size: int) -> list[Array]:
    index = jnp.expand_dims(winner.astype(jnp.int32), axis)
    return [jnp.take_along_axis(dx, index, axis, mode="clip").squeeze(axis)]


def _pick_types(winner: Any, dx: Any, **_: Any) -> list[Any]:
    return [winner.update(dtype=dx.dtype, weak_type=dx.weak_type)]


def _spread(winner: Array, dy: Array, *, axis: int, size: int) -> list[Array]:
    return list(_max_backward(axis, size, winner, dy))


def _spread_types(winner: Any, dy: Any, *, axis: int, size: int) -> list[Any]:
    at = dy.ndim + 1 + axis
    shape = (*dy.shape[:at], size, *dy.shape[at:])
    spec = dy.sharding.spec
    sharding = dy.sharding.update(spec=spec.update(partitions=(*spec[:at], None, *spec[at:])))
    return [dy.update(shape=shape, sharding=sharding, weak_type=False)]


def _linear_jvp(primitive: Primitive, primals: Any, tangents: Any, **params: Any) -> Any:
    winner, values = primals
    change = ad.instantiate_zeros(tangents[1])
    return primitive.bind(winner, values, **params), primitive.bind(winner, change, **params)


def _transpose_to(other: Primitive, cotangents: Any, winner: Array, _: Any, **params: Any) -> Any:
    (cotangent,) = cotangents
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    return [None, *other.bind(winner, cotangent, **params)]


_pick_p: Primitive = primitives.define(
    "pick_winner",
    _pick,
    _pick_types,
    jvp=lambda *args, **params: _linear_jvp(_pick_p, *args, **params),
    transpose=lambda *args, **params: _transpose_to(_spread_p, *args, **params),
)
_spread_p: Primitive = primitives.define(
    "spread_to_winner",
    _spread,
    _spread_types,
    jvp=lambda *args, **params: _linear_jvp(_spread_p, *args, **params),
    transpose=lambda *args, **params: _transpose_to(_pick_p, *args, **params),
)
