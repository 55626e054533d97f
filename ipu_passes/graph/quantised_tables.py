"""Look-ups in tables that rest as codes."""

from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import shape_of
from ipu_passes.graph.rules import Emitter, made_by, replaces


@replaces(graph.GatherOp)
def look_up_before_widening(op: graph.GatherOp, emit: Emitter) -> SSAValue | None:
    """gather(dequantise(words)) -> dequantise(gather(words)), so that only the rows that are read are widened."""
    table = made_by(op.data, graph.DequantiseOp)
    if table is None or op.axis != 0 or len(table.shape) < 2:
        return None

    def rows(value: SSAValue) -> SSAValue:
        shape = shape_of(value)
        if len(shape) < len(table.shape):
            return value
        if shape[0] < table.shape[0]:
            return emit.reshape(value, shape[1:])
        return emit(graph.GatherOp(value, op.indices, axis=0))

    return emit(graph.DequantiseOp(*map(rows, table.operands), bits=table.bits))
