"""Makes one exchange phase of several."""

from collections.abc import Sequence

import numpy as np

from ipu_dialects import low
from ipu_dialects.table import Table, TableAttr


def order_matters(op: low.ExchangeOp) -> bool:
    """Whether a phase may send what it receives, or stores two transfers in one place."""
    if not set(map(low.root, op.reads())).isdisjoint(map(low.root, op.writes())):
        return True
    table, same = op.table, np.array([list(op.buffers).index(value) for value in op.buffers], np.int64)
    start = (same[table["buffer"]] << 44) + (table["tile"].astype(np.int64) << 32) + table["offset"]
    order = np.argsort(start, kind="stable")
    return bool((np.diff(start[order]) < 4 * table["words"][order[:-1]]).any())


def _first_equal_row(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the first that agrees with it in these columns, and how many before it do."""
    order = np.lexsort(columns)
    begins = np.append(True, np.diff(np.array(columns)[:, order]).any(0))
    head = np.flatnonzero(begins)[np.cumsum(begins) - 1]
    first, earlier = np.empty((2, len(order)), np.int64)
    first[order], earlier[order] = order[head], np.arange(len(order)) - head
    return first, earlier


def _as_multicasts(table: Table) -> Table:
    """Sends equal messages once. A tile that wants one twice listens to two multicasts."""
    message, _ = _first_equal_row(*(table[name] for name in ("source", "source_buffer", "source_offset", "words")))
    transfer, _ = _first_equal_row(message, _first_equal_row(message, table["tile"])[1])
    return table.replace(transfer=transfer).take(np.argsort(transfer, kind="stable"))


def join_exchanges(ops: Sequence[low.ExchangeOp]) -> low.ExchangeOp:
    """A phase that leaves memory as `ops` do, one after another. Its origin names all of theirs."""
    number = {value: index for index, value in enumerate(dict.fromkeys(v for op in ops for v in op.buffers))}
    tables, transfers = [], 0
    for op in ops:
        table, renumbered, first = op.table, np.array([number[value] for value in op.buffers]), op.first_rows()
        transfer = transfers + np.repeat(np.arange(len(first)), np.diff(first, append=len(table)))
        buffers = {column: renumbered[table[column]] for column in ("source_buffer", "buffer")}
        tables.append(table.replace(transfer=transfer, **buffers))
        transfers += len(first)
    origin = " + ".join(dict.fromkeys(name for op in ops for name in op.origin.data.split(" + ")))
    joined = low.ExchangeOp(origin, list(number), Table.concatenate(tables))
    if len(joined.reads()) < sum(len(op.reads()) for op in ops) and not order_matters(joined):
        joined.rows = TableAttr(_as_multicasts(joined.table))
    joined.location = ops[0].location
    return joined
