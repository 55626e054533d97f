"""Exchange schedules against their lower bounds, and the time and memory that making them takes.

    python benchmarks/exchange.py [FOLDER]

FOLDER holds snapshots (`NAME.json.gz`) and the osmarks/ipu-stack scheduler's results on them (`peer.json`). Without
it only the generated phases are measured. Horizons are simulated cycles; seconds are CPU time, the best of three.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ipu_device.simulator import fabric
from ipu_target.exchange.columns import changes, latest
from ipu_target.exchange.scheduler import schedule, warm_up
from ipu_target.exchange.snapshot import read_snapshot
from ipu_target.exchange.transfers import Transfers
from ipu_target.memory import SRAM_BYTES, SRAM_START
from ipu_target.runs import spread
from ipu_target.topology import TILES

SNAPSHOTS = Path(__file__).resolve().parents[2] / "shared" / "exchange"
LATENCY_ALLOWANCE = 300
ROW, SOURCE, TARGET = 0x50000, 0x60000, 0x80000


def seconds(action: Callable[[], Any]) -> float:
    def once() -> float:
        began = time.process_time()
        action()
        return time.process_time() - began

    return round(min(once() for _ in range(3)), 4)


def figures(transfers: Transfers, bold: bool = True) -> dict[str, Any]:
    result = schedule(transfers, gapless=bold, paired=bold)
    took = seconds(lambda: schedule(transfers, gapless=bold, paired=bold))
    return {name: getattr(result, name) for name in ("horizon", "lower_bound", "max_row_bytes")} | {"seconds": took}


def against_peer(folder: Path) -> dict[str, Any]:
    cases = {}
    for name, peer in json.loads((folder / "peer.json").read_text())["cases"].items():
        ((_, transfers),) = read_snapshot(folder / f"{name}.json.gz")
        cases[name] = {"default": figures(transfers), "conservative": figures(transfers, bold=False), "peer": peer}
    bounds = np.array([case["peer"]["lower_bound"] + LATENCY_ALLOWANCE for case in cases.values()])
    means = {
        who: round(float(np.exp(np.log([case[who]["horizon"] for case in cases.values()] / bounds).mean())), 3)
        for who in ("default", "conservative", "peer")
    }
    return {"cases": cases, "mean_horizon_over_bound_plus_300": means}


def scatter(count: int) -> Transfers:
    """32 to 256 bytes at a time between random tiles, each into a slot of its own."""
    random = np.random.default_rng(0)
    target = np.sort(random.integers(TILES, size=count))
    source = (target + random.integers(1, TILES, size=count)) % TILES
    slot = np.arange(count) - latest(changes(target))
    offset, words = 256 * random.integers(256, size=count), random.choice((8, 16, 32, 64), count)
    transfers = Transfers(source, SOURCE + offset, words, np.arange(count + 1), target, TARGET + 256 * slot)
    return transfers.take(random.permutation(count))


def grid_gathers(rows: int, columns: int, words: int, iterations: int = 1) -> Transfers:
    """Every tile multicasts a piece along its row of a grid, and one with a moving source along its column."""
    grid = np.arange(rows * columns).reshape(rows, columns)
    families = (grid, [SOURCE], TARGET), (grid.T, [SOURCE + 4 * words * (1 + i) for i in range(iterations)], 0xD8000)
    return Transfers.of(
        (sender, addresses, words, [(tile, target + 4 * words * place) for tile in group if tile != sender])
        for groups, addresses, target in families
        for group in groups.tolist()
        for place, sender in enumerate(group)
    )


def fabric_speed(transfers: Transfers) -> dict[str, float]:
    """The simulator's time for one phase: decoded for the first time, decoded again after patching, and delivered."""
    result, memory = schedule(transfers), np.ones((TILES, SRAM_BYTES), np.uint8)
    words, start, tiles = memory.view(np.uint32), (ROW - SRAM_START) // 4, np.flatnonzero(result.row_bytes)
    tile, position = spread(np.diff(result.first))
    words[tile, start + position] = result.words
    fabric.decode(memory, [], ROW, 0, 0).deliver(memory)
    times = []
    for values in result.patches.values.T:
        words[result.patches.tile, start + result.patches.word] = values
        began = time.process_time()
        fabric.decode(memory, tiles, ROW, 0, 0)
        times.append(round(time.process_time() - began, 4))
    delivery = seconds(lambda: fabric.decode(memory, tiles, ROW, 0, 0).deliver(memory))
    gigabytes = 4e-9 * float((transfers.words * transfers.fan_out).sum())
    return {
        "decode_seconds": times[0],
        "patched_seconds": min(times[1:]),
        "gb_per_second": round(gigabytes / delivery, 1),
    }


def measure(folder: Path = SNAPSHOTS) -> dict[str, Any]:
    warm_up()
    small, large = figures(scatter(100_000)), figures(scatter(1_000_000))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    ratio = round(large["seconds"] / small["seconds"], 1)
    gathers = grid_gathers(16, 92, 700, iterations=4)
    return {
        "scaling": {"100000": small, "1000000": large, "time_ratio": ratio, "peak_gb": round(peak / 1e9, 2)},
        "grid_gathers": {"default": figures(gathers), "conservative": figures(gathers, bold=False)},
        "fabric": fabric_speed(gathers),
        "snapshots": against_peer(folder) if (folder / "peer.json").exists() else None,
    }


if __name__ == "__main__":
    print(json.dumps(measure(*map(Path, sys.argv[1:2])), indent=2))
