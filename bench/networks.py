"""The architectures of the benchmark. Each takes a Config and gives an ONNX model."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from builder import QONNX, Array, Builder, Value

BIPOLAR = (-1, 1)
TERNARY = (-1, 0, 1)
# The mean of the largest of four standard normal numbers.
POOLED_MEAN = 1.03


@dataclass(frozen=True)
class Config:
    size: int  # the image's side, or the number of tokens
    width: float = 1.0  # multiplies every hidden layer's channels
    seed: int = 0

    def scaled(self, channels: int) -> int:
        return max(1, round(channels * self.width))


def seeded_input(model: onnx.ModelProto, seed: int) -> Array:
    """Floats are multiples of 1/128, like pixels, so sums under integer weights are exact."""
    declared = model.graph.input[0].type.tensor_type
    shape = [dimension.dim_value for dimension in declared.shape.dim]
    numbers = np.random.default_rng(seed + 1).integers(256, size=shape)
    if declared.elem_type == onnx.TensorProto.INT64:
        return numbers
    return ((numbers - 128) / 128).astype(np.float32)


def batch_norm(b: Builder, x: Value, variance: float, pooled: bool = False) -> Value:
    """With statistics near those of x, so that both signs follow. A fifth of the gammas are < 0."""
    n = x.channels
    gamma = b.random.uniform(0.5, 1.5, n) * b.levels((-1, 1, 1, 1, 1), n)
    mean = (b.normal(n, deviation=0.2) + POOLED_MEAN * pooled) * variance**0.5
    variances = variance * b.random.uniform(0.8, 1.2, n)
    return b.op("BatchNormalization", x, gamma, b.normal(n, deviation=0.2), mean, variances)


def sign(b: Builder, x: Value) -> Value:
    return b.op("Where", b.op("GreaterOrEqual", x, 0), 1, -1)


def integer_dense(b: Builder, x: Value, outputs: int, levels: tuple[int, ...] = BIPOLAR) -> Value:
    y = b.op("MatMul", x, b.levels(levels, x.channels, outputs), channels=outputs)
    return batch_norm(b, y, x.channels * float(np.var(levels)) ** 2)


def bnn_cifar10(c: Config) -> onnx.ModelProto:
    """The CIFAR-10 network of BinaryNet, as Zhao et al. (FPGA 2017) accelerate it."""
    b = Builder(c.seed)
    x = b.input([1, 3, c.size, c.size])
    for layer, channels in enumerate((128, 128, 256, 256, 512, 512)):
        variance, pooled = 9 * x.channels / (1 if layer else 3), layer % 2 == 1
        x = b.conv(x, b.levels(BIPOLAR, c.scaled(channels), x.channels, 3, 3), pad=1)
        x = sign(b, batch_norm(b, b.max_pool(x) if pooled else x, variance, pooled))
    x = b.flatten(x, c.size // 8)
    for _ in range(2):
        x = sign(b, integer_dense(b, x, c.scaled(1024)))
    return b.finish(integer_dense(b, x, 10), [1, 10])


def bnn_mlp(c: Config) -> onnx.ModelProto:
    """784-4096-4096-4096-10. The first layer takes real inputs."""
    b = Builder(c.seed)
    x = b.input([1, c.size**2])
    for _ in range(3):
        x = sign(b, integer_dense(b, x, c.scaled(4096)))
    return b.finish(integer_dense(b, x, 10), [1, 10])


CNV_CONVOLUTIONS = ((64, False), (64, True), (128, False), (128, True), (256, False), (256, False))


def cnv_side(size: int) -> int:
    return ((size - 4) // 2 - 4) // 2 - 4


def cnv_two_bit(c: Config, quantize: Callable[[Builder, Value, int], Value]) -> onnx.ModelProto:
    """FINN's CNV with 8-bit pixels, and weights and activations in -1, 0 and 1."""
    b = Builder(c.seed)
    x = quantize(b, b.input([1, 3, c.size, c.size]), 8)
    for channels, pooled in CNV_CONVOLUTIONS:
        variance = 9 * x.channels * float(np.var(TERNARY)) ** 2
        x = b.conv(x, b.levels(TERNARY, c.scaled(channels), x.channels, 3, 3))
        x = quantize(b, batch_norm(b, x, variance), 2)
        x = b.max_pool(x) if pooled else x
    x = b.flatten(x, cnv_side(c.size))
    for _ in range(2):
        x = quantize(b, integer_dense(b, x, c.scaled(512), TERNARY), 2)
    return b.finish(integer_dense(b, x, 10, TERNARY), [1, 10])


