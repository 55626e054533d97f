"""Layouts for when nothing dictates one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from ipu_dialects.layout import REPLICA, SHARE, Layout, dense_grid
from ipu_target.block import PANEL_COLUMNS, Shape, left_order
from ipu_target.numbers import ceil_div

MIN_SHARD_ELEMENTS = 192
"""Below this, a kernel's launch outweighs its loop."""
MIN_SHARE_BYTES = 256
"""Finer shares would cost each receiver more in exchange rows than they spread."""


def useful_parts(units: int, most: int) -> int:
    """The fewest parts whose largest is as small as with `most` parts."""
    return ceil_div(units, ceil_div(units, max(1, min(most, units))))


def _cut_in_turn(layout: Layout, axes: Sequence[int], tiles: int) -> Layout:
    left, cuts = min(tiles, ceil_div(math.prod(layout.shape), MIN_SHARD_ELEMENTS)), []
    for axis in axes:
        cuts.append((axis, useful_parts(ceil_div(layout.shape[axis], layout.grains[axis]), left)))
        left //= cuts[-1][1]
    return replace(layout, grid=dense_grid(cuts))


def row_grain(width: int) -> int:
    """Whole f8 panels, if that needs no padding. Kernels fuse only if their layouts agree on this."""
    return 32 if width % 32 == 0 else 4


@lru_cache(maxsize=1024)
def in_rows(dtype: str, shape: Shape, tiles: int) -> Layout:
    """Row-major, with the outer axes cut first."""
    grains = [1] * len(shape)
    if long := [axis for axis, size in enumerate(shape) if size > 1]:
        grains[long[-1]] = row_grain(shape[long[-1]])
    return _cut_in_turn(Layout.of(dtype, shape, grains=grains), range(len(shape)), tiles)


@lru_cache(maxsize=1024)
def in_panels(dtype: str, shape: Shape, tiles: int) -> Layout:
    """Left order, with the panels cut first, which a GEMM can take in long runs."""
    rank = len(shape)
    if rank < 2:
        return in_rows(dtype, shape, tiles)
    layout = Layout.of(dtype, shape, order=left_order(rank, PANEL_COLUMNS))
    return _cut_in_turn(layout, [*range(rank - 2), rank - 1, rank - 2], tiles)


def whole_rows(dtype: str, rows: int, width: int, tiles: int, parts: int = 1, grain: int = 4) -> Layout:
    """Row-major `[rows, width]`, each row in `parts`, and as few rows to a tile as can be."""
    cuts = [(0, useful_parts(rows, tiles // parts)), (1, parts)]
    return Layout.of(dtype, (rows, width), cuts, grains=(1, grain))


def row_parts(rows: int, width: int, tiles: int, narrowest: int) -> list[int]:
    """The numbers of tiles worth trying for one row: one, and more where rows are few or too long for a tile."""
    most = max(1, min(max(tiles // rows, min(tiles, ceil_div(width, 16384))), width // narrowest))
    return sorted({1, most, *(parts for parts in (2, 4, 16, 64) if parts < most)})


@lru_cache(maxsize=4096)
def unreplicated(layout: Layout, piece_bytes: int) -> Layout:
    """The replicas of each shard hold a piece of it each, of about `piece_bytes`, in long runs of its order."""
    left, cuts = min(layout.parts(REPLICA), max(1, layout.nbytes // piece_bytes)), []
    if len(layout.axes(REPLICA)) > 1:
        return replace(layout, grid=tuple(axis for axis in layout.grid if axis.role != REPLICA), memory="any")
    for axis in dict.fromkeys(axis for axis, _ in layout.order):
        units = ceil_div(layout.shape[axis], layout.grains[axis]) // layout.parts(axis)
        cuts.append((axis, useful_parts(units, left)))
        left //= cuts[-1][1]
    return replace(layout.subdivided(REPLICA, cuts), memory="any")


@lru_cache(maxsize=4096)
def at_rest(layout: Layout, memory: str) -> Layout:
    """Where weights wait to be multicast into `layout`: once, spread evenly over the tiles that use them.

    Small ones take the first tiles of the chip instead, and `mid-spread-parameters` moves them apart.
    """
    shares = min(layout.parts(REPLICA), ceil_div(layout.nbytes, MIN_SHARE_BYTES))
    if shares == layout.parts(REPLICA):
        return replace(layout.with_role(REPLICA, SHARE), memory=memory)
    cuts = [*((axis.role, axis.count) for axis in layout.grid if axis.role != REPLICA), (SHARE, shares)]
    return replace(layout, grid=dense_grid(cuts), base=0, memory=memory)
