"""Low programs give what plain numpy gives, however they are run, and the prediction is within 2% of the count."""

import numpy as np
import pytest
from low_programs import Program, random_program, row_layout

from ipu.checking.execute_low import execute_low
from ipu_device.simulator import Simulator
from ipu_dialects import low, target
from ipu_dialects.parsing import parse_module, print_module
from ipu_dialects.weights import Weights
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import parse_pipeline
from ipu_passes.target.emit import emit
from ipu_target.package import decode_package, encode_package

PASSES = ["low-pack-phases", "low-forward-copies", "low-merge-phases", "low-place", "low-encode", "target-predict"]


def compiled(module, passes=PASSES):
    module = module.clone()
    PassManager(check_analyses=True).run(module, parse_pipeline(",".join(passes)))
    return module


def ops(module, kind):
    return [op for op in module.walk() if isinstance(op, kind)]


def assert_outputs(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name])


def simulate(program, module, engine="code"):
    """Checks two inferences on one loaded package, and returns its summary."""
    package = decode_package(encode_package(emit(module)))
    simulator, summary = Simulator(package, engine=engine), package.summary
    for _ in range(2):
        inputs, expected = program.example()
        run = simulator.run(inputs)
        assert_outputs(run.outputs, expected)
        assert summary.cycles == pytest.approx(run.cycles, rel=0.02)
        assert (run.exchange_cycles, summary.estimated_share) == (summary.exchange_cycles, 0)
    return summary


@pytest.mark.parametrize("seed", range(18))
def test_random_programs(seed):
    program = random_program(seed, tiles=(16, 7, 64)[seed % 3])
    inputs, expected = program.example()
    assert_outputs(execute_low(program.module, Weights(), inputs), expected)
    reordered = compiled(program.module, PASSES[:3])
    assert_outputs(execute_low(reordered, Weights(), inputs), expected)
    simulate(program, compiled(reordered, PASSES[3:]))


def test_the_whole_chip():
    program = random_program(3, tiles=1472, steps=4)
    simulate(program, compiled(program.module))


@pytest.mark.parametrize("seed", [1])
def test_text_after_any_pass_resumes_to_the_same_bytes(seed):
    module = random_program(seed, tiles=100).module
    direct = encode_package(emit(compiled(module)))
    for name in PASSES:
        module = compiled(parse_module(print_module(module)), [name])
    assert encode_package(emit(parse_module(print_module(module)))) == direct


def test_threads_change_neither_bytes_nor_work(monkeypatch):
    monkeypatch.setattr("ipu_passes.target.scheduling.THREADED_ROWS", 0)
    results = []
    for jobs in (1, 2):
        module, manager = random_program(4).module, PassManager(jobs=jobs)
        manager.run(module, parse_pipeline(",".join(PASSES)))
        results.append((encode_package(emit(module)), manager.ledger.charged))
    assert results[0] == results[1]


def layers(mixed, **settings):
    """A loop that fetches a slice of weights, perhaps in the same phase as its activations."""
    program, tiles = Program(8, **settings), np.arange(8)

    def body(carried, weights):
        fetched = program.move(weights, tiles, np.roll(tiles, 1))
        return program.add(fetched, program.move(carried, tiles, np.roll(tiles, 2))) if mixed else fetched

    program.output(program.repeat(5, program.input(tiles, 100), [program.weight(tiles, 500)], body))
    program.finish()
    return program


def test_sources_that_all_move_alike_step_the_base_register():
    module = compiled((program := layers(mixed=False)).module)
    (phase,) = ops(module, target.ExchangeOp)
    assert phase.patches is None and set(phase.rows.data["base_stride"]) == {400}
    simulate(program, module)


def test_a_conservative_exchange_patches_in_place_of_stepping():
    module = compiled((program := layers(mixed=False, conservative_exchange=True)).module)
    (phase,) = ops(module, target.ExchangeOp)
    assert phase.patches.data["step"].all() and not phase.rows.data["base_stride"].any()
    simulate(program, module)


def test_moving_and_still_sources_in_one_phase_are_patched():
    module = compiled((program := layers(mixed=True)).module)
    (phase,) = ops(module, target.ExchangeOp)
    assert phase.patches.data["step"].all() and not phase.rows.data["base_stride"].any()
    assert simulate(program, module).cycles < simulate(program, compiled(program.module, PASSES[3:])).cycles


def test_a_stride_too_long_for_one_instruction():
    program, tiles = Program(2), np.arange(2)
    body = lambda carried, weights: program.add(weights, program.move(weights, tiles, [1, 0]))  # noqa: E731
    program.output(program.repeat(3, program.input(tiles, 9000), [program.weight(tiles, 27000)], body))
    simulate(program, compiled(program.finish()))


