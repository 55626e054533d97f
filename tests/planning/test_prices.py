"""The cost package: its formulas follow the kernels' laws, and every estimator reads the same corrections."""

import importlib
import json
import re
import sys

import numpy as np
import pytest
from graph_kit import assert_matches
from manager_kit import make_pass

import ipu
from ipu.frontends.examples import build_example
from ipu_device.kernels import Cost
from ipu_dialects import low
from ipu_dialects.graph.inputs import seeded_inputs
from ipu_passes.cost import calls, laws, products
from ipu_passes.cost.prices import Prices
from ipu_passes.cost.products import Limits, product_cycles
from ipu_passes.cost.work import list_work, sequence_cycles
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import named
from ipu_target.cost_model import CostModel

SIZES = {"m": 64, "k": 128, "n": 64}


def formula_cycles(capsys):
    return int(re.search(r"plan: about ([\d,]+)", capsys.readouterr().out)[1].replace(",", ""))


@pytest.fixture
def cannon(scratch_registries):
    sys.modules.pop("cannon", None)
    importlib.import_module("cannon")


@pytest.mark.parametrize(("size", "tiles"), [(64, 16), (256, 16)])
def test_a_gemm_of_many_shifts_is_priced_near_its_cycles(cannon, capsys, size, tiles):
    g = build_example("gemm", dict.fromkeys("mkn", size))
    exe = ipu.compile(g, tiles=tiles, pin=["gemm:lowering=cannon"], explain=True, effort=0)
    assert formula_cycles(capsys) == pytest.approx(exe.figures["cycles"], rel=0.15)
    inputs = seeded_inputs(g.module)
    assert_matches(exe.run(inputs).outputs, g.evaluate(**inputs), 0.9999)


def test_explain_lists_the_best_plan_of_a_rival_lowering(cannon, capsys):
    ipu.compile("example:gemm", dims=dict.fromkeys("mkn", 64), tiles=16, explain=True)
    assert re.search(r"not lowering=cannon,side=4: .*more cycles", capsys.readouterr().out)


def test_a_law_is_exact_between_and_beyond_its_corners():
    def cycles(a, b):
        return 7 + 3 * a + 5 * a * b

    sizes = np.array([1, 9, 500]), np.array([40, 2, 3])
    np.testing.assert_allclose(laws.through_corners(cycles, (4, 12), (1, 3))(*sizes), cycles(*sizes), rtol=1e-5)


def test_screening_follows_a_changed_kernel_law(monkeypatch):
    def screened():
        for memo in (calls.price_call, laws.gemm_law, products.rank_grids):
            memo.cache_clear()
        return product_cycles(24, 32, 32, Limits(1, 1 << 18, Prices()))

    before, cycles_of = screened(), calls.cycles_of
    with monkeypatch.context() as patch:
        patch.setattr(calls, "cycles_of", lambda spec, used: Cost(cycles_of(spec, used).cycles + 5000))
        after = screened()
    assert after - screened() == pytest.approx(5000) == after - before


def test_a_calibrated_phase_cost_reaches_screening():
    dear = Prices(CostModel(phase_cycles=100_000))
    grids = [
        products.rank_grids(products.Product("f16", (), 4, 4096, 16), Limits(16, 1 << 18, p), 16)
        for p in (Prices(), dear)
    ]
    assert grids[0][0].plane[2] > 1
    assert grids[1][0].plane[2] == 1


def test_corrections_reach_the_beam_and_the_passes_that_reorder(tmp_path, capsys):
    def estimates(**options):
        module, found = build_example("gemm", SIZES).module, []

        def rough(module, context):
            found.append(sequence_cycles(list_work(low.main_function(module).body.block, context), context))

        pin = ["gemm:grid=1x1x4,result=4x1,reduction=complete,orientation=normal"]
        steps = [
            named("graph-to-mid", tiles=4, pin=pin, explain=True, **options),
            named("mid-to-low"),
            make_pass(rough),
        ]
        PassManager().run(module, steps)
        return np.array([formula_cycles(capsys), found[0]])

    def corrected(**fields):
        (path := tmp_path / "costs.json").write_text(json.dumps({"version": 1, **fields}))
        return estimates(cost_model=str(path))

    plain = estimates()
    assert list(corrected(phase_cycles=1260) - plain) == [1000, 1000]
    beam, reordering = corrected(kernels={"gemm": 2}) - plain
    assert beam == reordering > 500
