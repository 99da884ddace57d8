#!/usr/bin/env python3
"""Write two huge layers as tensor trains with seeded cores, in nnc's short JSON form.

They are those of Yiming Gan's thesis "Hardware Acceleration for Tensorized Neural Network":
3072x262144 and 262144x4096, each in six cores. As matrices they would take 3.2 and 4.3 GB.
"""

from __future__ import annotations

import argparse
import json
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# The input modes, then the output modes.
LAYERS = {"widen": ([4, 4, 4, 4, 4, 3], [8] * 6), "narrow": ([8] * 6, [4] * 6)}


def model(name: str, inputs: Sequence[int], outputs: Sequence[int], rank: int) -> dict[str, Any]:
    generator = random.Random(name)
    ranks = [1, *[rank] * (len(inputs) - 1), 1]
    cores = []
    for k, shape in enumerate(zip(ranks, inputs, outputs, ranks[1:], strict=False)):
        deviation = (shape[0] * shape[1]) ** -0.5  # keeps the signal's size from core to core
        data = [round(generator.gauss(0, deviation), 5) for _ in range(math.prod(shape))]
        cores.append({"name": f"core{k}", "shape": shape, "data": data})
    operands = ["input", *(core["name"] for core in cores)]
    return {
        "name": name,
        "inputs": [{"name": "input", "shape": [1, math.prod(inputs)]}],
        "outputs": ["output"],
        "initializers": cores,
        "nodes": [
            {
                "name": name,
                "op": "TTMatMul",
                "domain": "nnc",
                "inputs": operands,
                "outputs": ["output"],
            }
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets widen.json and narrow.json")
    parser.add_argument("--rank", type=int, default=3, help="default: %(default)s")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, (inputs, outputs) in LAYERS.items():
        layer = model(name, inputs, outputs, args.rank)
        (args.folder / f"{name}.json").write_text(json.dumps(layer))
        parameters = sum(len(core["data"]) for core in layer["initializers"])
        print(f"{name}: {math.prod(inputs)}x{math.prod(outputs)} in {parameters} parameters")


if __name__ == "__main__":
    main()
