"""Finds layer norm and RMS norm in the means, squares and roots that exporters spell them with."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import shape_of
from ipu_passes.graph.rules import Emitter, either_order, made_by, replaces, splat_of
from ipu_passes.manager import Pass, PassContext, linear


def _averaged(value: SSAValue) -> SSAValue | None:
    """x, if `value` is the mean of each row of x."""
    op = made_by(value, graph.ReduceOp)
    return op.input if op and (op.kind, op.axes, op.keepdims) == ("mean", (len(op.shape) - 1,), True) else None


def _squared(value: SSAValue | None) -> SSAValue | None:
    product = value and made_by(value, graph.MulOp)
    return product.operands[0] if product and product.operands[0] is product.operands[1] else None


def _uncentred(x: SSAValue) -> SSAValue | None:
    """y, if x is y - mean(y)."""
    centred = made_by(x, graph.SubOp)
    return centred.operands[0] if centred and _averaged(centred.operands[1]) is centred.operands[0] else None


def _is_mean_square(value: SSAValue, x: SSAValue) -> bool:
    """Whether `value` is mean(x * x). For x = y - mean(y), so is mean(y * y) - mean(y)^2, which may be clamped at 0."""
    if _squared(_averaged(value)) is x:
        return True
    if clamp := made_by(value, graph.MaxOp):
        value = next((item for item, zero in either_order(clamp) if splat_of(zero) == 0), value)
    elif clamp := made_by(value, graph.ReluOp):
        value = clamp.operands[0]
    difference, y = made_by(value, graph.SubOp), _uncentred(x)
    if difference is None or y is None or (mean := _squared(difference.operands[1])) is None:
        return False
    return _squared(_averaged(difference.operands[0])) is y and _averaged(mean) is y


def _epsilon(value: SSAValue, x: SSAValue) -> float | None:
    """Epsilon, if `value` is mean(x * x) + epsilon."""
    add = made_by(value, graph.AddOp)
    for mean, constant in either_order(add) if add else ():
        if (epsilon := splat_of(constant)) is not None and 0 <= epsilon < float("inf") and _is_mean_square(mean, x):
            return epsilon
    return None


def _roots(op: graph.PointwiseOp) -> Iterator[tuple[SSAValue, graph.PointwiseOp, SSAValue | None]]:
    """x, the root and any further factor, for each way to read `op` as x / sqrt, x * rsqrt or x * (rsqrt * factor)."""
    if isinstance(op, graph.DivOp):
        if root := made_by(op.operands[1], graph.SqrtOp):
            yield op.operands[0], root, None
        return
    for x, factor in either_order(op):
        scaled = made_by(factor, graph.MulOp)
        for inverse, further in either_order(scaled) if scaled else [(factor, None)]:
            if root := made_by(inverse, graph.RsqrtOp):
                yield x, root, further


@replaces(graph.DivOp | graph.MulOp)
def recover_norm(op: graph.PointwiseOp, emit: Emitter) -> SSAValue | None:
    """x / sqrt(mean(x * x) + epsilon) is an RMS norm, and a layer norm of y if x is y - mean(y)."""
    for x, root, further in _roots(op):
        if shape_of(x) != op.shape or (epsilon := _epsilon(root.operands[0], x)) is None:
            continue
        ones, y = emit(graph.ConstantOp(1, op.dtype, op.shape[-1:])), _uncentred(x)
        norm = emit(
            graph.RmsNormOp(x, ones, epsilon=epsilon) if y is None else graph.LayerNormOp(y, ones, epsilon=epsilon)
        )
        return norm if further is None else emit(graph.MulOp(norm, further))
    return None


@replaces(graph.MulOp | graph.AddOp)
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
