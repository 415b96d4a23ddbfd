"""Tiny stand-ins for pretrained networks: the mean absolute value of each eighth of a wave."""

import flatbuffers
import numpy as np
import onnx
import onnx.parser
from ai_edge_litert import schema_py_generated as schema


def by_hand(wave):
    return np.abs(wave.reshape(8, -1)).mean(axis=1)


def write_onnx(path, samples, gain=1.0):
    model = onnx.parser.parse_model(
        f"""
        <ir_version: 8, opset_import: ["": 13]>
        tiny (float[1, {samples}] wave) => (float[1, 8] embedding) {{
            shape = Constant<value = int64[3] {{1, 8, -1}}>()
            gain = Constant<value = float {{{gain}}}>()
            eighths = Reshape(wave, shape)
            sizes = Abs(eighths)
            means = ReduceMean<axes = [2], keepdims = 0>(sizes)
            embedding = Mul(means, gain)
        }}"""
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def write_tflite(path, samples, output):
    """As in BirdNET, the embedding is not the network's output but a tensor on the way to it."""
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs = 3, [graph]
    model.buffers, model.operatorCodes = [schema.BufferT()], []
    graph.tensors, graph.operators = [], []

    def tensor(name, shape, constant=None):
        made = schema.TensorT()
        made.name, made.shape, made.type = name, shape, schema.TensorType.FLOAT32
        if constant:
            made.type, made.buffer = schema.TensorType.INT32, len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.array(constant, "<i4").view(np.uint8)
        graph.tensors.append(made)
        return len(graph.tensors) - 1

    def apply(kind, inputs, name, shape):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, kind)
        operator.opcodeIndex, operator.inputs = len(model.operatorCodes), inputs
        operator.outputs = [tensor(name, shape)]
        model.operatorCodes.append(code)
        graph.operators.append(operator)
        return operator.outputs[0]

    shape = [1, 8, samples // 8]
    wave = tensor("wave", [1, samples])
    eighths = apply("RESHAPE", [wave, tensor("shape", [3], shape)], "eighths", shape)
    sizes = apply("ABS", [eighths], "sizes", shape)
    means = apply("MEAN", [sizes, tensor("axis", [1], [2])], output, [1, 8])
    graph.inputs, graph.outputs = [wave], [apply("LOGISTIC", [means], "scores", [1, 8])]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path
