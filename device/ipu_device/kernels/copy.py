"""The one kernel for local rearrangements. It walks a table of strided boxes in tile memory.

m2 is the destination, m3 the source, m4 the table and m5 its number of descriptors. A row describes a box in
bytes: `src, dst`, then `count, src stride, dst stride` for each of four loops, innermost first.
"""

from collections.abc import Sequence

import numpy as np

from ipu_device.kernels.kernel import Call, Cost, Extents, Kernel, KernelFault, OperandRule, Rules, Specialisation
from ipu_device.kernels.registry import register_kernel
from ipu_target.memory import SRAM_BYTES, SRAM_START
from ipu_target.numbers import ceil_div

LOOPS = 4
COLUMNS = 2 + 3 * LOOPS
DESCRIPTOR_WORDS = 9
DESCRIPTOR_BYTES = 4 * DESCRIPTOR_WORDS
LAUNCH = 294
"""That of the strided copy."""
DECODE = 60
"""Each worker loads a descriptor and sets up its loops in about 10 bundles."""
_FIELD_BITS = 20


def copy_spec(itemsize: int) -> Specialisation:
    return Specialisation(Copy.name, params=(("itemsize", str(itemsize)),))


def encode_descriptors(rows: np.ndarray) -> np.ndarray:
    """Rows `[n, 14]` as words `[n, 9]`: fourteen 20-bit fields, low bits first. Strides are signed."""
    fields = np.asarray(rows, np.int64) & (1 << _FIELD_BITS) - 1
    words = np.zeros((len(fields), DESCRIPTOR_WORDS + 1), np.int64)
    for column in range(COLUMNS):
        word, shift = divmod(column * _FIELD_BITS, 32)
        words[:, word] |= fields[:, column] << shift & 0xFFFFFFFF
        words[:, word + 1] |= fields[:, column] << shift >> 32
    return words[:, :-1].astype(np.uint32)


def decode_descriptors(words: np.ndarray) -> np.ndarray:
    wide = np.pad(words.astype(np.int64), ((0, 0), (0, 1)))
    word, shift = np.divmod(np.arange(COLUMNS) * _FIELD_BITS, 32)
    rows = (wide[:, word] | wide[:, word + 1] << 32) >> shift & (1 << _FIELD_BITS) - 1
    strides = [column for column in range(3, COLUMNS) if column % 3 != 2]
    rows[:, strides] -= rows[:, strides] >> _FIELD_BITS - 1 << _FIELD_BITS
    return rows


