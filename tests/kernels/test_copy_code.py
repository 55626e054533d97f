"""The copy's assembly and the runtime's on a simulated tile, against copies made an element at a time."""

import numpy as np
import pytest

from ipu_device import runtime
from ipu_device.kernels import copy, declaration, execute
from ipu_device.kernels.copy_parts import MOVERS, PACED, SQUARES
from ipu_device.kernels.copy_plan import plan
from ipu_device.kernels.copy_tables import ROUND_WORDS, box_of, encode_tables, table_costs
from ipu_device.simulator.tile import Tile
from ipu_target import isa

TABLE, SOURCE, SIZE = 0x5C000, 0x90008, 0x3000
APART, TOGETHER = 0x70008, SOURCE + SIZE


def tile_with(units, roots):
    return Tile(isa.link([isa.assemble(unit.source, unit.name) for unit in units], roots, 0x4C100, 0x58010), races=True)


@pytest.fixture(scope="module")
def tile():
    return tile_with(declaration(copy.SPECIALISATION).body(copy.SPECIALISATION), [copy.SPECIALISATION.symbol])


def offsets(row, side, itemsize):
    found = row[side] + np.arange(itemsize)
    for count, *strides in np.reshape(row[2:], (-1, 3)):
        found = np.add.outer(np.arange(count) * strides[side], found).ravel()
    return found


