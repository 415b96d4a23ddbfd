"""Makes JAX primitives, for operations that need their own rule in both modes of differentiation.

A `custom_vjp` forbids forward mode, and a `custom_jvp` cannot say how its tangent is transposed.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Rule = Callable[..., Any]


def define(
    name: str, compute: Rule, types: Rule, jvp: Rule, transpose: Rule | None = None
) -> Primitive:
    """Returns a primitive with a list of results, which works under jit, vmap and shard_map.

    Args:
        name: What a jaxpr calls it.
        compute: Computes the results. Each vmap gives every operand one more leading axis.
        types: Gives the results' abstract values from those of the operands.
        jvp: Gives the results and their tangents from the operands and theirs.
        transpose: For a linear primitive, gives the operands' cotangents from the results'.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True

    def batch(operands: Any, axes: Any, **params: Any) -> tuple[Any, list[int]]:
        # An identity under vmap moves each mapped axis to the front, and broadcasts the rest.
        stacked = jax.vmap(lambda *same: same, in_axes=tuple(axes))(*operands)
        results = primitive.bind(*stacked, **params)
        return results, [0] * len(results)

    def run(*operands: Any, **params: Any) -> Any:
        # Outside jit, one compiled call is much faster than each of its steps in turn.
        return jax.jit(compute, static_argnames=tuple(params))(*operands, **params)

    primitive.def_impl(run)
    primitive.def_abstract_eval(types)
    mlir.register_lowering(primitive, mlir.lower_fun(compute, multiple_results=True))
    batching.primitive_batchers[primitive] = batch
    ad.primitive_jvps[primitive] = jvp
    if transpose:
        ad.primitive_transposes[primitive] = transpose
    return primitive
