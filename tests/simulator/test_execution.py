import json
from dataclasses import replace

import numpy as np
import pytest
from simulator.assembly import (
    CODE,
    KERNEL,
    ROUTINES,
    ROWS,
    SQUARE,
    WIDTH,
    Assembly,
    Square,
    T,
    X,
    Y,
    declare_square,
    layout,
    pipeline,
    words,
)

from ipu_device import runtime
from ipu_device.kernels import Executed, kernels
from ipu_device.simulator import Deadlock, Fault, Simulator, calls, execution
from ipu_target import isa
from ipu_target import supervisor as sv
from ipu_target.cost_model import CostModel
from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_START
from ipu_target.package import Checkpoint, DebugSymbol, KernelEntry, Segment, Summary, TileImage

pytestmark = pytest.mark.usefixtures("square")
INPUT = np.arange(4 * WIDTH, dtype=np.float32) / 8


@pytest.fixture
def square(monkeypatch):
    declare_square(monkeypatch)


def run_code(code, tiles=1, **fields):
    program = Assembly(tiles)
    program.step("compute", "probe", code if callable(code) else lambda tile: code)
    simulator = Simulator(program.package(inputs=[], **fields))
    return simulator, simulator.run({})


def test_values_and_cycles_follow_the_slowest_tile():
    program = pipeline()
    run = Simulator(program.package()).run({"x": INPUT})
    shards, horizon = INPUT.reshape(4, WIDTH), program.horizons[0].max()
    np.testing.assert_array_equal(run.outputs["y"].reshape(4, WIDTH)[:2], shards[[1, 0]] ** 4)
    assert (run.cycles, run.exchange_cycles, run.compute_cycles) == (3000 + 260 + horizon + 1000, 260 + horizon, 4000)
    assert run.estimated_share == 3000 / run.cycles
    assert run.first_nonfinite is None
    assert run.host_seconds == pytest.approx(2 * INPUT.nbytes / runtime.HOST_BYTES_PER_SECOND)


def test_memory_that_nothing_wrote_is_poison():
    assert np.isnan(Simulator(pipeline().package()).run({"x": INPUT}).outputs["y"][2 * WIDTH :]).all()


def test_a_tile_resumes_at_its_own_horizon():
    program = Assembly(3)
    program.exchange("send", [(0, X, 2000, [(1, T)])])
    program.square("meanwhile", Y, X, {2: 1})
    run = Simulator(program.package()).run({"x": INPUT[: 3 * WIDTH]})
    assert run.cycles == 260 + 3000
    assert run.compute_cycles == 3000 - program.horizons[0].max()


def test_two_inferences_on_one_loaded_package():
    simulator = Simulator(pipeline(repeats=2).package())
    for x in (INPUT, 1 - INPUT):
        np.testing.assert_allclose(simulator.run({"x": x}).outputs["y"][:WIDTH], x[:WIDTH] ** 8, rtol=1e-6)


def test_corrections_scale_laws_and_set_the_cost_of_a_phase():
    program, model = pipeline(), CostModel(100, ((Square.name, 1.5),))
    run = Simulator(program.package(summary=Summary(cost_model=model.to_json()))).run({"x": INPUT})
    assert run.cycles == 4500 + 100 + program.horizons[0].max() + 1500


def test_scalar_instructions():
    code = [*sv.constant(1, 0xDEADBEEF), isa.encode("and.m.uimm", 2, 1, 0xFF0), sv.add(3, 2, -0xEE1), sv.put(0x70, 3)]
    code += [isa.encode("get", 4, 0x70), sv.setzi(5, Y), sv.setzi(6, 8), isa.encode("st32.m.imm", 1, 5, 6, 1)]
    code += [sv.ld32(7, 5, 3), sv.setzi(15, 9), sv.shl(8, 1, 4), sv.delay(77)]
    code += [sv.st32(register, 5, word) for word, register in ((0, 2), (1, 4), (2, 7), (4, 15), (5, 8))]
    _, run = run_code(code)
    assert run.outputs["y"].view(np.uint32)[:6].tolist() == [0xEE0, 0xFFFFFFFF, 0xDEADBEEF, 0xDEADBEEF, 0, 0xEADBEEF0]
    assert run.cycles == 77


