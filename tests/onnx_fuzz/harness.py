"""Compiles a fuzzed model, and holds every element of every output against onnxruntime's."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

import ipu
from ipu.checking.comparison import Tolerance, compare
from ipu.frontends.models import load_model
from ipu_dialects import graph
from ipu_dialects.settings import resolve
from ipu_passes.graph.rounding import Rounder
from ipu_passes.manager import Pass, PassManager, linear
from ipu_passes.pipelines import named
from onnx_fuzz.builder import Builder
from onnx_fuzz.patterns import PATTERNS

TOLERANCES = {"f32": 1e-4, "f16": 0.02}
"""Of each element's size plus the output's root mean square."""
RECOVERED = {"graph.attention", "graph.gelu", "graph.layer_norm", "graph.rms_norm", "graph.repeat"}
PASSES = [listed.build() for listed in named("graph-optimise").listed(None)]


@dataclass(frozen=True)
class GraphPasses(Pass):
    """The passes of graph-optimise as one, so that the manager verifies the IR once and not twenty times."""

    name = "graph-passes"
    contract = linear(1000)

    def run(self, module, context):
        for step in PASSES:
            step.run(module, context)


def fuzzed(seed):
    """The pattern's name, the model, its inputs and the precision to compile it at."""
    b = Builder(seed)
    pattern = b.pick(*PATTERNS)
    b.output(pattern(b))
    return pattern.__name__, b.model(), b.inputs, b.pick("f32", "f16")


def expected_of(model, inputs):
    """The model goes to onnxruntime as it was written, past our reader too."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    return {value.name: result for value, result in zip(model.graph.output, results, strict=True)}


def difference(outputs, expected, precision):
    """The first element that is wrong, in words, or None."""
    for name, wanted in expected.items():
        got, finite = np.asarray(outputs[name], np.float64), np.abs(wanted[np.isfinite(wanted)]).astype(np.float64)
        if got.shape != wanted.shape:
            return f"{name} has shape {got.shape}, not {wanted.shape}"
        tolerance = TOLERANCES[precision] if wanted.dtype.kind == "f" else 0
        size = np.sqrt(np.mean(finite**2)) if finite.size else 0
        if not (close := np.isclose(got, wanted, tolerance, tolerance * size, equal_nan=True)).all():
            return f"{name}{np.argwhere(~close)[0].tolist()} is {got[~close][0]}, not {wanted[~close][0]}"
    return None


def outputs_of(model, inputs, tally, simulate, **options):
    if simulate:
        return ipu.compile(model, tiles=4, effort=0, **options).simulator.run(inputs).outputs
    loaded = load_model(model)
    PassManager(loaded.weights, report=lambda _: None).run(
        loaded.module, [named("graph-optimise", **options).configure, GraphPasses()]
    )
    tally.update({op.name for op in graph.graph_ops(loaded.module)} & RECOVERED)
    return Rounder(loaded.weights).run(loaded.module, inputs)


def check(seed, tally: Counter, simulate=False):
    """What is wrong with this seed's result, or None. `tally` counts what was tried and recovered.

    Where only the data makes f16 miss, as when terms cancel, the result must match with --calibrate.
    """
    name, model, inputs, precision = fuzzed(seed)
    expected = expected_of(model, inputs)
    tally.update(["graphs", precision, "simulated" if simulate else "evaluated"])
    outputs = outputs_of(model, inputs, tally, simulate, precision=precision)
    wrong = difference(outputs, expected, precision)
    comparison = compare(outputs, expected, *Tolerance.of(resolve().target, precision))
    if not wrong and not comparison.passed:
        return f"seed {seed}, {name} at {precision}: the check fails a right result: {comparison.failures[0]}"
    if wrong and precision == "f16":
        tally[
            "missed in f16, and passed the check" if comparison.passed else "missed in f16, and failed the check"
        ] += 1
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder) / "inputs.npz", **inputs)
            outputs = outputs_of(model, inputs, Counter(), simulate, precision=precision, calibrate=str(path))
        wrong = difference(outputs, expected, precision)
    return wrong and f"seed {seed}, {name} at {precision}: {wrong}"
