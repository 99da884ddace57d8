"""Seeded windows of any stride, dilation and padding, against onnxruntime."""

import os

import numpy as np
import pytest
import support
from support import Constant, assert_agrees, single_node, write

import nnc

SEEDS = range(12 * int(os.environ.get("NNC_TEST_ROUNDS", "1")))


def window(rng):
    """The kernel's size, an image that holds it, and the attributes."""
    rank = rng.choice([1, 2, 2, 2, 3])
    size = rng.integers(1, 6 if rank < 3 else 4, rank)
    dilations = rng.choice([1, 1, 1, 2], rank)
    span = (size - 1) * dilations + 1
    attributes = {
        "strides": rng.choice([1, 2, 2, 3], rank).tolist(),
        "dilations": dilations.tolist(),
        "pads": rng.integers(0, np.tile(span, 2) // 2 + 1).tolist(),
    }
    return size, span + rng.integers(0, 6, rank), attributes


def check(*node, **attributes):
    model, inputs = single_node(*node, **attributes)
    assert_agrees(model.SerializeToString(), inputs)


def floats(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions(op, seed):
    rng = np.random.default_rng(seed)
    size, image, attributes = window(rng)
    groups, inputs, outputs = rng.choice([1, 1, 2]), rng.choice([1, 9, 30]), rng.choice([1, 5, 20])
    first, second = (outputs, inputs) if op == "Conv" else (inputs, outputs)
    w = floats(rng, groups * first, second, *size)
    x = floats(rng, rng.choice([1, 2]), groups * inputs, *image)
    w = Constant(w) if seed % 4 else w
    check(op, x, w, group=groups, **attributes)


@pytest.mark.parametrize("seed", SEEDS)
def test_integer_convolutions(seed):
    rng = np.random.default_rng(seed)
    size, image, attributes = window(rng)
    channels, reach = rng.choice([9, 32, 100]), rng.choice([2, 8, 64])
    x = rng.integers(0, 256, (1, channels, *image), np.uint8)
    w = rng.integers(-reach, reach, (20, channels, *size), np.int8)
    zero = Constant(np.uint8(rng.choice([0, 77])))
    check("ConvInteger", x, Constant(w), zero, **attributes)


@pytest.mark.parametrize("seed", SEEDS)
def test_col2im(seed):
    """onnxruntime gets this wrong in one and in three dimensions, so the sums are made here."""
    rng = np.random.default_rng(seed)
    size, image, attributes = window(rng)
    padded = image + np.reshape(attributes["pads"], (2, -1)).sum(0)
    places = (padded - (size - 1) * attributes["dilations"] - 1) // attributes["strides"] + 1
    x, sums = floats(rng, 2, 3, *size, *places), np.zeros((2, 3, *padded), np.float32)
    for tap in np.ndindex(*size):
        starts = np.multiply(tap, attributes["dilations"])
        pixels = map(slice, starts, starts + places * attributes["strides"], attributes["strides"])
        sums[(..., *pixels)] += x[(slice(None), slice(None), *tap)]
    inside = map(slice, attributes["pads"], attributes["pads"][: len(size)] + image)
    columns = x.reshape(2, -1, places.prod())
    model, inputs = single_node("Col2Im", columns, Constant(image), Constant(size), **attributes)
    (y,) = nnc.InferenceSession(model.SerializeToString()).run(None, inputs)
    np.testing.assert_allclose(y, sums[(..., *inside)], atol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(("axis", "exclusive", "reverse"), [(0, 0, 0), (1, 1, 0), (2, 1, 1)])
def test_running_sums(dtype, axis, exclusive, reverse):
    x = np.random.default_rng(0).integers(-9, 9, (5, 11, 3)).astype(dtype)
    check("CumSum", x, Constant(axis), exclusive=exclusive, reverse=reverse)


def test_transposed_convolution_multiplies_no_tap_of_zeros():
    """Of the 4 phases' 4 taps each, 9 are weights. They meet 8 x 8 pixels and a border of one."""
    rng = np.random.default_rng(0)
    x, w = floats(rng, 1, 16, 8, 8), Constant(floats(rng, 16, 8, 3, 3))
    model, _ = single_node("ConvTranspose", x, w, strides=[2, 2])
    write("model.onnx", model.SerializeToString())
    layers = nnc.compile("model.onnx", "net.o", target="x86-64-v3")["layers"]
    assert sum(layer.get("multiplies") or 0 for layer in layers) == 9 * 9 * 9 * 16 * 8


def test_levels_of_x86_share_weights_whatever_their_tiles():
    """Once this layer writes bits, some levels have tiles of one row and others of several."""
    w = np.random.default_rng(0).integers(-999, 999, 64 * 64 * 9).astype(str)
    pooled = support.model(
        "(float[1, 64, 4, 1] x) => (float[1, 64, 3, 1] y) "
        f"<float[64, 64, 3, 3] w = {{{', '.join(w)}}}, float a = {{1}}, float b = {{-1}}> "
        "{ c = Conv <pads = [1, 1, 1, 1]> (x, w)  g = Greater(c, a)  s = Where(g, a, b) "
        "y = MaxPool <kernel_shape = [2, 1]> (s) }"
    )
    size = nnc.compile(pooled, "net.ll", target="x86-64")["weight_bytes"]
    assert size < 1.15 * nnc.compile(pooled, "net.ll", target="x86-64-v3")["weight_bytes"]
