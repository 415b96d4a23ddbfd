"""Translates a JAX function of one clip into an ONNX model of a batch of them.

So the export runs the very code that `predict` does, and a change to that needs no second one here.
jax2onnx does the like, but it cannot be imported beside jax 0.12.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jaxtyping import Array, Float
from onnx import helper

from jaxaudio.export import rules
from jaxaudio.export.graph import Graph, Value
from jaxaudio.kernels import dispatch

INPUT, OUTPUT = "samples", "scores"
_OPSET, _IR_VERSION = 18, 8  # ONNX Runtime has taken these since 1.14.

OfClip = Callable[[Float[Array, " samples"]], Float[Array, " classes"]]


def model(function: OfClip, samples: int) -> onnx.ModelProto:
    """Returns a model that scores one clip after another, or raises `rules.Unsupported`."""
    # Without jit, JAX unrolls each loop and inlines each call.
    with jax.disable_jit(), dispatch.always("reference"):
        traced = jax.make_jaxpr(function)(jax.ShapeDtypeStruct((samples,), jnp.float32))
    (classes,) = traced.out_avals[0].shape

    graph = Graph()
    (scores,) = _translate(graph, traced, ["clip"])
    ends = [_floats("clip", samples)], [_floats(graph.add("Identity", scores), classes)]
    of_clip = helper.make_graph(graph.nodes, "of_clip", *ends, [*graph.constants.values()])

    each = helper.make_node("Scan", [INPUT], [OUTPUT], body=of_clip, num_scan_inputs=1)
    ends = [_floats(INPUT, "batch", samples)], [_floats(OUTPUT, "batch", classes)]
    return helper.make_model(
        helper.make_graph([each], "jaxaudio", *ends),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )


def _floats(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def _translate(graph: Graph, traced: Any, inputs: Sequence[Value]) -> list[Value]:
    jaxpr = traced.jaxpr
    given = [*map(np.asarray, traced.consts), *inputs]
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def value(var: Any) -> Value:
        """A literal holds its own value."""
        return np.asarray(var.val, var.aval.dtype) if hasattr(var, "val") else known[var]

    for eqn in _needed(jaxpr):
        outputs = _apply(graph, eqn, [*map(value, eqn.invars)])
        known.update(zip(eqn.outvars, outputs, strict=True))
    return [*map(value, jaxpr.outvars)]


def _needed(jaxpr: Any) -> list[Any]:
    """Returns the equations that the outputs depend on."""
    wanted, kept = {*map(id, jaxpr.outvars)}, []
    for eqn in reversed(jaxpr.eqns):
        if wanted.intersection(map(id, eqn.outvars)):
            wanted.update(map(id, eqn.invars))
            kept.append(eqn)
    return kept[::-1]


def _apply(graph: Graph, eqn: Any, inputs: list[Value]) -> list[Value]:
    name = eqn.primitive.name
    if inner := eqn.params.get("call_jaxpr"):  # A function with a derivative of its own.
        name = inner.jaxpr.debug_info.func_name
        if name != "relu":  # ONNX Runtime joins that operator to the one before.
            return _translate(graph, inner, inputs)
    elif all(isinstance(own, np.ndarray) for own in inputs):
        return [*map(np.asarray, jax.tree.leaves(eqn.primitive.bind(*inputs, **eqn.params)))]

    is_complex = any(jnp.iscomplexobj(var.aval) for var in eqn.invars)
    if is_complex and name not in rules.TAKE_COMPLEX:
        raise rules.Unsupported(f"{name} of complex numbers")
    if name not in rules.RULES:
        raise rules.Unsupported(name)
    return jax.tree.leaves(rules.RULES[name](graph, eqn, *inputs))
