"""Pads attention heads to whole panels of the matrix unit, by padding the weights that make and consume them.

Zero columns in the projections make zero features in q, k and v, which change no score. Every head then starts on a
panel, and splitting heads moves whole panels.
"""

import math
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ipu_dialects import graph
from ipu_dialects.graph import Shape, shape_of
from ipu_passes.graph.cleanup import erase_dead
from ipu_passes.graph.rules import Emitter, Statics, only_user, splat_of
from ipu_passes.manager import Pass, PassContext, linear
from ipu_target.numbers import round_up

PANEL = 16
MAX_STEPS = 10


def _is_factor(value: SSAValue) -> bool:
    """A finite scalar, which leaves the padding zero."""
    return not shape_of(value) and (factor := splat_of(value)) is not None and math.isfinite(factor)


@dataclass
class _Padder:
    """Pads each run of `head` elements in the last axis of a value."""

    head: int
    statics: Statics

    @property
    def padded(self) -> int:
        return round_up(self.head, PANEL)

    def grown(self, shape: Shape, axis: int = -1) -> list[int]:
        result = list(shape)
        result[axis] = shape[axis] // self.head * self.padded
        return result

    def keeps_heads(self, op: object) -> bool:
        """Whether `op` is a view that leaves every head whole and in the last axis."""
        if not isinstance(op, graph.ViewOp) or not op.shape or not (source := shape_of(op.input)):
            return False
        if op.shape[-1] % self.head or source[-1] % self.head:
            return False
        if isinstance(op, graph.TransposeOp):
            return op.permutation[-1] == len(source) - 1
        if isinstance(op, graph.SliceOp):
            return op.ranges[-1].step == 1 and op.starts[-1] % self.head == 0
        return isinstance(op, graph.ReshapeOp) or (isinstance(op, graph.BroadcastOp) and op.shape[-1] == source[-1])

    def view(self, op: graph.ViewOp, source: SSAValue, emit: Emitter) -> SSAValue:
        if isinstance(op, graph.SliceOp):
            return emit(graph.SliceOp(source, self.grown(op.starts), self.grown(op.shape), op.steps), op)
        if isinstance(op, graph.TransposeOp):
            return emit.again(op, source)
        kind = graph.ReshapeOp if isinstance(op, graph.ReshapeOp) else graph.BroadcastOp
        return emit(kind(source, self.grown(op.shape)), op)

    def weight(self, value: SSAValue, axis: int, emit: Emitter) -> SSAValue:
        shape = shape_of(value)
        axis %= len(shape)
        split = emit.reshape(value, (*shape[:axis], shape[axis] // self.head, self.head, *shape[axis + 1 :]))
        high = [self.padded - self.head if index == axis + 1 else 0 for index in range(len(shape) + 1)]
        return emit.reshape(emit(graph.PadOp(split, low=[0] * len(high), high=high)), self.grown(shape, axis))

    def is_linear(self, op: object) -> bool:
        return isinstance(op, graph.GemmOp) and op.rhs in self.statics and not op.plan

    def is_projection(self, value: SSAValue, steps: int = MAX_STEPS) -> bool:
        """Whether `value` can be made padded at no cost but that of the extra columns."""
        op = value.owner
        shared = not value.has_one_use() and not all(isinstance(use.operation, graph.SliceOp) for use in value.uses)
        if not steps or shared or not isinstance(op, graph.GraphOp):
            return False
        if isinstance(op, graph.AddOp):
            whole = all(shape_of(term)[-1:] == op.shape[-1:] for term in op.operands)
            return whole and all(term in self.statics or self.is_projection(term, steps - 1) for term in op.operands)
        if isinstance(op, graph.MulOp):
            return _is_factor(op.operands[1]) and self.is_projection(op.operands[0], steps - 1)
        return self.is_linear(op) or (self.keeps_heads(op) and self.is_projection(op.operands[0], steps - 1))

    def project(self, value: SSAValue, emit: Emitter) -> SSAValue:
        op = value.owner
        if value in self.statics:
            return self.weight(value, -1, emit)
        if isinstance(op, graph.ViewOp):
            return self.view(op, self.project(op.input, emit), emit)
        if isinstance(op, graph.GemmOp):
            weight = self.weight(op.rhs, -2 if op.transpose_rhs else -1, emit)
            return emit.again(op, op.lhs, weight, model_flops=op.flops)
        if isinstance(op, graph.MulOp):
            return emit.again(op, self.project(op.operands[0], emit), op.operands[1])
        assert isinstance(op, graph.AddOp)
        return emit.again(op, *(self.project(term, emit) for term in op.operands))

    def consume(self, old: SSAValue, new: SSAValue, emit: Emitter) -> None:
        """Gives the users of `old` the padded `new`: through zero rows of the next projection, or else a slice."""
        views: list[graph.ViewOp] = []
        value = old
        while isinstance(user := only_user(value), graph.ViewOp) and self.keeps_heads(user):
            views.append(user)
            value = user.result
        if not (isinstance(user, graph.GemmOp) and self.is_linear(user) and not user.transpose_lhs):
            shape = shape_of(old)
            return old.replace_all_uses_with(emit(graph.SliceOp(new, [0] * len(shape), shape)))
        emit = Emitter(user)
        for view in views:
            new = self.view(view, new, emit)
        weight = self.weight(user.rhs, -1 if user.transpose_rhs else -2, emit)
        Rewriter.replace_op(user, [], [emit.again(user, new, weight, model_flops=user.flops)])


def _pad(op: graph.AttentionOp, statics: Statics) -> None:
    padder, emit = _Padder(op.shape[-1], statics), Emitter(op)
    if padder.padded == padder.head or shape_of(op.query)[-1] != padder.head:
        return
    if all(map(padder.is_projection, op.operands[:3])):
        operands = [padder.project(value, emit) for value in op.operands[:3]]
        padder.consume(op.result, emit.again(op, *operands, *op.operands[3:], model_flops=op.flops), emit)


@dataclass(frozen=True)
class PadHeadsPass(Pass):
    """Pads attention heads to a multiple of 16 inside the weights of their projections."""

    name = "graph-pad-heads"
    stage = "graph"
    contract = linear(4, workspace=3072, retained=2048)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if context.settings.target.backend != "ipu":
            return
        statics = Statics()
        for op in context.walk(module):
            if isinstance(op, graph.AttentionOp):
                _pad(op, statics)
        erase_dead(module, context)
