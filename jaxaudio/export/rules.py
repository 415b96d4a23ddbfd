"""How each of JAX's primitives is written in ONNX's operators.

A rule takes the graph, the equation and its inputs, and returns its output or a list of them. All
shapes are fixed. A complex array has its two parts on one more axis, as ONNX's DFT gives them.
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxaudio.export.graph import Graph, Value, integers

Equation = Any
Rule = Callable[..., Value | list[Value]]


class Unsupported(Exception):
    """Names an operation that has no rule."""


def _require(condition: Any, eqn: Equation) -> None:
    if not condition:
        raise Unsupported(f"this kind of {eqn.primitive.name}")


def _input_shape(eqn: Equation, place: int = 0) -> tuple[int, ...]:
    return eqn.invars[place].aval.shape


def _output_shape(eqn: Equation) -> tuple[int, ...]:
    return eqn.outvars[0].aval.shape


def _is_constant(*values: Value) -> bool:
    return all(isinstance(value, np.ndarray) for value in values)


# Arithmetic.


def _operator(name: str) -> Rule:
    return lambda graph, eqn, *inputs: graph.add(name, *inputs)


def _power(graph: Graph, eqn: Equation, x: Value) -> Value:
    exponent = np.array(eqn.params["y"], eqn.invars[0].aval.dtype)
    return graph.add("Mul", x, x) if exponent == 2 else graph.add("Pow", x, exponent)


def _select(graph: Graph, eqn: Equation, which: Value, *cases: Value) -> Value:
    _require(eqn.invars[0].aval.dtype == bool, eqn)
    if_false, if_true = cases
    return graph.add("Where", which, if_true, if_false)


def _reduction(name: str) -> Rule:
    def rule(graph: Graph, eqn: Equation, x: Value) -> Value:
        axes = integers(eqn.params["axes"])
        return graph.add(name, x, axes, keepdims=0, noop_with_empty_axes=1)

    return rule


def _any(graph: Graph, eqn: Equation, x: Value) -> Value:
    axes = integers(eqn.params["axes"])
    return graph.cast(graph.add("ReduceMax", graph.cast(x, np.int32), axes, keepdims=0), bool)


def _argmin(graph: Graph, eqn: Equation, x: Value) -> Value:
    places = graph.add("ArgMin", x, axis=eqn.params["axes"][0], keepdims=0)
    return graph.cast(places, eqn.params["index_dtype"])


def _product(graph: Graph, eqn: Equation, left: Value, right: Value) -> Value:
    """Any `dot_general` is a batch of matrix products, once its axes are gathered into three."""
    summed, batched = eqn.params["dimension_numbers"]
    matrices = []
    for side, value in enumerate((left, right)):
        shape, inner, outer = _input_shape(eqn, side), [*summed[side]], [*batched[side]]
        free = [axis for axis in range(len(shape)) if axis not in inner + outer]
        groups = [outer] * bool(outer) + ([free, inner] if side == 0 else [inner, free])
        in_order = graph.transpose(value, [axis for group in groups for axis in group])
        sizes = [math.prod(shape[axis] for axis in group) for group in groups]
        matrices.append(graph.reshape(in_order, sizes))
    return graph.reshape(graph.add("MatMul", *matrices), _output_shape(eqn))


def _convolution(graph: Graph, eqn: Equation, x: Value, kernel: Value) -> Value:
    params = eqn.params
    _require({*params["lhs_dilation"], params["batch_group_count"]} == {1}, eqn)
    x_axes, kernel_axes, output_axes = params["dimension_numbers"]
    y = graph.add(
        "Conv",
        graph.transpose(x, x_axes),
        graph.transpose(kernel, kernel_axes),
        strides=params["window_strides"],
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
        pads=np.transpose(params["padding"]).ravel().tolist(),
    )
    return graph.transpose(y, np.argsort(output_axes))


def _max_pool(graph: Graph, eqn: Equation, x: Value) -> Value:
    """JAX's channels are last, and ONNX's are second."""
    params = eqn.params
    window, strides = params["window_dimensions"], params["window_strides"]
    ones = [window[0], window[-1], strides[0], strides[-1]]
    _require({*ones, *params["base_dilation"], *params["window_dilation"]} == {1}, eqn)
    _require(not np.any(params["padding"]), eqn)
    order = [0, len(window) - 1, *range(1, len(window) - 1)]
    x = graph.transpose(x, order)
    y = graph.add("MaxPool", x, kernel_shape=window[1:-1], strides=strides[1:-1])
    return graph.transpose(y, np.argsort(order))


def _real_fft(graph: Graph, eqn: Equation, x: Value) -> Value:
    _require(eqn.params["fft_type"].name == "RFFT" and len(eqn.params["fft_lengths"]) == 1, eqn)
    signals = graph.reshape(x, (-1, _input_shape(eqn)[-1], 1))
    return graph.reshape(graph.add("DFT", signals, axis=1, onesided=1), (*_output_shape(eqn), 2))


def _complex_part(part: int) -> Rule:
    return lambda graph, eqn, x: graph.add("Gather", x, np.array(part), axis=-1)


# Moving values about.


def _reshape(graph: Graph, eqn: Equation, x: Value) -> Value:
    return graph.reshape(graph.transpose(x, eqn.params.get("dimensions") or ()), _output_shape(eqn))


def _broadcast(graph: Graph, eqn: Equation, x: Value) -> Value:
    shape = _output_shape(eqn)
    sizes = dict(zip(eqn.params["broadcast_dimensions"], _input_shape(eqn), strict=True))
    aligned = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
    x = graph.reshape(x, aligned)
    return x if aligned == shape else graph.add("Expand", x, integers(shape))


def _pad(graph: Graph, eqn: Equation, x: Value, filling: Value) -> Value:
    before, after, between = zip(*eqn.params["padding_config"], strict=True)
    _require(not any(between), eqn)
    return graph.add("Pad", x, integers(before + after), filling)


def _slice(graph: Graph, eqn: Equation, x: Value) -> Value:
    starts, stops = eqn.params["start_indices"], eqn.params["limit_indices"]
    steps = eqn.params["strides"] or [1] * len(starts)
    return graph.add("Slice", x, *map(integers, (starts, stops, range(len(starts)), steps)))


def _fixed_corner(eqn: Equation, corner: Any, size: tuple[int, ...]) -> np.ndarray:
    """JAX moves a slice that would reach past the end back within the array."""
    _require(_is_constant(*corner), eqn)
    return integers(map(int, corner)).clip(0, integers(_input_shape(eqn)) - size)


def _dynamic_slice(graph: Graph, eqn: Equation, x: Value, *corner: Value) -> Value:
    starts = _fixed_corner(eqn, corner, _output_shape(eqn))
    return graph.add("Slice", x, starts, starts + _output_shape(eqn))


def _update_slice(graph: Graph, eqn: Equation, x: Value, part: Value, *corner: Value) -> Value:
    shape, size = _input_shape(eqn), _input_shape(eqn, 1)
    starts = _fixed_corner(eqn, corner, size)
    widths = integers([*starts, *(shape - starts - size)])
    is_new = graph.add("Pad", graph.add("Expand", np.array(True), integers(size)), widths)
    return graph.add("Where", is_new, graph.add("Pad", part, widths), x)


def _stack(graph: Graph, eqn: Equation, *parts: Value) -> Value:
    axis = eqn.params["axis"]
    widened = [graph.add("Unsqueeze", part, integers([axis])) for part in parts]
    return graph.add("Concat", *widened, axis=axis)


def _split(graph: Graph, eqn: Equation, x: Value) -> list[Value]:
    """This serves `unstack` too, whose parts are one wide and lose the axis."""
    axis = integers([eqn.params["axis"]])
    edges = np.cumsum([0, *eqn.params.get("sizes", [1] * len(eqn.outvars))])
    parts = (graph.add("Slice", x, edges[[n]], edges[[n + 1]], axis) for n in range(len(edges) - 1))
    return [graph.reshape(own, var.aval.shape) for own, var in zip(parts, eqn.outvars, strict=True)]


def _pick(graph: Graph, eqn: Equation, x: Value, *indices: Value) -> Value:
    """Has JAX itself show where each value comes from, by applying the primitive to places."""
    _require(_is_constant(*indices), eqn)
    shape = _input_shape(eqn)
    numbered = jnp.arange(math.prod(shape)).reshape(shape)
    places = np.asarray(eqn.primitive.bind(numbered, *indices, **eqn.params))
    table = places.reshape(-1, places.shape[-1]) if places.ndim else places.reshape(1, 1)
    firsts, offsets = table[:, :1], table[:1] - table[0, 0]
    # The table of a spectrogram's frames is large, and the sum of a column and a row.
    stored = graph.add("Add", firsts, offsets) if (table == firsts + offsets).all() else table
    return graph.reshape(graph.add("Gather", graph.reshape(x, [-1]), stored), places.shape)


_ONE_OPERATOR = {
    "abs": "Abs",
    "add": "Add",
    "and": "And",
    "copy": "Identity",
    "div": "Div",
    "eq": "Equal",
    "erf": "Erf",
    "exp": "Exp",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "log": "Log",
    "logistic": "Sigmoid",
    "lt": "Less",
    "max": "Max",
    "min": "Min",
    "mul": "Mul",
    "neg": "Neg",
    "not": "Not",
    "or": "Or",
    "pow": "Pow",
    "relu": "Relu",
    "sqrt": "Sqrt",
    "stop_gradient": "Identity",
    "sub": "Sub",
    "tanh": "Tanh",
}

RULES: dict[str, Rule] = {
    **{name: _operator(own) for name, own in _ONE_OPERATOR.items()},
    "argmin": _argmin,
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda graph, eqn, *xs: graph.add("Concat", *xs, axis=eqn.params["dimension"]),
    "conv_general_dilated": _convolution,
    "convert_element_type": lambda graph, eqn, x: graph.cast(x, eqn.params["new_dtype"]),
    "dot_general": _product,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _update_slice,
    "fft": _real_fft,
    "gather": _pick,
    "imag": _complex_part(1),
    "integer_pow": _power,
    "ne": lambda graph, eqn, *xs: graph.add("Not", graph.add("Equal", *xs)),
    "pad": _pad,
    "real": _complex_part(0),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_or": _any,
    "reduce_sum": _reduction("ReduceSum"),
    "reduce_window_max": _max_pool,
    "reshape": _reshape,
    "rev": _pick,
    "rsqrt": lambda graph, eqn, x: graph.add("Reciprocal", graph.add("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda graph, eqn, x: graph.add("Mul", x, x),
    "squeeze": lambda graph, eqn, x: graph.reshape(x, _output_shape(eqn)),
    "stack": _stack,
    "transpose": lambda graph, eqn, x: graph.transpose(x, eqn.params["permutation"]),
    "unstack": _split,
}
TAKE_COMPLEX = ("real", "imag")
