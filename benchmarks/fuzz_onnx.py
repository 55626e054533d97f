"""Runs the differential fuzzer of ONNX graphs against onnxruntime. Exits 1 if any result is wrong.

python benchmarks/fuzz_onnx.py [COUNT [FIRST_SEED [ONE_IN]]]

One graph in ONE_IN is compiled and simulated. The others go through the graph passes and are evaluated as typed.
"""

import importlib
import json
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any


def measure(count: int = 1000, first: int = 0, one_in: int = 50) -> dict[str, Any]:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    check = importlib.import_module("onnx_fuzz.harness").check
    start, tally, failures = time.process_time(), Counter[str](), []
    for seed in range(first, first + count):
        try:
            wrong = check(seed, tally, simulate=seed % one_in == one_in - 1)
        except Exception as error:
            wrong = f"seed {seed}: {type(error).__name__}: {error}"[:400]
        if wrong:
            failures.append(wrong)
            print(wrong, file=sys.stderr)
    return dict(sorted(tally.items())) | {"wrong": len(failures), "cpu_seconds": round(time.process_time() - start, 1)}


if __name__ == "__main__":
    print(json.dumps(figures := measure(*map(int, sys.argv[1:])), indent=2))
    sys.exit(int(figures["wrong"] > 0))
