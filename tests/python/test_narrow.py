"""Weights of fewer than 32 bits: results against onnxruntime, and the room that they take."""

import itertools
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from support import Constant, assert_agrees, single_node

import nnc

rng = np.random.default_rng(0)


def real(*shape):
    return rng.standard_normal(shape, np.float32)


def scales(*shape):
    return rng.uniform(0.005, 0.01, shape).astype(np.float32)


def codes(dtype, *shape):
    info = ml_dtypes.iinfo(dtype)
    return rng.integers(info.min, info.max + 1, shape).astype(dtype)


def only_layer(model, **options):
    report = nnc.compile(model.SerializeToString(), "net.o", **options)
    (layer,) = [layer for layer in report["layers"] if layer.get("multiplies")]
    return layer


SUB_BYTES = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]


@pytest.mark.parametrize("dtype", SUB_BYTES)
def test_sub_byte_quantizers_saturate(dtype):
    x, scale, zero = real(3, 7, 2) / 20, scales(3, 2, 2), codes(dtype, 3, 2, 2)
    model, inputs = single_node(
        "QuantizeLinear", x, Constant(scale), Constant(zero), version=25, block_size=4
    )
    model.graph.node[0].output[0] = "q"
    model.graph.node.append(
        onnx.helper.make_node("DequantizeLinear", ["q", "x1", "x2"], ["y0"], block_size=4)
    )
    assert_agrees(model.SerializeToString(), inputs)


def test_sub_bytes_in_each_place_that_a_file_has_for_them():
    model, inputs = single_node("DequantizeLinear", Constant(np.int8([0, 0, 0])), real())
    expected = np.float32([-8, 7, -1]) * inputs["x1"]
    for raw, external in [(False, False), (True, False), (True, True)]:
        values = bytes([0x78, 0x0F]) if raw else [-8, 7, -1]
        tensor = onnx.helper.make_tensor("x0", onnx.TensorProto.INT4, [3], values, raw)
        model.graph.initializer[0].CopyFrom(tensor)
        onnx.save(model, "m.onnx", save_as_external_data=external, size_threshold=0)
        np.testing.assert_array_equal(nnc.InferenceSession("m.onnx").run(None, inputs)[0], expected)


def test_no_input_has_a_sub_byte_type():
    model, _ = single_node("DequantizeLinear", codes(ml_dtypes.int4, 4), 0.5)
    with pytest.raises(nnc.Error, match="'x0' has the type int4, which no input"):
        nnc.InferenceSession(model.SerializeToString())


