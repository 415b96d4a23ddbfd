"""The two calls of the C++ kernel, and the layout that it takes (`tiles.h`).

With few channels, four clips share each pixel. Between two such blocks, XLA cancels the first
one's unpacking against the second one's packing, in both passes. So a run of blocks moves its maps
only at its two ends, and any other layer can still go between two blocks.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxaudio.kernels import build
from jaxaudio.kernels.block import Block

PACK = 4
_KERNELS = ((1, 3), (3, 3))
_MAX_WINDOW = 255  # A winner's place in its window is stored in a byte.
_MAX_CHANNELS = 2**12  # This limit and the next keep every index within an int.
_MAX_INPUT_SIZE = 2**30
_MOST_PACKED_CHANNELS = 48  # More fill the vectors well enough, and a pack repeats every weight.


def supports(x: Array, w: Array, b: Array, block: Block) -> bool:
    """Returns whether the kernel can take arrays of these shapes and dtypes."""
    return (
        x.dtype == w.dtype == b.dtype == jnp.float32
        and w.shape[:2] in _KERNELS
        and math.prod(block.pool) <= _MAX_WINDOW
        and max(w.shape[2:]) <= _MAX_CHANNELS
        and 0 < x.size < _MAX_INPUT_SIZE
    )


def forward(x: Array, w: Array, b: Array, *, block: Block, wants_winners: bool) -> list[Array]:
    """Returns the output and its winners, which are empty if they are not wanted."""
    pack = _pack(x.shape, w.shape)
    y = _packed_type(block.pooled_shape(x.shape, w.shape), pack)
    size = winners_size(x.shape, w.shape, block) if wants_winners else 0
    results = [y, jax.ShapeDtypeStruct((size,), jnp.uint8)]
    packed_y, winners = _call(build.FORWARD, results, block, _packed(x, pack), w, b)
    return [_unpacked(packed_y), winners]


def backward(
    winners: Array, x: Array, w: Array, b: Array, dy: Array, *, block: Block, wants_dx: bool
) -> list[Array]:
    """Returns the gradients of x, w and b. The first is empty if it is not wanted."""
    pack = _pack(x.shape, w.shape)
    dx = _packed_type(x.shape, pack) if wants_dx else jax.ShapeDtypeStruct((0,), jnp.float32)
    results = [dx, *(jax.ShapeDtypeStruct(own.shape, jnp.float32) for own in (w, b))]
    operands = _packed(x, pack), w, winners, _packed(dy, pack)
    packed_dx, dw, db = _call(build.BACKWARD, results, block, *operands)
    return [_unpacked(packed_dx) if wants_dx else packed_dx, dw, db]


def winners_size(x: Sequence[int], w: Sequence[int], block: Block) -> int:
    """Returns the bytes of a call's winners. Each pixel has those of whole vectors."""
    pack, lanes = _pack(x, w), build.load()
    *pixels, outputs = block.pooled_shape(x, w)
    return math.prod(pixels) // pack * math.ceil(outputs * pack / lanes) * lanes


def varying(a: Array) -> frozenset[Any]:
    """Returns the mesh axes over which an array inside shard_map varies."""
    return jax.typeof(a).manual_axis_type.varying


def _pack(x: Sequence[int], w: Sequence[int]) -> int:
    """Returns how many clips share a pixel. The output is the same for any number."""
    outputs = w[-1]
    leaves_lanes_idle = outputs % build.load() and outputs <= _MOST_PACKED_CHANNELS
    return PACK if leaves_lanes_idle and x[0] % PACK == 0 else 1


def _packed(x: Float[Array, "batch h w c"], pack: int) -> Float[Array, "images h w c pack"]:
    return jnp.moveaxis(x.reshape(-1, pack, *x.shape[1:]), 1, -1)


def _unpacked(x: Float[Array, "images h w c pack"]) -> Float[Array, "batch h w c"]:
    return jnp.moveaxis(x, -1, 1).reshape(-1, *x.shape[1:-1])


def _packed_type(shape: Sequence[int], pack: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((shape[0] // pack, *shape[1:], pack), jnp.float32)


def _call(name: str, results: list[Any], block: Block, *operands: Array) -> list[Array]:
    call = jax.ffi.ffi_call(name, results, vmap_method="broadcast_all")
    outputs = call(*operands, layout=np.array([*block.pool, block.padded, block.relu], np.int32))
    return [jax.lax.pcast(y, tuple(varying(operands[0])), to="varying") for y in outputs]
