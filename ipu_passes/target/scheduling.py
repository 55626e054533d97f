"""Gives the exchange scheduler each phase at its real addresses."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ipu_dialects import low
from ipu_passes.cost.loads import strides_of
from ipu_passes.manager import PassContext, linear
from ipu_target.exchange.transfers import Transfers
from ipu_target.workers import ordered_map

if TYPE_CHECKING:
    from ipu_target.exchange.cache import ScheduleCache
    from ipu_target.exchange.scheduler import Schedule

Addresses = Mapping[low.BufferOp, int]
THREADED_ROWS = 20_000
"""With fewer table rows the time goes in Python, where threads only get in each other's way."""
WINDOW = 32
"""The candidates that the scheduler looks at to place a message, at most. That many count as one visit."""
# By effort. The scheduler goes over a phase three times, and again for each repair, and may try two widths.
PHASE = [
    linear(0, name="schedule-phase", rows=visits, row_bytes=1200, tile_bytes=400, keeps=0.05)
    for visits in (8, 12, 24, 56)
]


def transfers_of(op: low.ExchangeOp, addresses: Addresses) -> Transfers:
    table, first = op.table, op.first_rows()
    base, strides = np.array([addresses[low.root(value)] for value in op.buffers]), strides_of(op)
    iterations = np.arange(_motion(op)[0])
    buffer = table["source_buffer"][first]
    sources = (base[buffer] + table["source_offset"][first])[:, None] + strides[buffer, None] * iterations
    destinations = base[table["buffer"]] + table["offset"]
    bounds = np.append(first, len(table))
    return Transfers(table["source"][first], sources, table["words"][first], bounds, table["tile"], destinations)


def _known_schedules(gapless: bool, paired: bool, effort: int) -> "tuple[ScheduleCache, dict[Hashable, Schedule]]":
    from ipu_target.exchange.cache import ScheduleCache  # It loads numba.

    return ScheduleCache(gapless, paired, effort), {}


def schedule_phases(phases: Sequence[low.ExchangeOp], addresses: Addresses, context: PassContext) -> "list[Schedule]":
    """A schedule for each phase. The run keeps them all, and the timings of each shape for other addresses."""
    settings = context.settings
    options = settings.target.gapless_switch, settings.target.paired_transfers, settings.effort
    cache, found = context.shared(_known_schedules, *options)
    keys = [(op.table, tuple(addresses[low.root(value)] for value in op.buffers), _motion(op)) for op in phases]
    largest_first = sorted(zip(keys, phases, strict=True), key=lambda entry: -len(entry[1].table))
    distinct = {key: op for key, op in largest_first if key not in found}
    for op in distinct.values():
        context.admit(PHASE[settings.effort], ops=1, rows=len(op.table))
    jobs = context.jobs if sum(len(op.table) for op in distinct.values()) > THREADED_ROWS else 1
    results = ordered_map(lambda op: cache.schedule(transfers_of(op, addresses)), distinct.values(), jobs)
    schedules = [result for _, result in zip(context.progress(list(distinct), "scheduling"), results, strict=True)]
    context.visit(sum(len(op.table) for op in distinct.values()) + sum(each.work for each in schedules) // WINDOW)
    found |= dict(zip(distinct, schedules, strict=True))
    return [found[key] for key in keys]


def _motion(op: low.ExchangeOp) -> tuple[int, ...]:
    """The number of iterations over which a phase's sources differ, and then each operand's stride."""
    loop, strides = op.parent_op(), strides_of(op).tolist()
    return loop.count.value.data if isinstance(loop, low.RepeatOp) and any(strides) else 1, *strides
