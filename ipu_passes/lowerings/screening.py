"""The grids of a matrix product that are worth building."""

from dataclasses import replace

from ipu_passes.cost.products import Product, rank_grids
from ipu_passes.lowerings.lowering import Site
from ipu_passes.lowerings.product import ProductGrid
from ipu_target.block import Shape
from ipu_target.numbers import ceil_div

__all__ = ["Product", "best_grids", "result_splits"]


def result_splits(product: Product, grid: ProductGrid) -> list[tuple[int, int]]:
    """The ways to scatter a block's reduction, smallest pieces first, and of those the fewest messages."""
    units = ceil_div(product.n, grid.grain)
    most_rows, most_columns = max(product.m // grid.bands // grid.rows, 1), max(units // grid.columns, 1)
    splits = [(min(grid.inner // n, most_rows), n) for n in range(1, min(grid.inner, most_columns) + 1)]

    def piece(split: tuple[int, int]) -> tuple[int, int]:
        return ceil_div(product.m, grid.bands * grid.rows * split[0]) * ceil_div(
            units, grid.columns * split[1]
        ), -split[1]

    splits.sort(key=piece)
    return [split for split in splits if piece(split)[0] <= 1.2 * piece(splits[0])[0]][:2]


def best_grids(
    product: Product, site: Site, grain: int, plane: Shape | None = None, batch: Shape | None = None
) -> list[tuple[float, ProductGrid]]:
    """The best `site.breadth` grids with their estimated cycles. `plane` and `batch` fix those parts."""
    ranked, best = rank_grids(product, site.limits, grain, plane, batch), []
    for cycles, _, (rows, columns, inner), cut, minor, pieces, bands in ranked:
        grid = ProductGrid(rows, columns, inner, batch=cut, grain=grain, minor=minor, pieces=pieces, bands=bands)
        best.append((cycles, replace(grid, result=result_splits(product, grid)[0])))
    return best
