import tracemalloc
from dataclasses import dataclass

import pytest
from manager_kit import chain, make_pass, run, softmaxes
from xdsl.passes import ModulePass

from ipu_dialects.parsing import print_module
from ipu_passes.manager import Analysis, Bounds, Contract, Pass, PassManager, linear
from ipu_passes.manager.ledger import BoundOverflow, MissingContract, UnmodelledOption, WorkExhausted
from ipu_passes.manager.reports import work_report
from ipu_passes.manager.snapshot import take_census

STEP = linear(rows=1, name="step")
size = Analysis("size", lambda op, context: len(context.walk(op)), linear(1), False, ())


def edit_then_step(module, context):
    softmaxes(module)[0].axis = 0
    context.analysis(size, module)
    context.admit(STEP, rows=1000)
    context.visit(900)


def test_the_census_counts_ops_values_and_operands():
    assert take_census(chain(3), 64) == (8, 4, 4, 0, 0, 64)


def test_the_limit_is_exact():
    passes = make_pass(lambda module, context: None), make_pass(edit_then_step, "stepper")
    charged = run(chain(), *passes).ledger.charged
    assert run(chain(), *passes, work_limit=charged).ledger.charged == charged
    with pytest.raises(WorkExhausted, match="pass 'stepper', in 'step': work exhausted"):
        run(chain(), *passes, work_limit=charged - 1)


def test_work_is_refused_before_it_runs():
    with pytest.raises(WorkExhausted, match="pass 'test-pass'"):
        run(chain(), make_pass(lambda module, context: pytest.fail("it ran")), work_limit=1)


def test_a_refused_step_undoes_its_pass_and_closes_the_ledger():
    module, manager = chain(), PassManager(work_limit=500)
    before = print_module(module)
    with pytest.raises(WorkExhausted):
        manager.run(module, [make_pass(edit_then_step)])
    assert print_module(module) == before
    assert not manager.cache.entries
    with pytest.raises(WorkExhausted, match="closed"):
        manager.run(module, [make_pass(lambda module, context: pytest.fail("it ran"))])


def test_a_pass_cannot_swallow_a_refusal():
    def body(module, context):
        with pytest.raises(WorkExhausted):
            context.admit(STEP, rows=1000)

    with pytest.raises(WorkExhausted):
        run(chain(), make_pass(body), work_limit=500)


@pytest.mark.parametrize("bounds", [Bounds(visits=1 << 64), Bounds(workspace=1 << 64), Bounds(1 << 63, 1 << 63)])
def test_a_bound_past_64_bits_is_its_own_error(bounds):
    with pytest.raises(BoundOverflow, match="pass 'huge'"):
        run(chain(), make_pass(None, "huge", contract=Contract(lambda census, step: bounds)))


@dataclass(frozen=True)
class Foreign(ModulePass):
    name = "foreign"

    def apply(self, ctx, op):
        softmaxes(op)[0].axis = 0


def test_a_pass_without_a_contract_runs_with_a_warning():
    module, reported = chain(), []
    run(module, Foreign(), report=reported.append)
    assert softmaxes(module)[0].axis == 0
    assert [(d.severity, d.place) for d in reported] == [("warning", "'foreign'")]


@pytest.mark.parametrize("options", [{"work_limit": 10**9}, {"require_contracts": True}])
def test_a_pass_without_a_contract_is_refused_under_a_limit_or_for_records(options):
    with pytest.raises(MissingContract, match="pass 'foreign'"):
        run(chain(), Foreign(), **options)


def test_records_are_refused_after_a_pass_without_a_contract():
    records = make_pass(lambda module, context: context.require_contracts())
    run(chain(), records)
    with pytest.raises(MissingContract, match="'foreign'"):
        run(chain(), Foreign(), records, report=lambda diagnostic: None)


@dataclass(frozen=True)
class Tunable(Pass):
    name = "tunable"
    contract = Contract(lambda census, step: Bounds(census.ops * step.rounds), models=("rounds",))
    rounds: int = 1
    depth: int = 1

    def run(self, module, context):
        pass


def test_a_contract_reads_the_options_it_models_and_refuses_the_others():
    assert run(chain(), Tunable(rounds=3)).ledger.charged == 24
    with pytest.raises(UnmodelledOption, match=r"pass 'tunable'.*'depth'"):
        run(chain(), Tunable(depth=2))


def test_memory_is_measured_across_nested_analyses():
    kept = []
    hungry = Analysis("hungry", lambda op, context: len(bytearray(1_000_000)), linear(), False, ())

    def body(module, context):
        len(bytearray(3_000_000))
        context.analysis(hungry, module)
        kept.append(bytearray(500_000))

    tracemalloc.start()
    try:
        outer, inner = run(chain(), make_pass(body)).ledger.runs
    finally:
        tracemalloc.stop()
    assert (outer.peak, outer.retained) == pytest.approx((3_000_000, 500_000), rel=0.1)
    assert inner.peak == pytest.approx(1_000_000, rel=0.1)


def test_the_report_has_a_row_for_each_pass_and_analysis():
    def body(module, context):
        for _ in range(3):
            context.analysis(size, module)

    ledger = run(chain(), make_pass(body)).ledger
    header, step, analysis, total = (line.split() for line in work_report(ledger).splitlines())
    assert {"bound", "actual", "seconds", "hits", "misses"} <= set(header)
    assert step[:2] + step[-2:] == ["pass", "test-pass", "2", "1"]
    assert analysis[:5] + analysis[-2:] == ["analysis", "size", "1", "17", "8", "2", "1"]
    assert total == ["total", "charged:", str(int(step[3]) + 17)]
