"""Gather on a statically timed exchange: every tile looks up all indices in its part of the table, and the
parts' answers, all zero but one, are summed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ipu_dialects import graph
from ipu_dialects.layout import PARTIAL, REPLICA, Layout
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, by, plan_counts, register_lowering
from ipu_passes.lowerings.partials import Reduction, sum_partials
from ipu_passes.lowerings.project import tied_projection
from ipu_passes.lowerings.reduce import as_rows
from ipu_passes.lowerings.spreading import useful_parts
from ipu_passes.lowerings.values import Value
from ipu_target.numbers import ceil_div, itemsize

GRAIN = 4


@register_lowering
class GatherLowering(Lowering):
    """`grid` cuts the indices, the table's entries and the width of an entry."""

    op = graph.GatherOp
    keys = ("grid",)

    def candidates(self, op: graph.GatherOp, site: Site) -> Iterable[Plan]:
        if tied_projection(op):
            return  # The projection runs far more often than it would be worth moving the table.
        entries, count = graph.shape_of(op.data)[op.axis], graph.size_of(op.indices)
        units = ceil_div(graph.size_of(op.data) // entries, GRAIN)
        for columns in sorted({useful_parts(units, min(site.tiles, ceil_div(units, n))) for n in (1, 4, 16, units)}):
            table_bytes = entries * ceil_div(units, columns) * GRAIN * itemsize(op.dtype)
            for shard_bytes in (1024, 16384, 131072):
                parts = useful_parts(entries, min(site.tiles // columns, ceil_div(table_bytes, shard_bytes)))
                yield {
                    "grid": by(useful_parts(count, min(site.tiles // (columns * parts), count // 24)), parts, columns)
                }

    def emit(self, op: graph.GatherOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        (data, indices), (lookups, entries, columns) = operands, plan_counts(plan, "grid", 3)
        table, count = as_rows(data, [op.axis])[0].swapped(), math.prod(indices.shape)

        def layout(dtype: str, shape: Sequence[int], roles: Sequence[int]) -> Layout:
            cuts = list(zip(roles, (lookups, columns, entries), strict=True))
            return Layout.of(dtype, shape, cuts, grains=(1, GRAIN)[: len(shape)])

        inputs = [
            b.move(table, layout(op.dtype, table.shape, (REPLICA, 1, 0))),
            b.move(indices.reshape(count), layout("i32", (count,), (0, REPLICA, REPLICA))),
        ]
        out = replace(layout(op.dtype, (count, table.shape[1]), (0, 1, PARTIAL)), zeroed=inputs[0].layout.zeroed)
        (found,) = b.compute("gather", inputs, [out], {"size": table.shape[0]})
        rows = min(entries, count // lookups)
        across = min(entries // rows, ceil_div(table.shape[1], GRAIN) // columns)
        summed = sum_partials(b, found, rows, across, Reduction()).value
        before, after = math.prod(data.shape[: op.axis]), math.prod(data.shape[op.axis + 1 :])
        return [summed.reshape(count, before, after).transpose(1, 0, 2).reshape(*op.shape)]
