"""A direct call of a declared kernel, on whole row-major tensors on one tile."""

from collections.abc import Sequence

from ipu_device.kernels.kernel import as_params
from ipu_dialects import graph
from ipu_dialects.layout import Layout
from ipu_passes.cost.calls import KernelCall
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import Lowering, Plan, register_lowering, rule
from ipu_passes.lowerings.values import Value


def _call(op: graph.KernelCallOp) -> KernelCall:
    results, inputs = (
        tuple(Layout.of(graph.dtype_of(value), graph.shape_of(value)) for value in side)
        for side in (op.results, op.operands)
    )
    call = KernelCall(op.kernel, as_params(op.params or {}), results, inputs)
    call.check()
    return call


@register_lowering
class KernelCallLowering(Lowering):
    op = graph.KernelCallOp

    def emit(self, op: graph.KernelCallOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        call = _call(op)
        allowed = call.declaration.rules(call.largest).in_place
        for result, operand in enumerate(op.aliases):
            may = operand < 0 or (result, len(call.results) + operand) in allowed
            rule(may, f"the kernel '{op.kernel}' cannot write result {result} over operand {operand}")
        inputs = [b.move(value, layout) for value, layout in zip(operands, call.inputs, strict=True)]
        return [tensor.value for tensor in b.compute(op.kernel, inputs, call.results, dict(call.params))]
