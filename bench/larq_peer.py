"""Runs a binary ONNX network in Larq Compute Engine, from the Python environment that has it.

usage: larq_peer.py MODEL INPUT.npy OUTPUT.npy

It rebuilds the network in TensorFlow, converts it, saves one output and prints "ready". Then it
answers each line of its input, a number of calls, with the seconds that one call took. If it cannot
run the network, its first line gives the cause.

With a stride of 2, TensorFlow pads after the image where these networks pad before it, and the
engine's binary convolution takes no other padding. So the image and all filters are mirrored.
"""

from __future__ import annotations

import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import larq_compute_engine as lce
import numpy as np
import onnx
import tensorflow as tf
from builder import Array
from larq_compute_engine.mlir.python import tflite_schema
from onnx import numpy_helper

TRIAL_CALLS = 3


class Refusal(Exception):
    pass


def mirrored(x: Array) -> Array:
    """From NCHW or NC to NHWC."""
    x = x if x.ndim == 4 else x[:, :, None, None]
    return np.ascontiguousarray(x[:, :, ::-1, ::-1].transpose(0, 2, 3, 1))


def padding(x: Any, kernel_shape: list[int], strides: list[int], pads: list[int]) -> str:
    """TensorFlow's name for the padding of a square window, once it is mirrored."""
    side, size, stride = x.shape[1], kernel_shape[0], strides[0]
    beyond = (side + pads[0] + pads[2] - size) // stride * stride + size - side - pads[0]
    same = max((side - 1) // stride * stride + size - side, 0)
    if pads[0] == beyond == 0:
        return "VALID"
    if (beyond, pads[0]) == (same // 2, same - same // 2):
        return "SAME"
    raise Refusal("TensorFlow has no such padding")


def conv(x: Any, w: Array, bias: Array | None = None, group: int = 1, **window: Any) -> Any:
    filters, strides = mirrored(w).transpose(1, 2, 3, 0), [1, *window["strides"], 1]
    if group == 1:
        y = tf.nn.conv2d(x, filters, strides, padding(x, **window))
    else:
        y = tf.nn.depthwise_conv2d(x, filters.swapaxes(2, 3), strides, padding(x, **window))
    return y if bias is None else tf.nn.bias_add(y, bias)


def dense(x: Any, w: Array, bias: Array | None = None, transB: int = 0) -> Any:
    """As a convolution over the whole map, which is the engine's one binary product."""
    _, height, width, channels = x.shape
    w = (w if transB else w.T).reshape(-1, channels, height, width)
    return conv(x, w, bias, kernel_shape=[height, width], strides=[1, 1], pads=[0] * 4)


def pool(function: Any) -> Callable[..., Any]:
    def apply(x: Any, kernel_shape: list[int], **given: Any) -> Any:
        strides, pads = given.get("strides", [1, 1]), given.get("pads", [0] * 4)
        return function(x, kernel_shape, strides, padding(x, kernel_shape, strides, pads))

    return apply


def batch_norm(x: Any, gamma: Array, beta: Array, mean: Array, variance: Array) -> Any:
    scale = gamma / np.sqrt(variance + 1e-5)
    return x * scale + (beta - mean * scale)


def sign(x: Any) -> Any:
    """As Larq writes it. The engine has no zero, so the output shows whether one mattered."""
    return tf.sign(tf.sign(x) + 0.1)


def by_channel(x: Any) -> Any:
    return x.ravel() if isinstance(x, np.ndarray) else x


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda x, y: x + by_channel(y),
    "AveragePool": pool(tf.nn.avg_pool2d),
    "BatchNormalization": batch_norm,
    "Concat": lambda *parts, axis: tf.concat(parts, -1),
    "Conv": conv,
    "Flatten": lambda x: x,
    "Gemm": dense,
    "GlobalAveragePool": lambda x: tf.reduce_mean(x, [1, 2], keepdims=True),
    "GreaterOrEqual": lambda x, zero: x,
    "MatMul": dense,
    "MaxPool": pool(tf.nn.max_pool2d),
    "Pad": lambda x, pads, fill: tf.pad(
        x, pads.reshape(2, 4).T[[0, 2, 3, 1], ::-1].astype(np.int32), constant_values=float(fill)
    ),
    # In this form, Keras's, the converter makes one operator of it.
    "PRelu": lambda x, slope: tf.nn.relu(x) + -by_channel(slope) * tf.nn.relu(-x),
    "Relu": tf.nn.relu,
    "Sign": sign,
    "Where": lambda x, one, minus_one: sign(x),
}


def rebuild(graph: onnx.GraphProto, x: Any) -> Any:
    values = {t.name: numpy_helper.to_array(t) for t in graph.initializer} | {"input": x}
    producers = {node.output[0]: node for node in graph.node}
    for node in graph.node:
        if node.op_type not in OPERATORS:
            raise Refusal(f"{node.op_type} is not passed to it here")
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        y = OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes)
        # Larq's Sign(Sign(x) + 0.1) is one sign.
        if node.op_type == "Sign" and (offset := producers.get(node.input[0])):
            inner = producers.get(offset.input[0])
            if offset.op_type == "Add" and inner and inner.op_type == "Sign":
                y = values[inner.output[0]]
        values[node.output[0]] = y
    return values[graph.output[0].name]


def count_binary_layers(graph: onnx.GraphProto) -> int:
    signs: set[str] = set()
    for node in graph.node:
        passes_on = node.op_type in ("Flatten", "Pad") and node.input[0] in signs
        if passes_on or node.op_type in ("Sign", "Where"):
            signs.add(node.output[0])
    return sum(n.op_type in ("Conv", "MatMul") and n.input[0] in signs for n in graph.node)


def convert(graph: onnx.GraphProto, x: Array) -> bytes:
    module = tf.Module()
    function = tf.function(lambda image: rebuild(graph, image), autograph=False)
    signature = function.get_concrete_function(tf.TensorSpec(x.shape))
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures=signature)
        converted = bytes(lce.convert_saved_model(folder))

    # A binary layer that is left in float would be right, and unfairly slow.
    model = tflite_schema.ModelT.InitFromObj(tflite_schema.Model.GetRootAsModel(converted, 0))
    names = [model.operatorCodes[op.opcodeIndex].customCode for op in model.subgraphs[0].operators]
    if names.count(b"LceBconv2d") != count_binary_layers(graph):
        raise Refusal("its converter leaves a binary layer in float")
    return converted


def seconds_per_call(engine: Any, x: Array, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        engine.predict([x])
    return (time.perf_counter() - start) / calls


def fastest_engine(converted: bytes, x: Array) -> Any:
    engines = [
        lce.testing.Interpreter(converted, use_indirect_bgemm=a, use_xnnpack=b).interpreter
        for a, b in itertools.product((False, True), repeat=2)
    ]
    return min(engines, key=lambda e: min(seconds_per_call(e, x, 1) for _ in range(TRIAL_CALLS)))


def main(model: str, input_file: str, output_file: str) -> None:
    x = mirrored(np.load(input_file))
    try:
        converted = convert(onnx.load(model).graph, x)
    except Refusal as cause:
        print(cause)
        return
    engine = fastest_engine(converted, x)
    np.save(output_file, engine.predict([x])[0])
    print("ready", flush=True)
    for line in sys.stdin:
        print(seconds_per_call(engine, x, int(line)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
