"""How fast the code engine simulates, against the f32 numpy reference on the same cores. It prints JSON.

python benchmarks/simulator.py          the MLP, and what a first run spends compiling loops
python benchmarks/simulator.py tower    the 27 layers too, which takes minutes
"""

import json
import os
import resource
import sys
import tempfile
import time
from unittest import mock

from figures import MLP, TOWER, command, reference_seconds

import ipu

MLP_RATIO, TOWER_RATIO, TOWER_GB, COMPILE_SECONDS = 60, 25, 8, 45


def against_numpy(model: str, target: float, **options: bool) -> dict:
    exe = ipu.compile(model, **options)
    start = time.perf_counter()
    inputs, busy = exe.simulator.random_inputs(), time.process_time()
    run = exe.simulator.run(inputs)
    seconds, busy = time.perf_counter() - start, time.process_time() - busy
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    reference = reference_seconds([model])
    return {
        "groups": run.groups,
        "estimated_share": run.estimated_share,
        "simulate_seconds": seconds,
        "cpu_ns_per_group": 1e9 * busy / run.groups,
        "reference_seconds": reference,
        "ratio": seconds / reference,
        "target_ratio": target,
        "peak_gb": peak_gb,
    }


def small_run_seconds() -> float:
    before = os.times().children_user
    assert command("run", MLP, "--tiles=16", "--dim=tokens=32", "--dim=width=64", "--dim=hidden=64")["passed"]
    return os.times().children_user - before


def first_run() -> dict:
    """The CPU seconds that a small run takes with an empty cache, beyond those that it takes the second time."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, XDG_CACHE_HOME=cache):
        cold, warm = small_run_seconds(), small_run_seconds()
    return {"compiling_loops_seconds": cold - warm, "target_seconds": COMPILE_SECONDS}


def measure(tower: bool = True) -> dict:
    ipu.compile("example:gemm", dims=dict.fromkeys("mkn", 64), tiles=16).run(x=[[0.0] * 64] * 64)  # Loads the loops.
    figures = {"first run": first_run(), "MLP": against_numpy(MLP, MLP_RATIO, replicate_inputs=True)}
    if tower:
        figures["27 layers"] = against_numpy(TOWER, TOWER_RATIO) | {"target_gb": TOWER_GB}
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(tower="tower" in sys.argv[1:]), indent=2))
