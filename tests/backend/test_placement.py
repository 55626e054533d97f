"""Placement keeps every rule, checked pair by pair, and says what is wrong when it cannot."""

import itertools
import json

import numpy as np
import pytest
from low_programs import Program, gemm_spec, random_program, row_layout
from xdsl.dialects.builtin import IntegerAttr, i64

from ipu_device.simulator import Simulator
from ipu_dialects import low, target
from ipu_dialects.table import Table
from ipu_passes.manager import PassManager
from ipu_passes.memory import placement
from ipu_passes.memory.allocator import Request, allocate
from ipu_passes.pipelines import parse_pipeline
from ipu_passes.target.emit import emit
from ipu_target.errors import IpuError
from ipu_target.exchange.snapshot import read_snapshot
from ipu_target.memory import INTERLEAVED_START, SRAM_BYTES, SRAM_END, SRAM_START, element
from ipu_target.memory_map import OutOfMemoryError


def elements(address, size):
    return set(range(element(address), element(address + size - 1) + 1))


def random_requests(rng, count):
    masks = rng.random((4, 6)) < 0.4
    masks[:, 0] |= ~masks.any(1)
    requests = []
    for _ in range(count):
        first, high = int(rng.integers(30)), rng.random() < 0.3
        allowed = [(INTERLEAVED_START, SRAM_END)] if high else [(0x50000, 0x58000), (0x60008, SRAM_END)]
        size, last = int(rng.integers(1, rng.choice([200, 90_000]))), first + int(rng.integers(8))
        requests.append(Request(size, first, last, int(rng.integers(4)), allowed, int(rng.choice([8, 32])), high))
    for a, b in rng.permutation(count)[: count // 4 * 2].reshape(-1, 2).tolist():
        requests[a].apart.add(b), requests[b].apart.add(a)
    for a, b in rng.permutation(count)[: count // 2 * 2].reshape(-1, 2).tolist():
        requests[a].avoids[b] = requests[b].avoids[a] = 100
    return requests, masks


@pytest.mark.parametrize("seed", range(30))
def test_allocations_keep_every_rule(seed):
    requests, masks = random_requests(np.random.default_rng(seed), 10 + 2 * seed)
    allocation = allocate(requests, masks)
    assert allocation.failed is None
    placed = list(zip(requests, allocation.addresses.tolist(), strict=True))
    for request, address in placed:
        assert address % request.alignment == 0
        assert any(start <= address and address + request.size <= end for start, end in request.allowed)
        for other in request.apart:
            assert not elements(address, request.size) & elements(placed[other][1], requests[other].size)
    for (a, at), (b, bt) in itertools.combinations(placed, 2):
        if a.first <= b.last and b.first <= a.last and (masks[a.group] & masks[b.group]).any():
            assert at + a.size <= bt or bt + b.size <= at


@pytest.mark.parametrize("seed", range(10))
def test_a_chain_of_temporaries_fits_with_little_to_spare(seed):
    rng, requests = np.random.default_rng(seed), []
    for step in range(60):
        requests.append(Request(8 * int(rng.integers(100, 6000)), step, step + int(rng.choice([1, 1, 2, 5])), 0))
    peak = max(sum(r.size for r in requests if r.first <= step <= r.last) for step in range(60))
    for request in requests:
        request.allowed = [(SRAM_START, SRAM_START + int(1.06 * peak))]
    assert allocate(requests, np.ones((1, 1), bool)).failed is None


def test_buffers_on_disjoint_tiles_share_addresses():
    requests = [Request(400_000, 0, 5, group, [(SRAM_START, SRAM_END)]) for group in range(2)]
    assert allocate(requests, np.eye(2, dtype=bool)).failed is None
    assert allocate(requests, np.array([[True, True], [False, True]])).failed is not None


def lowered(module, pipeline="low-to-target"):
    PassManager().run(module, parse_pipeline(pipeline))
    return module


def test_a_gemm_gets_its_alignment_and_elements():
    program = Program(1)
    buffers = [program.buffer([0], size, "interleaved") for size in (1280, 1280, 512)]
    program.emit(low.CallOp("gemm", gemm_spec(40, 16, 16), buffers, Table.of(tile=0, variant=0)))
    lowered(program.finish(), "low-place")
    result, left, _ = addresses = [buffer.address.value.data for buffer in buffers]
    assert all(address % 32 == 0 and address >= INTERLEAVED_START for address in addresses)
    assert not elements(result, 1280) & elements(left, 1280)


def test_addresses_that_break_a_kernels_rules_are_chosen_again():
    program = Program(1)
    buffers = [program.buffer([0], size, "interleaved") for size in (1280, 1280, 512)]
    program.emit(low.CallOp("gemm", gemm_spec(40, 16, 16), buffers, Table.of(tile=0, variant=0)))
    for index, buffer in enumerate(buffers):
        buffer.address = IntegerAttr(0x90000 + 0x800 * index, i64)
    result, left, _ = (
        op.entry() for op in lowered(program.finish(), "low-encode").walk() if isinstance(op, target.BufferOp)
    )
    assert not elements(result.address, 1280) & elements(left.address, 1280)


def test_the_two_sides_of_an_exchange_get_different_elements():
    program, tiles = Program(4), np.arange(4)
    first = program.move(program.input(tiles, 500), tiles, [1, 2, 3, 0])
    second = program.move(first, tiles, [1, 2, 3, 0])
    program.output(program.add(second, second))
    lowered(program.finish(), "low-place")
    assert not elements(first.buffer.address.value.data, 2000) & elements(second.buffer.address.value.data, 2000)


@pytest.mark.parametrize("seed", range(4))
def test_the_memory_map_has_no_overlap_and_keeps_the_budget(seed):
    free = emit(lowered(random_program(seed).module)).summary.max_tile_bytes
    package = emit(lowered(random_program(seed, memory_budget=free + 600).module))
    assert package.summary.max_tile_bytes <= free + 600
    for a, b in itertools.combinations(package.buffers, 2):
        if a.first_step <= b.last_step and b.first_step <= a.last_step and np.intersect1d(a.tiles, b.tiles).size:
            assert a.address + a.size <= b.address or b.address + b.size <= a.address, (a.name, b.name)


def test_buffers_are_placed_again_when_rows_outgrow_the_estimate(monkeypatch):
    program = Program(4)
    program.output(program.mirror(program.mirror(program.input(np.arange(4), 3000))))
    monkeypatch.setattr(placement, "ROW_FACTORS", (0.0,))
    module = lowered(program.finish(), "low-place")
    guessed = [op.address.value.data for op in module.walk() if isinstance(op, low.BufferOp)]
    lowered(module, "low-encode")
    assert guessed != [op.address.value.data for op in module.walk() if isinstance(op, target.BufferOp)]
    inputs, expected = program.example()
    ((name, wanted),) = expected.items()
    np.testing.assert_array_equal(Simulator(emit(module)).run(inputs).outputs[name], wanted)


def test_nearly_all_of_a_tile_can_be_used():
    program = Program(1)
    x = program.input([0], 45_000)
    program.output(program.add(x, program.weight([0], 45_000), into=x.buffer))
    program.output(program.weight([0], 52_000))
    assert 0.95 * SRAM_BYTES < emit(lowered(program.finish())).summary.max_tile_bytes <= SRAM_BYTES


def test_the_error_names_the_tile_the_step_and_the_tensors():
    program = Program(8)
    small, large = program.input([0, 5], 100), program.input([5], 60_000)
    program.output(program.add(large, program.add(large, large), origin="culprit"))
    program.output(small)
    with pytest.raises(OutOfMemoryError) as caught:
        lowered(program.finish())
    error = caught.value
    assert "tile 5 needs 7" in str(error) and "at step 2 ('culprit'), and 638,976 are available" in str(error)
    assert f"240,000  input '{large.buffer.label.data}'" in str(error) and "try: " in str(error)
    assert error.step_ops[2] == "culprit" and {"runtime", "code", "input"} <= {entry.role for entry in error.buffers}


def test_a_binding_larger_than_its_buffer_is_refused():
    program = Program(1)
    program.emit(low.BindOp(program.buffer([0], 8), "input", "x", row_layout(1, 100), [0]))
    with pytest.raises(IpuError, match="slices of 400 bytes"):
        emit(lowered(program.finish()))


def test_a_snapshot_holds_each_phase_at_its_final_addresses(tmp_path):
    program, tiles, path = Program(4), np.arange(4), tmp_path / "phases.json"
    stack = program.weight(tiles, 60)
    program.output(
        program.repeat(3, program.input(tiles, 20), [stack], lambda _, w: program.move(w, tiles, [1, 0, 0, 0]))
    )
    package = emit(lowered(program.finish(), f"low-to-target{{exchange-snapshot={path}}}"))
    ((_, transfers),) = read_snapshot(path)
    start = int(package.weights[0].slices["tile_address"][0])
    assert transfers.source_addresses.tolist() == [[start, start + 80, start + 160]] * 2
    assert json.loads(path.read_text())["tile_count"] == 4 and transfers.fan_out.tolist() == [3, 1]
