"""Steps as the passes that reorder them see them: what each touches, and roughly how long a sequence takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ipu_dialects import low
from ipu_passes.cost.loads import Counts, load_of, patched_words, strides_of
from ipu_passes.cost.patching import patch_cycles
from ipu_passes.cost.steps import calls_of
from ipu_passes.low.joining import join_exchanges
from ipu_passes.manager import PassContext
from ipu_target.cost_model import PHASE_CYCLES, CostModel
from ipu_target.topology import TILES

# A route takes from 18 to 164 cycles, and tiles do not all start at once.
ROUTE_CYCLES = 200
Buffers = frozenset[low.BufferOp]


@dataclass(frozen=True, eq=False)
class Traffic:
    """For each tile, the words that it sends and receives in a phase, and its messages by their source's stride."""

    sent: Counts
    received: Counts
    messages: dict[int, Counts]

    def __add__(self, other: "Traffic") -> "Traffic":
        messages = self.messages | {stride: n + self.messages.get(stride, 0) for stride, n in other.messages.items()}
        return Traffic(self.sent + other.sent, self.received + other.received, messages)

    @cached_property
    def patches(self) -> Counts:
        return patched_words(np.array(list(self.messages.values())), np.array(list(self.messages)))

    @cached_property
    def patching(self) -> Counts:
        return patch_cycles(self.patches, CostModel())

    @cached_property
    def horizon(self) -> int:
        return int(max(self.sent.max(), self.received.max())) + ROUTE_CYCLES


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
    reads, writes = _roots(op.reads()), _roots(op.writes())
    if isinstance(op, low.ExchangeOp):
        load, strides = context.analysis(load_of, op), strides_of(op)
        messages = {stride: load.messages[strides == stride].sum(0) for stride in dict.fromkeys(strides.tolist())}
        return Work((op,), reads, writes, traffic=Traffic(load.sent.sum(0), load.received.sum(0), messages))
    tiles, cycles, _ = context.analysis(calls_of, op)
    return Work((op,), reads, writes, cycles=np.bincount(tiles, cycles, TILES).astype(np.int64))


def is_step(op: Operation) -> bool:
    return not isinstance(op, low.BufferOp | low.BindOp | low.StepOp | ReturnOp)


def list_work(block: Block, context: PassContext) -> list[Work]:
    return [work_of(op, context) for op in block.ops if is_step(op)]


def blocks_of(function: FuncOp) -> list[Block]:
    return [function.body.block, *(op.body.block for op in function.body.ops if isinstance(op, low.RepeatOp))]


def rough_cycles(sequence: Iterable[Work], context: PassContext) -> int:
    """How long steps take if every phase meets its bound."""
    start, busy = 0, np.zeros(TILES, np.int64)
    for work in sequence:
        context.visit()
        if work.cycles is not None:
            busy = busy + work.cycles
        elif work.traffic:
            start += int((busy + work.traffic.patching).max()) + PHASE_CYCLES + work.traffic.horizon
            busy = np.zeros_like(busy)
        elif isinstance(loop := work.ops[0], low.RepeatOp):
            start += loop.count.value.data * rough_cycles(list_work(loop.body.block, context), context)
    return start + int(busy.max())


def rewrite_block(block: Block, sequence: Iterable[Sequence[Operation]]) -> None:
    """Puts these steps in the place of a block's, after all its declarations. Grouped exchanges become one."""
    for op in [op for op in block.ops if is_step(op)]:
        op.detach()
    for first, *rest in sequence:
        group = [op for op in (first, *rest) if isinstance(op, low.ExchangeOp)] if rest else []
        step = join_exchanges(group) if group else first
        for op in group:
            op.erase()
        if isinstance(block.last_op, ReturnOp):
            block.insert_op_before(step, block.last_op)
        else:
            block.add_op(step)


def adopt(function: FuncOp, draft: FuncOp) -> None:
    """Gives a function the body of an edited clone."""
    function.body.erase_block(function.body.block)
    draft.body.move_blocks(function.body)
