"""An ONNX graph in the making."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

Value = str | np.ndarray  # The name of what a node computes, or a constant.
Integers = Iterable[int | np.integer]


class Graph:
    """Collects nodes and constants. Equal constants are stored once."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, TensorProto] = {}

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Adds a node, and returns the name of its output."""
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(operator, [*map(self.name, inputs)], [output], **attributes)
        )
        return output

    def name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        tensor = numpy_helper.from_array(np.asarray(value))
        tensor.name = hashlib.sha256(tensor.SerializeToString()).hexdigest()[:16]
        return self.constants.setdefault(tensor.name, tensor).name

    def cast(self, value: Value, dtype: Any) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, value: Value, shape: Integers) -> str:
        return self.add("Reshape", value, integers(shape), allowzero=1)

    def transpose(self, value: Value, order: Integers) -> Value:
        axes = [*map(int, order)]
        return value if axes == sorted(axes) else self.add("Transpose", value, perm=axes)


def integers(values: Integers) -> np.ndarray:
    """Returns a shape or some axes in the type that ONNX takes them in."""
    return np.array([*values], np.int64)
