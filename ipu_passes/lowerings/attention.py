"""Attention, materialised or streamed. Both fold blocks of keys into a running state; the first has one block."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ipu_dialects import graph
from ipu_dialects.layout import Layout
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, by, plan_counts, plan_word, register_lowering, rule
from ipu_passes.lowerings.product import ProductGrid, multiply
from ipu_passes.lowerings.screening import Product, best_grids, result_splits
from ipu_passes.lowerings.softmax import WEIGHT_SCALE, exponentials, statistics_layout
from ipu_passes.lowerings.spreading import useful_parts
from ipu_passes.lowerings.values import Tensor, Value
from ipu_target.block import PANEL_COLUMNS, left_order
from ipu_target.numbers import ceil_div, itemsize, round_up

MAX_BLOCKS = 256


def _products(op: graph.AttentionOp, block: int, weights: str) -> tuple[Product, Product]:
    *batch, queries, size = graph.shape_of(op.query)
    return Product(op.dtype, tuple(batch), queries, size, block), Product(
        weights, tuple(batch), queries, block, op.shape[-1]
    )


def _row_cuts(op: graph.AttentionOp, tiles: int) -> tuple[int, ...]:
    """Parts of the batch, the heads and the queries that leave a tile the fewest rows."""
    batch, heads, queries, _ = op.shape
    cuts = [
        (b, h, useful_parts(queries, tiles // (b * h)))
        for b in {useful_parts(batch, n) for n in range(1, min(batch, tiles) + 1)}
        for h in {useful_parts(heads, n) for n in range(1, min(heads, tiles // b) + 1)}
    ]
    return min(
        sorted(cuts), key=lambda c: ceil_div(batch, c[0]) * ceil_div(heads, c[1]) * (ceil_div(queries, c[2]) + 4)
    )


def _grid_text(grid: ProductGrid) -> str:
    return by(*grid.batch, grid.rows, grid.columns, grid.inner)


def _grid(plan: Plan, key: str, product: Product) -> ProductGrid:
    batch, heads, rows, columns, inner = plan_counts(plan, key, 5)
    left_is_larger = ceil_div(product.m, rows) >= ceil_div(product.n, columns)
    grid = ProductGrid(
        rows, columns, inner, batch=(batch, heads), minor="columns" if left_is_larger and columns > 1 else "rows"
    )
    return replace(grid, result=result_splits(product, grid)[0])


def _per_query_head(value: Value, heads: int) -> Value:
    batch, groups, *rest = value.shape
    return (
        value.reshape(batch, groups, 1, *rest)
        .broadcast(batch, groups, heads // groups, *rest)
        .reshape(batch, heads, *rest)
    )


@register_lowering
class AttentionLowering(Lowering):
    """`qk` and `pv` are grids of batch x heads x rows x columns x K, and `softmax` one of batch x heads x rows.

    `block` is how many keys go through at once, and `pv_type` the type of the weights and values in their product.
    """

    op = graph.AttentionOp
    keys = ("method", "block", "qk", "softmax", "pv", "pv_type")

    def _materialized(self, op: graph.AttentionOp, site: Site, weights: str) -> Iterator[Plan]:
        narrow = replace(site, breadth=max(1, site.breadth // 2), pinned=(), free=(), resident=())
        grids = [
            [grid for _, grid in best_grids(product, narrow, PANEL_COLUMNS) if grid.pieces == grid.bands == 1]
            for product in _products(op, graph.shape_of(op.key)[2], weights)
        ]
        pairs = sorted(itertools.product(*map(enumerate, grids)), key=lambda pair: pair[0][0] + pair[1][0])
        for (_, qk), (_, pv) in pairs:
            yield {"method": "materialized", "block": "all", "qk": _grid_text(qk), "pv": _grid_text(pv)}

    def _flash(self, op: graph.AttentionOp, site: Site) -> Iterator[Plan]:
        """Each tile keeps its queries and their state, and all three stages run there."""
        cuts, keys = _row_cuts(op, site.tiles), graph.shape_of(op.key)[2]
        batch, heads, rows = map(ceil_div, op.shape, cuts)
        sizes = round_up(graph.shape_of(op.key)[3], 16) + round_up(op.shape[3], 16)
        key_bytes = batch * heads * (2 * rows + sizes) * itemsize(op.dtype)
        for share in (1, 2, 4):
            blocks = min(max(ceil_div(keys * key_bytes * share, site.room), 2), MAX_BLOCKS)
            grid = by(*cuts, 1, 1)
            yield {"method": "flash", "block": str(round_up(ceil_div(keys, blocks), 32)), "qk": grid, "pv": grid}

    def candidates(self, op: graph.AttentionOp, site: Site) -> Iterable[Plan]:
        method, cuts = site.pin.get("method", site.attention), _row_cuts(op, site.tiles)
        lists: list[list[Plan]] = []
        for weights in [op.dtype] if op.value_scale is None else ["f8", op.dtype]:
            shared = {"softmax": by(*cuts), "pv_type": weights}
            local = {"method": "materialized", "block": "all", "qk": by(*cuts, 1, 1), "pv": by(*cuts, 1, 1)}
            if method != "flash":
                lists.append([{**plan, **shared} for plan in (*self._materialized(op, site, weights), local)])
            if method != "materialized":
                lists.append([{**plan, **shared} for plan in self._flash(op, site)])
        return [plan for plans in itertools.zip_longest(*lists) for plan in plans if plan]

    def _block(
        self, op: graph.AttentionOp, plan: Plan, b: Builder, operands: Sequence[Value], start: int
    ) -> list[Tensor]:
        """The unnormalised result for a block of keys, and its rows' statistics beside it."""
        query, key, value, *mask = operands
        weights = plan_word(plan, "pv_type", *([op.dtype] if op.value_scale is None else [op.dtype, "f8"]))
        qk, pv = _products(op, key.shape[2], weights)
        scores = multiply(b, query, key.swapped(), _grid(plan, "qk", qk))
        grains = (1, 1, 1, 32 if weights == "f8" else PANEL_COLUMNS)
        cuts = list(enumerate(plan_counts(plan, "softmax", 3)))
        rows = b.move(scores, Layout.of(op.dtype, scores.shape, cuts, left_order(4, PANEL_COLUMNS), grains))
        unnormalised, statistics = exponentials(
            b, rows, op.scale, weights, *mask, first_key=start if op.causal else None
        )
        scales = (WEIGHT_SCALE, op.scales[2]) if weights == "f8" else None
        product, _ = b.settle(multiply(b, unnormalised.value, value, _grid(plan, "pv", pv), scales))
        return [product, b.move(statistics.value, statistics_layout(product.layout))]

    def emit(self, op: graph.AttentionOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        query, key, value = operands[0], *(_per_query_head(operand, op.shape[1]) for operand in operands[1:3])
        keys = key.shape[2]
        masks = [mask.broadcast(*op.shape[:3], keys) for mask in operands[3:]]
        if plan_word(plan, "method", "materialized", "flash") == "flash":
            (block,) = plan_counts(plan, "block", 1)
            rule(keys <= MAX_BLOCKS * block, f"blocks of {block} keys make more than {MAX_BLOCKS} blocks")
        else:
            rule(plan["block"] == "all", "method=materialized takes block=all")
            block = keys
        # Under a causal mask, no query sees the keys past the last query.
        starts, state = range(0, min(keys, op.shape[2]) if op.causal else keys, block), []
        for start in starts:
            size = min(block, keys - start)
            parts = [query, key.narrow(2, start, size), value.narrow(2, start, size)]
            product, statistics = self._block(op, plan, b, parts + [m.narrow(3, start, size) for m in masks], start)
            done = [replace(product.layout, memory="any")]
            results = done if start == starts[-1] else [product.layout.like("f32"), statistics.layout]
            state = b.compute("merge", [product, statistics, *state], results)
        return [state[0].value]
