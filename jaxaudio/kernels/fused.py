"""`conv_pool` on the C++ kernel in `conv_pool.h`, with its derivatives.

JAX finds a gradient by transposing a tangent. So the tangent here is a linear primitive of its own,
whose transpose is the kernel's backward call. Only forward mode evaluates that primitive. It does
so by the matmul form, which also supplies every higher derivative.

The two calls are primitives too. A `custom_jvp` would be shorter, but JAX drops its rule when it
splits the body of a `scan`, and a second derivative then meets the bare foreign call.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad
from jax.sharding import PartitionSpec
from jaxtyping import Array, Float

from jaxaudio.kernels import build, matmul, patches, primitives

Pool = tuple[int, int]

_KERNEL_WIDTH = 3
_MAX_WINDOW = 255  # A winner's place in its window is stored in a byte.
_MAX_WEIGHTS_SIDE = 2**13  # This limit and the next keep every index within an int.
_MAX_INPUT_SIZE = 2**30


def supports(x: Array, w: Array, b: Array, pool: Pool) -> bool:
    """Returns whether the kernel can take arrays of these shapes and dtypes."""
    kernel_h, kernel_w, inputs, outputs = w.shape
    return (
        x.dtype == w.dtype == b.dtype == jnp.float32
        and kernel_w == _KERNEL_WIDTH
        and math.prod(pool) <= _MAX_WINDOW
        and max(kernel_h * inputs, outputs) <= _MAX_WEIGHTS_SIDE
        and 0 < x.size < _MAX_INPUT_SIZE
    )


def conv_pool(
    x: Float[Array, "batch height width inputs"],
    w: Float[Array, "kernel_h kernel_w inputs outputs"],
    b: Float[Array, " outputs"],
    pool: Pool,
    relu: bool,
) -> Float[Array, "batch pooled_h pooled_w outputs"]:
    """Returns the pooled convolution, for arguments that `supports` accepts."""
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


def _pooled_shape(x: Sequence[int], w: Sequence[int], pool: Pool) -> tuple[int, ...]:
    *leading, height, width, _ = x
    kernel_h, kernel_w, _, outputs = w[-4:]
    pooled_h = (height - kernel_h + 1) // pool[0]
    pooled_w = (width - kernel_w + 1) // pool[1]
    return (*leading, pooled_h, pooled_w, outputs)


def _pooled_and_winners(x: Array, w: Array, b: Array, pool: Pool, relu: bool) -> list[Array]:
    y = jax.ShapeDtypeStruct(_pooled_shape(x.shape, w.shape, pool), jnp.float32)
    words = patches.choose(x.shape, w.shape, pool, build.load()).words
    winners = jax.ShapeDtypeStruct((words,), jnp.int32)
    return _call(build.FORWARD, [y, winners], pool, relu, x, w, b)


def _conv_pool(x: Array, w: Array, b: Array, pool: Pool, relu: bool) -> Array:
    y, _ = _forward_p.bind(x, w, b, pool=pool, relu=relu)
    return y


def _over_leading_axes(function: Callable[..., Any], x: Array) -> Callable[..., Any]:
    """Each vmap gives every operand of a primitive one more leading axis. This maps over them."""
    for _ in x.shape[:-4]:
        function = jax.vmap(function)
    return function


def _result_type(x: Any, shape: tuple[int, ...], dtype: Any = np.float32) -> Any:
    """A result varies over the same mesh axes as x. Like any foreign call's, it is not sharded."""
    whole = x.sharding.update(spec=PartitionSpec())
    return x.update(shape=shape, dtype=np.dtype(dtype), weak_type=False, sharding=whole)


def _plain(x: Array, w: Array, b: Array, *, pool: Pool, relu: bool) -> Array:
    function = functools.partial(matmul.conv_pool, pool=pool, relu=relu)
    return _over_leading_axes(function, x)(x, w, b)


# The forward call: (x, w, b) to (y, winners).


def _forward(x: Array, w: Array, b: Array, *, pool: Pool, relu: bool) -> list[Array]:
    function = functools.partial(_pooled_and_winners, pool=pool, relu=relu)
    return _over_leading_axes(function, x)(x, w, b)


def _forward_types(x: Any, w: Any, b: Any, *, pool: Pool, relu: bool) -> list[Any]:
    words = patches.choose(x.shape[-4:], w.shape[-4:], pool, build.load()).words
    y = _result_type(x, _pooled_shape(x.shape, w.shape, pool))
    return [y, _result_type(x, (*x.shape[:-4], words), np.int32)]


