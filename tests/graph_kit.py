"""Runs the graph passes, and evaluates a graph with the rounding that its types imply."""

from collections import Counter

from ipu.checking.comparison import compare
from ipu.frontends.models import load_model
from ipu_dialects import graph
from ipu_passes.graph.rounding import Rounder
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import named


def optimised(source, dims=None, inputs=None, **options):
    model = load_model(source, dims, inputs=inputs)
    PassManager(model.weights, check_analyses=True).run(model.module, [named("graph-optimise", **options)])
    return model


def run_as_typed(model, inputs):
    return Rounder(model.weights).run(model.module, inputs)


def census(model):
    return Counter(op.name.removeprefix("graph.") for op in graph.graph_ops(model.module))


def assert_matches(outputs, expected, cosine):
    comparison = compare(outputs, expected, cosine, 0.05)
    assert comparison.passed, comparison.failures