def independent_sums(count, shared_input, **settings):
    program, tiles = Program(8 * count, **settings), np.arange(8)
    x = program.input(tiles, 400)
    for index in range(count):
        origin, source = f"op{index}", x if shared_input else program.input(tiles, 400)
        moved = program.move(source, tiles, [0, 2, 1, 4, 3, 6, 5, 7], origin=origin)
        program.output(program.add(moved, program.weight(tiles, 400), origin=origin))
    program.finish()
    return program


@pytest.mark.parametrize("shared_input", [False, True])
def test_packing_runs_independent_sections_at_once(shared_input):
    packed, plain = (independent_sums(8, shared_input, pack=pack) for pack in (True, False))
    module = compiled(packed.module, PASSES[:3])
    assert len(ops(module, low.ExchangeOp)) == 1
    assert sorted(tile for op in ops(module, low.CallOp) for tile in op.table["tile"]) == list(range(64))
    assert 2 * simulate(packed, compiled(module)).cycles < simulate(plain, compiled(plain.module)).cycles


@pytest.mark.parametrize("source", ["moved", "moved then changed", "computed", "input"])
def test_sections_that_call_kernels_on_one_buffer_get_one_each(source):
    program, tiles = Program(16), np.arange(4)
    shared = x = program.input(tiles, 40)
    if source != "input":
        shared = program.add(x, x) if source == "computed" else program.move(x, tiles, [1, 0, 2, 2], origin="op0")
    if source == "moved then changed":
        program.output(program.add(x, x, into=x.buffer, origin="op0"))
    for index in range(4):
        value = program.weight(tiles, 40)
        for _ in range(6):
            value = program.add(value, shared, origin=f"op{index}")
        program.output(value)
    module = compiled(program.finish(), PASSES[:3])
    assert len({op.table["tile"][0] for op in ops(module, low.CallOp)}) >= 3
    simulate(program, compiled(module))


def test_merging_stops_at_the_memory_budget():
    def phases(**settings):
        program, tiles = Program(4, **settings), np.arange(4)
        total, weights = program.input(tiles, 10_000), program.weight(tiles, 100)
        for _ in range(4):
            total = program.add(total, program.move(weights, tiles, [1, 2, 3, 0], width=10_000), into=total.buffer)
        program.output(total)
        module = compiled(program.finish())
        assert simulate(program, module).max_tile_bytes <= settings.get("memory_budget", 1 << 20)
        return len(ops(module, target.ExchangeOp))

    assert (phases(), phases(memory_budget=180_000), phases(memory_budget=140_000)) == (1, 2, 4)


def shuffles(count, **settings):
    """Unrolled layers whose phases have one shape, in pieces so small that their rows fill memory."""
    program, tiles = Program(4, **settings), np.arange(4)
    value = program.input(tiles, 2000)
    for _ in range(count):
        program.output(value := program.mirror(value))
    program.finish()
    return program


def test_rows_that_would_not_fit_are_shared():
    program = shuffles(24)
    module = compiled(program.module)
    assert len(ops(module, target.WordsOp)) < 12 < sum(bool(op.patches) for op in ops(module, target.ExchangeOp))
    simulate(program, module)


def test_checkpoints_show_each_value():
    program, tiles, seen = Program(4), np.arange(4), []

    def body(carried, weights):
        program.emit(low.CheckpointOp(carried.buffer, "carried", row_layout(4, 6), tiles))
        return weights

    x, stack = program.input(tiles, 6), program.weight(tiles, 12)
    program.output(program.repeat(2, x, [stack], body))
    inputs, _ = program.example()
    Simulator(emit(compiled(program.finish()))).run(inputs, on_checkpoint=lambda _, i, array: seen.append(array))
    start = 2 * x.compute(inputs, 0)
    np.testing.assert_array_equal(seen, [start, start + stack.compute({}, 0)[:, :6]])


def test_a_cost_model_changes_the_prediction_and_the_count_of_the_models_engine(tmp_path):
    path = tmp_path / "model.json"
    kernels = '{"pointwise": 1.5}'
    path.write_text(f'{{"version": 1, "phase_cycles": 300, "kernels": {kernels}}}')
    program = layers(mixed=True)
    plain = simulate(program, compiled(program.module))
    corrected = simulate(program, compiled(program.module, [f"configure{{cost-model={path}}}", *PASSES]), "models")
    assert corrected.exchange_cycles == plain.exchange_cycles + 5 * 40
    assert corrected.compute_cycles > 1.2 * plain.compute_cycles
