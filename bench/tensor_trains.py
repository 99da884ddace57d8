#!/usr/bin/env python3
"""Check and time tensor-train layers beside the dense products that they replace, on one thread."""

from __future__ import annotations

import argparse
import ctypes
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import runtimes
from builder import Array, Builder, Value
from machine import Machine, processor_name
from models import error_of
from run import take_turns
from runtimes import Case, Runner
from tables import print_table

HUGE_LAYERS = Path(__file__).parents[1] / "examples/tensor_train/huge_layers.py"
TOLERANCE = 1e-4
ROW_MAJOR, NO_TRANSPOSE = 101, 111
# VGG-16's convolutions by their channels, with 0 for a pool; then its dense layers' modes.
VGG_CHANNELS = [64, 64, 0, 128, 128, 0, 256, 256, 256, 0, 512, 512, 512, 0, 512, 512, 512, 0]
VGG_MODES = [([2, 7, 8, 8, 7, 4], [4] * 6), ([4] * 6, [4] * 6)]

Row = list[str]


def joined(cores: Sequence[Array]) -> Array:
    """The cores multiplied out into one."""
    result = cores[0]
    for core in cores[1:]:
        result = np.einsum("aiob,bjpc->aijopc", result, core)
        result = result.reshape(len(result), -1, math.prod(result.shape[3:5]), core.shape[3])
    return result


def dense_matrix(cores: Sequence[Array]) -> Array:
    """As outputs by inputs. Joining two halves writes each element once."""
    half = len(cores) // 2
    left = joined(cores[:half])[0].transpose(1, 0, 2).copy()
    right = joined(cores[half:])[..., 0].transpose(2, 0, 1).copy()
    matrix: Array = left[:, None] @ right[None]
    return matrix.reshape(len(left) * len(right), -1)


def seeded_cores(
    b: Builder, inputs: Sequence[int], outputs: Sequence[int], rank: int
) -> list[Array]:
    ranks = [1, *[rank] * (len(inputs) - 1), 1]
    shapes = zip(ranks, inputs, outputs, ranks[1:], strict=False)
    return [b.normal(*shape, deviation=(shape[0] * shape[1]) ** -0.5) for shape in shapes]


