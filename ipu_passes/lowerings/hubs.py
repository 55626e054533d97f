"""Where a decoder's steps run. Small results gather on a few hub tiles at the start of the chip, and matrices lie on
the tiles after them, so that no tile has to copy to itself what it sends to others.

Every choice here follows from the shape of a weight alone. Programs with different numbers of tokens thus agree on it.
"""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ipu_device.kernels.matvec import LANES
from ipu_dialects.layout import Layout
from ipu_passes.cost.decoding import HUB_COLUMNS, projection_cycles
from ipu_passes.lowerings.spreading import useful_parts
from ipu_target.numbers import ceil_div

HUB_SHARE = 15
"""One tile in this many is a hub."""


class Grid(NamedTuple):
    """The parts of a matrix's outputs and of its inputs. With more than one of the latter, hubs add up the sums."""

    columns: int
    inner: int


def hub_count(tiles: int) -> int:
    return max(1, tiles // HUB_SHARE)


def hub_parts(width: int, tiles: int) -> int:
    """The hubs over which a vector is spread, where nothing else decides."""
    return useful_parts(ceil_div(width, LANES), min(hub_count(tiles), ceil_div(width, HUB_COLUMNS)))


def on_hubs(dtype: str, shape: tuple[int, ...], tiles: int) -> Layout:
    grains = (*[1] * (len(shape) - 1), LANES)
    return Layout.of(dtype, shape, [(len(shape) - 1, hub_parts(shape[-1], tiles))], grains=grains)


@lru_cache(maxsize=256)
def matrix_grid(halves: int, outputs: int, inputs: int, grain: int, tiles: int, to_hubs: bool) -> Grid:
    """The fastest grid whose parts of the inputs are equal, in multiples of `grain`.

    With `to_hubs`, the result must lie as `on_hubs` has it.
    """
    units, steps, hubs = ceil_div(outputs, LANES), ceil_div(inputs, grain), hub_count(tiles)
    inners = [inner for inner in range(1, min(steps, tiles) + 1) if steps % inner == 0]
    if to_hubs:
        columns = hub_parts(outputs, tiles)
        grids = [Grid(columns, inner) for inner in inners if inner == 1 or columns * inner <= tiles - hubs]
    else:
        grids = [Grid(useful_parts(units, tiles), 1)]
        for inner in inners[1:]:
            most = min((tiles - hubs) // inner, tiles // (inner + 1), units)
            grids += [Grid(columns, inner) for columns in {useful_parts(units, n) for n in range(1, most + 1)}]
    return min(grids, key=lambda grid: (projection_cycles(grid, halves, outputs, inputs), grid))


def on_grid(layout: Layout, grid: Grid, tiles: int) -> Layout:
    """Moves a layout on the first tiles to where a matrix of this grid lies: the chip's end, or else its own hubs."""
    return replace(layout, base=max(0, tiles - grid.columns * grid.inner) if grid.inner > 1 else 0)


def fan_ins(parts: int, widest: int) -> list[int]:
    """The numbers of groups, level by level, of a tree that takes `parts` to one with at most `widest` in a group."""
    levels = max(1, math.ceil(math.log(parts, widest) - 1e-9))
    return [math.ceil(parts ** (level / levels) - 1e-9) for level in reversed(range(levels))]
