"""What a profile adds to a simulation, and the size and cost of its report. Times are CPU seconds.

python benchmarks/profiling.py [MODEL | M.ipuexe]
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipu
from ipu.report import write_report
from ipu_target.profile import read_profile, write_profile


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def measure(model: str = "example:siglip-mlp") -> dict[str, Any]:
    simulator = (ipu.load(model) if model.endswith(".ipuexe") else ipu.compile(model)).simulator
    inputs = simulator.random_inputs()
    simulator.run(inputs)  # Decoded rows are cached, which would favour whichever run came second.
    _, plain = _timed(lambda: simulator.run(inputs))
    run, recording = _timed(lambda: simulator.run(inputs, profile=True))
    profile, assembling = _timed(lambda: run.profile)
    with tempfile.TemporaryDirectory() as folder:
        path, page = Path(folder, "run.ipuprofile"), Path(folder, "run.html")
        _, writing = _timed(lambda: write_profile(profile, path))
        stored, reading = _timed(lambda: read_profile(path))
        _, rendering = _timed(lambda: write_report(stored, page))
        return {
            "model": model,
            "simulated_cycles": run.cycles,
            "profile_cycles": stored.cycles,
            "samples": len(stored.samples),
            "simulate_seconds": plain,
            "profiled_seconds": recording + assembling + writing,
            "profiling_overhead": (recording + assembling + writing) / plain - 1,
            "profile_bytes": path.stat().st_size,
            "read_seconds": reading,
            "report_seconds": rendering,
            "report_bytes": page.stat().st_size,
        }


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:2]), indent=2))
