#!/usr/bin/env python3
"""Count the instructions that ARM code executes for one input, under QEMU, and check its output.

Each NETWORK is as for models.py.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import models
import numpy as np
from builder import Array
from tables import print_table

DRIVER = Path(__file__).parent.parent / "runtime/driver.c"


@dataclass(frozen=True)
class Processor:
    flags: str  # for nnc
    compiler: str = "aarch64-linux-gnu-gcc"
    emulator: str = "qemu-aarch64 -cpu max"


PROCESSORS = {
    "armv7-neon": Processor(
        "--target=armv7-neon", "arm-linux-gnueabihf-gcc", "qemu-arm -cpu cortex-a9"
    ),
    "aarch64": Processor("--target=aarch64"),
    "dotprod": Processor("--target=aarch64 --features=+dotprod"),
    "i8mm": Processor("--target=aarch64 --features=+dotprod,+i8mm"),
}


def count_in_log(log: Iterable[str]) -> int:
    """From entering net_invoke() until the return to main().

    QEMU lists a block's instructions when it translates it, and then names the block, by its
    address on the host, each time that it runs.
    """
    lengths: dict[str, int] = {}
    listed = total = 0
    inside = False
    for line in log:
        if line.startswith("0x"):
            listed += 1
        elif line.startswith("Trace"):
            words = line.split()
            if listed:
                lengths[words[2]], listed = listed, 0
            inside = words[-1] != "main" and (inside or words[-1] == "net_invoke")
            total += lengths[words[2]] if inside else 0
    if not total:
        raise RuntimeError("QEMU's log shows no instruction of net_invoke()")
    return total


def count_instructions(
    compile_command: Sequence[str], on: str, folder: Path, x: Array, like: Array
) -> tuple[int, Array]:
    """Also returns the output, which has the type and shape of `like`."""
    processor = PROCESSORS[on]
    code, program, tensors = folder / f"{on}.o", folder / on, folder / f"{on}.tensors"
    subprocess.run(
        [*compile_command, *processor.flags.split(), "-o", code], check=True, capture_output=True
    )
    subprocess.run([processor.compiler, "-static", DRIVER, code, "-lm", "-o", program], check=True)
    x.tofile(tensors)
    emulator = [*processor.emulator.split(), "-d", "in_asm,exec,nochain"]
    command = [*emulator, str(program), str(tensors), "1", str(x.nbytes), str(like.nbytes)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as qemu:
        count = count_in_log(qemu.stderr or ())
    if qemu.returncode:
        raise subprocess.CalledProcessError(qemu.returncode, command)
    return count, np.fromfile(tensors, like.dtype).reshape(like.shape)


def count_network(name: str, nnc: str, processors: Sequence[str], folder: Path) -> list[str]:
    models.write_case(name, folder)
    x, expected = models.read_case(folder)
    command, row = [nnc, str(folder / "model.onnx"), "--name=net"], [name]
    for processor in processors:
        count, y = count_instructions(command, processor, folder, x, expected)
        models.require_close(name, y, expected)
        row.append(f"{count:,}")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", metavar="NETWORK", nargs="+")
    parser.add_argument("--nnc", default="build/nnc", help="the compiler")
    parser.add_argument(
        "--on", action="append", choices=PROCESSORS, help="default: armv7-neon and aarch64"
    )
    args = parser.parse_args()
    processors = args.on or ["armv7-neon", "aarch64"]
    try:
        with tempfile.TemporaryDirectory() as scratch:
            rows = [count_network(n, args.nnc, processors, Path(scratch)) for n in args.networks]
    except subprocess.CalledProcessError as error:
        sys.exit((error.stderr or b"").decode() or str(error))
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(str(error))
    print_table([["Network", *processors], *rows])


if __name__ == "__main__":
    main()
