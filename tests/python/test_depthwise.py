"""Depthwise layers on packed bits, against onnxruntime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from support import succeed

import nnc

SIGNS = {
    "binary": [("GreaterOrEqual", ["x", "zero"], "g"), ("Where", ["g", "one", "minus_one"], "s")],
    "ternary": [("Round", ["x"], "r"), ("Sign", ["r"], "s")],
}


def write_case(kind, channels, size, **window):
    """A sign, the layer, and a pool, which reads the channels as they lie."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, channels, 9, 10), np.float32)
    constants = {"zero": 0, "one": 1, "minus_one": -1}
    constants["w"] = rng.choice([-1, 1], (channels, 1, size, size))
    nodes = [helper.make_node(op, inputs, [output]) for op, inputs, output in SIGNS[kind]]
    nodes.append(helper.make_node("Conv", ["s", "w"], ["c"], group=channels, **window))
    nodes.append(helper.make_node("MaxPool", ["c"], ["y"], kernel_shape=[1, 2]))
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, "model.onnx")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    (y,) = onnxruntime.InferenceSession("model.onnx", options).run(None, {"x": x})
    Path("test_data_set_0").mkdir()
    onnx.save_tensor(numpy_helper.from_array(x), "test_data_set_0/input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(y), "test_data_set_0/output_0.pb")


@pytest.mark.parametrize("target", ["x86-64-v2", "aarch64", "cortex-m4"])
@pytest.mark.parametrize(
    ("kind", "channels", "size", "window"),
    [
        ("binary", 128, 3, {"pads": [1, 1, 1, 1]}),
        ("binary", 250, 5, {"pads": [1, 2, 2, 2], "strides": [1, 2]}),
        ("ternary", 256, 5, {"pads": [4, 4, 4, 4], "dilations": [2, 2]}),
    ],
)
def test_depthwise_layers_count_bits(target, kind, channels, size, window):
    write_case(kind, channels, size, **window)
    report = nnc.compile("model.onnx", "net.o", target=target)
    (layer,) = [layer for layer in report["layers"] if layer.get("multiplies")]
    assert (layer["arithmetic"], layer["kernel"]) == (kind, "carry-save depthwise")
    succeed("nnc", "check", "model.onnx", f"--target={target}")


@pytest.mark.parametrize("target", ["x86-64-v3", "aarch64", "cortex-m4"])
def test_few_ternary_channels_stay_on_bytes(target):
    write_case("ternary", 16, 3, pads=[1, 1, 1, 1])
    report = nnc.compile("model.onnx", "net.o", target=target)
    (layer,) = [layer for layer in report["layers"] if layer.get("multiplies")]
    assert layer["arithmetic"] == "int8"