def call(routine, *arguments):
    loads = [sv.setzi(2 + index, value) for index, value in enumerate(arguments)]
    return [*loads, sv.call(routine.link, ROUTINES[routine])]


@pytest.mark.parametrize(("patch", "cycles"), [(runtime.PATCH_ROW, 164), (runtime.PATCH_ROW_WORKERS, 288)])
def test_routines(patch, cycles):
    tables = [word for at, value in enumerate([8, 0, 70, 71]) for word in (sv.setzi(0, value), sv.st32(0, 1, at))]
    code = [sv.setzi(1, T), *tables, *call(runtime.FILL_ZERO, Y, 0, 3), *call(patch, Y, T, T + 8, 2)]
    code += call(runtime.PATCH_WORD, Y + 4, T, 2, 5) + call(runtime.SAMPLE_CYCLE, Y + 28)
    simulator, run = run_code(code)
    assert run.outputs["y"].view(np.uint32).tolist() == [71, 71, 70, 0, 0, 0, 0xFFFFFFFF, 225 + cycles + 133]
    assert simulator.chip.load(np.array([0]), runtime.COMPLETION_WORD) == 1


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ([sv.ld32(0, 5)], "at main.*bad address: `ld32 .m0"),
        ([sv.setzi(0, Y + 2), sv.st32(0, 0)], "bad address"),
        ([0], "bad instruction 0x00000000"),
        ([sv.sync(0)], "never comes"),
        ([0x78400001], "must start straight after a barrier"),
        ([sv.call(10, ROWS + 64)], r"at rows\+0x40.*nothing was written there"),
        ([sv.call(10, Y)], "bad PC"),
        (sv.jump(CODE + 4), "limit of 104,000 cycles"),
        (call(runtime.FILL_ZERO, Y + 4, 0, 1), "at ipu_stack_fill_zero_u64.*not aligned"),
        (call(runtime.PATCH_ROW, Y, T, T, 1), "at ipu_stack_static_patch_row.*bad address"),
        (call(runtime.PATCH_ROW, Y, T, T, 999_999), "no row has 999,999 words"),
        ([sv.setzi(2, Y), sv.setzi(4, 0), sv.call(10, KERNEL)], f"at {SQUARE.symbol}.*not inside tile memory"),
        ([sv.setzi(0, KERNEL), sv.st32(0, 0), sv.call(10, KERNEL)], "was overwritten"),
    ],
)
def test_faults_name_the_tile_the_symbol_and_the_op(code, cause):
    with pytest.raises(Fault, match=cause) as raised:
        run_code(lambda tile: code if tile == 1 else [], tiles=2, summary=Summary(cycles=1000))
    assert (raised.value.tile, raised.value.op) == (1, "probe")
    assert str(raised.value).startswith("tile 1 faulted at ")


def test_a_kernel_clobbers_its_arguments():
    once = [sv.setzi(2, Y), sv.setzi(3, X), sv.setzi(4, 0), sv.call(10, KERNEL)]
    with pytest.raises(Fault, match="no variant"):
        run_code([*once, once[-1]])


def test_a_deadlock_says_who_waits_for_which_barrier():
    with pytest.raises(
        Deadlock, match=r"barrier 2 is awaited by tiles 0, 2 at main\+0x8 in op 'probe', but tile 1 halt"
    ):
        run_code(lambda tile: [sv.sync(3)] * (1 if tile == 1 else 2), tiles=3)


def test_one_sans_sits_out_several_barriers():
    _, run = run_code(lambda tile: [sv.sans(1), sv.sync(1), sv.delay(5)] if tile else [sv.sync(3), sv.sync(7)], tiles=2)
    assert run.cycles == 2 * 260 + 5


def test_an_endless_loop_of_barriers_is_stopped(monkeypatch):
    endless = [sv.sync(3), *sv.jump(CODE + 4)]
    with pytest.raises(Fault, match="ran past the limit of 104,000 cycles"):
        run_code(endless, summary=Summary(cycles=1000))
    monkeypatch.setattr(execution, "MAX_STEPS", 50)
    with pytest.raises(Fault, match="limit of 50 steps"):
        run_code(endless)


