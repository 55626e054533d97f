"""The one kernel for local rearrangements. It walks a table of descriptors in tile memory.

m2 is the destination, m3 the source, m4 the table and m5 one less than its number of descriptors. A specialisation
with an `itemsize` comes from a version 1 package, whose tables `released` reads.
"""

from collections.abc import Sequence

import numpy as np

from ipu_device import assembly
from ipu_device.kernels import released
from ipu_device.kernels.body import Body, Unit
from ipu_device.kernels.copy_parts import PACED
from ipu_device.kernels.copy_plan import CALL_CYCLES, DESCRIPTOR_CYCLES, plan_cost, round_cycles
from ipu_device.kernels.copy_tables import box_of, decode_table, table_costs
from ipu_device.kernels.kernel import Call, Cost, Extents, Kernel, KernelFault, OperandRule, Rules, Specialisation
from ipu_device.kernels.registry import register_kernel
from ipu_target.memory import SRAM_BYTES, SRAM_START
from ipu_target.topology import WORKERS

LOOPS = 4
SPECIALISATION = Specialisation("copy")

# The planner prices a move before it has listed any box, as `LAUNCH` and then `box_cycles` for each.
DECODE = round_cycles(PACED, 0, 1) // WORKERS
"""The part of `box_cycles` that does not grow with the box."""
LAUNCH = CALL_CYCLES + DESCRIPTOR_CYCLES + (WORKERS - 1) * DECODE
DESCRIPTOR_BYTES = 36
"""A box takes 100 bytes of table if it is alone, and 12 if there are many of its shape."""


def box_cycles(rows: np.ndarray, itemsize: int) -> np.ndarray:
    """About what each box adds to a call, which may have more of its shape."""
    together = [plan_cost(box_of(row, itemsize), WORKERS, True)[0] for row in np.asarray(rows).tolist()]
    return np.maximum((np.array(together) - DESCRIPTOR_CYCLES) / WORKERS, DECODE + 1).astype(np.int64)


def copy_cycles(rows: np.ndarray, itemsize: int, calls: np.ndarray, count: int) -> np.ndarray:
    """The cycles of each of `count` calls between banks, where `calls` says which call each row belongs to."""
    return table_costs(rows, itemsize, calls, count)[0]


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


def _read_tables(memory: np.ndarray, tiles: np.ndarray, registers: np.ndarray) -> tuple[np.ndarray, ...]:
    """The boxes of bytes in every call's table, the call that each belongs to, and the cycles of each call."""
    tables = []
    for tile, (table, more) in zip(tiles.tolist(), registers[:, 2:4].tolist(), strict=True):
        if table % 4 or not 0 <= table - SRAM_START < SRAM_BYTES:
            raise KernelFault(tile, "bad address: the descriptor table is not inside tile memory")
        try:
            tables.append(decode_table(memory[tile, table - SRAM_START :].view(np.int32), more + 1))
        except (ValueError, IndexError):
            raise KernelFault(tile, "bad operand: the descriptor table is damaged") from None
    boxes, cycles = zip(*tables, strict=True)
    return np.concatenate(boxes), np.repeat(np.arange(len(tiles)), list(map(len, boxes))), np.array(cycles)


def run(spec: Specialisation, memory: np.ndarray, tiles: np.ndarray, registers: np.ndarray) -> np.ndarray:
    """Runs the model of one call on each tile, and returns the cycles of each."""
    itemsize = int(spec.param("itemsize", "1"))
    if spec.params:
        rows, calls, cycles = released.read_copies(memory, tiles, registers, itemsize)
    else:
        rows, calls, cycles = _read_tables(memory, tiles, registers)
    rows[:, :2] += registers[calls][:, [1, 0]] - SRAM_START
    move_boxes(memory, tiles[calls], rows, itemsize)
    return cycles


@register_kernel
class Copy(Kernel):
    """Copies strided boxes of elements inside one tile: local shares of a move, and packing for an exchange."""

    name = "copy"
    kind = "shape"
    law = "from its loops: about 180, and 1 for each 8 bytes between banks, 2 within one, or 10 for 4 x 4 halves turned"

    def check(self, spec: Specialisation) -> None:
        if spec.operands or (spec.params and spec.param("itemsize") not in ("1", "2", "4")):
            raise ValueError("takes its operands from a descriptor table, in items of 1, 2 or 4 bytes")

    def rules(self, spec: Specialisation) -> Rules:
        return Rules((OperandRule(), OperandRule()))

    def body(self, spec: Specialisation) -> Body:
        return (Unit("copy", f".p2align 3\n.globl {spec.symbol}\n{spec.symbol}:\n{assembly.source('copy')}"),)

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        raise AssertionError("the cost depends on the descriptors: see copy_cycles")

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        raise AssertionError("the operands are in the descriptors: see run")
