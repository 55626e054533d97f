"""Compiles and simulates seeded random graphs over all ops, precisions and tile counts, against the reference.

python benchmarks/random_graphs.py [COUNT [FIRST_SEED]]
"""

import json
import runpy
import sys
import time
from pathlib import Path
from typing import Any

check_on_tiles = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "random_graphs.py"))["check_on_tiles"]


def measure(count: int = 2000, first: int = 0) -> dict[str, Any]:
    start, failures = time.process_time(), {}
    for seed in range(first, first + count):
        try:
            check_on_tiles(seed)
        except Exception as error:
            failures[seed] = f"{type(error).__name__}: {error}"[:300]
            print(seed, failures[seed], file=sys.stderr)
    return {"graphs": count, "failures": failures, "cpu_seconds": round(time.process_time() - start, 1)}


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:])), indent=2))
