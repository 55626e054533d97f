"""What the planner leaves out to save time."""

from dataclasses import replace

import pytest

import ipu
from ipu.api import build
from ipu.frontends.models import load_model
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import named
from ipu_passes.planning import finalists
from ipu_passes.planning.program import label_of
from ipu_passes.planning.search import Search
from ipu_passes.target.emit import emit
from ipu_target.memory_map import OutOfMemoryError
from ipu_target.package import encode_package

GEMM, BUDGET = {"m": 384, "k": 1024, "n": 384}, 240_000


@pytest.fixture
def built(monkeypatch):
    """The plans that were given a trial."""
    states, usual = [], finalists.Contest._build
    monkeypatch.setattr(finalists.Contest, "_build", lambda self, state: states.append(state) or usual(self, state))
    return states


def with_trials(**options):
    model = load_model("example:gemm", GEMM)
    PassManager().run(model.module, [named("compile", tiles=16, effort=0, **options)])
    return encode_package(emit(model.module))


def hopefully(**options):
    model = load_model("example:gemm", GEMM)
    return encode_package(build(model, {"tiles": 16, "effort": 0, **options}, PassManager(), 0.0).package)


def test_a_lone_plan_with_room_gets_no_trial(built):
    package = hopefully()
    assert not built
    assert package == with_trials()
    assert len(built) == 1


def test_a_plan_that_is_to_be_saved_is_tried_first(built, tmp_path):
    hopefully(save_plan=str(tmp_path / "plan.json"))
    assert len(built) == 1


def test_a_plan_that_only_seemed_to_fit_is_replaced(built, monkeypatch):
    first_goal = finalists.first_goal
    # The first search is told of more room than there is, and its plan is trusted whatever it needs.
    monkeypatch.setattr(finalists, "first_goal", lambda *given: replace(first_goal(*given), capacity=1 << 20))
    monkeypatch.setattr(finalists, "ROOMY", 100)
    package = hopefully(memory_budget=BUDGET)
    assert len(built) > 1
    assert package == with_trials(memory_budget=BUDGET)
    with pytest.raises(OutOfMemoryError):
        hopefully(memory_budget=BUDGET // 2)


def cycles_and_tail(monkeypatch):
    tails, usual = [], Search.run
    monkeypatch.setattr(finalists, "LONG_PROGRAM", 0)
    monkeypatch.setattr(Search, "run", lambda self: tails.append(set(map(label_of, self.tail))) or usual(self))
    dims = {"tokens": 64, "width": 32, "heads": 2, "head_dim": 16, "hidden": 48, "layers": 12}
    return ipu.compile("example:siglip", dims=dims, tiles=8).figures["cycles"], tails[0]


def test_a_head_after_many_layers_is_searched_narrowly_at_little_cost(monkeypatch):
    hurried, tail = cycles_and_tail(monkeypatch)
    assert {"head.attention", "head.down"} <= tail
    assert "down" not in tail
    monkeypatch.setattr("ipu_passes.planning.search.TAIL_SHARE", 0)
    careful, tail = cycles_and_tail(monkeypatch)
    assert "head.down" not in tail
    assert hurried <= 1.01 * careful
