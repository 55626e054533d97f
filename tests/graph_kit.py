"""Runs the graph passes, and evaluates a graph with the rounding that its types imply."""

from collections import Counter

import numpy as np

from ipu.checking.comparison import compare
from ipu.frontends.models import load_model
from ipu_dialects import graph
from ipu_passes.graph.quantised import Quantiser
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import named


class AsTyped(Quantiser):
    """Rounds f8 operands, and every f16 value. A result that is too large overflows."""

    def compute(self, op, arrays):
        results = super().compute(op, arrays)
        if not isinstance(op, graph.RepeatOp) and op.results and op.dtype == "f16":
            return [results[0].astype(np.float16).astype(np.float32)]
        return results


def optimised(source, dims=None, inputs=None, **options):
    model = load_model(source, dims, inputs=inputs)
    PassManager(model.weights, check_analyses=True).run(model.module, [named("graph-optimise", **options)])
    return model


def run_as_typed(model, inputs):
    scales = {op: op.scales for op in graph.graph_ops(model.module) if isinstance(op, graph.ProductOp)}
    return AsTyped(model.weights, scales).run(model.module, inputs)


def census(model):
    return Counter(op.name.removeprefix("graph.") for op in graph.graph_ops(model.module))


def assert_matches(outputs, expected, cosine):
    comparison = compare(outputs, expected, cosine, 0.05)
    assert comparison.passed, comparison.failures