def box_cycles(rows: np.ndarray, itemsize: int) -> np.ndarray:
    """The cycles of each box, without the launch: the cheapest law of the peer's that applies to it."""
    rows = np.asarray(rows, np.int64)
    counts, source, destination = rows[:, 2::3], rows[:, 3::3], rows[:, 4::3]
    elements = counts.prod(axis=1)
    contiguous = (source[:, 0] == itemsize) & (destination[:, 0] == itemsize)
    run = np.where(contiguous, counts[:, 0], 1) * itemsize
    runs = elements * itemsize // run
    stepping = (counts > 1) & ~(contiguous[:, None] & (np.arange(LOOPS) == 0))
    low_bits = rows[:, 0] | rows[:, 1] | run | np.bitwise_or.reduce((source | destination) * stepping, axis=1)
    cycles = 10 * elements
    for word in (4, 8):
        by_runs = 6 * ceil_div(runs, 6) * (2 * run // word + 6)
        within_runs = runs * (12 * ceil_div(run, 6 * word) + 36) - 36
        cycles = np.where(low_bits % word == 0, np.minimum(by_runs, within_runs), cycles)
    if itemsize == 2:
        # A transposition turns 2 x 2 squares over in registers, so that it loads and stores whole words.
        across = (counts * (source == 2) * (destination != 2)).max(axis=1)
        down = np.where((destination[:, 0] == 2) & ~contiguous, counts[:, 0], 0)
        other = (source * (source != 2) | destination * (destination != 2)) * (counts > 1)
        aligned = (rows[:, 0] | rows[:, 1] | np.bitwise_or.reduce(other, axis=1)) % 4 == 0
        squares = aligned & (across > 1) & (down > 1) & (across % 2 == 0) & (down % 2 == 0)
        # A panel's 16-wide rows into right order have a faster loop of their own.
        to_panels = (across == 16) & (down == 16) & (source[:, 0] == 32)
        turned = ceil_div(elements // np.maximum(across, 1), 12) * np.where(
            to_panels, 360, 100 + 90 * ceil_div(across, 2)
        )
        cycles = np.where(squares, np.minimum(cycles, turned), cycles)
    return cycles + DECODE


def copy_cycles(rows: np.ndarray, itemsize: int, calls: np.ndarray, count: int) -> np.ndarray:
    """The cycles of each of `count` calls, where `calls` says which call each row belongs to. No rows cost nothing."""
    total = np.bincount(calls, box_cycles(rows, itemsize), count).astype(np.int64)
    return total + LAUNCH * (total > 0)


def _read_tables(memory: np.ndarray, tiles: np.ndarray, registers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of every call's table, and the call each belongs to."""
    table, count = registers[:, 2] - SRAM_START, registers[:, 3]
    bad = (table < 0) | (table % 4 != 0) | (table + count * DESCRIPTOR_BYTES > SRAM_BYTES)
    if bad.any():
        raise KernelFault(int(tiles[bad.argmax()]), "bad address: the descriptor table is not inside tile memory")
    calls = np.repeat(np.arange(len(tiles)), count)
    index = np.arange(len(calls)) - (np.cumsum(count) - count)[calls]
    first = table[calls] // 4 + index * DESCRIPTOR_WORDS
    words = memory.view(np.uint32)[tiles[calls, None], first[:, None] + np.arange(DESCRIPTOR_WORDS)]
    return decode_descriptors(words), calls


def move_boxes(memory: np.ndarray, tiles: np.ndarray, rows: np.ndarray, itemsize: int) -> None:
    """Copies each box on its tile. Here `src` and `dst` are offsets from the start of a tile's memory."""
    counts = rows[:, 2::3]
    for start, strides in ((rows[:, 0], rows[:, 3::3]), (rows[:, 1], rows[:, 4::3])):
        reach = (counts - 1) * strides
        low, high = start + np.minimum(reach, 0).sum(axis=1), start + np.maximum(reach, 0).sum(axis=1)
        too_many = counts.astype(float).prod(axis=1) > memory.shape[1]
        bad = (low < 0) | (high + itemsize > memory.shape[1]) | (counts.min(axis=1) < 1) | too_many
        if bad.any():
            raise KernelFault(int(tiles[bad.argmax()]), "bad address: a copied box is not inside tile memory")
    item = f"u{itemsize}"
    for tile, (source, destination, *loops) in zip(tiles.tolist(), rows.tolist(), strict=True):
        shape, row = loops[-3::-3], memory[tile]
        np.ndarray(shape, item, row, destination, loops[::-3])[...] = np.ndarray(
            shape, item, row, source, loops[-2::-3]
        )


def run(spec: Specialisation, memory: np.ndarray, tiles: np.ndarray, registers: np.ndarray) -> np.ndarray:
    """Runs one call on each tile, and returns the cycles of each."""
    rows, calls = _read_tables(memory, tiles, registers)
    itemsize = int(spec.param("itemsize"))
    placed = rows.copy()
    placed[:, :2] += registers[calls][:, [1, 0]] - SRAM_START
    move_boxes(memory, tiles[calls], placed, itemsize)
    return copy_cycles(rows, itemsize, calls, len(tiles))


@register_kernel
class Copy(Kernel):
    """Copies strided boxes of elements inside one tile: local shares of a move, and packing for an exchange."""

    name = "copy"
    kind = "shape"
    law = "estimated: 294, and for each box 60 plus the plain copy, strided copy, transposition or 10n law"

    def check(self, spec: Specialisation) -> None:
        if spec.operands or spec.param("itemsize") not in ("1", "2", "4"):
            raise ValueError("takes its operands from a descriptor table, in items of 1, 2 or 4 bytes")

    def rules(self, spec: Specialisation) -> Rules:
        return Rules((OperandRule(), OperandRule()))

    def code_bytes(self, spec: Specialisation) -> int:
        return 1536

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        raise AssertionError("the cost depends on the descriptors: see copy_cycles")

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        raise AssertionError("the operands are in the descriptors: see run")
