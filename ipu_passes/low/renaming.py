"""Moves buffers to other tiles, and brings every table into line.

A buffer's tiles are all shifted by one amount. When the two ends of a step get different shifts, what was a local
copy must travel, and a transfer may find both its ends on one tile.
"""

from collections.abc import Mapping

import numpy as np
from xdsl.ir import Operation, SSAValue

from ipu_dialects import low
from ipu_dialects.table import Table, TableAttr, TilesAttr
from ipu_passes.low.joining import order_matters

# A copy may become transfers only if its boxes have no more than this many runs each, on average.
MAX_RUNS_A_BOX = 64
Shifts = Mapping[low.BufferOp, int]


def _runs(op: low.CopyOp) -> tuple[np.ndarray, np.ndarray]:
    """The bytes in each run of each box, and the box's counts of runs by [axis, row]."""
    table, itemsize = op.table, op.itemsize.value.data
    counts = table.columns[3::3].astype(np.int64)
    run, whole = np.full(len(table), itemsize, np.int64), np.ones(len(table), bool)
    for axis, count in enumerate(counts):
        whole &= (count == 1) | ((table[f"src_stride{axis}"] == run) & (table[f"dst_stride{axis}"] == run))
        run, counts[axis] = np.where(whole, run * count, run), np.where(whole, 1, count)
    return run, counts


def can_travel(op: low.CopyOp) -> bool:
    """Whether a copy is a few runs of whole words, which an exchange could move."""
    (run, counts), columns = _runs(op), op.table.columns
    strides = (columns[4::3] | columns[5::3]) * (counts > 1)
    aligned = not ((run | columns[1] | columns[2] | strides) & 3).any()
    return aligned and counts.prod(0, dtype=float).mean() <= MAX_RUNS_A_BOX


def tied_buffers(op: Operation) -> list[low.BufferOp]:
    """The buffers that must be shifted alike for a step to keep its meaning."""
    buffers = [low.root(value) for value in op.operands]
    if isinstance(op, low.ExchangeOp):
        # Where the order of transfers matters, none may leave the phase to become a copy.
        return buffers * order_matters(op)
    return [] if isinstance(op, low.CopyOp) and can_travel(op) else buffers


def _as_exchange(op: low.CopyOp, source_shift: int, shift: int) -> low.ExchangeOp:
    table, (run, counts) = op.table, _runs(op)
    box = np.repeat(np.arange(len(table)), each := counts.prod(0))
    rest, src, dst = np.arange(len(box)) - (np.cumsum(each) - each)[box], table["src"][box], table["dst"][box]
    for axis, count in enumerate(counts):
        rest, index = np.divmod(rest, count[box])
        src, dst = src + index * table[f"src_stride{axis}"][box], dst + index * table[f"dst_stride{axis}"][box]
    tile = table["tile"][box]
    columns = np.arange(len(box)), tile + source_shift, 0, src, tile + shift, 1, dst, run[box] // 4
    return low.ExchangeOp(
        op.origin.data, [op.src, op.dst], Table.of(dict(zip(low.EXCHANGE_COLUMNS, columns, strict=True)))
    )


def _as_copies(op: low.ExchangeOp, rows: Table) -> list[Operation]:
    copies: list[Operation] = []
    for source, buffer in np.unique([rows["source_buffer"], rows["buffer"]], axis=1).T.tolist():
        some = rows.take((rows["source_buffer"] == source) & (rows["buffer"] == buffer))
        columns = some["tile"], some["source_offset"], some["offset"], some["words"], 4, 4, *[1, 0, 0] * 3
        table = Table.of(dict(zip(low.COPY_COLUMNS, columns, strict=True)))
        copies.append(low.CopyOp(op.origin.data, op.buffers[buffer], op.buffers[source], 4, table))
    return copies


def _shift_exchange(op: low.ExchangeOp, shifts: np.ndarray) -> list[Operation]:
    table = op.table
    table = table.replace(
        source=table["source"] + shifts[table["source_buffer"]], tile=table["tile"] + shifts[table["buffer"]]
    )
    local = table["source"] == table["tile"]
    if not local.any():
        op.rows = TableAttr(table)
        return [op]
    # Dropping rows could bring two transfers with one number together.
    table = table.replace(transfer=np.cumsum(np.append(0, table["transfer"][1:] != table["transfer"][:-1])))
    remote = [low.ExchangeOp(op.origin.data, op.buffers, table.take(~local))] if not local.all() else []
    return [*remote, *_as_copies(op, table.take(local))]


def shift_op(op: Operation, shifts: Shifts) -> list[Operation]:
    """Renames the tiles of one op, and returns the ops that then stand in its place."""

    def shift_of(value: SSAValue) -> int:
        return shifts.get(low.root(value), 0)

    amounts = [shift_of(value) for value in (*op.operands, *op.results)]
    new: list[Operation] = [op]
    if not any(amounts):
        return new
    if isinstance(op, low.BufferOp | low.BindOp | low.CheckpointOp):
        op.tiles = TilesAttr.of(op.tiles.array + amounts[0])
    elif isinstance(op, low.ExchangeOp):
        new = _shift_exchange(op, np.array(amounts))
    elif isinstance(op, low.CopyOp) and shift_of(op.src) != shift_of(op.dst):
        new = [_as_exchange(op, shift_of(op.src), shift_of(op.dst))]
    elif isinstance(op, low.Step):
        op.rows = TableAttr(op.table.replace(tile=op.table["tile"] + amounts[0]))
    if new != [op] and op.parent:
        for step in new:
            step.location = op.location
        op.parent.insert_ops_before(new, op)
        op.parent.erase_op(op)
    return new
