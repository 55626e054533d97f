"""Lowers mid to low: a buffer for each slot, a call for each outline, and tables for each move."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ipu_dialects import low, mid
from ipu_dialects.base import error_at
from ipu_dialects.layout import Layout
from ipu_dialects.source import describe
from ipu_dialects.table import Table
from ipu_passes.cost.routes import price_move
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.mid.buffers import BufferPlan, buffer_plan, slot_layouts
from ipu_passes.mid.outlines import Outline, kernel_outlines
from ipu_passes.movement.expand import expand
from ipu_target.numbers import itemsize, round_up

EXPANSION = linear(visits=0, rows=4, row_bytes=512, keeps=0.15, name="expand-move")
MAX_MOVE_ROWS = 40_000_000


def _copy(origin: str, target: SSAValue, source: SSAValue, items: int, rows: np.ndarray) -> list[Operation]:
    return [low.CopyOp(origin, target, source, items, Table.from_rows(low.COPY_COLUMNS, rows))] if len(rows) else []


def _copy_whole(origin: str, target: SSAValue, source: SSAValue, layout: Layout) -> list[Operation]:
    box = [0, 0, layout.nbytes // 4, 4, 4, *[1, 0, 0] * 3]
    rows = np.array([[tile, *box] for tile in np.sort(layout.tiles)])
    return [] if target is source else _copy(origin, target, source, 4, rows)


@dataclass
class ToLow(RewritePattern):
    plan: BufferPlan
    layouts: tuple[Layout, ...]
    outlines: dict[Operation, Outline]
    context: PassContext
    buffers: dict[int, SSAValue] = field(default_factory=dict)

    def buffer(self, value: SSAValue) -> SSAValue:
        return self.buffers[self.plan.slot_of[value]]

    def declare(self, value: SSAValue, name: str) -> Iterator[Operation]:
        if (index := self.plan.slot_of[value]) not in self.buffers:
            layout = self.layouts[index]
            yield (op := low.BufferOp(name, np.sort(layout.tiles), layout.nbytes, layout.memory))
            self.buffers[index] = op.results[0]

    def move(self, op: mid.MoveOp) -> Iterator[Operation]:
        move, origin, target, items = op.move, op.label.data, self.buffer(op.result), itemsize(op.layout.dtype)
        if (rows := price_move(move, False).rows) > MAX_MOVE_ROWS:
            raise error_at(op, f"'{origin}' needs a move of about {rows:,} pieces; the limit is {MAX_MOVE_ROWS:,}")
        self.context.admit(EXPANSION, rows=rows + op.layout.tile_count)
        expansion, buffers, transfers, after = expand(move), [target], [], []
        if len(expansion.fills):
            yield low.FillOp(origin, target, Table.from_rows(("tile", "offset", "bytes"), expansion.fills))
        for tables, source in zip(expansion.pieces, map(self.buffer, op.operands), strict=True):
            self.context.visit(sum(map(len, (tables.pack, tables.transfers, tables.local, tables.unpack))))
            ends = [source, target]
            for side, (size, boxes) in enumerate(
                [(tables.sender_bytes, tables.pack), (tables.receiver_bytes, tables.unpack)]
            ):
                if size:
                    yield (staging := low.BufferOp(f"{origin}.staging", np.unique(boxes[:, 0]), round_up(size, 8)))
                    ends[side] = staging.results[0]
            yield from _copy(origin, ends[0], source, items, tables.pack)
            after += _copy(origin, target, source, items, tables.local) + _copy(
                origin, target, ends[1], items, tables.unpack
            )
            if len(tables.transfers):
                buffers += [end for end in ends if end not in buffers]
                piece = np.insert(tables.transfers, [2, 4], [buffers.index(end) for end in ends], axis=1)
                piece[:, 0] += transfers[-1][-1, 0] + 1 if transfers else 0
                transfers.append(piece)
        if transfers:
            yield low.ExchangeOp(origin, buffers, Table.from_rows(low.EXCHANGE_COLUMNS, np.concatenate(transfers)))
        yield from after

    def call(self, op: mid.ComputeOp, outline: Outline) -> Operation:
        assert outline.scalars is not None
        names = ("tile", "variant", *(f"origin{index}" for index in range(outline.scalars.shape[1] - 2)))
        buffers, table = [self.buffers[slot] for slot in outline.arguments], Table.from_rows(names, outline.scalars)
        return low.CallOp(op.label.data, outline.specialisation, buffers, table, len(op.results))

    def carry_round(self, op: mid.RepeatOp) -> Iterator[Operation]:
        """Copies the yielded values into the carried buffers, saving first any that another copy would overwrite."""
        origin, carried = op.label.data, [self.buffer(argument) for argument, _ in op.bindings[0]]
        copies = []
        for target, value in zip(carried, op.yielded, strict=True):
            source, layout = self.buffer(value), mid.layout_of(value)
            if source is not target and source in carried:
                yield (saved := low.BufferOp(f"{origin}.saved", np.sort(layout.tiles), layout.nbytes))
                yield from _copy_whole(origin, saved.results[0], source, layout)
                source = saved.results[0]
            copies += _copy_whole(origin, target, source, layout)
        yield from copies

    def repeat(self, op: mid.RepeatOp) -> Iterator[Operation]:
        (carried, _, stacked), body = op.bindings, []
        for argument, value in carried:
            yield from self.declare(argument, f"{op.label.data}.carried")
            yield from _copy_whole(op.label.data, self.buffer(argument), self.buffer(value), mid.layout_of(value))
        for argument, value in stacked:
            body.append(low.StepOp(self.buffer(value), mid.layout_of(value).entry_bytes))
            self.buffers[self.plan.slot_of[argument]] = body[-1].results[0]
        for inner in op.body.ops:
            for new in self.lowered(inner):
                new.location = inner.location
                body.append(new)
        yield low.RepeatOp(op.count.data, [*body, *self.carry_round(op)])

    def lowered(self, op: Operation) -> Iterator[Operation]:
        match op:
            case mid.InputOp():
                yield from self.declare(op.result, op.label.data)
                yield low.BindOp(self.buffer(op.result), "input", op.label.data, op.host_layout, op.layout.tiles)
            case mid.ParameterOp():
                name = f"{op.label.data}.{describe(op.source.data)}"
                yield from self.declare(op.result, name)
                unique = f"{name}#{self.plan.slot_of[op.result]}"
                yield low.BindOp(
                    self.buffer(op.result), "weight", unique, op.layout.for_host(), op.layout.tiles, op.source
                )
            case mid.OutputOp():
                yield low.BindOp(
                    self.buffer(op.input), "output", op.label.data, op.host_layout, mid.layout_of(op.input).tiles
                )
            case mid.CheckpointOp():
                yield low.CheckpointOp(
                    self.buffer(op.input), op.label.data, op.host_layout, mid.layout_of(op.input).tiles
                )
            case mid.RepeatOp():
                yield from self.repeat(op)
            case mid.ComputeOp() | mid.MoveOp() if outline := self.outlines.get(op):
                for result in op.results:
                    yield from self.declare(result, outline.name)
                yield from self.move(op) if isinstance(op, mid.MoveOp) else [self.call(op, outline)]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.MidOp, rewriter: PatternRewriter) -> None:
        if not isinstance(op.parent_op(), mid.RepeatOp):
            rewriter.insert(list(self.lowered(op)))


@dataclass(frozen=True)
class LowerMidPass(Pass):
    """Gives each slot a buffer, calls each outlined kernel, and expands each move into transfers and copies."""

    name = "mid-lower"
    stage = "mid"
    produces = "low"
    contract = linear(visits=2, analyses=0.01, workspace=4096, retained=2048, tile_bytes=128)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        plan, layouts = context.analysis(buffer_plan, module), context.analysis(slot_layouts, module).layouts
        outlines = {outline.root: outline for outline in context.analysis(kernel_outlines, module).outlines}
        main, tiles = low.main_function(module), context.settings.tiles
        for value in plan.slot_of:
            if (end := mid.layout_of(value).end) > tiles and isinstance(value.owner, Operation):
                raise error_at(value.owner, f"the layout needs {end} tiles, and there are {tiles}")
        ops = [op for op in main.body.ops if isinstance(op, mid.MidOp)]
        context.rewrite(main, [ToLow(plan, layouts, outlines, context)], recursive=False)
        for op in reversed(ops):
            main.body.block.erase_op(op)