def cnv_w2a2(c: Config) -> onnx.ModelProto:
    def quantize(b: Builder, x: Value, bits: int) -> Value:
        scale = 1 if bits == 2 else 1 / 128
        return b.op("Quant", x, scale, 0, bits, domain=QONNX, signed=1, narrow=int(bits == 2))

    return cnv_two_bit(c, quantize)


def cnv_w2a2_standard(c: Config) -> onnx.ModelProto:
    """The same without QONNX, which the peers lack. Seeded inputs already have 8 bits."""

    def quantize(b: Builder, x: Value, bits: int) -> Value:
        return b.op("Round", b.op("Clip", x, -1, 1)) if bits == 2 else x

    return cnv_two_bit(c, quantize)


def unpadded_conv(b: Builder, x: Value, channels: int, size: int) -> Value:
    weights = b.normal(
        channels, x.channels, size, size, deviation=(x.channels * size**2 / 2) ** -0.5
    )
    return b.conv(x, weights, b.normal(channels, deviation=0.1))


def cnv_float(c: Config) -> onnx.ModelProto:
    b = Builder(c.seed)
    x = b.input([1, 3, c.size, c.size])
    for channels, pooled in CNV_CONVOLUTIONS:
        x = b.op("Relu", unpadded_conv(b, x, c.scaled(channels), 3))
        x = b.max_pool(x) if pooled else x
    x = b.flatten(x, cnv_side(c.size))
    for _ in range(2):
        x = b.op("Relu", b.dense(x, c.scaled(512)))
    return b.finish(b.dense(x, 10), [1, 10])


# (input, the convolution's name in timm, channels, size, stride) -> output
NamedConv = Callable[[Value, str, int, int, int], Value]


def resnet18_features(b: Builder, c: Config, conv: NamedConv) -> Value:
    x = b.op("Relu", conv(b.input([1, 3, c.size, c.size]), "conv1", c.scaled(64), 7, 2))
    x = b.max_pool(x, 3, pad=1)
    for stage in range(4):
        for block in range(2):
            name, channels = f"layer{stage + 1}.{block}", c.scaled(64 << stage)
            stride = 2 if stage and not block else 1
            y = b.op("Relu", conv(x, f"{name}.conv1", channels, 3, stride))
            y = conv(y, f"{name}.conv2", channels, 3, 1)
            shortcut = conv(x, f"{name}.downsample.0", channels, 1, 2) if stride == 2 else x
            x = b.op("Relu", b.op("Add", y, shortcut))
    return b.flatten(b.op("GlobalAveragePool", x))


def resnet18(c: Config) -> onnx.ModelProto:
    b = Builder(c.seed)
    x = resnet18_features(b, c, lambda x, _, n, size, stride: b.float_conv(x, n, size, stride))
    return b.finish(b.dense(x, 1000), [1, 1000])


