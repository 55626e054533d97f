"""Ranks every grid of a matrix product by formula, so that only the promising ones are built and priced."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ipu_passes.cost.laws import copy_law, gemm_law, sum_law
from ipu_passes.cost.prices import Prices
from ipu_passes.cost.routes import ENDPOINT_SLACK, MIN_PAIRED_BYTES, MULTICAST_GAP, PAIRED_GAP
from ipu_target.block import PANEL_COLUMNS, Shape, panel_depth
from ipu_target.numbers import ceil_div, itemsize

_BATCH_CHOICES = 8
_STREAMS = [(1, 1), *(stream for turns in (2, 4, 8, 16, 32) for stream in ((turns, 1), (1, turns)))]
"""Pieces of K and bands of rows, in the order in which they are tried while memory is short."""


@dataclass(frozen=True)
class Product:
    """The sizes of `[*batch, m, k] x [*batch, k, n]`, and for each operand how it arrives."""

    dtype: str
    batch: Shape
    m: int
    k: int
    n: int
    free: tuple[bool, bool] = (False, False)
    resident: tuple[bool, bool] = (False, False)


class Limits(NamedTuple):
    """What a product may use. The fields mean what they do in a lowering's `Site`."""

    tiles: int
    room: int
    prices: Prices
    breadth: int = 1
    thrift: float = 0.0
    paired: bool = True


class RankedGrid(NamedTuple):
    """`plane` is the parts of the rows, the columns and K, and `size` the bytes of temporaries on a tile."""

    cycles: float
    size: int
    plane: Shape
    batch: Shape
    minor: str
    pieces: int
    bands: int


def _counts(units: int, most: int) -> np.ndarray:
    """The numbers of parts that shrink the largest part, and the even number after each, which can be paired."""
    fewest = np.unique(ceil_div(units, ceil_div(units, np.arange(1, min(units, most) + 1))))
    counts = np.union1d(fewest, fewest[fewest > 6] + fewest[fewest > 6] % 2)
    return counts[counts <= min(units, most)]