def run(tile, rows, itemsize, apart=True):
    """Checks every byte of the destination, the model and the law. Returns the cycles."""
    rows, rng = np.array([[*row, *[1, 0, 0] * 4][:14] for row in rows]), np.random.default_rng(0)
    source, expected = rng.integers(0, 256, (2, SIZE), np.uint8)
    calls, destination = np.zeros(len(rows), np.int64), APART if apart else TOGETHER
    _, words, (descriptors,) = encode_tables(rows, itemsize, calls, 1, apart)
    for address, data in ((SOURCE, source), (destination, expected), (TABLE, words)):
        tile.write(address, data)
    modelled, arguments = tile.memory[None].copy(), [destination, SOURCE, TABLE, descriptors - 1]
    for row in rows:
        expected[offsets(row, 1, itemsize)] = source[offsets(row, 0, itemsize)]
    call = tile.call(copy.SPECIALISATION.symbol, **{f"m{2 + i}": int(value) for i, value in enumerate(arguments)})
    np.testing.assert_array_equal(tile.read(destination, np.uint8, SIZE), expected)
    outcome = execute(copy.SPECIALISATION, modelled, np.zeros(1, int), np.array([arguments]))
    np.testing.assert_array_equal(modelled[0, destination - 0x4C000 :][:SIZE], expected)
    (cycles,), (size,) = table_costs(rows, itemsize, calls, 1, apart)
    assert (size, cycles) == (words.nbytes, outcome.cycles[0])
    # The law takes all workers of a round to be busy. If some exit early, the supervisor gets ahead.
    assert cycles == pytest.approx(call.cycles, abs=6 + 9 * (len(words) // ROUND_WORDS))
    return call.cycles


def random_strides(rng, counts, itemsize, grain):
    """The strides and start of a padded, permuted and perhaps reversed view, and the bytes that it spans."""
    strides, size = np.zeros(len(counts), int), itemsize * rng.choice([1, 1, 1, 2, 3])
    for axis in rng.permutation(len(counts)) if rng.random() < 0.5 else range(len(counts)):
        strides[axis] = size * rng.choice([1, 1, 1, 1, -1])
        size = size * counts[axis] + grain * rng.choice([0, 0, 1, 2])
    return strides, (np.maximum(-strides, 0) * (counts - 1)).sum(), size


def random_rows(rng, itemsize):
    grain = rng.choice([itemsize, 4, 8])
    counts = rng.choice([1, 2, 3, 4, 4, 5, 8, 8, 12, 17, 40], rng.integers(1, 5))
    (across, source, source_size), (along, start, size) = (random_strides(rng, counts, itemsize, grain) for _ in "sd")
    if max(source_size, size) > SIZE // 2:
        return random_rows(rng, itemsize)
    loops = np.stack([counts, across * (rng.random(len(counts)) > 0.1), along], axis=1).ravel()
    starts = grain * rng.integers(0, 4) + start + size * np.arange(min(rng.choice([1, 1, 2, 9]), SIZE // 2 // size))
    return [[source + grain * rng.integers(0, 9), first, *loops] for first in starts]


def test_random_boxes(tile):
    rng, used = np.random.default_rng(1), set()
    for _ in range(400):
        itemsize, apart = int(rng.choice([1, 2, 2, 4])), bool(rng.random() < 0.7)
        rows = np.array(random_rows(rng, itemsize)).tolist()
        run(tile, rows, itemsize, apart)
        used |= {each.header.mover for each in plan(box_of(rows[0], itemsize), 1, apart)}
    assert used == set(MOVERS)


@pytest.mark.parametrize(("source", "destination"), [(0, 0), (2, 2), (4, 4), (6, 14)])
def test_a_long_run_between_banks_takes_a_cycle_for_8_bytes(tile, source, destination):
    short, long = (run(tile, [[source, destination, count, 2, 2]], 2) for count in (1201, 6001))
    assert long - short == pytest.approx(4800 * 2 / 8, abs=12)


def test_a_small_copy_is_cheap(tile):
    assert run(tile, [[0, 0, 16, 2, 2]], 2) < 180


@pytest.mark.parametrize(("rows", "columns"), [(16, 16), (64, 32), (45, 38)])
def test_a_transposition_goes_through_the_accumulators(tile, rows, columns):
    row = [0, 0, rows, 128, 2, columns, 2, 128]
    assert SQUARES in {each.header.mover for each in plan(box_of(row, 2), 1, True)}
    assert run(tile, [row], 2) < 1000 + rows * columns * 0.7


def test_operands_in_one_bank_are_never_paced(tile):
    assert PACED not in {each.header.mover for each in plan(box_of([0, 0, 4000, 2, 2], 2), 1, False)}
    run(tile, [[0, 8, 4000, 2, 2]], 2, apart=False)


@pytest.mark.parametrize("items", [1, 5, 6, 7, 100, 1003])
def test_fill(items):
    tile = tile_with([runtime.UNIT], [runtime.FILL_ZERO.symbol])
    call = tile.call(runtime.FILL_ZERO.symbol, m2=SOURCE, m3=items // 6, m4=items % 6)
    assert tile.read(SOURCE - 8, np.int64, items + 8).tolist() == [-1, *[0] * items, *[-1] * 7]
    assert runtime.fill_cycles(items) == pytest.approx(call.cycles, abs=6)


@pytest.mark.parametrize("count", [1, 2, 6, 7, 40])
@pytest.mark.parametrize(
    ("routine", "law"),
    [(runtime.PATCH_ROW, runtime.patch_row_cycles), (runtime.PATCH_ROW_WORKERS, runtime.patch_row_workers_cycles)],
)
def test_patches(routine, law, count):
    caller = f".globl go\ngo: call $m9, {routine.symbol}\nbr $m10"
    tile = tile_with([runtime.UNIT, runtime.UNIT._replace(name="caller", source=caller)], ["go"])
    places, expected = np.random.default_rng(count).permutation(64)[:count], np.full(64, -1, np.int32)
    expected[places] = np.arange(count)
    tile.write(TABLE, np.int32([*4 * places, *range(count)]))
    call = tile.call("go", m2=APART, m3=TABLE, m4=TABLE + 4 * count, m5=count)
    np.testing.assert_array_equal(tile.read(APART, np.int32, 64), expected)
    assert law(count) == pytest.approx(call.cycles - 14, abs=6)
