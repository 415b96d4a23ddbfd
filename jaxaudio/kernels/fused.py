"""`conv_pool` on the C++ kernel in `conv_pool.h`, with its gradient."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import CustomVJPPrimal
from jaxtyping import Array, Float

from jaxaudio.kernels import build, patches

Pool = tuple[int, int]


def supports(x: Array, w: Array, b: Array, pool: Pool) -> bool:
    """The kernel is 3 wide, takes float32, stores a winner in a byte, and indexes with an int."""
    return (
        x.dtype == w.dtype == b.dtype == jnp.float32
        and w.shape[1] == 3
        and math.prod(pool) <= 255
        and max(w.shape[0] * w.shape[2], w.shape[3]) <= 2**13
        and 0 < x.size < 2**30
    )


def conv_pool(
    x: Float[Array, "batch height width inputs"],
    w: Float[Array, "kernel_h kernel_w inputs outputs"],
    b: Float[Array, " outputs"],
    pool: Pool,
    relu: bool,
) -> Float[Array, "batch pooled_h pooled_w outputs"]:
    # Inside shard_map, an array's type says over which mesh axes it varies. A foreign call needs
    # one answer for all its operands; the cast also sums a shared operand's gradient over devices.
    varying = _varying(x) | _varying(w) | _varying(b)
    x, w, b = (jax.lax.pcast(a, tuple(varying - _varying(a)), to="varying") for a in (x, w, b))
    return _conv_pool(x, w, b, pool, relu)


def _varying(a: Array) -> frozenset[Any]:
    return jax.typeof(a).manual_axis_type.varying


def _call(name: str, results: list[Any], pool: Pool, relu: bool, *operands: Array) -> list[Array]:
    patch = patches.choose(operands[0].shape, operands[1].shape, pool, build.load())
    call = jax.ffi.ffi_call(name, results, vmap_method="broadcast_all")
    outputs = call(*operands, layout=np.array([*pool, patch.rows, patch.across, relu], np.int32))
    return [jax.lax.pcast(y, tuple(_varying(operands[0])), to="varying") for y in outputs]


def _pooled_and_winners(x: Array, w: Array, b: Array, pool: Pool, relu: bool) -> list[Array]:
    pooled = [(x.shape[1 + i] - w.shape[i] + 1) // pool[i] for i in range(2)]
    y = jax.ShapeDtypeStruct((len(x), *pooled, len(b)), jnp.float32)
    words = patches.choose(x.shape, w.shape, pool, build.load()).words
    return _call(build.FORWARD, [y, jax.ShapeDtypeStruct((words,), jnp.int32)], pool, relu, x, w, b)


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def _conv_pool(x: Array, w: Array, b: Array, pool: Pool, relu: bool) -> Array:
    return _pooled_and_winners(x, w, b, pool, relu)[0]


def _forward(
    x: CustomVJPPrimal, w: CustomVJPPrimal, b: CustomVJPPrimal, pool: Pool, relu: bool
) -> tuple[Array, tuple[Any, ...]]:
    y, winner = _pooled_and_winners(x.value, w.value, b.value, pool, relu)
    # Residuals may be traced, but their structure is static: None says that x needs no gradient.
    return y, (x.value, w.value, winner, () if x.perturbed else None)


def _backward(
    pool: Pool, relu: bool, residuals: tuple[Any, ...], dy: Array
) -> tuple[Array | None, Array, Array]:
    x, w, winner, wants_dx = residuals
    shapes = [(0,) if wants_dx is None else x.shape, w.shape, w.shape[-1:]]
    results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    dx, dw, db = _call(build.BACKWARD, results, pool, relu, x, w, winner, dy)
    return None if wants_dx is None else dx, dw, db


_conv_pool.defvjp(_forward, _backward, symbolic_zeros=True)
