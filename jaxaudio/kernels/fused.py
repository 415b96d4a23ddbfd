"""`conv_pool` on the C++ kernel in `conv_pool.h`, with its derivatives.

JAX finds a gradient by transposing a tangent. So the tangent here is a linear primitive of its own,
whose transpose is the kernel's backward call. Only forward mode evaluates that primitive. It does
so by the matmul form, which also supplies every higher derivative.

The two calls are primitives too. A `custom_jvp` would be shorter, but JAX drops its rule when it
splits the body of a `scan`, and a second derivative then meets the bare foreign call.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.interpreters import ad
from jax.sharding import PartitionSpec
from jaxtyping import Array, Float

from jaxaudio.kernels import calls, matmul, primitives
from jaxaudio.kernels.block import Block


def conv_pool(
    x: Float[Array, "batch height width inputs"],
    w: Float[Array, "kernel_h kernel_w inputs outputs"],
    b: Float[Array, " outputs"],
    block: Block,
) -> Float[Array, "batch pooled_h pooled_w outputs"]:
    """Returns the pooled convolution, for arguments that `calls.supports` accepts."""
    # Inside shard_map, an array's type says over which mesh axes it varies. A foreign call needs
    # one answer for all its operands; the cast also sums a shared operand's gradient over devices.
    axes = calls.varying(x) | calls.varying(w) | calls.varying(b)
    x, w, b = (jax.lax.pcast(a, tuple(axes - calls.varying(a)), to="varying") for a in (x, w, b))
    y, _ = _forward_p.bind(x, w, b, block=block, wants_winners=False)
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


def _plain(x: Array, w: Array, b: Array, *, block: Block) -> Array:
    return _over_leading_axes(functools.partial(matmul.conv_pool, block=block), x)(x, w, b)


# The forward call: (x, w, b) to (y, winners). Only a derivative wants the winners.


def _forward(x: Array, w: Array, b: Array, **params: Any) -> list[Array]:
    return _over_leading_axes(functools.partial(calls.forward, **params), x)(x, w, b)


def _forward_types(x: Any, w: Any, b: Any, *, block: Block, wants_winners: bool) -> list[Any]:
    size = calls.winners_size(x.shape[-4:], w.shape[-4:], block) if wants_winners else 0
    y = _result_type(x, block.pooled_shape(x.shape, w.shape))
    return [y, _result_type(x, (*x.shape[:-4], size), np.uint8)]


def _forward_jvp(
    primals: Any, tangents: Any, *, block: Block, wants_winners: bool
) -> tuple[Any, Any]:
    y, winners = _forward_p.bind(*primals, block=block, wants_winners=True)
    # Leaving out a zero tangent is what lets the backward call skip the gradient of x.
    moving = tuple(i for i, t in enumerate(tangents) if not isinstance(t, ad.Zero))
    given = [tangents[i] for i in moving]
    (dy,) = _tangent_p.bind(winners, *primals, *given, moving=moving, block=block)
    winners = winners if wants_winners else winners[..., :0]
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


def _tangent_types(winners: Any, x: Any, w: Any, *_: Any, block: Block, **__: Any) -> list[Any]:
    return [_result_type(x, block.pooled_shape(x.shape, w.shape))]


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


def _backward(winners: Array, x: Array, *others: Array, **params: Any) -> list[Array]:
    return _over_leading_axes(functools.partial(calls.backward, **params), x)(winners, x, *others)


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
