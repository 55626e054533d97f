"""Where the elements of a factor lie at both ends of a move, as boxes whose rows are those of `ROWS`."""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ipu_dialects.layout import Grid, Layout, even_bounds, tile_offsets
from ipu_dialects.moves.lattices import Lattices
from ipu_dialects.moves.preimages import preimage
from ipu_target.numbers import itemsize, round_up
from ipu_target.runs import joined
from ipu_target.view import View

ROWS = SOURCE_TILE, SOURCE, TILE, DESTINATION = range(4)
MOST_LISTED = 1 << 13
"""So few coordinates are quicker to look up one by one than to cut into boxes."""
_HOLE = -1


class Axis(NamedTuple):
    """All that decides what a coordinate adds to an element's tile and to its byte offset there."""

    size: int
    grain: int
    cut: Grid
    digits: tuple[tuple[int, int, int], ...]

    @property
    def padded(self) -> int:
        return round_up(self.size, self.grain)

    @property
    def starts(self) -> np.ndarray:
        """The first coordinate of each part."""
        return np.array(even_bounds(self.size, self.grain, len(tile_offsets(self.cut)))[:-1])


Axes = tuple[Axis, ...]


@lru_cache(maxsize=1 << 13)
def axes_of(layout: Layout) -> Axes:
    """One for each axis of the logical shape."""
    items, axes = itemsize(layout.dtype), []
    if layout.stack:
        axes.append(Axis(layout.stack, 1, (), ((1, layout.stack, layout.entry_bytes),)))
    for axis, (size, grain) in enumerate(zip(layout.shape, layout.grains, strict=True)):
        cut = tuple(part._replace(role=0) for part in layout.axes(axis))
        digits = tuple((unit, n, stride * items) for unit, n, stride in layout.block.digits(axis) if n > 1)
        axes.append(Axis(size, grain, cut, digits))
    return tuple(axes)


@lru_cache(maxsize=2048)
def _table(axis: Axis) -> np.ndarray:
    """The tile and the offset that each coordinate adds, padding included."""
    starts = axis.starts
    sizes = np.diff(starts, append=axis.padded)
    local = np.arange(axis.padded) - np.repeat(starts, sizes)
    offsets = sum((local // unit % count * stride for unit, count, stride in axis.digits), np.zeros_like(local))
    return np.stack([np.repeat(tile_offsets(axis.cut), sizes), offsets])


@lru_cache(maxsize=512)
def _coordinates(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Of every element that is no hole: a row for each axis of the source, and one for each of the result."""
    index = view.apply(np.arange(math.prod(view.source)).reshape(view.source), _HOLE).ravel()
    filled = np.flatnonzero(index != _HOLE)
    source, result = (np.indices(shape).reshape(len(shape), math.prod(shape)) for shape in (view.source, view.shape))
    return source[:, index[filled]], result[:, filled]


def _listed(view: View, sources: Axes, targets: Axes) -> Lattices:
    ends = _coordinates(view)
    rows = np.zeros((len(ROWS), ends[0].shape[1]), np.int64)
    for first, axes, coordinates in zip((SOURCE_TILE, TILE), (sources, targets), ends, strict=True):
        for axis, coordinate in zip(axes, coordinates, strict=True):
            rows[first : first + 2] += _table(axis).take(coordinate, axis=1)
    return Lattices(rows[:0], rows, rows[:, :0])


def _placed(boxes: Lattices, axes: Axes, tile_row: int) -> Lattices:
    """Spends the last rows, which are coordinates along `axes`, on a tile and on the offset in the row after it."""
    kept = len(boxes.starts) - len(axes)
    for row, axis in enumerate(axes, kept):
        starts = axis.starts
        boxes = boxes.cut(row, starts[1:])
        part = np.searchsorted(starts, boxes.starts[row], "right") - 1
        boxes = boxes.shifted(tile_row, tile_offsets(axis.cut)[part]).shifted(row, -starts[part])
        for unit, _, stride in sorted(axis.digits, reverse=True):
            boxes = boxes.divided(row, unit, tile_row + 1, stride)
    return Lattices(boxes.counts, boxes.starts[:kept], boxes.strides[:kept])


@lru_cache(maxsize=256)
def _from_targets(view: View, targets: Axes) -> Lattices:
    rank = len(view.shape)
    twice = np.vstack([np.zeros((len(ROWS), rank), np.int64), *[np.eye(rank, dtype=np.int64)] * 2])
    return preimage(_placed(Lattices.whole(view.shape).combined(twice), targets, TILE), view)


def _merged(boxes: Lattices) -> Lattices:
    """Loops in the destination's order, where each takes over the trips of those that only continue it."""
    boxes = boxes.ascending(DESTINATION).without_idle_loops()
    order = np.lexsort(boxes.strides[[SOURCE, DESTINATION]])
    counts, strides = boxes.counts[order], boxes.strides[:, order]
    for inner, outer in itertools.combinations(range(len(counts)), 2):
        trips = strides[DESTINATION, outer] // strides[DESTINATION, inner]
        if (strides[:, outer] == trips * strides[:, inner]).all():
            continues = (counts[inner] == trips) | (trips == 1)
            counts[inner] *= np.where(continues, counts[outer], 1)
            counts[outer, continues] = 1
    return Lattices(counts, boxes.starts, strides).without_idle_loops()


def _rejoined(boxes: Lattices, loop: int) -> Lattices:
    """Joins neighbours that continue each other along a loop."""
    others = np.delete(boxes.counts, loop, axis=0)
    firsts, counts = joined(boxes.starts, boxes.counts[loop], boxes.strides[:, loop, None], others)
    boxes = boxes[firsts]
    boxes.counts[loop] = counts
    return boxes


def _in_order(boxes: Lattices) -> Lattices:
    rows = boxes.starts
    return boxes[np.argsort(rows[TILE] << 47 | rows[SOURCE_TILE] << 31 | rows[DESTINATION], kind="stable")]


def places(view: View, sources: Axes, targets: Axes) -> Lattices:
    """Boxes that each lie in one source part and one destination part, sorted by their tiles and destinations."""
    shapes = view.source, *(step.shape for step in view.steps), *((axis.padded,) for axis in sources + targets)
    if max(map(math.prod, shapes)) <= MOST_LISTED:
        return _in_order(_listed(view, sources, targets))
    boxes = _in_order(_merged(_placed(_from_targets(view, targets), sources, SOURCE_TILE)))
    for loop in range(len(boxes.counts)):
        boxes = _rejoined(boxes, loop)
    return boxes
