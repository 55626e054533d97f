"""Scatter and top-k. The exchange is timed statically, so the data goes to every tile that might want it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ipu_dialects import graph
from ipu_dialects.layout import REPLICA, Layout
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.gather import GRAIN
from ipu_passes.lowerings.hubs import fan_ins
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, by, plan_counts, register_lowering
from ipu_passes.lowerings.reduce import as_rows
from ipu_passes.lowerings.spreading import useful_parts
from ipu_passes.lowerings.values import Value
from ipu_target.numbers import ceil_div, itemsize

SHARD_BYTES = (1024, 16384)


@register_lowering
class ScatterLowering(Lowering):
    """`grid` cuts the table's entries and the width of an entry. Each tile compares the indices with its own range."""

    op = graph.ScatterOp
    keys = ("grid",)

    def candidates(self, op: graph.ScatterOp, site: Site) -> Iterable[Plan]:
        entries = op.shape[op.axis]
        units = ceil_div(math.prod(op.shape) // entries, GRAIN)
        for columns in sorted({useful_parts(units, min(site.tiles, ceil_div(units, n))) for n in (6, 48, units)}):
            table_bytes = entries * ceil_div(units, columns) * GRAIN * itemsize(op.dtype)
            for shard in SHARD_BYTES:
                yield {
                    "grid": by(useful_parts(entries, min(site.tiles // columns, ceil_div(table_bytes, shard))), columns)
                }

    def emit(self, op: graph.ScatterOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        (data, indices, updates), (entries, columns) = operands, plan_counts(plan, "grid", 2)
        count, (rows, back) = math.prod(indices.shape), as_rows(data, [op.axis])
        updates = updates.reshape(*op.shape[: op.axis], count, *op.shape[op.axis + 1 :])

        def layout(value: Value, *roles: int) -> Layout:
            cuts = list(zip(roles, (entries, columns), strict=True))
            return Layout.of(value.dtype, value.shape, cuts, grains=(1, GRAIN)[: len(value.shape)])

        table, indices, updates = rows.swapped(), indices.reshape(count), as_rows(updates, [op.axis])[0].swapped()
        inputs = [
            b.move(table, layout(table, 0, 1)),
            b.move(indices, layout(indices, REPLICA, REPLICA)),
            b.move(updates, layout(updates, REPLICA, 1)),
        ]
        (changed,) = b.compute("scatter", inputs, [layout(table, 0, 1)], {"size": table.shape[0]})
        return [changed.value.swapped().viewed(back)]


def _as_lists(b: Builder, x: Value) -> Layout:
    """Each element as a list of one, on the tiles that hold the vector if they hold it in order."""
    (size,), stored = x.shape, b.settle(x)[0].layout
    if len(stored.grid) == 1 and (axis := stored.grid[0]).role >= 0 and stored.shape[axis.role] == size:
        layout = Layout.of("f32", (size, 1), grains=(stored.grains[axis.role], 1))
        return replace(layout, grid=(axis._replace(role=0),), base=stored.base)
    return Layout.of("f32", (size, 1), [(0, useful_parts(size, min(b.tiles, ceil_div(size, 32))))])


@register_lowering
class TopKLowering(Lowering):
    """Each tile sorts out its best, and a tree merges the lists. `merge` is the most lists that one tile takes."""

    op = graph.TopKOp
    keys = ("merge",)

    def candidates(self, op: graph.TopKOp, site: Site) -> Iterable[Plan]:
        return [{"merge": str(widest)} for widest in (12, 40)]

    def emit(self, op: graph.TopKOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        (widest,), layout = plan_counts(plan, "merge", 1), _as_lists(b, operands[0])
        lists = [b.move(operands[0].reshape(*layout.shape), layout)]
        for groups in [*(fan_ins(layout.tile_count, max(widest, 2)) if layout.tile_count > 1 else ()), 0]:
            taken = lists[0].layout
            count = min(op.count, math.prod(taken.block.extents))
            shapes: list[tuple[str, tuple[int, ...]]] = [("f32", (count,)), ("i32", (count,))]
            if count > 1:
                shapes.append(("f32", (taken.block.extents[0], 2)))
            results = [Layout.of(dtype, (taken.tile_count, *shape)) for dtype, shape in shapes]
            lists = b.compute("pick", lists, [replace(x, grid=taken.grid, base=taken.base) for x in results])[:2]
            if groups:
                # The next level keeps off the tiles of this one where it can.
                base = taken.end if taken.end + groups <= b.tiles else 0
                cut = [replace(Layout.of(x.layout.dtype, x.layout.shape, [(0, groups)]), base=base) for x in lists]
                lists = [b.move(x.value, wanted) for x, wanted in zip(lists, cut, strict=True)]
        return [tensor.value.reshape(op.count) for tensor in lists]