def matmul_nbits(rows, k, n, bits, block, zero_points=None, groups=None, **attributes):
    blocks = -(-k // block)
    zeros = {
        "packed": Constant(codes(np.uint8, n, -(-blocks * bits // 8))),
        "real": Constant(real(n, blocks) + 7),
    }
    return single_node(
        "MatMulNBits",
        real(rows, k),
        Constant(codes(np.uint8, n, blocks, block * bits // 8)),
        Constant(scales(n, blocks)),
        zeros.get(zero_points),
        groups,
        Constant(real(n)),
        domain="com.microsoft",
        K=k,
        N=n,
        bits=bits,
        block_size=block,
        **attributes,
    )


@pytest.mark.parametrize(
    ("bits", "zero_points", "level"), list(itertools.product([2, 4, 8], [None, "packed"], [0, 4]))
)
def test_matmul_nbits(bits, zero_points, level):
    model, inputs = matmul_nbits(3, 90, 21, bits, 32, zero_points, accuracy_level=level)
    assert_agrees(model.SerializeToString(), inputs)


def test_matmul_nbits_with_real_zero_points_or_mixed_groups():
    groups = Constant(rng.permutation(np.arange(64, dtype=np.int32) // 16))
    uneven = Constant(rng.integers(0, 4, 64, np.int32))
    for operands in [("real",), ("real", groups), ("real", uneven)]:
        model, inputs = matmul_nbits(2, 64, 5, 4, 16, *operands, accuracy_level=4)
        assert_agrees(model.SerializeToString(), inputs)


def bits_a_weight(model, count):
    return nnc.compile(model.SerializeToString(), "net.o")["weight_bytes"] * 8 / count


@pytest.mark.parametrize(
    ("rows", "k", "bits", "zero_points", "is_mixed", "most"),
    [(1, 256, 4, "real", False, 6.4), (40, 240, 4, "real", False, 6.9)]
    + [(1, 240, 4, None, True, 5.9), (2, 8192, 4, "real", True, 6.7)],
)
def test_hqq_and_gptq_stay_narrow(rows, k, bits, zero_points, is_mixed, most):
    groups = Constant(rng.permutation(np.arange(k, dtype=np.int32) // 32)) if is_mixed else None
    model, inputs = matmul_nbits(rows, k, 256, bits, 32, zero_points, groups)
    assert_agrees(model.SerializeToString(), inputs)
    assert bits_a_weight(model, k * 256) <= most


def test_gptq_with_packed_zero_points():
    """With g_idx, onnxruntime ignores them unless they are floats. So it gets those."""
    groups = Constant(rng.permutation(np.arange(256, dtype=np.int32) // 32))
    model, inputs = matmul_nbits(3, 256, 256, 4, 32, "packed", groups)
    assert bits_a_weight(model, 256 * 256) <= 5.7
    actual = nnc.InferenceSession(model.SerializeToString()).run(None, inputs)
    (zeros,) = [tensor for tensor in model.graph.initializer if tensor.name == "x3"]
    packed = onnx.numpy_helper.to_array(zeros)
    floats = np.float32(np.stack([packed & 15, packed >> 4], -1).reshape(256, -1))
    zeros.CopyFrom(onnx.numpy_helper.from_array(floats, "x3"))
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("node", "x", "w", "axis", "block"),
    [
        ("MatMul", (2, 3, 128), (128, 256), 0, 0),
        ("Gemm <transB = 1>", (40, 128), (256, 128), 1, 0),
        ("Conv <pads = [1, 1, 1, 1]>", (1, 32, 6, 6), (64, 32, 3, 3), 1, 0),
        ("ConvTranspose <strides = [2, 2]>", (1, 64, 5, 5), (64, 32, 4, 4), 0, 0),
        ("MatMul", (2, 3, 128), (128, 256), 1, 64),
        ("Gemm <transB = 1>", (1, 128), (256, 128), 0, 32),
    ],
)
def test_scales_along_the_inputs_stay_narrow(node, x, w, axis, block, has_zeros):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> g (float{list(x)} x) => (y) {{ '
        f"w = DequantizeLinear <axis = {axis}, block_size = {block}> (q, s, z) y = {node} (x, w) }}"
    )
    each = [n // block if i == axis else n for i, n in enumerate(w)] if block else [w[axis]]
    zeros = codes(np.int8, *each) * has_zeros
    constants = {"q": codes(np.int8, *w), "s": scales(*each), "z": zeros}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in constants.items())
    assert_agrees(model.SerializeToString(), {"x": real(*x)})
    assert bits_a_weight(model, np.prod(w)) <= 8.6 + (64 / block if block else 0)


def test_small_weights_beside_huge_ones_keep_their_values():
    x, w = real(1, 64), real(64, 64)
    x[:, ::8], w[::8] = 0, -1e12
    model, inputs = single_node("MatMul", x, Constant(w))
    assert_agrees(model.SerializeToString(), inputs)


@pytest.mark.parametrize(
    ("table", "zeros", "bits"),
    [
        (codes(ml_dtypes.int4, 40, 96), codes(ml_dtypes.int4, 40, 3), 4),
        (codes(ml_dtypes.uint4, 40, 96), None, 4),
        (codes(np.uint8, 40, 48), codes(np.uint8, 40, 2), 4),
        (codes(np.uint8, 40, 24), None, 2),
        (codes(np.uint8, 40, 96), None, 8),
    ],
)
def test_gather_block_quantized(table, zeros, bits):
    model, inputs = single_node(
        "GatherBlockQuantized",
        Constant(table),
        np.array([[3, -1, 39, 0]]),
        Constant(scales(40, 3)),
        None if zeros is None else Constant(zeros),
        domain="com.microsoft",
        bits=bits,
        block_size=32,
    )
    assert_agrees(model.SerializeToString(), inputs)


TERNARY = rng.integers(-1, 2, (64, 96)).astype(np.float32) * np.float32(0.0213)
PER_TOKEN = (
    "a = Abs(x) m = ReduceMax <axes = [-1]> (a) s = Div(c127, m) u = Mul(x, s) r = Round(u) "
    "codes = Clip(r, low, c127) "
)
STRAIGHT_ROUND = "u = Mul(x, c16) r = Round(u) d = Sub(r, u) whole = Add(u, d) "
SPELLINGS = {
    "a scale for each token": PER_TOKEN + "q = Div(codes, s)",
    "the same, straight through": PER_TOKEN + "p = Div(codes, s) d = Sub(p, x) q = Add(x, d)",
    "the same, then flattened": PER_TOKEN + "p = Div(codes, s) q = Flatten <axis = 2> (p)",
    "rounding before the clamp": STRAIGHT_ROUND + "c = Clip(whole, zero, c15) q = Div(c, c16)",
    "a clamp after rescaling": STRAIGHT_ROUND + "p = Mul(whole, step) q = Clip(p, zero, c6)",
    "PACT": "a = Abs(x) e = Sub(x, c6) f = Abs(e) g = Sub(a, f) h = Add(g, c6) i = Mul(h, half) "
    "u = Div(i, step) r = Round(u) q = Mul(r, step)",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_quantizer_makes_its_layer_integer(spelling):
    numbers = {"c127": 127, "low": -128, "zero": 0, "half": 0.5, "step": 0.4}
    numbers |= {"c6": 6, "c15": 15, "c16": 16}
    graph = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17]> g (float[2, 3, 64] x) => (y) '
        f"{{ {SPELLINGS[spelling]} y = MatMul(q, w) }}"
    )
    for name, array in [*numbers.items(), ("w", TERNARY)]:
        graph.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(array), name))
    assert_agrees(graph.SerializeToString(), {"x": real(2, 3, 64) * 3})
    layer = only_layer(graph)
    assert layer["arithmetic"] != "float"
    assert layer["weight_bytes"] <= TERNARY.size / 2 + 1024


def test_a_dynamic_scale_passes_the_padding_of_a_convolution():
    graph = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17]> g (float[2, 8, 5, 5] x) => (y) '
        "<float top = {127}, float low = {-127}> { a = Abs(x) m = ReduceMax <axes = [1, 2, 3]> (a) "
        "s = Div(m, top) u = Div(x, s) r = Round(u) c = Clip(r, low, top) q = Mul(s, c) "
        "y = Conv <pads = [1, 1, 1, 1]> (q, w) }"
    )
    weights = TERNARY.ravel()[: 8 * 8 * 9].reshape(8, 8, 3, 3)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    assert_agrees(graph.SerializeToString(), {"x": real(2, 8, 5, 5)})
    assert only_layer(graph)["arithmetic"] != "float"


def test_accuracy_level_4_multiplies_bytes():
    model, inputs = matmul_nbits(2, 128, 32, 4, 32, "packed", accuracy_level=4)
    inputs["x0"][0, :32] = 0
    assert_agrees(model.SerializeToString(), inputs)
    assert only_layer(model, target="x86-64-v3")["kernel"].startswith("group dot")


@pytest.mark.parametrize(
    ("dtype", "block", "has_zeros", "bits"),
    [(ml_dtypes.int4, 0, False, 4.6), (ml_dtypes.int4, 32, False, 5.3)]
    + [(ml_dtypes.uint4, 16, True, 6.5), (np.uint8, 0, True, 8.6)],
)
def test_written_onnx_keeps_weights_narrow(dtype, block, has_zeros, bits):
    each = (128 // block, 64) if block else (64,)
    model, _ = single_node(
        "DequantizeLinear",
        Constant(codes(dtype, 128, 64)),
        Constant(scales(*each)),
        Constant(codes(dtype, *each)) if has_zeros else None,
        axis=0 if block else 1,
        block_size=block,
    )
    model.graph.node[0].output[0] = "w"
    model.graph.node.append(onnx.helper.make_node("MatMul", ["x", "w"], ["y0"]))
    model.graph.input.append(onnx.helper.make_tensor_value_info("x", 1, [2, 128]))
    nnc.compile(model.SerializeToString(), "out.onnx")
    onnx.checker.check_model("out.onnx", full_check=True)
    assert Path("out.onnx").stat().st_size * 8 <= bits * 128 * 64
    inputs = {"x": real(2, 128)}
    assert_agrees("out.onnx", inputs)
    results = [
        nnc.InferenceSession(m).run(None, inputs) for m in (model.SerializeToString(), "out.onnx")
    ]
    np.testing.assert_allclose(*results, atol=1e-5)


def test_a_small_language_model_takes_any_number_of_tokens():
    """Its embedding is tied to its last layer, as onnxruntime's tools export it."""
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]> '
        "g (int64[1, T] ids) => (y) <float top = {127}, float low = {-128}, int64[1] last = {-1}> "
        "{ e = com.microsoft.GatherBlockQuantized <block_size = 32> (table, ids, scales) "
        "f = com.microsoft.GatherBlockQuantized <block_size = 32> (other, ids, scales) "
        "x = Add(e, f) a = Abs(x) m = ReduceMax(a, last) s = Div(top, m) u = Mul(x, s) "
        "r = Round(u) "
        "c = Clip(r, low, top) q = Div(c, s) h = MatMul(q, ternary) y = com.microsoft.MatMulNBits "
        "<K = 64, N = 200, bits = 4, block_size = 32, accuracy_level = 4> (h, blocks, scales) }"
    )
    table = codes(np.uint8, 200, 32)
    constants = {"table": table, "other": ~table, "blocks": table.reshape(200, 2, 16)}
    constants |= {"scales": scales(200, 2), "ternary": TERNARY[:, :64]}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in constants.items())
    report = nnc.compile(model.SerializeToString(), "net.so", dim="T=1..12")
    assert report["weight_bytes"] < 2 * 8000 + 2000
    expected = onnxruntime.InferenceSession(model.SerializeToString())
    for tokens in (1, 7, 12):
        inputs = {"ids": rng.integers(0, 200, (1, tokens))}
        (y,) = nnc.load("net.so").run(None, inputs)
        np.testing.assert_allclose(y, expected.run(None, inputs)[0], atol=1e-5)
