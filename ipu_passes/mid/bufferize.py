"""Gives every distributed tensor a buffer. The host's ops and loops become low, and steps load and store."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ipu_dialects import low, mid
from ipu_dialects.base import error_at
from ipu_dialects.layout import Layout
from ipu_dialects.source import Joined, Literal, SourceAttr, describe
from ipu_dialects.table import Table
from ipu_passes.manager import Conversion, PassContext, bridge, converted, linear, replace_converted
from ipu_passes.mid.buffers import BufferPlan, buffer_plan, slot_layouts
from ipu_passes.mid.outlines import outline_names
from ipu_passes.mid.schedule import schedule
from ipu_target.numbers import itemsize
from ipu_target.view import View


def _buffer(rewriter: PatternRewriter, value: SSAValue) -> SSAValue:
    return converted(rewriter, value, low.BufferType())


def copy_whole(rewriter: PatternRewriter, origin: str, target: SSAValue, source: SSAValue, layout: Layout) -> None:
    if target is not source:
        box = [0, 0, layout.nbytes // 4, 4, 4, *[1, 0, 0] * 3]
        rows = Table.from_rows(low.COPY_COLUMNS, [[tile, *box] for tile in np.sort(layout.tiles)])
        rewriter.insert(low.CopyOp(origin, target, source, 4, rows))


@dataclass
class Slots:
    """The buffer plan, and the buffers that the patterns have declared for its slots so far."""

    plan: BufferPlan
    layouts: Sequence[Layout]
    names: dict[Operation, str]
    buffers: dict[int, SSAValue] = field(default_factory=dict)
    carried: dict[Operation, tuple[str, list[SSAValue]]] = field(default_factory=dict)
    """For each `low.repeat`, its label and the buffers that it carries."""

    def buffer_for(self, rewriter: PatternRewriter, value: SSAValue, name: str) -> SSAValue:
        """The buffer in which `value` is to be made. The first value of a slot declares it."""
        if (index := self.plan.slot_of[value]) not in self.buffers:
            layout = self.layouts[index]
            buffer = rewriter.insert(low.BufferOp(name, np.sort(layout.tiles), layout.nbytes, layout.memory))
            self.buffers[index], buffer.result.name_hint = buffer.result, value.name_hint
        return self.buffers[index]


@dataclass
class _Pattern(RewritePattern):
    slots: Slots


class BufferizeInput(_Pattern):
    """mid.input -> a buffer that the host writes before each run."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.InputOp, rewriter: PatternRewriter) -> None:
        buffer = self.slots.buffer_for(rewriter, op.result, op.label.data)
        rewriter.insert(low.BindOp(buffer, "input", op.label.data, op.host_layout, op.layout.tiles))
        replace_converted(rewriter, op, [buffer])


class BufferizeParameter(_Pattern):
    """mid.parameter -> a buffer that the host writes once."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.ParameterOp, rewriter: PatternRewriter) -> None:
        label, source = op.label.data, describe(op.source.data)
        buffer = self.slots.buffer_for(rewriter, op.result, f"{label}.{low.weight_name(op, source)}")
        unique = f"{label}.{source}#{self.slots.plan.slot_of[op.result]}"
        rewriter.insert(low.BindOp(buffer, "weight", unique, op.layout.for_host(), op.layout.tiles, op.source))
        replace_converted(rewriter, op, [buffer])


class BufferizeState(_Pattern):
    """mid.state -> a weight of zeros that steps write. Its later uses find the same buffer."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.StateOp, rewriter: PatternRewriter) -> None:
        layout, is_first = op.layout, self.slots.plan.slot_of[op.result] not in self.slots.buffers
        buffer = self.slots.buffer_for(rewriter, op.result, op.label.data)
        if is_first:
            zero = Literal(layout.dtype, (), bytes(itemsize(layout.dtype)))
            zeros = Joined(layout.dtype, layout.logical_shape, ((zero, View(()).broadcast(layout.logical_shape)),))
            bind = low.BindOp(buffer, "weight", op.label.data, layout.for_host(), layout.tiles, SourceAttr(zeros))
            bind.state = UnitAttr()
            rewriter.insert(bind)
        replace_converted(rewriter, op, [buffer])


class BufferizeAssign(RewritePattern):
    """mid.assign -> a copy, or nothing if the value was made in the state's buffer."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.AssignOp, rewriter: PatternRewriter) -> None:
        state, value = (_buffer(rewriter, operand) for operand in op.operands)
        copy_whole(rewriter, op.label.data, state, value, mid.layout_of(op.state))
        rewriter.erase(op)


class BufferizeSnapshot(_Pattern):
    """mid.snapshot -> a buffer and a copy."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.SnapshotOp, rewriter: PatternRewriter) -> None:
        buffer = self.slots.buffer_for(rewriter, op.result, f"{op.label.data}.old")
        copy_whole(rewriter, op.label.data, buffer, _buffer(rewriter, op.input), op.layout)
        replace_converted(rewriter, op, [buffer])


class BufferizeProgram(RewritePattern):
    """mid.program -> low.program."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.ProgramOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, low.ProgramOp(op.label.data))


class BufferizeOutput(RewritePattern):
    """mid.output -> low.bind."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.OutputOp, rewriter: PatternRewriter) -> None:
        buffer, tiles = _buffer(rewriter, op.input), mid.layout_of(op.input).tiles
        rewriter.replace(op, low.BindOp(buffer, "output", op.label.data, op.host_layout, tiles))


