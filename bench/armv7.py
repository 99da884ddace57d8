"""Counts the instructions that ARMv7 code executes for one input, under QEMU."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from builder import Array

DRIVER = Path(__file__).parent.parent / "runtime/driver.c"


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
    compile_command: Sequence[str], folder: Path, x: Array, like: Array
) -> tuple[int, Array]:
    """Also returns the output, which has the type and shape of `like`."""
    code, program, tensors = folder / "armv7.o", folder / "armv7", folder / "armv7.tensors"
    subprocess.run(
        [*compile_command, "--target=armv7-neon", "-o", code], check=True, capture_output=True
    )
    subprocess.run(
        ["arm-linux-gnueabihf-gcc", "-static", DRIVER, code, "-lm", "-o", program], check=True
    )
    x.tofile(tensors)
    emulator = ["qemu-arm", "-cpu", "cortex-a9", "-d", "in_asm,exec,nochain"]
    command = [*emulator, str(program), str(tensors), "1", str(x.nbytes), str(like.nbytes)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as qemu:
        count = count_in_log(qemu.stderr or ())
    if qemu.returncode:
        raise subprocess.CalledProcessError(qemu.returncode, command)
    return count, np.fromfile(tensors, like.dtype).reshape(like.shape)
