"""Softmax over rows that are whole on a tile, or that span several."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ipu_device.kernels.expression import parse_expression
from ipu_dialects import graph
from ipu_dialects.layout import Layout
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.elementwise import beside, elementwise
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, plan_counts, register_lowering
from ipu_passes.lowerings.reduce import as_rows, reduce_rows
from ipu_passes.lowerings.spreading import row_parts, whole_rows
from ipu_passes.lowerings.values import Tensor, Value
from ipu_target.block import PANEL_COLUMNS, left_order, panel_depth, row_major
from ipu_target.numbers import choose_scale

WEIGHT_SCALE = choose_scale(1.0)
"""Unnormalised weights are at most 1."""


def statistics_layout(rows: Layout) -> Layout:
    """The f32 maximum and denominator of each row, on every tile that holds part of it."""
    return replace(rows.like("f32").with_axis(rows.rank - 1, 2, 2), order=row_major(rows.rank))


def exponentials(
    b: Builder, scores: Tensor, scale: float, dtype: str, mask: Value | None = None, first_key: int | None = None
) -> list[Tensor]:
    """Unnormalised weights of type `dtype` and their statistics. `first_key` asks for causal masking."""
    layout, order = scores.layout, left_order(scores.layout.rank, max(PANEL_COLUMNS, panel_depth(dtype)))
    weights = replace(layout.like(dtype), order=order, zeroed=True, scale=WEIGHT_SCALE if dtype == "f8" else 0)
    params = {"scale": scale} if first_key is None else {"scale": scale, "causal": first_key}
    inputs = [scores, beside(b, mask, layout)] if mask else [scores]
    return b.compute("softmax", inputs, [weights, statistics_layout(layout)], params)


def _divide(b: Builder, weights: Tensor, totals: Value) -> Tensor:
    """A total is at least 1, from the row's largest element, unless the whole row is masked."""
    rows = weights.layout.with_axis(1, 1)
    factors = elementwise(b, parse_expression("reciprocal.f32(max.f32($0, 1.0))"), [totals], rows)
    product = parse_expression(f"mul.{weights.layout.dtype}($0, $1)")
    return elementwise(b, product, [weights.value, factors.value.broadcast(*weights.layout.shape)], weights.layout)


def _whole(b: Builder, x: Value, layout: Layout) -> Tensor:
    scores = b.move(x, replace(layout, order=left_order(2, PANEL_COLUMNS)))
    weights, statistics = exponentials(b, scores, 1.0, x.dtype)
    return b.cheapest(
        lambda b: b.compute("merge", [weights, statistics], [weights.layout])[0],
        lambda b: _divide(b, weights, statistics.value.narrow(1, 1, 1)),
    )


def _spanning(b: Builder, x: Value, layout: Layout) -> Tensor:
    scores = b.move(x, layout)
    largest = reduce_rows(b, scores, "max", "f32").broadcast(*x.shape)
    shifted = parse_expression(f"exp.{x.dtype}(sub.f32($0, max.f32($1, -3e+38)))")
    weights = elementwise(b, shifted, [scores.value, largest], layout)
    return _divide(b, weights, reduce_rows(b, weights, "sum", "f32"))


@register_lowering
class SoftmaxLowering(Lowering):
    """`parts` is how many tiles share a row."""

    op = graph.SoftmaxOp
    keys = ("parts",)

    def candidates(self, op: graph.SoftmaxOp, site: Site) -> Iterable[Plan]:
        width = op.shape[op.axis]
        return [{"parts": str(parts)} for parts in row_parts(math.prod(op.shape) // width, width, site.tiles, 128)]

    def emit(self, op: graph.SoftmaxOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        (parts,) = plan_counts(plan, "parts", 1)
        x, back = as_rows(operands[0], [op.axis])
        layout = whole_rows(x.dtype, x.shape[0], x.shape[1], b.tiles, parts, PANEL_COLUMNS)
        return [(_whole if parts == 1 else _spanning)(b, x, layout).value.viewed(back)]