@pytest.mark.parametrize(("address", "cause"), [(CODE + 0x1000, "calling code"), (ROWS + 0x1000, "holds the row")])
def test_code_in_an_exchanged_element_faults(address, cause):
    program = Assembly(2)
    program.exchange("send", [(0, X, WIDTH, [(1, address)])])
    with pytest.raises(Fault, match=f"tile 1 faulted at rows .* in op 'send'.*{cause}"):
        Simulator(program.package(inputs=[])).run({})


def test_the_first_overflow_is_traced_to_its_op_kernel_tile_and_iteration():
    x = np.ones(4 * WIDTH, np.float32)
    x[3] = 1e5  # Its fourth power fits f32 and its eighth does not.
    source = Simulator(pipeline(repeats=3).package()).run({"x": x}).first_nonfinite
    assert (source.op, source.kernel, source.tile, source.iteration) == ("second", SQUARE.symbol, 0, 1)
    x[3] = np.nan
    assert str(Simulator(pipeline().package()).run({"x": x}).first_nonfinite) == "input 'x' holds a NaN"


def test_checkpoints_pause_in_every_iteration():
    program, seen = Assembly(4), []

    def body():
        program.square("square", T, X, dict.fromkeys(range(4), 0))
        program.step("checkpoint", "square", lambda tile: [sv.trap(0)])
        program.square("again", X, T, dict.fromkeys(range(4), 0))

    program.repeat(2, body)
    package = program.package(checkpoints=[Checkpoint(2, "square", layout(4).to_json(), T, np.arange(4))])
    Simulator(package).run({"x": INPUT}, on_checkpoint=lambda at, iteration, value: seen.append((iteration, value)))
    assert [iteration for iteration, _ in seen] == [0, 1]
    np.testing.assert_allclose([value for _, value in seen], [INPUT**2, INPUT**8], rtol=1e-6)


def test_progress_rises_to_the_total():
    seen = []
    run = Simulator(pipeline().package(summary=Summary(cycles=4321))).run(
        {"x": INPUT}, progress=lambda *a: seen.append(a)
    )
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == ((0, 4321), (run.cycles, 4321))


def test_packages_that_cannot_run_are_refused_at_load():
    package = pipeline().package()
    with pytest.raises(IpuError, match="another compiler"):
        Simulator(replace(package, summary=None))
    with pytest.raises(IpuError, match="not those of logical tiles"):
        Simulator(replace(package, tiles=package.tiles[1:], steps=[]))
    del kernels()[Square.name]
    with pytest.raises(IpuError, match=f"not loaded: '{Square.name}'.*--load-plugin"):
        Simulator(package)


def test_the_golden_supervisor_program(shared, monkeypatch):
    vector = json.loads((shared / "ipu21/vectors.json").read_text())["supervisor_program"]
    number, expected = lambda text: int(text, 16), vector["expect"]
    memory = {number(at): list(map(number, row)) for at, row in vector["memory"].items()}
    memory[number(vector["address"])] = list(map(number, vector["words"]))
    memory[runtime.ENTRY_POINT] = [sv.setzi(11, number(vector["initial_m11"])), *sv.jump(number(vector["address"]))]
    segments = [Segment(at, 4 * len(code), words(code), 5) for at, code in memory.items()]
    routines = {f"ipu_stack_static_{name}": number(at) for name, at in vector["routines"].items()}
    package = Assembly(1).package(inputs=[], debug_symbols=[DebugSymbol(*entry) for entry in routines.items()])
    package.tiles = [TileImage(0, [*segments, Segment(0x4C100, 0x500, b"", 5)])]
    package.kernels = [KernelEntry(number(vector["routines"]["kernel"]), "kernel", SQUARE.to_json())]
    simulator, seen, rows = Simulator(package), [], []

    def kernel(spec, memory, tiles, registers):
        seen.append([hex(value) for value in registers[0, :3]])
        rows.append(hex(memory[0].view(np.uint32)[(0x60000 - SRAM_START) // 4]))
        return Executed(np.zeros(1, int), np.zeros(1, bool), np.zeros(1, bool))

    monkeypatch.setattr(calls.kernels, "execute", kernel)
    simulator.run({})
    assert (seen, rows) == (expected["kernel_m2_m3_m4"], expected["row_word_0_when_called"])
    assert (simulator.chip.agreed[0], hex(simulator.chip.registers[0, 11])) == (
        expected["barriers"],
        expected["final_m11"],
    )
