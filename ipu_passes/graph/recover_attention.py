"""Finds attention: a GEMM, scaling and masking, a softmax, and a second GEMM."""

import math
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import shape_of
from ipu_passes.graph.canonicalise import VIEW_RULES
from ipu_passes.graph.masks import Mask, add_masks, is_causal, keys_spoil_values, way_to_add
from ipu_passes.graph.recover_softmax import recover_softmax
from ipu_passes.graph.rules import Emitter, either_order, made_by, replaces, splat_of
from ipu_passes.manager import Pass, PassContext, linear

MAX_STEPS = 8
HIDDEN = -1e4
"""Exporters fill hidden scores with this or less."""
MAX_MOVED_SCALE = 16
"""A factor on the keys moves to the queries only if that leaves both in much the same range."""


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


def _ungrouped(value: SSAValue) -> SSAValue | None:
    """The [B, G, 1, T, D] tensor, if `value` repeats each of its heads for a group of query heads."""
    merge = made_by(value, graph.ReshapeOp)
    repeat = merge and made_by(merge.input, graph.BroadcastOp)
    if merge is None or repeat is None or len(repeat.shape) != 5:
        return None
    batch, groups, copies, *matrix = repeat.shape
    fits = shape_of(repeat.input) == (batch, groups, 1, *matrix) and merge.shape == (batch, groups * copies, *matrix)
    return repeat.input if fits else None


@replaces(graph.AttentionOp)
def share_key_heads(op: graph.AttentionOp, emit: Emitter) -> SSAValue | None:
    clearing = made_by(op.key, graph.SelectOp)
    if clearing and shape_of(clearing.operands[0])[-3:-2] not in ((), (1,)):
        return None
    keys = [item for item in clearing.operands[1:] if graph.size_of(item) > 1] if clearing else [op.key]
    k, v = _ungrouped(keys[0]) if len(keys) == 1 else None, _ungrouped(op.value)
    if k is None or v is None or shape_of(k)[1] != shape_of(v)[1] or keys[0].type != op.key.type:
        return None
    k, v = (emit.reshape(value, shape_of(value)[:2] + shape_of(value)[3:]) for value in (k, v))
    if clearing:
        k = emit.again(clearing, *(k if item is keys[0] else item for item in clearing.operands))
    return emit.again(op, op.query, k, v, *op.operands[3:])


def _weights(op: graph.GemmOp) -> tuple[SSAValue, SSAValue, bool] | None:
    """The softmax's result, the values, and whether the product is turned about, as v^T p^T."""
    if not op.transpose_lhs and _softmax(op.lhs):
        return op.lhs, op.rhs, False
    weights, rank = op.rhs, len(shape_of(op.rhs))
    if not op.transpose_rhs:
        swap = made_by(op.rhs, graph.TransposeOp)
        if not (swap and op.rhs.has_one_use() and swap.permutation == (*range(rank - 2), rank - 1, rank - 2)):
            return None
        weights = swap.input
    return (weights, op.lhs, True) if _softmax(weights) else None


def _scaled_operands(product: graph.GemmOp, emit: Emitter) -> tuple[SSAValue, SSAValue, float]:
    """The queries, the keys and a factor for their product. One below 1 stays before it: the product may overflow."""
    (q, q_scale), (k, k_scale) = _unscale(product.lhs), _unscale(product.rhs)
    if (
        not 1 / MAX_MOVED_SCALE <= k_scale <= MAX_MOVED_SCALE
        or not 1 / MAX_MOVED_SCALE**2 <= q_scale <= MAX_MOVED_SCALE
    ):
        return product.lhs, product.rhs, 1.0
    if (factor := q_scale * k_scale) >= 1:
        return q, k, factor
    return product.lhs if k_scale == 1 else emit(graph.MulOp(q, emit(graph.ConstantOp(factor, product.dtype)))), k, 1.0


@replaces(graph.GemmOp)
def recover_attention(op: graph.GemmOp, emit: Emitter) -> SSAValue | None:
    if op.plan or op.lhs_scale is not None or (found := _weights(op)) is None:
        return None
    weights, values, turned = found
    if (softmax := _softmax(weights)) is None or (scores := _scores(softmax.input)) is None:
        return None
    product, batch = scores.product, scores.product.shape[:-2]
    if len(batch) > 2 or not shape_of(weights)[:-2] == op.shape[:-2] == batch or not 0 < scores.scale < math.inf:
        return None
    if not batch and any(isinstance(value.owner, graph.ParameterOp) for value in (product.rhs, values)):
        return None  # Two linear layers around a softmax are better planned as GEMMs.
    # Beside another mask, a finite causal one stays additive: in a row that is wholly hidden, its keys count.
    alone = len(scores.masks) == 1
    causal = alone and is_causal(scores.masks[0])
    nan_is_moot = keys_spoil_values(_unscale(product.rhs)[0], values)
    masks = [(mask, way) for mask in scores.masks if not causal and (way := way_to_add(mask, alone, nan_is_moot))]
    if not causal and len(masks) < len(scores.masks):
        return None

    def heads(value: SSAValue, swapped: bool) -> SSAValue:
        value = emit.swap_last_axes(value) if swapped else value
        if shape_of(value)[:-2] != batch:
            value = emit(graph.BroadcastOp(value, batch + shape_of(value)[-2:]))
        return emit.reshape(value, (1, 1, *shape_of(value))[-4:])

    q, k, factor = _scaled_operands(product, emit)
    q, k = heads(q, product.transpose_lhs), heads(k, not product.transpose_rhs)
    v = heads(values, not op.transpose_lhs if turned else op.transpose_rhs)
    q, k, mask = add_masks(masks, q, k, product.shape, emit)
    result = emit(graph.AttentionOp(q, k, v, *filter(None, [mask]), scale=scores.scale * factor, causal=causal))
    return emit.reshape(emit.swap_last_axes(result) if turned else result, op.shape)


@dataclass(frozen=True)
class RecoverAttentionPass(Pass):
    """Finds softmax, and turns softmax(q k^T * scale + mask) v into graph.attention, unless the target refuses them."""

    name = "graph-recover-attention"
    stage = "graph"
    contract = linear(8, copies=12)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if context.settings.target.support("softmax").answer != "refuse":
            context.rewrite(module, [recover_softmax])
        if context.settings.target.support("flash_attention").answer != "refuse":
            # The views of k must cancel before its repeated heads can be seen.
            context.rewrite(module, [recover_attention, share_key_heads, *VIEW_RULES])
