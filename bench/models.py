#!/usr/bin/env python3
"""Write a seeded benchmark model as DIR/model.onnx, with onnxruntime's results beside it.

NETWORK is a name, and may go on with another width, image size or seed:

    python bench/models.py resnet18,width=0.75,size=160 /tmp/resnet
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import binary_networks
import matrices
import networks
import numpy as np
import onnx
from builder import Array
from networks import Config
from onnx import numpy_helper

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Generator = Callable[[Config], onnx.ModelProto]


@dataclass(frozen=True)
class Network:
    generate: Generator
    size: int
    # The limit on the norm of an output's error, over the norm of onnxruntime's output.
    tolerance: float = 1e-4
    # The same for the other runtimes, where one is known to be less exact.
    peer_tolerance: float = 0
    # The same function in standard operators, where the model has others.
    standard: Generator | None = None
    # The network of the same layers in float, whose time is the one to beat.
    in_float: str = ""


NETWORKS = {
    "bnn-cifar10": Network(networks.bnn_cifar10, 32),
    "bnn-mlp": Network(networks.bnn_mlp, 28),
    # A float within rounding of zero may get the other sign, which moves later layers.
    "quicknet": Network(binary_networks.quicknet, 224, tolerance=3e-2),
    "birealnet18": Network(binary_networks.birealnet18, 224, tolerance=3e-2),
    "binary-densenet28": Network(binary_networks.binary_densenet28, 224, tolerance=3e-2),
    "reactnet-a": Network(binary_networks.reactnet_a, 224, tolerance=3e-2),
    "cnv-float": Network(networks.cnv_float, 32),
    "cnv-w2a2": Network(
        networks.cnv_w2a2, 32, standard=networks.cnv_w2a2_standard, in_float="cnv-float"
    ),
    "resnet18": Network(networks.resnet18, 224),
    "resnet18-pretrained": Network(networks.resnet18_pretrained, 224),
    # Rounding a tie the other way moves an activation by a whole step, and later layers with it.
    "resnet18-int8": Network(networks.resnet18_int8, 224, tolerance=3e-2),
    "mobilenetv2": Network(networks.mobilenet_v2, 224),
    "lenet5": Network(networks.lenet5, 28),
    "ds-cnn": Network(networks.ds_cnn, 49),
    "mlp": Network(networks.mlp, 28),
    "bert-tiny": Network(networks.bert_tiny, 128),
    "matrix-bitnet": Network(matrices.bitnet, 2048),
    "matrix-ternary": Network(matrices.ternary, 2048),
    # onnxruntime's optimizer rounds this one's input to bytes.
    "matrix-int8": Network(matrices.int8, 2048, peer_tolerance=2e-2),
    "matrix-nbits": Network(matrices.four_bits, 2048),
    "matrix-nbits-int8": Network(matrices.four_bits_by_bytes, 2048),
}


def parse(specification: str) -> tuple[Network, Config]:
    name, *settings = specification.split(",")
    if name not in NETWORKS:
        raise ValueError(f"unknown network '{name}'; choose from {', '.join(NETWORKS)}")
    given = dict(setting.partition("=")[::2] for setting in settings)
    size = int(given.pop("size", NETWORKS[name].size))
    config = Config(size, float(given.pop("width", 1)), int(given.pop("seed", 0)))
    if given:
        raise ValueError(f"'{specification}' may set only width, size and seed")
    return NETWORKS[name], config


def standard_model(folder: Path) -> Path:
    """The file that the peers run."""
    other = folder / "standard.onnx"
    return other if other.exists() else folder / "model.onnx"


def write_case(specification: str, folder: Path) -> None:
    import onnxruntime

    network, config = parse(specification)
    model, data_set = network.generate(config), folder / "test_data_set_0"
    data_set.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    (folder / "standard.onnx").unlink(missing_ok=True)
    if network.standard:
        onnx.save(network.standard(config), folder / "standard.onnx")

    # Unoptimised, onnxruntime computes each operator as the specification words it.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    x = networks.seeded_input(model, config.seed)
    (y,) = onnxruntime.InferenceSession(standard_model(folder), options).run(None, {"input": x})
    onnx.save_tensor(numpy_helper.from_array(x), data_set / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(y), data_set / "output_0.pb")


def read_case(folder: Path) -> tuple[Array, Array]:
    """The input and the expected output."""
    x, y = (onnx.load_tensor(folder / f"test_data_set_0/{k}_0.pb") for k in ("input", "output"))
    return numpy_helper.to_array(x), numpy_helper.to_array(y)


def error_of(got: Array, expected: Array) -> float:
    if got.size != expected.size:
        return float("inf")
    return float(np.linalg.norm(got.ravel() - expected.ravel()) / np.linalg.norm(expected))


def require_close(name: str, got: Array, expected: Array) -> None:
    if not (error := error_of(got, expected)) <= parse(name)[0].tolerance:
        raise RuntimeError(f"nnc's output is wrong, by {error:.2g} of its norm")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"networks: {', '.join(NETWORKS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("network", metavar="NETWORK")
    parser.add_argument("folder", metavar="DIR", type=Path)
    args = parser.parse_args()
    try:
        write_case(args.network, args.folder)
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
