"""What the pass manager adds to a compile, how graph passes scale, and how quickly the commands start. CPU time."""

import contextlib
import json
import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from ipu.frontends.models import load_model
from ipu.graph import Graph
from ipu_passes.manager import PassContext, PassManager, cache, context, manager
from ipu_passes.pipelines import parse_pipeline

ROOT = Path(__file__).parents[1]
BOOKKEEPING = [
    (manager, ("snapshot",)),
    (context, ("take_census",)),
    (cache, ("_state",)),
    (PassManager, ("_learn", "bounds")),
    (PassContext, ("admit",)),
    (cache.AnalysisCache, ("key", "find", "check_request", "current", "after_edit")),
]


class Stopwatch:
    """Adds up the time inside some functions, counting nested calls once."""

    def __init__(self):
        self.seconds, self.depth = 0.0, 0

    def wrap(self, function):
        def timed(*arguments, **named):
            start, self.depth = time.process_time(), self.depth + 1
            try:
                return function(*arguments, **named)
            finally:
                self.depth -= 1
                self.seconds += 0 if self.depth else time.process_time() - start

        return timed


def overhead(name):
    """The share of a compile that goes on the cache, the census and the ledger; and on verifying."""
    model, books, checks = load_model(name), Stopwatch(), Stopwatch()
    with contextlib.ExitStack() as patches:
        for owner, functions in BOOKKEEPING:
            for function in functions:
                patches.enter_context(mock.patch.object(owner, function, books.wrap(getattr(owner, function))))
        patches.enter_context(mock.patch.object(manager, "verify", checks.wrap(manager.verify)))
        start = time.process_time()
        PassManager(model.weights, report=lambda _: None).run(model.module, parse_pipeline("compile"))
        total = time.process_time() - start
    return {"seconds": total, "bookkeeping_share": books.seconds / total, "verify_share": checks.seconds / total}


def graph_pass_seconds(ops):
    """Every eight ops have a duplicate, a dead one and a pair of transposes for the passes to remove."""
    g = Graph()
    x = g.input("x", (8, 8))
    for index in range(ops // 8):
        g.exp(x)
        x = (g.tanh(x) + g.tanh(x)).transpose().transpose() * (1 + index / ops)
    g.output("y", x)
    start = time.process_time()
    PassManager().run(g.module, parse_pipeline("graph-optimise{precision=f32}"))
    return time.process_time() - start


def start_seconds(program, *arguments):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    times = []
    for _ in range(3):
        before = used()
        subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True, capture_output=True)
        times.append(used() - before)
    return min(times)


def contracts(name):
    """How the bounds compare with the real figures on a full-size example."""
    kit = runpy.run_path(str(ROOT / "tests" / "work_survey.py"))
    runs = kit["survey"](f"example:{name}")
    (work, measure), ratio = max(kit["slack"](runs).items(), key=lambda item: item[1])
    return {"over_bound": kit["excesses"](runs), "loosest": f"{work} {measure}", "loosest_ratio": ratio}


def measure() -> dict:
    small, large = (min(graph_pass_seconds(ops) for _ in range(2)) for ops in (1_000, 10_000))
    example = ROOT / "examples" / "siglip-mlp.mlir"
    return {
        "graph_passes": {"seconds_1000_ops": small, "seconds_10000_ops": large, "ratio": large / small},
        "start_seconds": {"ipu --help": start_seconds("ipu", "--help"), "ipu-opt": start_seconds("ipu-opt", example)},
        "overhead": {name: overhead(f"example:{name}") for name in ("siglip-mlp", "siglip")},
        "contracts": {name: contracts(name) for name in ("siglip-mlp", "siglip-attention")},
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
