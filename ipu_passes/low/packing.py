"""Runs independent sections of a program at once, on disjoint tiles."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation

from ipu_dialects import low
from ipu_passes.cost.steps import check_calls
from ipu_passes.cost.work import Work, is_step, list_work, sequence_cycles, work_of
from ipu_passes.low.renaming import shift_op, tied_buffers
from ipu_passes.low.reordering import adopt, blocks_of, rewrite_block
from ipu_passes.low.sections import sections_of, unshare
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.manager.snapshot import take_census
from ipu_passes.memory.placement import fits
from ipu_target.topology import TILES

# A section goes at most this many phases back, which keeps the search linear and lifetimes short.
REACH_PHASES = 64
Mask = NDArray[np.bool_]


@dataclass(eq=False)
class Cluster:
    """Buffers that must stay on the same tiles as each other. `computes` says that kernels run on them."""

    buffers: list[low.BufferOp]
    computes: bool = False
    shift: int | None = None

    def mask(self) -> Mask:
        return np.any([buffer.mask() for buffer in self.buffers], axis=0)


@dataclass(eq=False)
class Phase:
    """Sections that run at once. A section is the consecutive steps of one graph op."""

    busy: Mask
    sections: list[list[Operation]] = field(default_factory=list)


def _clusters(function: FuncOp) -> dict[low.BufferOp, Cluster]:
    cluster = {op: Cluster([op]) for op in function.walk() if isinstance(op, low.BufferOp)}
    for op in function.walk():
        tied = [cluster[buffer] for buffer in tied_buffers(op)]
        largest = max(tied, key=lambda each: len(each.buffers), default=None)
        for other in dict.fromkeys(tied):
            if largest and other is not largest:
                largest.buffers += other.buffers
                largest.computes |= other.computes
                cluster |= dict.fromkeys(other.buffers, largest)
        if largest and isinstance(op, low.CallOp):
            largest.computes = True
    return cluster


class _Packer:
    def __init__(self, function: FuncOp, context: PassContext):
        self.cluster, self.context, self.tiles = _clusters(function), context, context.settings.tiles
        self.per_chip = context.settings.target.tiles // context.settings.target.chips
        self.phases: dict[Block, list[Phase]] = {}

    def shift_into(self, busy: Mask, wanted: Mask, shift: int | None) -> int | None:
        """A shift that takes tiles to free ones on one chip. It is even, so that pairs of tiles stay pairs."""
        if not (tiles := np.flatnonzero(wanted)).size:
            return shift or 0
        starts = np.append(np.flatnonzero(busy[:-1] & ~busy[1:]) + 1, np.arange(0, self.tiles, self.per_chip))
        for amount in [0, *sorted((starts - tiles[0] + 1) & -2)] if shift is None else [shift]:
            first, last = tiles[[0, -1]] + amount
            on_one_chip = first // self.per_chip == last // self.per_chip
            if first >= 0 and last < self.tiles and on_one_chip and not busy[tiles + amount].any():
                return int(amount)
        return None

    def place(self, section: list[Operation], phases: list[Phase], earliest: int) -> int:
        """Puts a section in the first phase that has room, settles the shifts of its buffers, and returns the phase."""
        touched = dict.fromkeys(self.cluster[low.root(value)] for op in section for value in op.operands)
        working = dict.fromkeys(self.cluster[low.root(op.outputs[0])] for op in section if isinstance(op, low.CallOp))
        wanted = np.any([np.zeros(TILES, bool), *(cluster.mask() for cluster in working)], axis=0)
        settled = next((cluster.shift for cluster in working if cluster.shift is not None), None)
        index, shift = len(phases), None
        for index in range(max(earliest, len(phases) - REACH_PHASES), len(phases)):
            self.context.visit()
            if (shift := self.shift_into(phases[index].busy, wanted, settled)) is not None:
                break
        if shift is None:
            index, shift = len(phases), self.shift_into(np.zeros_like(wanted), wanted, settled) or 0
            phases.append(Phase(np.zeros_like(wanted)))
        for cluster in touched:
            # What is only moved follows the section if it lies on its tiles, so that local copies stay local.
            if cluster.shift is None and (
                cluster in working or not (cluster.computes or (cluster.mask() > wanted).any())
            ):
                cluster.shift = shift
        for cluster in working:
            phases[index].busy |= np.roll(cluster.mask(), cluster.shift or 0)
        phases[index].sections.append(section)
        return index

    def plan(self, block: Block) -> None:
        phases = self.phases[block] = []
        written: dict[low.BufferOp, int] = defaultdict(int)
        touched: dict[low.BufferOp, int] = defaultdict(int)
        floor = 0
        for section in sections_of(block):
            if not isinstance(section[0], low.Step):
                phases.append(Phase(np.ones(TILES, bool), [section]))
                floor = len(phases)
                if isinstance(section[0], low.RepeatOp):
                    self.plan(section[0].body.block)
                continue
            steps = [op for op in section if isinstance(op, low.Step)]
            reads = [low.root(value) for op in steps for value in op.reads()]
            writes = [low.root(value) for op in steps for value in op.writes()]
            earliest = max(floor, *(written[buffer] for buffer in reads), *(touched[buffer] for buffer in writes))
            after = self.place(section, phases, earliest) + 1
            written |= dict.fromkeys(writes, after)
            touched |= {buffer: max(touched[buffer], after) for buffer in reads + writes}

    def rounds(self, section: list[Operation]) -> list[list[Work]]:
        """A section cut after each exchange, with a copy that now travels joined to the exchange before it."""
        rounds: list[list[Work]] = [[]]
        for work in (work_of(op, self.context) for op in section):
            joins = work.traffic and len(rounds) > 1 and not work.flows(rounds[-2][-1])
            if joins and not any(work.conflicts(other) for other in rounds[-1]):
                rounds[-2][-1] = rounds[-2][-1].joined(work)
            else:
                rounds[-1].append(work)
                if work.traffic:
                    rounds.append([])
        return rounds

    def apply(self) -> None:
        shifts = {buffer: cluster.shift or 0 for buffer, cluster in self.cluster.items()}
        for block, phases in reversed(self.phases.items()):
            for op in [op for op in block.ops if not is_step(op)]:
                shift_op(op, shifts)
            sequence: list[tuple[Operation, ...]] = []
            for phase in phases:
                shifted = [[new for op in section for new in shift_op(op, shifts)] for section in phase.sections]
                for parts in itertools.zip_longest(*map(self.rounds, shifted), fillvalue=[]):
                    steps = [work for part in parts for work in part]
                    sequence += [work.ops for work in steps if not work.traffic]
                    sequence.append(tuple(op for work in steps if work.traffic for op in work.ops))
            rewrite_block(block, filter(None, sequence))


def _obstacle(function: FuncOp, context: PassContext) -> tuple[Operation, str] | None:
    target = context.settings.target
    if target.multicast == "rectangle":
        return function, f"multicast on {target.name} is tied to rectangles of tiles, which renaming would break"
    for op in context.walk(function)[1:]:
        if isinstance(op, low.BufferOp) and op.address is not None:
            return op, f"buffer '{op.label.data}' is already placed, so its tiles cannot be renamed"
        if is_step(op) and not isinstance(op, low.Step | low.RepeatOp | low.CheckpointOp):
            return op, f"the tiles of '{op.name}' cannot be renamed"
    if target.chips == 1:
        return None
    for section in [section for block in blocks_of(function) for section in sections_of(block)]:
        tiles = np.concatenate([[], *(low.root(value).tiles.array for op in section for value in op.operands)])
        if isinstance(first := section[0], low.Step) and np.ptp(tiles // (target.tiles // target.chips)):
            return first, f"section '{first.origin.data}' spans chips"
    return None


def _cycles(function: FuncOp, context: PassContext) -> int:
    return sequence_cycles(list_work(function.body.block, context), context)


PACKING = linear(12, analyses=3, workspace=12288, retained=3072, copies=6, tile_bytes=96, keeps=0.5, name="pack")


def _packed(function: FuncOp, unshared: bool, context: PassContext) -> FuncOp | None:
    """A packed clone, or None if nothing would change. With `unshared`, sections get their own kernel inputs."""
    context.admit(PACKING, **take_census(function, context.settings.tiles)._asdict())
    draft = function.clone()
    if unshared and not sum(unshare(block, context) for block in blocks_of(draft)):
        return None
    packer = _Packer(draft, context)
    packer.plan(draft.body.block)
    if all(len(phase.sections) == 1 for phases in packer.phases.values() for phase in phases):
        return None
    packer.apply()
    return draft


@dataclass(frozen=True)
class PackPhasesPass(Pass):
    """Runs sections that do not depend on each other at once, on disjoint tiles, with their exchanges joined.

    A section is the consecutive steps of one graph op. Each goes to the earliest phase after all it depends on that
    has room for its tiles, which are renamed in order. The result is kept if it is faster and fits in memory.
    """

    name = "low-pack-phases"
    stage = "low"
    contract = linear(2, workspace=256, retained=64)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        function = low.main_function(module)
        if not context.settings.pack or any(isinstance(op, low.ProgramOp) for op in function.body.ops):
            return
        if obstacle := _obstacle(function, context):
            return context.remark(obstacle[0], f"phases are not packed: {obstacle[1]}")
        if not any(
            isinstance(op, low.CallOp) and 2 * len(op.table) <= context.settings.tiles for op in function.walk()
        ):
            return
        check_calls(function, context)
        drafts = [draft for unshared in (False, True) if (draft := _packed(function, unshared, context))]
        for draft in sorted([function, *drafts], key=lambda draft: _cycles(draft, context)) if drafts else ():
            if draft is function:
                return
            if fits(draft, context, thorough=False):
                return adopt(function, draft)
