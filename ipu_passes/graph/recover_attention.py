"""Finds attention: a GEMM, scaling and masking, a softmax, and a second GEMM."""

import math
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import Shape, shape_of
from ipu_passes.graph.canonicalise import VIEW_RULES
from ipu_passes.graph.rules import Emitter, either_order, made_by, rule, splat_of
from ipu_passes.manager import Pass, PassContext, linear

MAX_STEPS = 8
HIDDEN = -1e4
"""A score at or below this has no weight beside an ordinary one."""


@dataclass(frozen=True)
class Mask:
    """`factor * value` is added to scores of `shape`. With a `fill`, that replaces them where `value` is not `keep`."""

    value: SSAValue
    shape: Shape
    factor: float
    fill: float | None = None
    keep: bool = True


@dataclass
class Scores:
    product: graph.GemmOp
    scale: float
    masks: list[Mask] = field(default_factory=list[Mask])

    def masked(self, mask: Mask) -> "Scores":
        self.masks.append(mask)
        return self


def _unscale(value: SSAValue) -> tuple[SSAValue, float]:
    """x and c, if `value` is x times a positive constant c."""
    if isinstance(op := value.owner, graph.MulOp | graph.DivOp):
        for x, factor in either_order(op)[: 2 if isinstance(op, graph.MulOp) else 1]:
            if 0 < (constant := splat_of(factor) or 0) < math.inf and x.type == value.type:
                return x, constant if isinstance(op, graph.MulOp) else 1 / constant
    return value, 1.0


def _keeps_matrices(op: object) -> bool:
    return isinstance(op, graph.ReshapeOp) and op.shape[-2:] == shape_of(op.input)[-2:]


def _scores(value: SSAValue, scale: float = 1.0, steps: int = MAX_STEPS) -> Scores | None:
    op, shape = value.owner, shape_of(value)
    if not steps or not value.has_one_use() or not isinstance(op, graph.GraphOp) or op.plan:
        return None
    if isinstance(op, graph.GemmOp):
        return Scores(op, scale) if op.lhs_scale is None else None
    x, factor = _unscale(value)
    if x is not value or _keeps_matrices(op):
        return _scores(op.operands[0] if x is value else x, scale * factor, steps - 1)
    if isinstance(op, graph.AddOp):
        for x, mask in either_order(op):
            if shape_of(x) == shape and (found := _scores(x, scale, steps - 1)):
                return found.masked(Mask(mask, shape, scale))
    if isinstance(op, graph.SelectOp):
        for keep, x, other in ((True, *op.operands[1:]), (False, *op.operands[:0:-1])):
            if (fill := splat_of(other) or 0) <= HIDDEN and shape_of(x) == shape:
                found = _scores(x, scale, steps - 1)
                return found and found.masked(Mask(op.operands[0], shape, scale, fill, keep))
    return None


def _softmax(value: SSAValue) -> graph.SoftmaxOp | None:
    """Looks through the guard that turns the NaNs of a fully masked row into the zeros that attention gives."""
    if (reshape := made_by(value, graph.ReshapeOp)) and value.has_one_use() and _keeps_matrices(reshape):
        value = reshape.input
    if not value.has_one_use():
        return None
    if guard := made_by(value, graph.SelectOp):
        condition, zero, value = guard.operands
        test = made_by(condition, graph.IsNanOp)
        if test is None or test.operands[0] is not value or splat_of(zero) != 0 or value.uses.get_length() != 2:
            return None
    softmax = made_by(value, graph.SoftmaxOp)
    return softmax if softmax and softmax.axis == len(softmax.shape) - 1 and not softmax.plan else None


def _is_causal(mask: Mask) -> bool:
    constant = made_by(mask.value, graph.ConstantOp)
    if constant is None or constant.shape[-2:] != mask.shape[-2:] or constant.splat is not None:
        return False
    visible, array = np.tri(*mask.shape[-2:], dtype=bool), constant.array
    if mask.fill is not None:
        return bool(((array == mask.keep) == visible).all())
    return bool(np.where(visible, array == 0, array <= HIDDEN / min(mask.factor, 1)).all())


