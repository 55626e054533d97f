"""Gives the exchange scheduler each phase at its real addresses."""

from collections.abc import Mapping, Sequence

import numpy as np

from ipu_dialects import low
from ipu_passes.low.loads import strides_of
from ipu_passes.manager import PassContext, linear
from ipu_target.exchange.scheduler import Schedule, schedule
from ipu_target.exchange.transfers import Transfers

Addresses = Mapping[low.BufferOp, int]
PHASE = linear(0, name="schedule-phase", rows=1, row_bytes=1200, tile_bytes=400)


def transfers_of(op: low.ExchangeOp, addresses: Addresses) -> Transfers:
    table, first, loop = op.table, op.first_rows(), op.parent_op()
    base, strides = np.array([addresses[low.root(value)] for value in op.buffers]), strides_of(op)
    iterations = np.arange(loop.count.value.data if isinstance(loop, low.RepeatOp) and strides.any() else 1)
    buffer = table["source_buffer"][first]
    sources = (base[buffer] + table["source_offset"][first])[:, None] + strides[buffer, None] * iterations
    destinations = base[table["buffer"]] + table["offset"]
    bounds = np.append(first, len(table))
    return Transfers(table["source"][first], sources, table["words"][first], bounds, table["tile"], destinations)


def schedule_phases(phases: Sequence[low.ExchangeOp], addresses: Addresses, context: PassContext) -> list[Schedule]:
    """A schedule for each phase. One that was scheduled before in this run, perhaps for the planner, is not again."""
    known, settings = context.results.setdefault("schedules", {}), context.settings
    options = {"gapless": settings.target.gapless_switch, "paired": settings.target.paired_transfers}
    schedules = []
    for op in context.progress(phases, "scheduling"):
        transfers = transfers_of(op, addresses)
        key = op.table, transfers.source_addresses.tobytes(), transfers.address.tobytes(), *options.values()
        if key not in known:
            context.admit(PHASE, ops=1, rows=len(op.table))
            known[key] = schedule(transfers, effort=settings.effort, **options)
            context.visit(len(op.table))
        schedules.append(known[key])
    return schedules
