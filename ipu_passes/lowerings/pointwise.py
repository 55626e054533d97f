"""Pointwise ops run where one of their operands already is, in whatever order it has."""

from collections.abc import Iterable, Sequence

from ipu_dialects import graph
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.elementwise import align, elementwise, function_applied, layout_candidates
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, register_lowering
from ipu_passes.lowerings.values import Value


@register_lowering
class PointwiseLowering(Lowering):
    """Serves every pointwise op whose `function` is registered, a plug-in's too."""

    op = graph.PointwiseOp
    keys = ("layout",)

    def candidates(self, op: graph.PointwiseOp, site: Site) -> Iterable[Plan]:
        return layout_candidates(op, site)

    def emit(self, op: graph.PointwiseOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        expression = function_applied(op.function, op.dtype, len(operands))
        layout, values, back = align(b, plan, operands, op.shape)
        return [elementwise(b, expression, values, layout).value.viewed(back)]
