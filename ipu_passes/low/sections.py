"""Sections, the units that packing moves, and how two that call kernels on one buffer are given one each."""

import itertools
from collections import defaultdict

from xdsl.ir import Block, Operation

from ipu_dialects import low
from ipu_dialects.table import Table
from ipu_passes.cost.work import Work, is_step, work_of
from ipu_passes.manager import PassContext


def sections_of(block: Block) -> list[list[Operation]]:
    """The consecutive steps of each graph op. A repeat or a checkpoint is a section by itself."""
    steps = filter(is_step, block.ops)
    return [list(ops) for _, ops in itertools.groupby(steps, lambda op: op.origin if isinstance(op, low.Step) else op)]


def _whole_copy(origin: str, private: low.BufferOp, shared: low.BufferOp) -> low.Step:
    size = shared.size.value.data
    item = 1 if size % 4 else 4
    columns = shared.tiles.array, 0, 0, size // item, item, item, *[1, 0, 0] * 3
    return low.CopyOp(origin, private, shared, item, Table.of(dict(zip(low.COPY_COLUMNS, columns, strict=True))))


class _Unsharer:
    def __init__(self, block: Block, context: PassContext):
        self.block, self.context = block, context
        self.writers: dict[low.BufferOp, list[tuple[int, Work]]] = defaultdict(list)
        self.bound = {op.buffer.owner for op in block.ops if isinstance(op, low.BindOp)}

    def move_behind(self, buffer: low.BufferOp) -> list[low.Step]:
        """The steps of the move that made a buffer, if running them again now would make the same."""
        writers = self.writers[buffer]
        moves = [op for _, work in writers if isinstance(op := work.ops[0], low.CopyOp | low.FillOp | low.ExchangeOp)]
        if buffer in self.bound or buffer.parent is not self.block or not 0 < len(moves) == len(writers):
            return []
        sources = {source for _, work in writers for source in work.reads}
        changed = any(position >= writers[0][0] for source in sources for position, _ in self.writers[source])
        return [] if changed or any(work.writes != {buffer} for _, work in writers) else list(moves)

    def give_own(self, shared: low.BufferOp, section: list[Operation]) -> None:
        first = section[0]
        assert isinstance(first, low.Step)
        private = shared.clone()
        makers = [op.clone({shared.result: private.result}) for op in self.move_behind(shared)]
        makers = makers or [_whole_copy(first.origin.data, private, shared)]
        for op in makers:
            op.origin, op.location = first.origin, first.location
        self.block.insert_ops_before([private, *makers], first)
        for op in section:
            op.operands = [private.result if value is shared.result else value for value in op.operands]

    def run(self) -> bool:
        called: set[Operation] = set()
        position, changed = 0, False
        for section in sections_of(self.block):
            steps = [work_of(op, self.context) for op in section]
            inputs = [value.owner for op in section if isinstance(op, low.CallOp) for value in op.inputs]
            for buffer in dict.fromkeys(owner for owner in inputs if isinstance(owner, low.BufferOp)):
                is_narrow = 2 * len(buffer.tiles.array) <= self.context.settings.tiles
                if buffer in called and is_narrow and not any(buffer in work.writes for work in steps):
                    self.give_own(buffer, section)
                    changed = True
                called.add(buffer)
            for work in steps:
                position += 1
                for buffer in work.writes:
                    self.writers[buffer].append((position, work))
        return changed


def unshare(block: Block, context: PassContext) -> bool:
    """Gives a section its own copy of each kernel input that an earlier section's kernels read too.

    A shared input would tie both to the same tiles. The copy is made by repeating the move that made the input,
    where that is possible, so that the later section need not wait for the earlier.
    """
    return _Unsharer(block, context).run()
