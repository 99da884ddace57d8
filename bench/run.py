#!/usr/bin/env python3
"""Check nnc's outputs, then time it beside other runtimes: one thread, batch 1, taking turns.

Each NETWORK is as for models.py. Tables are printed as Markdown.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import arm
import models
import runtimes
from limit import least_time
from machine import Machine, processor_name
from models import error_of, require_close
from runtimes import Case, Runner
from tables import print_table

OTHER_SIZES = [
    "bnn-cifar10,width=0.75,size=48",
    "bnn-cifar10,width=0.4",
    "bnn-mlp,width=0.37",
    "resnet18,width=0.75,size=160",
    "mobilenetv2,width=1.4,size=192",
]
# The networks whose ARMv7 instructions are counted. QEMU's log of a large one takes minutes.
COUNTED = ("bnn-cifar10", "bnn-mlp", "cnv-w2a2", "lenet5")
# The networks that are also timed on two threads.
THREADED = ("bnn-cifar10", "resnet18", "mobilenetv2")
# Long enough that refilling the caches after another runtime's turn does not count.
TURN_SECONDS = 0.03
MIN_TURNS = 7


@dataclass
class Result:
    name: str
    report: dict[str, Any]  # nnc's own
    file_bytes: int
    object_bytes: int
    compile_seconds: float
    compile_bytes: int
    seconds: dict[str, float] = field(default_factory=dict)  # by runtime
    limit: str = ""
    instructions: int = 0
    two_threads: float = 0  # their speed over one's


def measure_compiler(name: str, command: Sequence[str], folder: Path) -> Result:
    """Through GNU time, since a child of ours would start with our own peak of memory."""
    code, report, memory = folder / "net.o", folder / "report.json", folder / "memory.txt"
    start = time.perf_counter()
    subprocess.run(
        ["time", "-f%M", f"-o{memory}", *command, "-o", code, f"--report={report}"],
        check=True,
        capture_output=True,
    )
    seconds = time.perf_counter() - start
    sizes = (folder / "model.onnx").stat().st_size, code.stat().st_size
    return Result(
        name, json.loads(report.read_text()), *sizes, seconds, 1024 * int(memory.read_text())
    )


def take_turns(runners: dict[str, Runner], seconds: float) -> dict[str, float]:
    """The median time of a call. Taking turns exposes all to the same changes of clock speed."""
    calls = dict.fromkeys(runners, 1)
    for name, runner in runners.items():
        while calls[name] * runner.seconds_per_call(calls[name]) < TURN_SECONDS:
            calls[name] *= 2
    times: dict[str, list[float]] = {name: [] for name in runners}
    deadline = time.perf_counter() + seconds
    while len(times["nnc"]) < MIN_TURNS or time.perf_counter() < deadline:
        for name, runner in runners.items():
            runner.seconds_per_call(1)
            times[name].append(runner.seconds_per_call(calls[name]))
    return {name: statistics.median(each) for name, each in times.items()}


def load_peers(name: str, case: Case, peers: Sequence[str]) -> dict[str, Runner]:
    network, _ = models.parse(name)
    tolerance = network.peer_tolerance or network.tolerance
    runners = {}
    for peer in peers:
        try:
            runner = runtimes.PEERS[peer](case)
        except runtimes.Unavailable as cause:
            print(f"{name}: without {peer}: {cause}", file=sys.stderr)
            continue
        if (error := error_of(runner.output, case.expected)) <= tolerance:
            runners[peer] = runner
        else:
            print(f"{name}: without {peer}: its output differs by {error:.2g}", file=sys.stderr)
            runner.close()
    return runners


def load_compiled(name: str, case: Case, command: Sequence[str], library: Path) -> Runner:
    subprocess.run([*command, "-o", library], check=True, capture_output=True)
    runner = runtimes.load_nnc(case, library.resolve())
    require_close(name, runner.output, case.expected)
    return runner


def measure(name: str, args: argparse.Namespace, machine: Machine, scratch: Path) -> Result:
    folder = (args.models or scratch) / name.replace(",", "_").replace("=", "")
    if not (folder / "test_data_set_0/output_0.pb").exists():
        models.write_case(name, folder)
    x, expected = models.read_case(folder)
    case = Case(machine, models.standard_model(folder), x, expected)

    command = [args.nnc, str(folder / "model.onnx"), "--name=net", *args.flag]
    result = measure_compiler(name, command, folder)
    runners = {"nnc": load_compiled(name, case, command, folder / "net.so")}
    if name in THREADED:
        two = load_compiled(name, case, [*command, "--threads=2"], folder / "threaded.so")
        times = take_turns(runners | {"two": two}, args.seconds)
        result.two_threads = times["nnc"] / times["two"]

    runners |= load_peers(name, case, args.peers)
    result.seconds = take_turns(runners, args.seconds)
    least, cause = least_time(machine, result.report)
    result.limit = f"{least / result.seconds['nnc']:.0%} {cause}"
    for runner in runners.values():
        runner.close()
    if args.armv7 and name in COUNTED:
        result.instructions, y = arm.count_instructions(command, "armv7-neon", folder, x, expected)
        require_close(name, y, expected)
    return result


def print_speeds(results: Sequence[Result], peers: Sequence[str]) -> None:
    rows = [["Network", "nnc, µs", *(f"{peer}, µs (ratio)" for peer in peers), "Share of limit"]]
    for r in results:
        ours = r.seconds["nnc"]
        times = (r.seconds.get(peer) for peer in peers)
        ratios = (f"{1e6 * t:,.1f} ({t / ours:.2f}x)" if t else "-" for t in times)
        rows.append([r.name, f"{1e6 * ours:,.1f}", *ratios, r.limit])
    print_table(rows)
    print("\nA ratio above 1 is nnc's win.")
    print("The limit is the least time for nnc's kernels, shown with what takes most of it.")

    by_name = {r.name: r for r in results}
    for r in results:
        if r.two_threads:
            print(f"{r.name} on two threads: {r.two_threads:.2f}x as fast as on one")
        if in_float := by_name.get(
            models.parse(r.name)[0].in_float + r.name[len(r.name.split(",")[0]) :]
        ):
            ratios = (f"{t / r.seconds['nnc']:.2f}x in {k}" for k, t in in_float.seconds.items())
            print(f"{r.name} against {in_float.name}: {', '.join(ratios)}")


def print_sizes(results: Sequence[Result]) -> None:
    headings = "Model, kB", "Object, kB", "Workspace, kB", "Compile, s", "Compiler's peak, MB"
    rows = [["Network", *headings, "ARMv7 instructions, emulated"]]
    for r in results:
        sizes = (
            f"{n / 1e3:,.1f}" for n in (r.file_bytes, r.object_bytes, r.report["workspace_bytes"])
        )
        costs = f"{r.compile_seconds:.2f}", f"{r.compile_bytes / 1e6:.0f}"
        rows.append([r.name, *sizes, *costs, f"{r.instructions:,}" if r.instructions else "-"])
    print_table(rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", metavar="NETWORK", nargs="*", help="default: all")
    parser.add_argument("--nnc", default="build/nnc", help="the compiler")
    parser.add_argument("--flag", action="append", default=[], help="for nnc, as --flag=-Os")
    parser.add_argument("--march", default="native", help="for the peak rates; match nnc's target")
    parser.add_argument("--peers", default=",".join(runtimes.PEERS), help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=3, help="of timing for each network")
    parser.add_argument("--models", type=Path, help="a folder that keeps models between runs")
    parser.add_argument("--no-armv7", dest="armv7", action="store_false", help="count nothing")
    args = parser.parse_args()
    args.networks = list(dict.fromkeys(args.networks or [*models.NETWORKS, *OTHER_SIZES]))
    args.peers = [peer for peer in args.peers.split(",") if peer]
    if unknown := set(args.peers) - set(runtimes.PEERS):
        parser.error(f"unknown peer '{min(unknown)}'")
    try:
        for name in args.networks:
            models.parse(name)
    except ValueError as error:
        parser.error(str(error))
    return args


def main() -> int:
    args = parse_arguments()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        machine = Machine(Path(scratch), args.march)
        for name in args.networks:
            try:
                results.append(measure(name, args, machine, Path(scratch)))
                print(f"{name}: checked and timed", file=sys.stderr)
            except subprocess.CalledProcessError as error:
                print(f"{name}: FAILED: {(error.stderr or b'').decode() or error}", file=sys.stderr)
            except (OSError, RuntimeError, ValueError) as error:
                print(f"{name}: FAILED: {error}", file=sys.stderr)

    peaks = ", ".join(f"{kind} {rate / 1e9:.0f}" for kind, rate in machine.peaks.items())
    print(f"\nProcessor: {processor_name()}")
    print(f"Measured peaks, in billion lanes a second: {peaks}")
    print(f"Peers: {', '.join(f'{peer} {runtimes.version_of(peer)}' for peer in args.peers)}")
    if results:
        print(f"nnc: {' '.join([results[0].report['target'], *args.flag])}")
        print_speeds(results, args.peers)
        print_sizes(results)
    return int(len(results) < len(args.networks))


if __name__ == "__main__":
    sys.exit(main())
