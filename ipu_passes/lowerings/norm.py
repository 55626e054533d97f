"""Layer norm and RMS norm. Rows run one after another on a tile, so they are spread as thinly as can be."""

import math
from collections.abc import Iterable, Sequence

from ipu_device.kernels.norm import STATISTICS
from ipu_dialects import graph
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.elementwise import beside
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, plan_counts, register_lowering
from ipu_passes.lowerings.reduce import all_parts, as_rows, per_part
from ipu_passes.lowerings.spreading import row_grain, row_parts, whole_rows
from ipu_passes.lowerings.values import Value


@register_lowering
class NormLowering(Lowering):
    """`parts` is how many tiles share a row. They swap their parts' statistics in a phase of their own."""

    op = graph.NormOp
    keys = ("parts",)

    def candidates(self, op: graph.NormOp, site: Site) -> Iterable[Plan]:
        return [{"parts": str(parts)} for parts in row_parts(math.prod(op.shape[:-1]), op.shape[-1], site.tiles, 96)]

    def emit(self, op: graph.NormOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        (parts,) = plan_counts(plan, "parts", 1)
        x, back = as_rows(operands[0], [len(op.shape) - 1])
        height, width = x.shape
        layout = whole_rows(op.dtype, height, width, b.tiles, parts, row_grain(width))
        rows = b.move(x, layout)
        affine = [beside(b, vector.broadcast(height, width), layout) for vector in operands[1:]]
        params = {"epsilon": op.epsilon, "centred": int(isinstance(op, graph.LayerNormOp))}
        if parts == 1:
            return [b.compute("norm", [rows, *affine], [layout], params)[0].value.viewed(back)]
        (own,) = b.compute("norm_statistics", [rows], [per_part(layout, "f32", STATISTICS)], params)
        return [b.compute("norm_apply", [rows, all_parts(b, own), *affine], [layout], params)[0].value.viewed(back)]
