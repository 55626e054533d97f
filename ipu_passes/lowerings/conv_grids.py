"""Lists the ways to cut a convolution or a pool over the tiles, and keeps those that the formulas favour."""

from collections.abc import Iterator, Sequence

import numpy as np

from ipu_device.kernels.conv_code import shortest_run
from ipu_dialects.graph import ConvOp, PoolOp
from ipu_dialects.graph.convolution import Axis
from ipu_passes.cost.convolutions import Channels, conv_cycles, pool_cycles, row_depths
from ipu_passes.lowerings.lowering import Plan, Site, by, plan_counts
from ipu_target.block import PANEL_COLUMNS, Shape, panel_depth
from ipu_target.numbers import ceil_div

__all__ = ["conv_plans", "pool_plans"]


def _useful(units: int, tiles: int, smallest: int = 1) -> np.ndarray:
    """The numbers of parts that each make the largest part smaller."""
    sizes = np.maximum(ceil_div(units, np.arange(1, min(units, tiles) + 1)), smallest)
    return np.unique(ceil_div(units, sizes))


def _grids(options: Sequence[np.ndarray], tiles: int) -> np.ndarray:
    """A column for each combination that needs no more than `tiles`."""
    grids = np.ones((0, 1), np.int64)
    for counts in options:
        old, new = np.nonzero(np.outer(grids.prod(0), counts) <= tiles)
        grids = np.vstack([grids[:, old], counts[new]])
    return grids


def _options(site: Site, key: str, free: list[np.ndarray]) -> list[np.ndarray]:
    return [np.array([count]) for count in plan_counts(site.pin, key, len(free))] if key in site.pin else free


def _pixel_options(batch: int, axes: Sequence[Axis], site: Site, shortest: int) -> list[np.ndarray]:
    outer = [_useful(size, site.tiles) for size in (batch, *(axis.count for axis in axes[:-1]))]
    return _options(site, "pixels", [*outer, _useful(axes[-1].count, site.tiles, shortest)])


def _counts(column: np.ndarray) -> Shape:
    return tuple(column.tolist())


def _conv_grids(op: ConvOp, site: Site, depth: int) -> np.ndarray:
    channels = Channels.of(op)
    units = channels.groups, ceil_div(channels.outputs, PANEL_COLUMNS), ceil_div(channels.inputs, depth)
    options = _options(site, "channels", [_useful(count, site.tiles) for count in units])
    grids = _grids(_pixel_options(op.shape[0], op.axes, site, shortest_run(op.dtype)) + options, site.tiles)
    if channels.groups == 1 or "channels" in site.pin:
        return grids
    even = (units[1] % grids[-2] == 0) & (units[2] % grids[-1] == 0) & (not channels.is_ragged)
    return grids[:, (grids[-2] * grids[-1] == 1) | (even & (grids[-3] == channels.groups))]


def _ranked(op: ConvOp, site: Site, depth: int) -> Iterator[tuple[float, Plan]]:
    every = _conv_grids(op, site, depth)
    # The two orders of a grid differ only if it cuts both the channels and the pixels.
    crossed = every[:, (every[-3:].prod(0) > 1) & (every[:-3].prod(0) > 1)]
    for neighbours, grids in (("features", every), ("pixels", crossed)):
        for weights, cycles in conv_cycles(op, site.limits, depth, grids, neighbours, all(site.resident[1:2])).items():
            best = np.argsort(cycles, kind="stable")[: max(site.breadth // 2, 1)]
            for index in best[np.isfinite(cycles[best])]:
                parts = _counts(grids[:, index])
                plan = {"pixels": by(*parts[:-3]), "channels": by(*parts[-3:]), "depth": str(depth)}
                yield float(cycles[index]), {**plan, "neighbours": neighbours, "filters": weights}


def conv_plans(op: ConvOp, site: Site) -> list[Plan]:
    """The best few plans of a convolution. One of the first two stores its weights once, in case memory is short."""
    depths = [depth for depth in row_depths(op) if site.pin.get("depth", str(depth)) == str(depth)] or row_depths(op)
    ranked = sorted((entry for depth in depths for entry in _ranked(op, site, depth)), key=lambda entry: entry[0])
    plans = [plan for _, plan in ranked]
    leanest = [plan for plan in plans if plan["filters"] == "shared"][:1]
    return [*plans[:1], *leanest, *plans[1 : max(site.breadth, 2)]]


def pool_plans(op: PoolOp, site: Site) -> list[Plan]:
    """The best few plans of a pool, the best first."""
    units = ceil_div(op.shape[-1], panel_depth(op.dtype))
    options = _pixel_options(op.shape[0], op.axes, site, 1) + _options(site, "channels", [_useful(units, site.tiles)])
    grids = _grids(options, site.tiles)
    best = np.argsort(pool_cycles(op, site.limits, grids), kind="stable")[: max(site.breadth // 2, 2)]
    return [{"pixels": by(*_counts(grids[:-1, i])), "channels": str(grids[-1, i])} for i in best]
