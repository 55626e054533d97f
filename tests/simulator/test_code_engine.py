"""Packages with machine code, written by hand: the two engines, phases, warnings and errors."""

from dataclasses import replace

import numpy as np
import pytest
from simulator.assembly import CODE, KERNEL, ROUTINES, SQUARE, WIDTH, Assembly, T, X, Y, declare_square, pipeline

from ipu_device import runtime
from ipu_device.kernels import kernels
from ipu_device.simulator import Fault, Simulator
from ipu_device.simulator.tile import machine
from ipu_target import isa
from ipu_target import supervisor as sv
from ipu_target.cost_model import CostModel
from ipu_target.errors import IpuError, UsageError
from ipu_target.package import EXECUTE, DebugRegion, KernelEntry, Segment, Summary

INPUT = np.arange(4 * WIDTH, dtype=np.float32) / 8
# Worker 0 squares all eight lanes, though variant 1 uses only seven.
SQUARING = f"""
.supervisor
kernel: st32 $m2, $m11, $m15, 0
    st32 $m3, $m11, $m15, 1
    setzi $m0, worker
    runall $m0, $m11, 0
    sync 2
    br $m10
.worker
worker: get $m0, $WSR
    brnz $m0, 2f
    ld32 $m2, $m13, $m15, 0
    ld32 $m3, $m13, $m15, 1
    setzi $m4, {WIDTH - 1}
1:  ld32step $a0, $m15, $m3+=, 1
    f32mul $a0, $a0, $a0
    st32step $a0, $m15, $m2+=, 1
    brnzdec $m4, 1b
2:  exitz $m15
"""
ROUTINE_CODE = {
    runtime.WORKER_BARRIER: "setzi $m0, 1f\nrunall $m0, $m15, 0\nsync 2\nbr $m7\n.worker\n1: exitz $m15",
    runtime.COMPLETE: "br $m15",
}


@pytest.fixture(autouse=True)
def square(monkeypatch):
    declare_square(monkeypatch)


def segment(address, source):
    (chunk,) = isa.link([isa.assemble(f".supervisor\nentry:\n{source}", "test")], ["entry"], address, 0).chunks
    return Segment(address, len(chunk.data), chunk.data, EXECUTE)


def with_code(program, source=SQUARING, has_code=True, **fields):
    """A version 2 package. Its first step begins with the instruction that sets the stack pointer."""
    package = program.package(format_version=2, **fields)
    package.steps[0].starts[:] = CODE
    package.kernels = [KernelEntry(KERNEL, SQUARE.symbol, SQUARE.to_json(), has_code)]
    package.debug_regions.append(DebugRegion("kernels", KERNEL, 0x1000))
    code = [segment(KERNEL, source), *(segment(ROUTINES[each], text) for each, text in ROUTINE_CODE.items())]
    for image in package.tiles:
        image.segments[:1] = code
    return package


def one_call(variant=0, **options):
    program = Assembly(1)
    program.square("square", Y, X, {0: variant})
    return with_code(program, **options)


def test_code_needs_no_declaration_and_no_law():
    package = with_code(pipeline())
    del kernels()[SQUARE.kernel]
    run = Simulator(package).run({"x": INPUT})
    np.testing.assert_array_equal(run.outputs["y"].reshape(4, WIDTH)[:2], INPUT.reshape(4, WIDTH)[[1, 0]] ** 4)
    assert (run.engine, run.estimated_share) == ("code", 0)
    with pytest.raises(IpuError, match="not loaded"):
        Simulator(package, "models")


def test_the_instructions_decide_the_answer_and_the_cycles():
    run = Simulator(one_call(source=SQUARING.replace("f32mul", "f32add"))).run({"x": INPUT[:WIDTH]})
    np.testing.assert_array_equal(run.outputs["y"], 2 * INPUT[:WIDTH])
    assert run.instructions == 5 + 6 + 2 + 1 + (6 + 4 * WIDTH) + 5 * 3
    slower = Simulator(one_call(source=SQUARING.replace("f32mul", "f32div"))).run({"x": 1 + INPUT[:WIDTH]})
    assert slower.cycles - run.cycles == WIDTH * 2 * 6


def test_a_phase_costs_260_cycles_with_its_instructions():
    program = Assembly(2)
    program.exchange("first", [(0, X, WIDTH, [(1, T)])])
    once = Simulator(with_code(program)).run({"x": INPUT[: 2 * WIDTH]})
    program.exchange("second", [(0, X, WIDTH, [(1, T)])])
    twice = Simulator(with_code(program)).run({"x": INPUT[: 2 * WIDTH]})
    assert twice.cycles - once.cycles == once.exchange_cycles == 260 + program.horizons[0].max()