def _additive(mask: Mask, shape: Shape, dtype: str, emit: Emitter) -> SSAValue:
    value = mask.value
    if mask.fill is not None:
        choices = [emit(graph.ConstantOp(number, dtype)) for number in (0, mask.fill * mask.factor)]
        value = emit(graph.SelectOp(value, *(choices if mask.keep else choices[::-1])))
    elif mask.factor != 1:
        value = emit(graph.MulOp(value, emit(graph.ConstantOp(mask.factor, dtype))))
    if mask.shape == shape or math.prod(shape_of(value)[:-2]) == 1:
        return emit.reshape(value, shape_of(value)[-len(shape) :])
    matrix = (1, 1, *shape_of(value))[-2:]
    return emit.reshape(emit(graph.BroadcastOp(value, mask.shape[:-2] + matrix)), shape[:-2] + matrix)


def _ungrouped(value: SSAValue) -> SSAValue | None:
    """The [B, G, 1, T, D] tensor, if `value` repeats each of its heads for a group of query heads."""
    merge = made_by(value, graph.ReshapeOp)
    repeat = merge and made_by(merge.input, graph.BroadcastOp)
    if merge is None or repeat is None or len(repeat.shape) != 5:
        return None
    batch, groups, copies, *matrix = repeat.shape
    fits = shape_of(repeat.input) == (batch, groups, 1, *matrix) and merge.shape == (batch, groups * copies, *matrix)
    return repeat.input if fits else None


@rule(graph.AttentionOp)
def share_key_heads(op: graph.AttentionOp, emit: Emitter) -> SSAValue | None:
    k, v = _ungrouped(op.key), _ungrouped(op.value)
    if k is None or v is None or shape_of(k)[1] != shape_of(v)[1]:
        return None
    shared = [emit.reshape(value, shape_of(value)[:2] + shape_of(value)[3:]) for value in (k, v)]
    return emit.again(op, op.query, *shared, *op.operands[3:])


@rule(graph.GemmOp)
def recover_attention(op: graph.GemmOp, emit: Emitter) -> SSAValue | None:
    softmax = None if op.transpose_lhs or op.plan or op.lhs_scale is not None else _softmax(op.lhs)
    if softmax is None or (scores := _scores(softmax.input)) is None:
        return None
    product, batch = scores.product, scores.product.shape[:-2]
    if len(batch) > 2 or not shape_of(op.lhs)[:-2] == op.shape[:-2] == batch:
        return None
    if not batch and any(isinstance(value.owner, graph.ParameterOp) for value in (product.rhs, op.rhs)):
        return None  # Two linear layers around a softmax are better planned as GEMMs.

    def heads(value: SSAValue, swapped: bool) -> SSAValue:
        value = emit.swap_last_axes(value) if swapped else value
        if shape_of(value)[:-2] != batch:
            value = emit(graph.BroadcastOp(value, batch + shape_of(value)[-2:]))
        return emit.reshape(value, (1, 1, *shape_of(value))[-4:])

    (q, q_scale), (k, k_scale) = _unscale(product.lhs), _unscale(product.rhs)
    operands = [heads(q, product.transpose_lhs), heads(k, not product.transpose_rhs), heads(op.rhs, op.transpose_rhs)]
    # Beside another mask, a finite causal one stays additive: in a row that is wholly hidden, its keys count.
    causal = len(scores.masks) == 1 and _is_causal(scores.masks[0])
    masks = [] if causal else [_additive(mask, product.shape, op.dtype, emit) for mask in scores.masks]
    while len(masks) > 1:
        masks.append(emit(graph.AddOp(masks.pop(), masks.pop())))
    scale = scores.scale * q_scale * k_scale
    return emit.reshape(emit(graph.AttentionOp(*operands, *masks, scale=scale, causal=causal)), op.shape)


@dataclass(frozen=True)
class RecoverAttentionPass(Pass):
    """Turns softmax(q k^T * scale + mask) v into graph.attention, unless the target refuses it."""

    name = "graph-recover-attention"
    stage = "graph"
    contract = linear(6, copies=4)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if context.settings.target.support("flash_attention").answer != "refuse":
            # The views of k must cancel before its repeated heads can be seen.
            context.rewrite(module, [recover_attention, share_key_heads, *VIEW_RULES])
