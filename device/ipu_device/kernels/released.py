"""What version 1 packages, which hold no kernel code, mean by their GEMMs, sums and copies. Only models use this.

The laws are those that the osmarks/ipu-stack project measured for its own kernels. A copy's descriptor is a row of
`copy_tables`, as fourteen 20-bit fields.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ipu_device.kernels.kernel import Cost, Extents, KernelFault, Specialisation
from ipu_target.block import PANEL_COLUMNS, panel_depth
from ipu_target.memory import SRAM_BYTES, SRAM_START
from ipu_target.numbers import ceil_div, round_f16

LOOPS = 4
COLUMNS = 2 + 3 * LOOPS
DESCRIPTOR_WORDS = 9
DESCRIPTOR_BYTES = 4 * DESCRIPTOR_WORDS
LAUNCH, DECODE = 294, 60
_FIELD_BITS = 20
_F32_COLUMNS = 64


def gemm_cost(spec: Specialisation, used: Extents) -> Cost:
    left, right = spec.inputs
    *batch, rows, columns = spec.results[0].padded(used[0])
    depths = ceil_div(left.padded(used[1])[-1], panel_depth(left.dtype))
    if left.dtype == "f32":
        one = ceil_div(columns, _F32_COLUMNS) * (LAUNCH + depths * _F32_COLUMNS // PANEL_COLUMNS * (8 * rows + 266))
    else:
        one = LAUNCH + depths * ceil_div(columns, PANEL_COLUMNS) * (4 * rows + (160 if right.interleaved else 192))
    measured = left.dtype == "f16" or (left.dtype == "f8" and right.interleaved)
    return Cost(math.prod(batch) * one, not measured)


def _decode_descriptors(words: np.ndarray) -> np.ndarray:
    wide = np.pad(words.astype(np.int64), ((0, 0), (0, 1)))
    word, shift = np.divmod(np.arange(COLUMNS) * _FIELD_BITS, 32)
    rows = (wide[:, word] | wide[:, word + 1] << 32) >> shift & (1 << _FIELD_BITS) - 1
    strides = [column for column in range(3, COLUMNS) if column % 3 != 2]
    rows[:, strides] -= rows[:, strides] >> _FIELD_BITS - 1 << _FIELD_BITS
    return rows


def _box_cycles(rows: np.ndarray, itemsize: int) -> np.ndarray:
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


def read_copies(
    memory: np.ndarray, tiles: np.ndarray, registers: np.ndarray, itemsize: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of every call's table, the call that each belongs to, and the cycles of each call."""
    table, count = registers[:, 2] - SRAM_START, registers[:, 3]
    bad = (table < 0) | (table % 4 != 0) | (table + count * DESCRIPTOR_BYTES > SRAM_BYTES)
    if bad.any():
        raise KernelFault(int(tiles[bad.argmax()]), "bad address: the descriptor table is not inside tile memory")
    calls = np.repeat(np.arange(len(tiles)), count)
    index = np.arange(len(calls)) - (np.cumsum(count) - count)[calls]
    first = table[calls] // 4 + index * DESCRIPTOR_WORDS
    words = memory.view(np.uint32)[tiles[calls, None], first[:, None] + np.arange(DESCRIPTOR_WORDS)]
    rows = _decode_descriptors(words)
    cycles = np.bincount(calls, _box_cycles(rows, itemsize), len(tiles)).astype(np.int64)
    return rows, calls, cycles + LAUNCH * (cycles > 0)


def as_released(spec: Specialisation) -> Specialisation:
    """Marks a kernel of a version 1 package whose model has changed since, so that it keeps its numbers."""
    adds_partials = "add_partials.f16" in spec.param("expression")
    return replace(spec, params=(*spec.params, ("version", "1"))) if adds_partials else spec


def _add_partials_in_f16(first: np.ndarray, rest: np.ndarray) -> np.ndarray:
    for index in range(rest.shape[1]):
        first = round_f16(first + rest[:, index])
    return first


def roundings(spec: Specialisation) -> dict[str, Callable[..., np.ndarray]]:
    """The functions that rounded at each step in version 1. Today's code sums in the accumulators."""
    return {"add_partials": _add_partials_in_f16} if spec.param("version") == "1" else {}