def resnet18_pretrained(c: Config) -> onnx.ModelProto:
    """timm/resnet18.a1_in1k from the Hugging Face hub. It takes images normalised for ImageNet."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    if c.width != 1:
        raise ValueError("a pretrained network has one width")
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    b = Builder(c.seed)

    def conv(x: Value, name: str, _: int, size: int, stride: int) -> Value:
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        folded = weights[f"{name}.weight"] * scale[:, None, None, None]
        return b.conv(x, folded, bias, stride=stride, pad=size // 2)

    x = resnet18_features(b, c, conv)
    return b.finish(b.op("Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1), [1, 1000])


def resnet18_int8(c: Config) -> onnx.ModelProto:
    """QDQ from onnxruntime's own quantizer: uint8 activations, int8 weights with channel scales."""
    from onnxruntime import quantization

    model = resnet18(c)
    feeds = ({"input": seeded_input(model, c.seed + i)} for i in range(4))

    class Calibration:
        def get_next(self) -> dict[str, Array] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            result,
            Calibration(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return onnx.load(result)


def mobilenet_v2(c: Config) -> onnx.ModelProto:
    b = Builder(c.seed)

    def relu6(x: Value) -> Value:
        return b.op("Clip", x, 0, 6)

    def rounded(channels: int) -> int:
        return max(8, (c.scaled(channels) + 4) // 8 * 8)

    x = relu6(b.float_conv(b.input([1, 3, c.size, c.size]), rounded(32), 3, 2))
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (channels, blocks, stride) in enumerate(stages):
        for block in range(blocks):
            y = relu6(b.float_conv(x, 6 * x.channels, 1)) if stage else x
            y = relu6(b.float_conv(y, y.channels, 3, 1 if block else stride, depthwise=True))
            y = b.float_conv(y, rounded(channels), 1)
            x = b.op("Add", x, y) if block else y
    x = relu6(b.float_conv(x, max(1280, rounded(1280)), 1))
    return b.finish(b.dense(b.flatten(b.op("GlobalAveragePool", x)), 1000), [1, 1000])


def lenet5(c: Config) -> onnx.ModelProto:
    b = Builder(c.seed)
    x = b.max_pool(b.op("Relu", b.float_conv(b.input([1, 1, c.size, c.size]), c.scaled(6), 5)))
    x = b.max_pool(b.op("Relu", unpadded_conv(b, x, c.scaled(16), 5)))
    x = b.flatten(x, (c.size // 2 - 4) // 2)
    for outputs in (120, 84):
        x = b.op("Relu", b.dense(x, c.scaled(outputs)))
    return b.finish(b.dense(x, 10), [1, 10])


def ds_cnn(c: Config) -> onnx.ModelProto:
    """Keyword spotting as in MLPerf Tiny, on `size` frames of 10 coefficients."""
    b = Builder(c.seed)
    x, n = b.input([1, 1, c.size, 10]), c.scaled(64)
    weights, bias = b.normal(n, 1, 10, 4, deviation=0.2), b.normal(n, deviation=0.1)
    x = b.op("Relu", b.op("Conv", x, weights, bias, channels=n, strides=[2, 2], pads=[4, 1, 5, 1]))
    for _ in range(4):
        x = b.op("Relu", b.float_conv(x, n, 3, depthwise=True))
        x = b.op("Relu", b.float_conv(x, n, 1))
    x = b.dense(b.flatten(b.op("GlobalAveragePool", x)), 12)
    return b.finish(b.op("Softmax", x), [1, 12])


def mlp(c: Config) -> onnx.ModelProto:
    b = Builder(c.seed)
    x = b.op("Relu", b.dense(b.input([1, c.size**2]), c.scaled(100)))
    return b.finish(b.dense(x, 10), [1, 10])


def bert_tiny(c: Config) -> onnx.ModelProto:
    """Embeddings and two encoder layers, 128 wide with two heads, as PyTorch exports them."""
    b = Builder(c.seed)
    heads, head = 2, c.scaled(64)
    hidden = heads * head

    def linear(x: Value, outputs: int) -> Value:
        weights = b.normal(x.channels, outputs, deviation=x.channels**-0.5)
        y = b.op("MatMul", x, weights, channels=outputs)
        return b.op("Add", y, b.normal(outputs, deviation=0.1))

    def norm(x: Value) -> Value:
        scale, shift = 1 + b.normal(hidden, deviation=0.1), b.normal(hidden, deviation=0.1)
        return b.op("LayerNormalization", x, scale, shift, epsilon=1e-12)

    def by_head(x: Value, *order: int) -> Value:
        return b.op("Transpose", b.reshape(linear(x, hidden), 1, c.size, heads, head), perm=order)

    tokens = b.input([1, c.size], onnx.TensorProto.INT64)
    x = b.op("Gather", b.normal(30522, hidden), tokens, channels=hidden)
    x = norm(b.op("Add", x, b.normal(1, c.size, hidden)))
    for _ in range(2):
        scores = b.op("MatMul", by_head(x, 0, 2, 1, 3), by_head(x, 0, 2, 3, 1))
        attention = b.op("Softmax", b.op("Div", scores, head**0.5), axis=-1)
        y = b.op("Transpose", b.op("MatMul", attention, by_head(x, 0, 2, 1, 3)), perm=[0, 2, 1, 3])
        x = norm(b.op("Add", linear(b.reshape(y, 1, c.size, hidden), hidden), x))
        y = linear(x, 4 * hidden)
        y = b.op("Mul", b.op("Mul", y, b.op("Add", b.op("Erf", b.op("Div", y, 2**0.5)), 1)), 0.5)
        x = norm(b.op("Add", linear(y, hidden), x))
    return b.finish(x, [1, c.size, hidden])