class BufferizeCheckpoint(RewritePattern):
    """mid.checkpoint -> low.checkpoint."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.CheckpointOp, rewriter: PatternRewriter) -> None:
        buffer, tiles = _buffer(rewriter, op.input), mid.layout_of(op.input).tiles
        rewriter.replace(op, low.CheckpointOp(buffer, op.label.data, op.host_layout, tiles))


class BufferizeAlias(RewritePattern):
    """A move that needs no work becomes its source's buffer."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.MoveOp, rewriter: PatternRewriter) -> None:
        if op.move.is_alias:
            replace_converted(rewriter, op, [_buffer(rewriter, op.operands[0])])


class BufferizeStep(_Pattern):
    """A kernel or a move loads its operands from their buffers, and stores its results in theirs."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.ComputeOp | mid.MoveOp, rewriter: PatternRewriter) -> None:
        targets = [self.slots.buffer_for(rewriter, result, self.slots.names[op]) for result in op.results]
        loads = {
            value: rewriter.insert(mid.LoadOp(_buffer(rewriter, value), mid.layout_of(value))).results[0]
            for value in dict.fromkeys(op.operands)
        }
        step = rewriter.insert(op.clone(dict(loads)))
        rewriter.insert([mid.StoreOp(result, target) for result, target in zip(step.results, targets, strict=True)])
        for result in step.results:
            result.name_hint = None  # The buffer keeps the name.
        replace_converted(rewriter, op, targets)


class BufferizeRepeat(_Pattern):
    """mid.repeat -> low.repeat, with a buffer for each carried value and a `low.step` through each stack."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.RepeatOp, rewriter: PatternRewriter) -> None:
        (carried, invariant, stacked), label, buffers = op.bindings, op.label.data, []
        for argument, value in carried:
            buffers.append(self.slots.buffer_for(rewriter, argument, f"{label}.carried"))
            copy_whole(rewriter, label, buffers[-1], _buffer(rewriter, value), mid.layout_of(value))
        steps = [low.StepOp(_buffer(rewriter, value), mid.layout_of(value).entry_bytes) for _, value in stacked]
        arguments = [*buffers, *(_buffer(rewriter, value) for _, value in invariant), *(s.result for s in steps)]
        loop = rewriter.insert(low.RepeatOp(op.count.value.data, steps))
        self.slots.carried[loop] = label, buffers
        for (argument, _), step in zip(stacked, steps, strict=True):
            self.slots.buffers[self.slots.plan.slot_of[argument]] = step.result
        for argument, buffer in zip(op.body.block.args, arguments, strict=True):
            bridge(rewriter, argument, [buffer], InsertPoint.at_end(loop.body.block))
        rewriter.inline_block(op.body.block, InsertPoint.at_end(loop.body.block))
        replace_converted(rewriter, op, buffers)


class BufferizeYield(_Pattern):
    """Copies the yielded values into the carried buffers, saving first any that another copy would overwrite."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.YieldOp, rewriter: PatternRewriter) -> None:
        (label, carried), copies = self.slots.carried[op.parent_op() or op], []
        for target, value in zip(carried, op.operands, strict=True):
            source, layout = _buffer(rewriter, value), mid.layout_of(value)
            if source is not target and source in carried:
                saved = rewriter.insert(low.BufferOp(f"{label}.saved", np.sort(layout.tiles), layout.nbytes)).result
                copy_whole(rewriter, label, saved, source, layout)
                source = saved
            copies.append((target, source, layout))
        for copy in copies:
            copy_whole(rewriter, label, *copy)
        rewriter.erase(op)


@dataclass(frozen=True)
class BufferizePass(Conversion):
    """Declares a buffer for each slot of the buffer plan, and makes every step load and store its tensors."""

    name = "mid-bufferize"
    stage = "mid"
    contract = linear(visits=1, analyses=0.01, workspace=6144, retained=4096, tile_bytes=32)

    def is_illegal(self, op: Operation) -> bool:
        if isinstance(op, mid.ComputeOp | mid.MoveOp):
            return not mid.is_bufferized(op)
        return isinstance(op, mid.MidOp | mid.YieldOp)

    def patterns(self, module: ModuleOp, context: PassContext) -> Sequence[RewritePattern]:
        items, plan = context.analysis(schedule, module).items, context.analysis(buffer_plan, module)
        for item in items:
            if item.fused:
                raise error_at(item.root, "this kernel still has producers to absorb; run mid-outline-kernels first")
        for value in plan.slot_of:
            if (end := mid.layout_of(value).end) > context.settings.tiles and isinstance(value.owner, Operation):
                raise error_at(value.owner, f"the layout needs {end} tiles, and there are {context.settings.tiles}")
        slots = Slots(plan, context.analysis(slot_layouts, module).layouts, outline_names(items))
        planned = (
            BufferizeInput,
            BufferizeParameter,
            BufferizeStep,
            BufferizeRepeat,
            BufferizeYield,
            BufferizeState,
            BufferizeSnapshot,
        )
        plain = (BufferizeOutput, BufferizeCheckpoint, BufferizeAlias, BufferizeAssign, BufferizeProgram)
        return [*(pattern() for pattern in plain), *(pattern(slots) for pattern in planned)]


def replace_step(rewriter: PatternRewriter, op: mid.ComputeOp | mid.MoveOp, steps: Sequence[Operation]) -> None:
    """Puts low ops in the place of a bufferized step, its stores and the loads that only it reads."""
    loads = dict.fromkeys(value.owner for value in op.operands)
    rewriter.insert(steps, InsertPoint.before(op))
    for store in [use.operation for result in op.results for use in result.uses]:
        rewriter.erase(store)
    rewriter.erase(op)
    for load in loads:
        if isinstance(load, mid.LoadOp) and load.result.first_use is None:
            rewriter.erase(load)
