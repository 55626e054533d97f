"""Every built-in contract is true on inputs from empty to large, and useful on the examples."""

import functools

import pytest
from work_survey import excesses, slack, survey

from ipu.frontends.examples import build_example
from ipu.graph import Graph
from ipu_dialects.graph import empty_module
from ipu_passes import registry
from ipu_passes.manager import PassManager
from ipu_passes.manager.passes import ANALYSES
from ipu_passes.pipelines import parse_pipeline
from ipu_target.errors import IpuError

TOWER = {"tokens": 12, "width": 32, "hidden": 48, "heads": 2, "head_dim": 16, "layers": 2}
EXAMPLES = {
    "gemm": ({"m": 128, "k": 128, "n": 128}, {"tiles": 64, "effort": 0}),
    "siglip-mlp": ({"tokens": 64, "width": 128, "hidden": 256}, {"tiles": 64, "effort": 0}),
    "siglip-attention": ({"tokens": 48, "heads": 2, "head_dim": 24}, {"tiles": 32, "effort": 0}),
    "siglip": (TOWER, {"tiles": 8, "effort": 0}),
}


def layers(count):
    """Unequal layers with a norm and a GELU spelt out, so that the rewriting passes have work to do."""
    g = Graph()
    x = g.input("x", (8, 16), "f32")
    for index in range(count):
        centred = x - g.reduce("mean", x, [1], keepdims=True)
        x = centred / g.sqrt(g.reduce("mean", centred * centred, [1], keepdims=True) + 1e-5)
        x = x.transpose().transpose() @ g.seeded(f"w{index}", (x.shape[1], 16 + 2 * index), "f32", seed=index)
        x = 0.5 * x * (1.0 + g.erf(x * 0.7071067811865476))
    g.output("y", x)
    return g


def side_by_side(count):
    g = Graph()
    for index in range(count):
        g.output(f"y{index}", g.input(f"x{index}", (32, 32)) @ g.seeded(f"w{index}", (32, 32), seed=index))
    return g


@functools.cache
def example_runs(name):
    dims, options = EXAMPLES[name]
    return survey(f"example:{name}", dims, **options)


def built_in_passes():
    return [name for name in registry.pass_names() if name not in registry.PLUGIN_PASSES]


@pytest.mark.parametrize("name", EXAMPLES)
def test_on_an_example_every_bound_holds_and_is_within_30_times(name):
    assert excesses(example_runs(name)) == []
    assert {key: ratio for key, ratio in slack(example_runs(name)).items() if ratio > 30} == {}


def test_the_examples_reach_every_pass_and_analysis():
    analyses = {name for name, analysis in ANALYSES.items() if analysis.compute.__module__.startswith("ipu_passes.")}
    assert {*built_in_passes(), *analyses} - {run.name for run in example_runs("siglip")} == set()


@pytest.mark.parametrize(
    ("build", "count", "tiles"), [(layers, 0, 1), (layers, 1, 1472), (layers, 5, 2), (side_by_side, 3, 12)]
)
def test_bounds_hold_as_the_input_grows(build, count, tiles):
    runs = survey(build(count), tiles=tiles, effort=int(build is side_by_side), precision="f16")
    assert runs
    assert excesses(runs) == []


def test_every_pass_has_a_contract_that_holds_on_an_empty_module():
    ran = []
    for name in built_in_passes():
        manager = PassManager(work_limit=10**9, output=lambda _: None)
        try:
            manager.run(empty_module(), parse_pipeline(name))
        except IpuError as error:
            assert manager.ledger.refusal is None, error
        ran += manager.ledger.runs
    assert {run.name for run in ran} >= set(built_in_passes())
    assert excesses(ran) == []


def test_no_built_in_pass_is_served_a_stale_analysis():

    manager = PassManager(check_analyses=True, report=lambda _: None)
    manager.run(build_example("siglip", TOWER).module, parse_pipeline("compile{tiles=4 effort=0}"))
    assert sum(manager.ledger.hits.values()) > 10