def test_work_cannot_hide_in_a_phase():
    def cycles(wait):
        program = Assembly(1)
        program.step("exchange", "", lambda tile: [sv.put(sv.INCOMING_BASE, sv.ZERO), sv.delay(wait), sv.sync(3)])
        return Simulator(with_code(program, inputs=[])).run({}).cycles

    assert cycles(10) == cycles(50)
    assert cycles(5000) - cycles(1000) == 4000


@pytest.mark.parametrize(("engine", "has_code", "share"), [("code", False, 1), ("models", True, 0)])
def test_a_model_takes_the_cycles_that_the_package_predicts(engine, has_code, share):
    def run(predicted):
        package = one_call(source="trap 2\nbr $m10", has_code=has_code)
        package.steps[0].cycles = np.array([predicted])
        return Simulator(package, engine).run({"x": INPUT[:WIDTH]})

    quick, slow = run(500), run(700)
    np.testing.assert_array_equal(quick.outputs["y"], INPUT[:WIDTH] ** 2)
    assert (slow.cycles - quick.cycles, quick.estimated_share) == (200, share * 500 / quick.cycles)


def test_corrections_change_only_the_models_engine():
    model = Summary(cost_model=CostModel(100, ((SQUARE.kernel, 2.0),)).to_json())
    for engine, change in ("code", 0), ("models", 4000 - 160):
        plain, corrected = (
            Simulator(with_code(pipeline(), summary=each), engine).run({"x": INPUT}) for each in (Summary(), model)
        )
        assert corrected.cycles - plain.cycles == change


def test_a_version_1_package_runs_on_the_models_engine():
    assert Simulator(pipeline().package(), "code").run({"x": INPUT}).engine == "models"
    with pytest.raises(UsageError, match="unknown engine 'model'"):
        Simulator(pipeline().package(), "model")
    with pytest.raises(IpuError, match="cannot boot"):
        Simulator(pipeline().package(), boot=True)
    with pytest.raises(IpuError, match="AMP's flags"):
        Simulator(replace(one_call(), amp_flags=[0, 0, 0, 3]))


@pytest.mark.parametrize(("variant", "lane", "warns"), [(0, WIDTH - 1, True), (1, WIDTH - 1, False), (1, 0, True)])
def test_only_an_overflow_in_a_used_lane_is_reported(variant, lane, warns):
    x = np.ones(WIDTH, np.float32)
    x[lane] = 1e30
    found = Simulator(one_call(variant)).run({"x": x}).first_nonfinite
    assert (found and (found.op, found.kernel, found.tile)) == (("square", SQUARE.symbol, 0) if warns else None)


def test_using_poison_is_reported():
    program = Assembly(1)
    program.square("square", Y, T, {0: 0})
    assert Simulator(with_code(program, inputs=[])).run({}).first_nonfinite.op == "square"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("brnzdec", "brnz"), "worker 0: it ran past the limit of 104,000 cycles"),
        (("br $m10", "3: bri 3b"), "it ran past the limit"),
        (("br $m10", "sync 3"), "`sync 3` waits for what never comes"),
        (("$m3+=, 1", "$m4+=, 1"), "worker 0: bad address"),
        (("2:  exitz", "2: setzi $m1, 3\ntrap 1\nexitz"), "index 0 is out of range for an axis of size 3"),
    ],
)
def test_a_fault_in_a_kernel_names_it_and_its_op(change, cause):
    package = one_call(source=SQUARING.replace(*change), summary=Summary(cycles=1000))
    with pytest.raises(Fault, match=rf"tile 0 faulted at {SQUARE.symbol}\+.* in op 'square': .*{cause}"):
        Simulator(package).run({"x": INPUT[:WIDTH]})


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(machine, "GROUPS_ALONE", 1)
    program = Assembly(64)
    program.square("square", Y, X, dict.fromkeys(range(64), 0))
    x, results = np.arange(64 * WIDTH, dtype=np.float32), []
    for threads in 1, 4:
        good = Simulator(with_code(program))
        bad = Simulator(with_code(program, SQUARING.replace("$m2+=, 1", "$m4+=, 1")))
        good.chip.machine.threads = bad.chip.machine.threads = threads
        with pytest.raises(Fault, match="tile 0 faulted"):
            bad.run({"x": x})
        run = good.run({"x": x})
        results.append((run.outputs["y"].tolist(), run.cycles, run.instructions))
    assert results[0] == results[1]


def test_a_profile_has_a_sample_for_each_call():
    run = Simulator(with_code(pipeline())).run({"x": INPUT}, profile=True)
    assert SQUARE.symbol in run.profile.kernels
    assert {dict(notes).get("evidence") for notes in run.profile.metadata} == {None, "executed"}
    assert run.profile.samples["end"].max() == run.cycles
