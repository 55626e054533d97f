"""Measures the figures of docs/figures.md, and prints them as JSON. Cycles are simulated.

python benchmarks/figures.py                 everything: about three hours. It downloads models, and needs torch
python benchmarks/figures.py runs fidelity   only these sections
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ipu.frontends.models import load_model
from ipu_dialects import graph
from ipu_dialects.graph.inputs import seeded_inputs

IPU = str(Path(sys.executable).with_name("ipu"))
MLP, ATTENTION, TOWER = "example:siglip-mlp", "example:siglip-attention", "example:siglip"
RUNS = {
    "MLP, f16, replicated input": f"{MLP} --replicate-inputs",
    "MLP, f16": MLP,
    "MLP, f8, replicated input": f"{MLP} --replicate-inputs --precision f8",
    "attention, f16, replicated input": f"{ATTENTION} --replicate-inputs",
    "1 layer, f8": f"{TOWER} --dim layers=1",
    "27 layers, f8": TOWER,
    "27 layers, f8, batch 2": f"{TOWER} --dim batch=2",
}
OTHER_SIZES = {
    "attention, 6144 tokens": f"{ATTENTION} --dim tokens=6144",
    "2 layers, f8": f"{TOWER} --dim layers=2",
    "2 layers, 577 tokens": f"{TOWER} --dim layers=2 --dim tokens=577",
    "12 layers, 197 tokens, width 768": f"{TOWER} --dim layers=12 --dim tokens=197 --dim width=768 --dim heads=12 "
    "--dim head_dim=64 --dim hidden=3072",
}
OTHER_BENCHMARKS = (
    "fidelity",
    "planner",
    "exchange",
    "backend",
    "manager",
    "graph_passes",
    "profiling",
    "simulator",
    "models",
    "transformers_speed",
    "convolution",
    "generate",
    "random_graphs",
    "fuzz_onnx",
    "downloads",
)


def command(*arguments: str) -> dict:
    """The JSON of an `ipu` command, with the peak memory of its process."""
    process = subprocess.Popen([IPU, *arguments, "--json"], stdout=subprocess.PIPE)
    assert process.stdout
    text = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    figures = json.loads(text or "{}")
    if "host_seconds" in figures:
        figures["cycles_with_host"] = figures["cycles"] + round(figures["host_seconds"] * figures["clock_hz"])
    return {**figures, "passed": status == 0, "peak_gb": usage.ru_maxrss / 1e6}


def reference_seconds(arguments: list[str]) -> float:
    """The f32 numpy evaluation, without the time to make its weights."""
    dims = {name: int(size) for name, _, size in (a.partition("=") for a in arguments) if size}
    model = load_model(arguments[0], dims)

    class Timed(graph.Evaluator):
        seconds = 0.0

        def compute(self, op, arrays):
            start = time.perf_counter()
            results = super().compute(op, arrays)
            self.seconds += (time.perf_counter() - start) * (not isinstance(op, graph.ParameterOp | graph.RepeatOp))
            return results

    evaluator = Timed(model.weights)
    evaluator.run(model.module, seeded_inputs(model.module))
    return evaluator.seconds


def runs() -> dict:
    rows = {}
    for name, text in RUNS.items():
        arguments = text.split()
        rows[name] = command("run", *arguments, "--check") | {"reference_seconds": reference_seconds(arguments)}
        rows[name]["conservative_cycles"] = command("compile", *arguments, "--conservative-exchange").get("cycles")
        print(name, json.dumps(rows[name]), file=sys.stderr)
    return rows


def other_sizes() -> dict:
    return {name: command("run", *text.split(), "--check") for name, text in OTHER_SIZES.items()}


def layer_split() -> dict:
    """Where the mean tile spends the second of the 27 layers."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "p.ipuprofile")
        tiles = command("run", TOWER, "--profile", path)["tiles"]
        groups = command("profile", "query", path, "--iteration", "1", "--group", "kind,kernel")["rows"]
    split = dict.fromkeys(("gemm", "other kernels", "exchange", "waiting"), 0)
    for group in groups:
        computing = "gemm" if group["kernel"].startswith("gemm") else "other kernels"
        kind = {"compute": computing, "exchange": "exchange"}.get(group["kind"], "waiting")
        split[kind] += round(group["tile_cycles"] / tiles)
    return split


def measure(sections: list[str]) -> dict:
    own = {function.__name__: function for function in (runs, other_sizes, layer_split)}
    return {name: own[name]() if name in own else importlib.import_module(name).measure() for name in sections}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:] or ["runs", "other_sizes", "layer_split", *OTHER_BENCHMARKS]), indent=1))
