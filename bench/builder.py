"""A small builder of ONNX graphs with seeded weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
OPSET = 17
QONNX = "qonnx.custom_op.general"


@dataclass(frozen=True)
class Value:
    """A tensor of the graph. Only its channels are tracked; ONNX infers the rest."""

    name: str
    channels: int


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.counts: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem]}"

    def input(self, shape: Sequence[int], element: int = onnx.TensorProto.FLOAT) -> Value:
        self.inputs.append(helper.make_tensor_value_info("input", element, shape))
        return Value("input", shape[1])

    def constant(self, data: ArrayLike, dtype: type = np.float32) -> Value:
        name = self.fresh("constant")
        self.initializers.append(numpy_helper.from_array(np.asarray(data, dtype), name))
        return Value(name, 0)

    def op(self, op: str, *args: Value | ArrayLike, channels: int = 0, **attributes: Any) -> Value:
        """An argument that is no Value becomes a float constant."""
        values = [x if isinstance(x, Value) else self.constant(x) for x in args]
        name = self.fresh(op.lower())
        self.nodes.append(
            helper.make_node(op, [x.name for x in values], [name], name, **attributes)
        )
        return Value(name, channels or values[0].channels)

    def normal(self, *shape: int, deviation: float = 1.0) -> Array:
        return self.random.standard_normal(shape, np.float32) * np.float32(deviation)

    def levels(self, levels: Sequence[float], *shape: int) -> Array:
        picks = self.random.integers(len(levels), size=shape, dtype=np.uint8)
        return np.asarray(levels, np.float32)[picks]

    def conv(self, x: Value, weights: Array, *bias: Array, stride: int = 1, pad: int = 0) -> Value:
        return self.op(
            "Conv",
            x,
            weights,
            *bias,
            channels=len(weights),
            kernel_shape=weights.shape[2:],
            strides=[stride] * 2,
            pads=[pad] * 4,
            group=x.channels // weights.shape[1],
        )

    def float_conv(
        self, x: Value, channels: int, size: int, stride: int = 1, depthwise: bool = False
    ) -> Value:
        """With its batch norm folded in, as exporters leave it, and padded to keep the size."""
        inputs = 1 if depthwise else x.channels
        weights = self.normal(
            channels, inputs, size, size, deviation=(inputs * size**2 / 1.5) ** -0.5
        )
        bias = self.normal(channels, deviation=0.1)
        return self.conv(x, weights, bias, stride=stride, pad=size // 2)

    def dense(self, x: Value, outputs: int) -> Value:
        weights = self.normal(outputs, x.channels, deviation=x.channels**-0.5)
        bias = self.normal(outputs, deviation=0.1)
        return self.op("Gemm", x, weights, bias, channels=outputs, transB=1)

    def max_pool(self, x: Value, size: int = 2, pad: int = 0) -> Value:
        return self.op("MaxPool", x, kernel_shape=[size] * 2, strides=[2, 2], pads=[pad] * 4)

    def flatten(self, x: Value, side: int = 1) -> Value:
        if side < 1:
            raise ValueError("the image is too small for this network")
        return self.op("Flatten", x, channels=x.channels * side**2)

    def reshape(self, x: Value, *shape: int) -> Value:
        return self.op("Reshape", x, self.constant(shape, np.int64), channels=shape[-1])

    def finish(self, y: Value, shape: Sequence[int]) -> onnx.ModelProto:
        output = helper.make_tensor_value_info(y.name, onnx.TensorProto.FLOAT, shape)
        graph = helper.make_graph(self.nodes, "network", self.inputs, [output], self.initializers)
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets = [helper.make_opsetid("", OPSET), *(helper.make_opsetid(d, 1) for d in domains)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)
