"""Turns bufferized moves into fills, local copies and exchange phases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ipu_dialects import low, mid
from ipu_dialects.base import error_at
from ipu_dialects.table import Table
from ipu_passes.cost.routes import price_move
from ipu_passes.manager import Conversion, PassContext, linear
from ipu_passes.mid.bufferize import replace_step
from ipu_passes.movement.expand import expand
from ipu_target.numbers import itemsize, round_up

EXPANSION = linear(visits=0, rows=4, row_bytes=512, keeps=0.15, name="expand-move")
MAX_MOVE_ROWS = 40_000_000


@dataclass
class ExpandMove(RewritePattern):
    """mid.move -> a fill, copies that pack, one exchange for all its sources, and copies that stay or unpack."""

    context: PassContext

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.MoveOp, rewriter: PatternRewriter) -> None:
        target, *sources = mid.buffers_of(op)
        if (rows := price_move(op.move, False).rows) > MAX_MOVE_ROWS:
            label = op.label.data
            raise error_at(op, f"'{label}' needs a move of about {rows:,} pieces; the limit is {MAX_MOVE_ROWS:,}")
        self.context.admit(EXPANSION, rows=rows + op.layout.tile_count)
        replace_step(rewriter, op, list(self._steps(op, target, sources)))

    def _steps(self, op: mid.MoveOp, target: SSAValue, sources: Sequence[SSAValue]) -> Iterator[Operation]:
        origin, items = op.label.data, itemsize(op.layout.dtype)

        def copy(to: SSAValue, source: SSAValue, rows: np.ndarray) -> list[Operation]:
            return [low.CopyOp(origin, to, source, items, Table.from_rows(low.COPY_COLUMNS, rows))] if len(rows) else []

        expansion, buffers, transfers, after = expand(op.move), [target], [], []
        if len(expansion.fills):
            yield low.FillOp(origin, target, Table.from_rows(low.FILL_COLUMNS, expansion.fills))
        for tables, source in zip(expansion.pieces, sources, strict=True):
            self.context.visit(sum(map(len, (tables.pack, tables.transfers, tables.local, tables.unpack))))
            ends = [source, target]
            staged = [(tables.sender_bytes, tables.pack), (tables.receiver_bytes, tables.unpack)]
            for side, (size, boxes) in enumerate(staged):
                if size:
                    yield (staging := low.BufferOp(f"{origin}.staging", np.unique(boxes[:, 0]), round_up(size, 8)))
                    ends[side] = staging.result
            yield from copy(ends[0], source, tables.pack)
            after += copy(target, source, tables.local) + copy(target, ends[1], tables.unpack)
            if len(tables.transfers):
                buffers += [end for end in ends if end not in buffers]
                piece = np.insert(tables.transfers, [2, 4], [buffers.index(end) for end in ends], axis=1)
                piece[:, 0] += transfers[-1][-1, 0] + 1 if transfers else 0
                transfers.append(piece)
        if transfers:
            yield low.ExchangeOp(origin, buffers, Table.from_rows(low.EXCHANGE_COLUMNS, np.concatenate(transfers)))
        yield from after


@dataclass(frozen=True)
class ExpandMovesPass(Conversion):
    """Replaces each bufferized `mid.move` by the transfers, local copies and fills that carry it out."""

    name = "mid-expand-moves"
    stage = "mid"
    produces = "low"
    contract = linear(1, workspace=1024, retained=1024, tile_bytes=16)

    def is_illegal(self, op: Operation) -> bool:
        return isinstance(op, mid.MoveOp)

    def patterns(self, module: ModuleOp, context: PassContext) -> Sequence[RewritePattern]:
        return [ExpandMove(context)]
