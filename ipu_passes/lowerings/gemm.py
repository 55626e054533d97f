"""GEMM: a rows x columns x K grid with multicast operands and a scattered reduction."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ipu_dialects import graph
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, by, plan_counts, plan_word, register_lowering
from ipu_passes.lowerings.partials import Reduction
from ipu_passes.lowerings.product import ProductGrid, multiply
from ipu_passes.lowerings.screening import Product, best_grids, result_splits
from ipu_passes.lowerings.values import Value
from ipu_target.block import Shape

ORIENTATIONS = ("normal", "swapped")


def _batch(op: graph.GemmOp) -> Shape:
    """The batch axes that need a grid of their own. Those that the right operand lacks fold into the rows."""
    return () if math.prod(graph.shape_of(op.rhs)[:-2]) == 1 else op.shape[:-2]


def _product(op: graph.GemmOp, site: Site, orientation: str) -> Product:
    batch, columns = _batch(op), op.shape[-1]
    rows = math.prod(op.shape[len(batch) : -1])
    dtype = op.dtype if op.lhs_scale is None else "f8"
    # An input that must be cast is cast once and multicast, even if the host could replicate it.
    free = [is_free and dtype != "f8" for is_free in site.free]
    if orientation == "swapped":
        return Product(dtype, batch, columns, op.inner, rows, (free[1], free[0]), (site.resident[1], site.resident[0]))
    return Product(dtype, batch, rows, op.inner, columns, (free[0], free[1]), (site.resident[0], site.resident[1]))


def _plan(grid: ProductGrid, orientation: str) -> Plan:
    return {
        "grid": by(grid.rows, grid.columns, grid.inner),
        "result": by(*grid.result),
        "orientation": orientation,
        "weights": "standard" if (grid.rows if orientation == "normal" else 2) > 1 else "interleaved",
        "reduction": "complete",
        "batch": by(*grid.batch or (1,)),
        "grain": str(grid.grain),
        "minor": grid.minor,
        "pieces": str(grid.pieces),
        "bands": str(grid.bands),
        "route": "direct" if grid.direct else "auto",
    }


@register_lowering
class GemmLowering(Lowering):
    """`orientation=swapped` computes the transposed product, so its grid's rows cut N and its columns cut M."""

    op = graph.GemmOp
    keys = (
        "grid",
        "result",
        "orientation",
        "weights",
        "reduction",
        "batch",
        "grain",
        "minor",
        "pieces",
        "bands",
        "route",
    )

    def _ranked(self, op: graph.GemmOp, site: Site, orientation: str) -> Iterator[tuple[float, Plan]]:
        pin, product = site.pin, _product(op, site, orientation)
        plane = plan_counts(pin, "grid", 3) if "grid" in pin else None
        batch = plan_counts(pin, "batch", len(product.batch)) if "batch" in pin and product.batch else None
        grains = (
            [int(plan_word(pin, "grain", "16", "32"))] if "grain" in pin else [16, 32][: 1 + (product.dtype == "f8")]
        )
        for grain in grains:
            for rank, (cycles, grid) in enumerate(best_grids(product, replace(site, pinned=()), grain, plane, batch)):
                # A pin of the reduction as well as the grid spells out a whole schedule, which gets no extra phases.
                grid = replace(grid, direct={"grid", "reduction"} <= set(pin))
                yield cycles, _plan(grid, orientation)
                for split in result_splits(product, grid)[1:] if rank < site.breadth // 2 else ():
                    yield cycles * 1.01, _plan(replace(grid, result=split), orientation)
                if rank == 0 and grid.inner > 2:
                    yield cycles * 1.2, {**_plan(grid, orientation), "reduction": "streamed"}

    def candidates(self, op: graph.GemmOp, site: Site) -> Iterable[Plan]:
        pin, ranked = site.pin, []
        pinned = "orientation" in pin or "grid" in pin
        for orientation in (
            [plan_word({"orientation": "normal", **pin}, "orientation", *ORIENTATIONS)] if pinned else ORIENTATIONS
        ):
            # The formula does not see that a swapped product has to transpose an operand that is already on tiles.
            handicap = 1.03 if orientation == "swapped" else 1
            ranked += [(cycles * handicap, plan) for cycles, plan in self._ranked(op, site, orientation)]
        ranked.sort(key=lambda entry: entry[0])
        firsts = {(plan["orientation"], plan["grain"]): plan for _, plan in reversed(ranked)}
        return [*reversed(firsts.values()), *(plan for _, plan in ranked)]

    def emit(self, op: graph.GemmOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        left, right = (
            v.swapped() if t else v for v, t in zip(operands, (op.transpose_lhs, op.transpose_rhs), strict=True)
        )
        if batch := _batch(op):
            left, right = (value.broadcast(*batch, *value.shape[-2:]) for value in (left, right))
        else:
            left, right = left.reshape(math.prod(left.shape[:-1]), op.inner), right.reshape(*right.shape[-2:])
        rows, columns = plan_counts(plan, "result", 2)
        grid = ProductGrid(
            *plan_counts(plan, "grid", 3)[:3],
            result=(rows, columns),
            batch=plan_counts(plan, "batch", max(len(batch), 1))[: len(batch)],
            grain=int(plan_word(plan, "grain", "16", "32")),
            minor=plan_word(plan, "minor", "columns", "rows"),
            pieces=plan_counts(plan, "pieces", 1)[0],
            bands=plan_counts(plan, "bands", 1)[0],
            direct=plan_word(plan, "route", "auto", "direct") == "direct",
            reduction=Reduction.parse(plan["reduction"]),
        )
        scales = (op.scales[0], op.scales[1]) if op.scales else None
        rest = plan_word(plan, "weights", "standard", "interleaved")
        if plan_word(plan, "orientation", *ORIENTATIONS) == "swapped":
            result = multiply(
                b, right.swapped(), left.swapped(), grid, scales and (scales[1], scales[0]), rest
            ).swapped()
        else:
            result = multiply(b, left, right, grid, scales, rest)
        return [result.reshape(*op.shape)]