def load_openblas(matrix: Array, x: Array) -> Runner:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    library = ctypes.CDLL("libopenblas.so.0")
    library.openblas_set_num_threads(1)
    y = np.zeros(len(matrix), np.float32)
    a, b, c = (each.ctypes.data_as(ctypes.c_void_p) for each in (matrix, x, y))
    one, zero, (rows, columns) = ctypes.c_float(1), ctypes.c_float(0), matrix.shape

    def seconds_per_call(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            library.cblas_sgemv(
                ROW_MAJOR, NO_TRANSPOSE, rows, columns, one, a, columns, b, 1, zero, c, 1
            )
        return (time.perf_counter() - start) / calls

    seconds_per_call(1)
    return Runner(y, seconds_per_call, keep=(matrix, x))


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch, self.machine = args, scratch, Machine(scratch)
        self.libraries = 0

    def compile(self, model: Path, x: Array, expected: Array, *flags: str) -> Runner:
        self.libraries += 1  # the loader would take a name that it has seen for the same library
        library = self.scratch / f"net{self.libraries}.so"
        command = [self.args.nnc, model, "--name=net", "-o", library, *self.args.flag, *flags]
        subprocess.run(command, check=True)
        runner = runtimes.load_nnc(Case(self.machine, model, x, expected), library)
        if not (error := error_of(runner.output, expected)) <= TOLERANCE:
            raise RuntimeError(f"nnc's output for {model.name} is wrong, by {error:.2g}")
        return runner

    def save(self, model: onnx.ModelProto, name: str) -> Path:
        onnx.save(model, path := self.scratch / f"{name}.onnx")
        return path

    def onnxruntime(self, model: Path, x: Array, outputs: int) -> Runner:
        like = np.zeros((1, outputs), np.float32)
        return runtimes.load_onnxruntime(Case(self.machine, model, x, like))

    def race(self, name: str, cores: Sequence[Array], ours: Runner, **peers: Runner) -> list[Row]:
        times = take_turns({"nnc": ours, **peers}, self.args.seconds)
        own, parameters = times.pop("nnc"), sum(core.size for core in cores)
        for peer in peers.values():
            peer.close()
        return [
            [
                name,
                f"{parameters:,}",
                f"{1e6 * own:,.1f}",
                peer,
                f"{1e6 * t:,.0f}",
                f"{t / own:,.2f}x",
            ]
            for peer, t in times.items()
        ]


def huge_layer(bench: Bench, name: str, rank: int) -> list[Row]:
    model = bench.scratch / f"{name}.json"
    tensors = json.loads(model.read_text())["initializers"]
    cores = [np.array(t["data"], np.float32).reshape(t["shape"]) for t in tensors]
    matrix = dense_matrix(cores)
    x = Builder(0).normal(1, matrix.shape[1])
    dense = load_openblas(matrix, x)
    title = f"{matrix.shape[1]}x{matrix.shape[0]}, rank {rank}"
    return bench.race(title, cores, bench.compile(model, x, dense.output), OpenBLAS=dense)


def huge(bench: Bench) -> Iterator[Row]:
    for rank in (1, 3):
        command = [sys.executable, str(HUGE_LAYERS), str(bench.scratch), f"--rank={rank}"]
        subprocess.run(command, check=True, stdout=sys.stderr)
        for name in ("widen", "narrow"):
            yield from huge_layer(bench, name, rank)


def recovered(bench: Bench) -> Iterator[Row]:
    """nnc gets only the dense matrix, and must find the train that it was made from."""
    b = Builder(0)
    cores = seeded_cores(b, [4] * 6, [4] * 6, 4)
    y = b.op("Gemm", b.input([1, 4096]), dense_matrix(cores), transB=1)
    model, x = bench.save(b.finish(y, [1, 4096]), "square"), b.normal(1, 4096)
    dense = bench.onnxruntime(model, x, 4096)
    start = time.perf_counter()
    ours = bench.compile(model, x, dense.output, f"--tt=all,error={TOLERANCE}")
    print(f"found and compiled in {time.perf_counter() - start:.1f} s", file=sys.stderr)
    yield from bench.race("4096x4096, rank 4, recovered", cores, ours, onnxruntime=dense)


def vgg16(
    layer: Callable[[Builder, Value, list[Array]], Value],
) -> tuple[onnx.ModelProto, list[Array]]:
    b, all_cores = Builder(0), []
    x = b.input([1, 3, 224, 224])
    for channels in VGG_CHANNELS:
        x = b.op("Relu", b.float_conv(x, channels, 3)) if channels else b.max_pool(x)
    x = b.flatten(x, 7)
    for inputs, outputs in VGG_MODES:
        cores = seeded_cores(b, inputs, outputs, 4)
        x = b.op("Relu", layer(b, x, cores), channels=math.prod(outputs))
        all_cores += cores
    return b.finish(b.dense(x, 1000), [1, 1000]), all_cores


def vgg(bench: Bench) -> Iterator[Row]:
    model, cores = vgg16(lambda b, x, cores: b.op("TTMatMul", x, *cores, domain="nnc"))
    trains, x = bench.save(model, "vgg_trains"), Builder(1).normal(1, 3, 224, 224)
    dense = bench.save(
        vgg16(lambda b, x, cores: b.op("Gemm", x, dense_matrix(cores), transB=1))[0], "vgg"
    )
    peer = bench.onnxruntime(dense, x, 1000)
    ours, ours_dense = (bench.compile(path, x, peer.output) for path in (trains, dense))
    yield from bench.race(
        "VGG-16, rank 4", cores, ours, onnxruntime=peer, **{"nnc dense": ours_dense}
    )


PARTS = {"huge": huge, "recovered": recovered, "vgg": vgg}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", metavar="PART", nargs="*", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--nnc", default="build/nnc", help="the compiler")
    parser.add_argument("--flag", action="append", default=[], help="for nnc, as --flag=-Os")
    parser.add_argument("--seconds", type=float, default=3, help="of timing for each row")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown part '{min(unknown)}'")
    rows = [["Layer", "Parameters in cores", "nnc, µs", "Dense in", "µs", "Ratio"]]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args, Path(scratch))
        for part in args.parts or PARTS:
            rows += PARTS[part](bench)
    print(f"\nProcessor: {processor_name()}")
    print_table(rows)


if __name__ == "__main__":
    main()
