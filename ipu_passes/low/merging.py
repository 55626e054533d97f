"""Lets independent moves share an exchange phase."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block

from ipu_dialects import low
from ipu_passes.cost.prices import ROUTE_CYCLES
from ipu_passes.cost.steps import check_calls
from ipu_passes.cost.work import Work, list_work, sequence_cycles
from ipu_passes.low.reordering import adopt, blocks_of, rewrite_block
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.memory.placement import fits, room_for_tensors
from ipu_passes.memory.timeline import Timeline, timeline

# How many phases back a move may go, and over how many steps.
REACH_PHASES, REACH_STEPS = 4, 64
# Going further back keeps a buffer live for longer, so it must gain this many more cycles.
MARGIN_CYCLES = 100
# Two patterns of traffic in one phase get in each other's way, which costs about this share of its bound.
DISORDER = 0.08
CANDIDATE = linear(0, name="merge-candidate", rows=1)
JOIN = linear(0, name="join-phases", copies=1)


class _Liveness:
    """The bytes that are live at each step of a block, as if every buffer were on every tile."""

    def __init__(self, block: Block, sequence: list[Work], program: Timeline):
        steps = [index for index, op in enumerate(program.steps) if op is block.parent_op()]
        self.sizes = {buffer: buffer.size.value.data for buffer in program.lives}
        self.spans: dict[low.BufferOp, tuple[int, int]] = {}
        for position, work in enumerate(sequence):
            for buffer in work.reads | work.writes:
                self.spans[buffer] = self.spans.get(buffer, (position,))[0], position
        for buffer, life in program.lives.items():
            if life.first <= steps[1] and life.last >= steps[0] and (buffer in self.spans or life.first <= steps[0]):
                first, last = self.spans.get(buffer, (0, -1))
                self.spans[buffer] = (
                    -1 if life.first <= steps[0] else first,
                    len(sequence) if life.last >= steps[1] else last,
                )
        self.live = np.zeros(len(sequence), np.int64)
        for buffer, (first, last) in self.spans.items():
            self.live[max(first, 0) : last + 1] += self.sizes[buffer]

    def reorder(self, start: int, window: list[Work]) -> tuple[np.ndarray, dict[low.BufferOp, tuple[int, int]]]:
        """The live bytes over a window whose steps are in a new order, and the spans that this changes."""
        end, uses = start + len(window), dict[low.BufferOp, tuple[int, int]]()
        for position, work in enumerate(window, start):
            for buffer in work.reads | work.writes:
                uses[buffer] = uses.get(buffer, (position,))[0], position
        live, spans = self.live[start:end].copy(), {}
        for buffer, (first, last) in uses.items():
            old = self.spans[buffer]
            spans[buffer] = old[0] if old[0] < start else first, old[1] if old[1] >= end else last
            for (first, last), sign in ((old, -1), (spans[buffer], 1)):
                live[max(first - start, 0) : last + 1 - start] += sign * self.sizes[buffer]
        return live, spans


_NOTHING = Work((), frozenset(), frozenset(), cycles=np.zeros(1, np.int64))
"""Stands where a merged phase was, so that positions stay as they are."""


def _merged(window: list[Work]) -> list[Work] | None:
    """A window from one phase to another with the two joined, or None if the later needs the earlier."""
    earlier, *between, later = window
    needed = [later]
    for work in reversed(between):
        if any(work.conflicts(other) for other in needed):
            needed.append(work)
    if earlier.flows(later) or any(earlier.conflicts(work) for work in needed[1:]):
        return None
    return [*needed[:0:-1], earlier.joined(later), *(work for work in between if work not in needed), _NOTHING]


def _local_steps(sequence: list[Work]) -> list[Work]:
    """The steps up to the first that is not local."""
    return sequence[: next((index for index, work in enumerate(sequence) if work.cycles is None), len(sequence))]


def _patched_words(sequence: list[Work]) -> int:
    return sum(int(work.traffic.patches.max()) for work in sequence if work.traffic)


@dataclass
class _Merger:
    """With `frugal`, a merge may raise neither the peak of live bytes nor the size of patch tables."""

    sequence: list[Work]
    liveness: _Liveness
    limit: int
    frugal: bool
    context: PassContext

    def gain(self, start: int, end: int, window: list[Work]) -> int:
        before = _local_steps(self.sequence[max(start - REACH_STEPS, 0) : start][::-1])
        after = _local_steps(self.sequence[end : end + REACH_STEPS])
        self.context.admit(CANDIDATE, rows=2 * len(before + window + after))
        old, new = (
            sequence_cycles(before + steps + after, self.context) for steps in (self.sequence[start:end], window)
        )
        longest = max(work.traffic.words for work in window if work.traffic and work not in self.sequence[start:end])
        return old - new - int(DISORDER * (longest + ROUTE_CYCLES))

    def allows(self, start: int, window: list[Work]) -> bool:
        if self.frugal and _patched_words(window) > _patched_words(self.sequence[start : start + len(window)]):
            return False
        return self.liveness.reorder(start, window)[0].max() <= self.limit

    def merge_back(self, position: int) -> bool:
        """Joins the phase at `position` to the earlier one that gains most."""
        best, to_beat, phases = None, 0, 0
        for start in range(position - 1, max(position - REACH_STEPS, -1), -1):
            if self.sequence[start].is_fixed or phases == REACH_PHASES:
                break
            if self.sequence[start].traffic:
                phases += 1
                window = _merged(self.sequence[start : position + 1])
                if window and self.allows(start, window) and (gain := self.gain(start, position + 1, window)) > to_beat:
                    best, to_beat = (start, window), gain + MARGIN_CYCLES
        if best:
            joined = [op for work in (self.sequence[best[0]], self.sequence[position]) for op in work.ops]
            self.context.admit(JOIN, bytes=sum(op.table.columns.nbytes for op in joined if isinstance(op, low.Step)))
            live, spans = self.liveness.reorder(*best)
            self.liveness.live[best[0] : position + 1], self.sequence[best[0] : position + 1] = live, best[1]
            self.liveness.spans |= spans
        return best is not None


def _merge(function: FuncOp, room: int, frugal: bool, context: PassContext) -> bool:
    program, blocks = timeline(function), blocks_of(function)
    sequences = [list_work(block, context) for block in blocks]
    lives = [_Liveness(block, sequence, program) for block, sequence in zip(blocks, sequences, strict=True)]
    # At a repeat, the outer block counts all that the body uses, which is never live at once.
    peaks = [
        live
        for each, steps in zip(lives, sequences, strict=True)
        for live, work in zip(each.live, steps, strict=True)
        if not work.is_fixed
    ]
    limit, changed = int(max(0 if frugal else room, *peaks, 0)), False
    for block, sequence, liveness in zip(blocks, sequences, lives, strict=True):
        merger = _Merger(sequence, liveness, limit, frugal, context)
        if [
            position for position in range(len(sequence)) if sequence[position].traffic and merger.merge_back(position)
        ]:
            rewrite_block(block, (work.ops for work in sequence if work.ops))
            changed = True
    return changed


@dataclass(frozen=True)
class MergePhasesPass(Pass):
    """Joins exchange phases that do not depend on each other, where that is faster and the program still fits.

    The later phase moves up, after any steps that it needs. Whether that is faster is judged from each tile's kernel
    cycles, the phases' bounds, their barriers, and the patching and disorder that the merge would bring.
    """

    name = "low-merge-phases"
    stage = "low"
    contract = linear(8, analyses=2, workspace=12288, retained=3072, copies=2, tile_bytes=64, keeps=0.03)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        function = low.main_function(module)
        if sum(isinstance(op, low.ExchangeOp) for op in context.walk(function)) < 2:
            return
        check_calls(function, context)
        room = room_for_tensors(function, context)
        for frugal in (False, True):
            draft = function.clone()
            if not _merge(draft, room, frugal, context):
                return
            if fits(draft, context, thorough=frugal):
                return adopt(function, draft)
