"""Steps as the passes that reorder them see them: what each touches, and roughly how long a sequence takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ipu_dialects import low
from ipu_passes.cost.loads import Counts, load_of, patched_words, strides_of
from ipu_passes.cost.prices import Prices, prices_of
from ipu_passes.cost.steps import calls_of, kernel_name
from ipu_passes.manager import PassContext
from ipu_target.topology import TILES

Buffers = frozenset[low.BufferOp]


@dataclass(frozen=True, eq=False)
class Traffic:
    """For each tile, the words that it sends and receives in a phase, and its messages by their source's stride."""

    sent: Counts
    received: Counts
    messages: dict[int, Counts]
    prices: Prices

    def __add__(self, other: "Traffic") -> "Traffic":
        messages = self.messages | {stride: n + self.messages.get(stride, 0) for stride, n in other.messages.items()}
        return Traffic(self.sent + other.sent, self.received + other.received, messages, self.prices)

    @cached_property
    def patches(self) -> Counts:
        return patched_words(
            np.array(list(self.messages.values())), np.array(list(self.messages)), self.prices.stepping
        )

    @cached_property
    def patching(self) -> Counts:
        return self.prices.patching(self.patches)

    @cached_property
    def words(self) -> int:
        """Those of the busiest end of any tile, which bound the phase's schedule."""
        return int(max(self.sent.max(), self.received.max()))


@dataclass(frozen=True, eq=False)
class Work:
    """One step, or several exchanges that are to become one phase.

    A phase has `traffic`, and a local step has `cycles` for each tile. Repeats and checkpoints have neither.
    """

    ops: tuple[Operation, ...]
    reads: Buffers
    writes: Buffers
    cycles: Counts | None = None
    traffic: Traffic | None = None

    @property
    def is_fixed(self) -> bool:
        return self.cycles is None and self.traffic is None

    def flows(self, other: "Work") -> bool:
        """Whether one writes what the other reads."""
        return not (self.reads.isdisjoint(other.writes) and self.writes.isdisjoint(other.reads))

    def conflicts(self, other: "Work") -> bool:
        return self.flows(other) or not self.writes.isdisjoint(other.writes)

    def joined(self, later: "Work") -> "Work":
        """Two phases as one. Transfers keep their order, so memory ends the same whatever they touch."""
        assert self.traffic and later.traffic
        reads, writes = self.reads | later.reads, self.writes | later.writes
        return Work(self.ops + later.ops, reads, writes, traffic=self.traffic + later.traffic)


def _roots(values: Iterable[SSAValue]) -> Buffers:
    return frozenset(map(low.root, values))


def work_of(op: Operation, context: PassContext) -> Work:
    if isinstance(op, low.RepeatOp):
        inner = list_work(op.body.block, context)
        reads, writes = (frozenset().union(*(getattr(w, side) for w in inner)) for side in ("reads", "writes"))
        return Work((op,), reads, writes)
    if not isinstance(op, low.Step):
        return Work((op,), _roots(op.operands), frozenset())
    reads, writes, prices = _roots(op.reads()), _roots(op.writes()), prices_of(context)
    if isinstance(op, low.ExchangeOp):
        load, strides = context.analysis(load_of, op), strides_of(op)
        messages = {stride: load.messages[strides == stride].sum(0) for stride in dict.fromkeys(strides.tolist())}
        return Work((op,), reads, writes, traffic=Traffic(load.sent.sum(0), load.received.sum(0), messages, prices))
    assert isinstance(op, low.CallOp | low.CopyOp | low.FillOp)
    tiles, cycles, _ = context.analysis(calls_of, op)
    cycles = prices.kernel(kernel_name(op), cycles)
    return Work((op,), reads, writes, cycles=np.bincount(tiles, cycles, TILES).astype(np.int64))


def is_step(op: Operation) -> bool:
    return not isinstance(op, low.BufferOp | low.BindOp | low.StepOp | ReturnOp)


def list_work(block: Block, context: PassContext) -> list[Work]:
    return [work_of(op, context) for op in block.ops if is_step(op)]


def sequence_cycles(sequence: Iterable[Work], context: PassContext) -> int:
    """How long steps take if every phase meets its bound."""
    start, busy = 0, np.zeros(TILES, np.int64)
    for work in sequence:
        context.visit()
        if work.cycles is not None:
            busy = busy + work.cycles
        elif work.traffic:
            start += int((busy + work.traffic.patching).max()) + work.traffic.prices.phase + work.traffic.words
            busy = np.zeros_like(busy)
        elif isinstance(loop := work.ops[0], low.RepeatOp):
            start += loop.count.value.data * sequence_cycles(list_work(loop.body.block, context), context)
    return start + int(busy.max())
