"""Finds softmax in the maximum, exponential and sum that JAX and handwritten models spell it with."""

from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_passes.graph.rules import Emitter, made_by, rule


def _reduces(value: SSAValue, kind: str, x: SSAValue) -> tuple[int, ...] | None:
    """The axes, if `value` is that kind of reduction of x and keeps them."""
    op = made_by(value, graph.ReduceOp)
    return op.axes if op and op.kind == kind and op.keepdims and op.input is x else None


@rule(graph.DivOp)
def recover_softmax(op: graph.DivOp, emit: Emitter) -> SSAValue | None:
    """e / sum(e) for e = exp(x - max(x)). It is the op's own formula, but that a row of -inf gives zeros."""
    weights, total = op.operands
    power = made_by(weights, graph.ExpOp)
    shift = power and made_by(power.operands[0], graph.SubOp)
    if shift is None or (axes := _reduces(total, "sum", weights)) is None or len(axes) != 1:
        return None
    x, peak = shift.operands
    return emit(graph.SoftmaxOp(x, axis=axes[0])) if _reduces(peak, "max", x) == axes else None