def _batch_cuts(batch: Shape, tiles: int) -> list[Shape]:
    cuts = [()]
    for size in batch:
        longer = [(*cut, int(n)) for cut in cuts for n in _counts(size, tiles // math.prod(cut))]
        longer.sort(key=lambda cut: (math.prod(map(ceil_div, batch, cut)), math.prod(cut)))
        cuts = longer[: _BATCH_CHOICES - 2] + longer[_BATCH_CHOICES - 2 :][:: max(1, len(longer) // 2)]
    return cuts


def _planes(product: Product, tiles: int, grain: int) -> np.ndarray:
    """Rows, columns and inner parts of every grid worth a look, as [3, grids]."""
    units = (product.m, ceil_div(product.n, grain), ceil_div(product.k, panel_depth(product.dtype)))
    planes = np.stack(np.meshgrid(*(_counts(n, tiles) for n in units), indexing="ij")).reshape(3, -1)
    planes = planes[:, planes.prod(axis=0) <= tiles]
    # More row parts than the rows need still spread the weights and the result further.
    filled = planes.copy()
    filled[0] = np.minimum(tiles // (planes[1] * planes[2]), product.m)
    return np.unique(np.hstack([planes, filled[:, filled[0] < 1.25 * planes[0]]]), axis=1)


def _estimate(
    p: Product, limits: Limits, planes: np.ndarray, matrices: int, grain: int, pieces: int
) -> tuple[Any, Any, Any]:
    """Cycles with columns minor and with rows minor, and the bytes of temporaries, for each grid."""
    r, c, k = planes
    items, depth, prices = itemsize(p.dtype), panel_depth(p.dtype), limits.prices
    copy, add = copy_law(prices), sum_law("f32" if p.dtype == "f32" else "f16", prices)
    rows, columns = ceil_div(p.m, r), ceil_div(ceil_div(p.n, grain), c) * grain
    depths = ceil_div(ceil_div(ceil_div(p.k, depth), pieces), k)
    compute = matrices * gemm_law(p.dtype, prices)(rows, depths, columns)
    sizes = [matrices * 32 * depths * rows, matrices * 32 * depths * columns]
    result = matrices * rows * columns * max(items, 2)
    owners = np.minimum(k, np.maximum(p.m // r, 1) * np.maximum(ceil_div(p.n, grain) // c, 1))
    piece = result / owners
    reduce = (k > 1) * (
        prices.phase + copy(piece) + np.maximum(result, piece * k) / 4 * ENDPOINT_SLACK + 12 * k + add(piece, k)
    )
    # Whatever comes next must at least look at each tile's piece of the result.
    fixed, wires = pieces * compute + reduce + copy(piece) - copy(0), [0, 0]
    for side, (size, replicas) in enumerate(zip(sizes, (c, r), strict=True)):
        if p.free[side]:
            continue
        own = np.where(p.resident[side] & (replicas <= 2), 1 - 1 / replicas, 1)
        messages = np.minimum(replicas, np.maximum(size // 1024, 1))
        fixed = fixed + pieces * (own > 0) * (MULTICAST_GAP * messages + copy(size / replicas))
        fixed = fixed + p.resident[side] * limits.thrift * pieces * size / replicas
        pairs = limits.paired & (replicas % 2 == 0) & (replicas >= 8) & (size >= MIN_PAIRED_BYTES * messages)
        for minor in range(2):
            wire = np.where(
                pairs & (minor == side),
                size / 8 + size / messages / 2 + (PAIRED_GAP - MULTICAST_GAP) * messages,
                size / 4,
            )
            wires[minor] = wires[minor] + pieces * ENDPOINT_SLACK * own * wire
    # Weights that are not replicated are used where they rest.
    held = sum(size * ((n > 1) | (not rests)) for size, n, rests in zip(sizes, (c, r), p.resident, strict=True))
    return fixed + wires[0], fixed + wires[1], np.maximum(held + result, result * (1 + (k > 1)))


@lru_cache(maxsize=256)
def rank_grids(
    product: Product, limits: Limits, grain: int, plane: Shape | None = None, batch: Shape | None = None
) -> list[RankedGrid]:
    """The best `limits.breadth` grids with their estimated cycles. `plane` and `batch` fix those parts."""
    ranked: list[RankedGrid] = []
    for pieces, bands in _STREAMS:
        if bands > product.m // (plane or (1,))[0] and bands > 1:
            continue
        band = replace(product, m=product.m // bands)
        finished = (bands > 1) * math.prod(product.batch) * product.m * product.n * max(itemsize(product.dtype), 2)
        for cut in [batch] if batch else _batch_cuts(product.batch, limits.tiles // math.prod(plane or ()) or 1):
            planes = np.array([plane]).T if plane else _planes(band, max(limits.tiles // math.prod(cut), 1), grain)
            planes = planes[:, (pieces == 1) | (planes[2] * pieces * panel_depth(product.dtype) <= product.k)]
            matrices = math.prod(map(ceil_div, product.batch, cut))
            by_columns, by_rows, size = _estimate(band, limits, planes, matrices, grain, pieces)
            size = size + finished // (math.prod(cut) * planes.prod(axis=0))
            cycles = bands * np.minimum(by_columns, by_rows) * np.maximum(1, size / limits.room) ** 6
            for index in np.argsort(cycles, kind="stable")[: limits.breadth]:
                minor = "rows" if by_rows[index] < by_columns[index] else "columns"
                parts = tuple(planes[:, index].tolist())
                ranked.append(RankedGrid(float(cycles[index]), int(size[index]), parts, cut, minor, pieces, bands))
        ranked.sort(key=lambda grid: grid.cycles)
        if ranked[0].size <= limits.room and pieces == 1:
            break
    return ranked[: limits.breadth]


def product_cycles(m: int, k: int, n: int, limits: Limits) -> float:
    """The best grid's estimate for f16 activations times weights."""
    return rank_grids(Product("f16", (), m, k, n, resident=(False, True)), limits, PANEL_COLUMNS)[0].cycles
