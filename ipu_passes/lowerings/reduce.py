"""Reductions and running sums: the axes become one row, which may span tiles."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ipu_dialects import graph
from ipu_dialects.layout import REPLICA, Layout
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, plan_counts, register_lowering
from ipu_passes.lowerings.spreading import row_grain, row_parts, whole_rows
from ipu_passes.lowerings.values import Tensor, Value
from ipu_target.numbers import is_float
from ipu_target.view import View

LONGEST_ROW = 1 << 15


def as_rows(value: Value, axes: Sequence[int]) -> tuple[Value, View]:
    """The value as `[rows, width]` with `axes` along each row, and the view that leads back."""
    others = [axis for axis in range(len(value.shape)) if axis not in axes]
    width = math.prod(value.shape[axis] for axis in axes)
    view = View(value.shape).transpose([*others, *sorted(axes)]).reshape((math.prod(value.shape) // width, width))
    return value.viewed(view), view.inverse()


def per_part(rows: Layout, dtype: str, fields: int = 1) -> Layout:
    """A few numbers about each tile's part of each row."""
    return replace(rows.like(dtype), shape=(rows.shape[0], rows.parts(1) * fields), grains=(1, fields))


def all_parts(b: Builder, summary: Tensor) -> Tensor:
    """Gives each tile the `per_part` numbers of every part of its rows."""
    return b.move(summary.value, summary.layout.with_role(1, REPLICA))


def _part_totals(b: Builder, rows: Tensor, function: str) -> Tensor:
    wide = "f32" if is_float(rows.layout.dtype) else "i32"
    return b.compute("reduce", [rows], [per_part(rows.layout, wide)], {"function": function})[0]


def reduce_rows(b: Builder, rows: Tensor, function: str, dtype: str, factor: float = 1.0) -> Value:
    """`[R, W] -> [R, 1]` of a row-major tensor."""
    if rows.layout.parts(1) > 1:
        totals = _part_totals(b, rows, function)
        rows = b.move(totals.value, replace(totals.layout, grid=totals.layout.axes(0)))
    return b.compute("reduce", [rows], [per_part(rows.layout, dtype)], {"function": function, "factor": factor})[
        0
    ].value


def _candidates(shape: Sequence[int], axes: Sequence[int], site: Site) -> list[Plan]:
    width = math.prod(shape[axis] for axis in axes)
    return [{"parts": str(parts)} for parts in row_parts(math.prod(shape) // width, width, site.tiles, 32)]


def _first_axes(shape: Sequence[int], axes: Sequence[int]) -> list[int]:
    """Rather than flatten a large tensor into a few long rows, reduce its innermost axis first."""
    width = math.prod(shape[axis] for axis in axes)
    return [axes[-1]] if width > LONGEST_ROW and 16 <= shape[axes[-1]] <= LONGEST_ROW else []


def _spread(b: Builder, plan: Plan, x: Value) -> Tensor:
    (height, width), (parts,) = x.shape, plan_counts(plan, "parts", 1)
    return b.move(x, whole_rows(x.dtype, height, width, b.tiles, parts, row_grain(width) if parts == 1 else 4))


@register_lowering
class ReduceLowering(Lowering):
    """`parts` is how many tiles share the elements of one result."""

    op = graph.ReduceOp
    keys = ("parts",)

    def candidates(self, op: graph.ReduceOp, site: Site) -> Iterable[Plan]:
        shape = graph.shape_of(op.operands[0])
        first = _first_axes(shape, sorted(op.axes))
        return _candidates([1 if axis in first else size for axis, size in enumerate(shape)], op.axes, site)

    def emit(self, op: graph.ReduceOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        value, axes, count = operands[0], sorted(op.axes), math.prod(operands[0].shape) // math.prod(op.shape)
        function, factor = ("sum", 1 / count) if op.kind == "mean" else (op.kind, 1.0)
        for axis in _first_axes(value.shape, axes):
            x, _ = as_rows(value, [axis])
            rows = b.move(x, whole_rows(x.dtype, x.shape[0], x.shape[1], b.tiles))
            value = _part_totals(b, rows, function).value.reshape(*value.shape[:axis], 1, *value.shape[axis + 1 :])
        return [
            reduce_rows(b, _spread(b, plan, as_rows(value, axes)[0]), function, op.dtype, factor).reshape(*op.shape)
        ]


@register_lowering
class CumSumLowering(Lowering):
    """With `parts` over 1, tiles first swap the totals of their parts, and each starts from those before it."""

    op = graph.CumSumOp
    keys = ("parts",)

    def candidates(self, op: graph.CumSumOp, site: Site) -> Iterable[Plan]:
        return _candidates(op.shape, [op.axis], site)

    def emit(self, op: graph.CumSumOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        x, back = as_rows(operands[0], [op.axis])
        rows = _spread(b, plan, x)
        inputs, params = [rows], {}
        if rows.layout.parts(1) > 1:
            inputs.append(all_parts(b, _part_totals(b, rows, "sum")))
            params["starts"] = " ".join(map(str, rows.layout.bounds(1)[:-1]))
        return [b.compute("scan", inputs, [rows.layout.like(op.dtype)], params)[0].value.viewed(back)]
