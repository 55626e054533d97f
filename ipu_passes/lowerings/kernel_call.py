"""A direct call of a declared kernel, on whole row-major tensors on one tile."""

from collections.abc import Sequence

import numpy as np

from ipu_device.kernels import Call, kernels
from ipu_device.kernels.kernel import as_params
from ipu_dialects import graph
from ipu_dialects.layout import Layout
from ipu_passes.cost.calls import KernelCall
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import Lowering, Plan, register_lowering, rule
from ipu_passes.lowerings.values import Value
from ipu_target.numbers import is_float


def _call(op: graph.KernelCallOp) -> KernelCall:
    results, inputs = (
        tuple(Layout.of(graph.dtype_of(value), graph.shape_of(value)) for value in side)
        for side in (op.results, op.operands)
    )
    call = KernelCall(op.kernel, as_params(op.params or {}), results, inputs)
    call.check()
    return call


def _reference(op: graph.KernelCallOp, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray] | None:
    """A kernel's declaration is all that says what it computes."""
    if op.kernel not in kernels():
        return None
    call = _call(op)
    spec, origins = call.largest, np.zeros((1, len(call.declaration.origins(call.largest))), np.int64)
    inputs = [array.astype(np.float32 if array.dtype.kind == "f" else np.int32)[None] for array in arrays]
    results = call.declaration.compute(Call(spec, inputs, spec.variants[0], origins))
    types = [
        np.float32 if is_float(block.dtype) else bool if block.dtype == "i1" else np.int32 for block in spec.results
    ]
    return [result[0].astype(dtype) for result, dtype in zip(results, types, strict=True)]


graph.KERNEL_REFERENCES.append(_reference)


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
