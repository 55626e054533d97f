"""The simulator beside what the osmarks/ipu-stack project timed on a C600. Our cycles are simulated.

Our kernels are faster than those that the card ran, so whole programs cannot be compared. Three things still can: the
card's simple loops, rebuilt from their description; its GEMM shapes; and the exchange phases of a pinned MLP.
"""

import json
import runpy
import sys
from itertools import groupby
from pathlib import Path

import ipu

TESTS = Path(__file__).parents[1] / "tests"
BRACKET = 90
"""The card's figures include two samples of its cycle counter."""
UP = "up:grid=4x92x4,result=4x1,orientation=normal,weights=interleaved,reduction=complete"
DOWN = "down:grid=4x24x15,result=15x1,orientation=normal,weights=standard,reduction=complete"
PHASES = {"up operands": 7_048, "up partials": 3_779, "down operands": 31_382, "down partials": 7_991}
"""The horizons of the schedules that the card ran."""


def loops() -> list[dict]:
    sys.path.append(str(TESTS))
    timed = runpy.run_path(str(TESTS / "tile/test_timing.py"))["CARD_LOOPS"]
    return [{"loop": name, "simulated": simulate(), "card": card} for name, (simulate, card) in timed.items()]


def gemms() -> list[dict]:
    """Our kernel has the card's inner loop and less around it, so it bounds the model rather than checks it."""
    kit, rows = runpy.run_path(str(TESTS / "kernels/test_gemm_code.py")), []
    for dtype, interleaved, *shape, card in kit["CARD"]:
        cycles = BRACKET + kit["run"](kit["specialise"](dtype, interleaved, tuple(shape)))
        rows.append({"dtype": dtype, "interleaved": interleaved, "shape": shape, "simulated": cycles, "card": card})
    return rows


def phases() -> list[dict]:
    """Where we take two phases between the same kernels and the card one, ours are added up."""
    package = ipu.compile("example:siglip-mlp", replicate_inputs=True, pin=[UP, DOWN]).package
    steps = [step for step in package.steps if step.kind != "control" and not step.name.startswith("copy")]
    ours = [list(run) for kind, run in groupby(steps, lambda step: step.kind) if kind == "exchange"]
    return [
        {"phase": name, "horizon": sum(x.horizon for x in run), "bound": sum(x.lower_bound for x in run), "card": card}
        for run, (name, card) in zip(ours, PHASES.items(), strict=True)
    ]


def measure() -> dict:
    return {"loops": loops(), "gemms": gemms(), "phases": phases()}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=1))
