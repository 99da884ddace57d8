"""How nnc's own time and memory grow when a model is made ten times larger."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from multiprocessing import Process
from pathlib import Path

import onnx
from builder import Builder, Value

WIDTH = 16
MOST_GROWTH = 12


def elementwise(net: Builder, x: Value) -> Value:
    return net.op("Tanh", net.op("Add", x, net.normal(WIDTH)))


def dense(net: Builder, x: Value) -> Value:
    return net.op("Relu", net.op("MatMul", x, net.normal(WIDTH, WIDTH, deviation=0.3)))


def conv(net: Builder, x: Value) -> Value:
    return net.op("Relu", net.float_conv(x, WIDTH, 3))


def residual(net: Builder, x: Value) -> Value:
    return net.op("Add", x, dense(net, x))


def binary(net: Builder, x: Value) -> Value:
    sums = net.op("MatMul", x, net.levels([-1, 1], WIDTH, WIDTH))
    return net.op("Sign", net.op("Add", sums, net.levels([-1.5, 0.5, 2.5], WIDTH)))


def movement(net: Builder, x: Value) -> Value:
    return net.op("Softmax", net.op("Transpose", net.reshape(x, 4, WIDTH // 4)))


def chain(link: Callable[[Builder, Value], Value], *shape: int) -> Callable[[int], onnx.ModelProto]:
    """Size 10 has 20,000 nodes."""

    def build(size: int) -> onnx.ModelProto:
        net = Builder(0)
        x = net.input(shape)
        while len(net.nodes) < 2000 * size:
            x = link(net, x)
        return net.finish(x, shape)

    return build


def weights(size: int) -> onnx.ModelProto:
    """Size 10 has 500 MB, in four layers."""
    width = round((size * 50e6 / 4 / 4) ** 0.5)
    net = Builder(0)
    x = net.input([1, width])
    for _ in range(4):
        x = net.op("Relu", net.dense(x, width))
    return net.finish(x, [1, width])


MODELS = {
    "elementwise": chain(elementwise, 1, WIDTH),
    "dense": chain(dense, 1, WIDTH),
    "conv": chain(conv, 1, WIDTH, 8, 8),
    "residual": chain(residual, 1, WIDTH),
    "binary": chain(binary, 1, WIDTH),
    "movement": chain(movement, 4, WIDTH // 4),
    "weights": weights,
}


def save(name: str, size: int, path: Path) -> None:
    onnx.save(MODELS[name](size), path)


def measure(command: list[str | Path]) -> tuple[float, float]:
    """Processor seconds, and megabytes at the peak."""
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--nnc", default="build/nnc")
    parser.add_argument("--emit", default="o,ll,c", help="kinds of output, between commas")
    arguments = parser.parse_args()
    worst = 0.0

    print(f"{'model':12}{'to':3}{'seconds':>16}{'ratio':>7}{'MB':>14}{'ratio':>7}")
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            paths = {size: Path(folder, f"size{size}.onnx") for size in (1, 10)}
            for size, path in paths.items():
                # Apart, since a child's peak memory starts at its parent's.
                writer = Process(target=save, args=(name, size, path))
                writer.start()
                writer.join()
            for kind in arguments.emit.split(","):
                (time, memory), (long_time, much_memory) = (
                    measure([arguments.nnc, path, "-o", Path(folder, f"out.{kind}")])
                    for path in paths.values()
                )
                worst = max(worst, long_time / time, much_memory / memory)
                print(
                    f"{name:12}{kind:3}{time:8.2f}{long_time:8.2f}{long_time / time:7.1f}"
                    f"{memory:7.0f}{much_memory:7.0f}{much_memory / memory:7.1f}",
                    flush=True,
                )
    return worst > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
