"""Finds softmax in the maximum, exponential and sum that JAX and handwritten models spell it with."""

from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_passes.graph.rules import Emitter, made_by, replaces


def _reduces(value: SSAValue, kind: str, x: SSAValue) -> tuple[int, ...] | None:
    """The axes, if `value` is that kind of reduction of x and keeps them."""
    op = made_by(value, graph.ReduceOp)
    return op.axes if op and op.kind == kind and op.keepdims and op.input is x else None


def _sums(total: SSAValue, weights: SSAValue) -> tuple[int, ...] | None:
    """JAX sums f16 in f32, as the op does."""
    narrowed = made_by(total, graph.CastOp)
    summed = narrowed and made_by(narrowed.operands[0], graph.ReduceOp)
    widened = summed and made_by(summed.input, graph.CastOp)
    if summed and widened and widened.dtype == "f32" and widened.operands[0] is weights:
        total, weights = summed.result, widened.result
    return _reduces(total, "sum", weights)


@replaces(graph.DivOp)
def recover_softmax(op: graph.DivOp, emit: Emitter) -> SSAValue | None:
    """e / sum(e) for e = exp(x - max(x)). It is the op's own formula, but that a row of -inf gives zeros."""
    weights, total = op.operands
    power = made_by(weights, graph.ExpOp)
    shift = power and made_by(power.operands[0], graph.SubOp)
    if shift is None or (axes := _sums(total, weights)) is None or len(axes) != 1:
        return None
    x, peak = shift.operands
    return emit(graph.SoftmaxOp(x, axis=axes[0])) if _reduces(peak, "max", x) == axes else None
