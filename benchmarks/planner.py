"""The default GEMM plan against a broad pinned sweep, phase packing, and the time to plan and to replay."""

import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ipu
from ipu.frontends.models import load_model
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import named

TILES = 1472


def gemm_shapes(count: int = 30, seed: int = 0) -> list[dict[str, int]]:
    """Tall, wide, deep, one-row and squarish shapes in turn."""
    rng = np.random.default_rng(seed)
    small, middle, large = (32, 400), (300, 1500), (2000, 9000)
    kinds = [(large, small, small), (small, small, large), (small, large, small), ((1, 2), large, middle), [middle] * 3]
    return [
        {name: int(rng.integers(*span)) for name, span in zip("mkn", kinds[i % 5], strict=True)} for i in range(count)
    ]


def cycles(dims: dict[str, int], pins: list[str]) -> float:
    module = load_model("example:gemm", dims).module
    try:
        PassManager().run(module, [named("compile", pin=pins, effort=0 if pins else 1)])
    except ipu.IpuError:
        return math.inf
    return next(iter(module.ops)).attributes["cycles"].value.data


def sweep_pins(dims: dict[str, int]) -> list[str]:
    """Grids that fill the chip as far as they can, chosen without the planner's formulas."""
    pins = set()
    for orientation, (m, n) in [("normal", (dims["m"], dims["n"])), ("swapped", (dims["n"], dims["m"]))]:
        panels, depths = -(-n // 16), -(-dims["k"] // 16)
        for columns in {-(-panels // each) for each in (1, 2, 3, 4, 6, 8, 12, panels)}:
            for inner in {-(-depths // -(-depths // parts)) for parts in (1, 2, 3, 4, 6, 9, 14, 24, 48, 96)}:
                if rows := min(m, TILES // (columns * inner)):
                    # Only those whose kernel alone is not hopeless are worth compiling.
                    kernel = -(-panels // columns) * -(-depths // inner) * (4 * -(-m // rows) + 160)
                    pins.add((kernel + 40 * inner, f"gemm:grid={rows}x{columns}x{inner},orientation={orientation}"))
    return [pin for kernel, pin in sorted(pins) if kernel < 2.5 * min(pins)[0] + 1000][:40]


def against_sweep(dims: dict[str, int]) -> dict:
    default, swept = cycles(dims, []), {pin: cycles(dims, [pin]) for pin in sweep_pins(dims)}
    best = min(swept, key=swept.__getitem__)
    return {
        **dims,
        "default": default,
        "pins": len(swept),
        "best": swept[best],
        "pin": best,
        "excess": default / swept[best] - 1,
    }


def packing() -> dict:
    g = ipu.Graph()
    for index in range(8):
        g.output(f"y{index}", g.input(f"x{index}", (128, 128)) @ g.seeded(f"w{index}", (128, 128), seed=index))
    return {name: ipu.compile(g, pack=pack).figures["cycles"] for name, pack in [("packed", True), ("unpacked", False)]}


def replay() -> dict:
    seconds, packages = {}, set()
    with tempfile.TemporaryDirectory() as folder:
        for name, flag in [("plan_seconds", "--save-plan"), ("replay_seconds", "--plan")]:
            command = [Path(sys.executable).with_name("ipu"), "compile", "example:siglip-mlp", "--replicate-inputs"]
            start = time.perf_counter()
            subprocess.run([*command, flag, "p.json", "-o", "m.ipuexe"], cwd=folder, check=True, capture_output=True)
            seconds[name] = time.perf_counter() - start
            packages.add(Path(folder, "m.ipuexe").read_bytes())
    return {**seconds, "same_bytes": len(packages) == 1}


def measure() -> dict:
    sweep = [against_sweep(dims) for dims in gemm_shapes()]
    return {"worst_excess": max(row["excess"] for row in sweep), "sweep": sweep, "packing": packing(), **replay()}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=1))
