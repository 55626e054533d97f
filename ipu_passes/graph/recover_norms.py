"""Finds layer norm and RMS norm in the means, squares and roots that exporters spell them with."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import shape_of
from ipu_passes.graph.rules import Emitter, either_order, made_by, rule, splat_of
from ipu_passes.manager import Pass, PassContext, linear


def _averaged(value: SSAValue) -> SSAValue | None:
    """x, if `value` is the mean of each row of x."""
    op = made_by(value, graph.ReduceOp)
    return op.input if op and (op.kind, op.axes, op.keepdims) == ("mean", (len(op.shape) - 1,), True) else None


def _epsilon(value: SSAValue, x: SSAValue) -> float | None:
    """Epsilon, if `value` is mean(x * x) + epsilon."""
    add = made_by(value, graph.AddOp)
    for mean, constant in either_order(add) if add else ():
        squares, epsilon = _averaged(mean), splat_of(constant)
        product = None if squares is None else made_by(squares, graph.MulOp)
        if product and list(product.operands) == [x, x] and epsilon is not None and 0 <= epsilon < float("inf"):
            return epsilon
    return None


@rule(graph.DivOp | graph.MulOp)
def recover_norm(op: graph.PointwiseOp, emit: Emitter) -> SSAValue | None:
    """x / sqrt(mean(x * x) + epsilon) is an RMS norm, and a layer norm of y if x is y - mean(y)."""
    divides = isinstance(op, graph.DivOp)
    for x, factor in either_order(op)[: 1 if divides else 2]:
        root = made_by(factor, graph.SqrtOp) if divides else made_by(factor, graph.RsqrtOp)
        if root is None or shape_of(x) != op.shape or (epsilon := _epsilon(root.operands[0], x)) is None:
            continue
        ones = emit(graph.ConstantOp(1, op.dtype, op.shape[-1:]))
        centred = made_by(x, graph.SubOp)
        if centred and _averaged(centred.operands[1]) is centred.operands[0]:
            return emit(graph.LayerNormOp(centred.operands[0], ones, epsilon=epsilon))
        return emit(graph.RmsNormOp(x, ones, epsilon=epsilon))
    return None


@rule(graph.MulOp | graph.AddOp)
def absorb_scale_or_bias(op: graph.PointwiseOp, emit: Emitter) -> SSAValue | None:
    for normed, vector in either_order(op):
        norm = made_by(normed, graph.NormOp)
        if norm is None or norm.bias is not None or norm.shape != op.shape or not normed.has_one_use():
            continue
        if not shape_of(vector)[-1:] == (graph.size_of(vector),) == op.shape[-1:]:
            continue
        if isinstance(op, graph.AddOp):
            return emit.again(norm, norm.input, norm.scale, emit.reshape(vector, op.shape[-1:]))
        if splat_of(norm.scale) == 1:
            return emit.again(norm, norm.input, emit.reshape(vector, op.shape[-1:]))
    return None


@dataclass(frozen=True)
class RecoverNormsPass(Pass):
    """Turns spelt-out norms into graph.layer_norm and graph.rms_norm, unless the target refuses them."""

    name = "graph-recover-norms"
    stage = "graph"
    contract = linear(3)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if context.settings.target.support("norm").answer != "refuse":
            context.rewrite(module, [recover_norm, absorb_scale_or_bias])