def _forward_jvp(primals: Any, tangents: Any, **params: Any) -> tuple[Any, Any]:
    y, winners = _forward_p.bind(*primals, **params)
    # Leaving out a zero tangent is what lets the backward call skip the gradient of x.
    moving = tuple(i for i, t in enumerate(tangents) if not isinstance(t, ad.Zero))
    given = [tangents[i] for i in moving]
    (dy,) = _tangent_p.bind(winners, *primals, *given, moving=moving, **params)
    return [y, winners], [dy, ad.Zero(jax.typeof(winners).to_tangent_aval())]


# The tangent: (winners, x, w, b, *given) to (dy,). `given` holds the tangents of those of (x, w, b)
# whose positions are in `moving`.


def _tangent(winners: Array, *operands: Array, moving: tuple[int, ...], **params: Any) -> list[Any]:
    primals, given = operands[:3], operands[3:]

    def of_moving(*moved: Array) -> Array:
        replaced = dict(zip(moving, moved, strict=True))
        return _plain(*(replaced.get(i, primal) for i, primal in enumerate(primals)), **params)

    _, dy = jax.jvp(of_moving, tuple(primals[i] for i in moving), given)
    return [dy]


def _tangent_types(winners: Any, x: Any, w: Any, *_: Any, pool: Pool, **__: Any) -> list[Any]:
    return [_result_type(x, _pooled_shape(x.shape, w.shape, pool))]


def _tangent_jvp(primals: Any, tangents: Any, **params: Any) -> tuple[Any, Any]:
    winners, *operands = primals
    changes = [ad.instantiate_zeros(t) for t in tangents[1:]]
    return jax.jvp(functools.partial(_tangent, winners, **params), operands, changes)


def _tangent_transpose(
    cotangents: Any, *operands: Any, moving: tuple[int, ...], **params: Any
) -> list[Array | None]:
    (dy,) = cotangents
    if isinstance(dy, ad.Zero):
        return [None] * len(operands)
    winners, x, w, b, *given = operands
    wanted = [i for i, t in zip(moving, given, strict=True) if ad.is_undefined_primal(t)]
    gradients = _backward_p.bind(winners, x, w, b, dy, wants_dx=0 in wanted, **params)
    return [None, None, None, None, *(gradients[i] if i in wanted else None for i in moving)]


# The backward call: (winners, x, w, b, dy) to (dx, dw, db). An unwanted dx is empty.


def _dx_shape(x: tuple[int, ...], wants_dx: bool) -> tuple[int, ...]:
    return x if wants_dx else (*x[:-4], 0)


def _backward(*operands: Array, pool: Pool, relu: bool, wants_dx: bool) -> list[Array]:
    def call(winners: Array, x: Array, w: Array, b: Array, dy: Array) -> list[Array]:
        shapes = _dx_shape(x.shape, wants_dx), w.shape, b.shape
        results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
        return _call(build.BACKWARD, results, pool, relu, x, w, winners, dy)

    return _over_leading_axes(call, operands[1])(*operands)


def _backward_types(
    winners: Any, x: Any, w: Any, b: Any, dy: Any, *, wants_dx: bool, **_: Any
) -> list[Any]:
    return [_result_type(x, shape) for shape in (_dx_shape(x.shape, wants_dx), w.shape, b.shape)]


def _backward_jvp(primals: Any, tangents: Any, *, wants_dx: bool, **params: Any) -> tuple[Any, Any]:
    def gradients(x: Array, w: Array, b: Array, dy: Array) -> tuple[Array, ...]:
        _, pull_back = jax.vjp(functools.partial(_plain, **params), x, w, b)
        return pull_back(dy)

    results = _backward_p.bind(*primals, wants_dx=wants_dx, **params)
    changes = [ad.instantiate_zeros(t) for t in tangents[1:]]  # The winners have no tangent.
    _, (of_dx, of_dw, of_db) = jax.jvp(gradients, list(primals[1:]), changes)
    if not wants_dx:
        of_dx = ad.Zero(jax.typeof(results[0]).to_tangent_aval())
    return results, [of_dx, of_dw, of_db]


_forward_p = primitives.define("conv_pool_forward", _forward, _forward_types, _forward_jvp)
_backward_p = primitives.define("conv_pool_backward", _backward, _backward_types, _backward_jvp)
_tangent_p = primitives.define(
    "conv_pool_tangent", _tangent, _tangent_types, _tangent_jvp, _tangent_transpose
)
