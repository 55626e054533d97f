"""Intersects the parts of a source and a destination along the axes of one factor."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ipu_dialects.layout import Grid, Layout, even_bounds, tile_offsets
from ipu_dialects.moves.factors import HOLE, LARGE_FACTOR, Factor
from ipu_target.block import Shape
from ipu_target.numbers import itemsize, round_up

MAX_LOOPS = 4


class Axis(NamedTuple):
    """All that decides what a coordinate adds to an element's tile and to its byte offset there."""

    size: int
    grain: int
    cut: Grid
    digits: tuple[tuple[int, int, int], ...]

    @property
    def padded(self) -> int:
        return round_up(self.size, self.grain)


@lru_cache(maxsize=1 << 13)
def axes_of(layout: Layout) -> tuple[Axis, ...]:
    """One for each axis of the logical shape."""
    items, axes = itemsize(layout.dtype), []
    if layout.stack:
        axes.append(Axis(layout.stack, 1, (), ((1, layout.stack, layout.entry_bytes),)))
    for axis, (size, grain) in enumerate(zip(layout.shape, layout.grains, strict=True)):
        cut = tuple(part._replace(role=0) for part in layout.axes(axis))
        digits = tuple((unit, n, stride * items) for unit, n, stride in layout.block.digits(axis) if n > 1)
        axes.append(Axis(size, grain, cut, digits))
    return tuple(axes)


def local_offsets(axis: Axis, local: np.ndarray) -> np.ndarray:
    return sum((local // unit % count * stride for unit, count, stride in axis.digits), np.zeros_like(local))


def _places(axis: Axis) -> np.ndarray:
    """The tile and the offset that each coordinate adds, padding included."""
    return (_list_places if axis.size <= LARGE_FACTOR else _list_places.__wrapped__)(axis)


@lru_cache(maxsize=1024)
def _list_places(axis: Axis) -> np.ndarray:
    tiles = tile_offsets(axis.cut)
    starts = np.array(even_bounds(axis.size, axis.grain, len(tiles))[:-1])
    sizes = np.diff(starts, append=axis.padded)
    local = np.arange(axis.padded) - np.repeat(starts, sizes)
    return np.stack([np.repeat(tiles, sizes), local_offsets(axis, local)])


class Totals(NamedTuple):
    """A quantity on the busiest sender, on the busiest receiver, and in all."""

    sent: int
    received: int
    total: int


@dataclass(frozen=True, eq=False)
class Segments:
    """Strided stretches that each lie in one source part and one destination part. All share their strides."""

    source_tile: np.ndarray
    source: np.ndarray
    tile: np.ndarray
    destination: np.ndarray
    counts: np.ndarray
    """[loops, segments]"""
    strides: tuple[tuple[int, int], ...]
    """The source and destination stride of each loop, in bytes."""
    whole_axes: Shape = ()
    """The destination axes whose padding comes along."""

    @cached_property
    def stays_on_tile(self) -> bool:
        return not self.distances.any()

    @cached_property
    def distances(self) -> np.ndarray:
        """The distinct amounts by which a source tile is ahead of its destination."""
        return np.unique(self.source_tile - self.tile)

    @cached_property
    def stays_in_place(self) -> bool:
        return bool((self.source == self.destination).all()) and all(a == b for a, b in self.strides)

    @cached_property
    def low_bits(self) -> tuple[int, int]:
        """The offsets or-ed together, on the source and on the destination side."""
        return int(np.bitwise_or.reduce(self.source)), int(np.bitwise_or.reduce(self.destination))

    @cached_property
    def loop_counts(self) -> list[tuple[int, int]]:
        """The largest count of each loop, and the greatest common divisor of its counts."""
        return list(zip(self.counts.max(axis=1).tolist(), np.gcd.reduce(self.counts, axis=1).tolist(), strict=True))

    @cached_property
    def _totals(self) -> dict[Shape, Totals]:
        return {}

    def totals(self, loops: Shape) -> Totals:
        """Counts the trips through some of the loops."""
        if loops not in self._totals:
            trips = self.counts[list(loops)].prod(axis=0)
            busiest = (int(np.bincount(tiles, trips).max()) for tiles in (self.source_tile, self.tile))
            self._totals[loops] = Totals(*busiest, total=int(trips.sum()))
        return self._totals[loops]


def _compress(rows: np.ndarray, whole_axes: Shape) -> Segments:
    """Rows are source tile, source offset, tile and offset. Each round rolls the commonest step into a loop."""
    rows = rows.take(np.argsort(rows[2] << 47 | rows[0] << 31 | rows[3], kind="stable"), axis=1)
    strides: list[tuple[int, int]] = []
    while len(strides) < MAX_LOOPS:
        steps = rows[:, 1:] - rows[:, :-1]
        alike = (steps[0] == 0) & (steps[2] == 0) & ~steps[4:].any(axis=0)
        if not alike.any():
            break
        codes = (steps[3] << 32) + steps[1]
        values, frequency = np.unique(codes[alike][:LARGE_FACTOR], return_counts=True)
        linked = alike & (codes == values[frequency.argmax()])
        strides.append((int(steps[1, linked.argmax()]), int(steps[3, linked.argmax()])))
        bounds = np.flatnonzero(np.concatenate([[True], ~linked, [True]]))
        rows = np.concatenate([rows[:, bounds[:-1]], (bounds[1:] - bounds[:-1])[None]])
    return Segments(rows[0], rows[1], rows[2], rows[3], rows[4:], tuple(strides), whole_axes)


@lru_cache(maxsize=1 << 13)
def _intersect(
    factor: Factor, strides: Shape, sources: tuple[Axis, ...], targets: tuple[Axis, ...], with_padding: bool
) -> Segments | None:
    index = factor.index
    long = [i for i, axis in enumerate(sources) if axis.size > 1 or len(sources) == 1]
    if with_padding and len(long) == len(targets) == 1 and sources[long[0]].size == index.size:
        source, target = sources[long[0]], targets[0]
        if (index == np.arange(index.size) * strides[long[0]]).all():
            # Padding that travels with its axis keeps the runs long and whole words.
            length = min(source.padded, target.padded)
            rows = np.concatenate([_places(source)[:, :length], _places(target)[:, :length]])
            return _compress(rows, factor.axes if length == target.padded else ())
    coordinates = np.nonzero(np.atleast_1d(index) != HOLE)
    flat = np.atleast_1d(index)[coordinates]
    rows = np.zeros((4, len(flat)), np.int64)
    for axis, stride in zip(sources, strides, strict=True):
        rows[:2] += _places(axis)[:, flat // stride % axis.size]
    for axis, coordinate in zip(targets, coordinates, strict=False):
        rows[2:] += _places(axis)[:, coordinate]
    return _compress(rows, ()) if len(flat) else None


def intersect(factor: Factor, source: Layout, target: Layout) -> Segments | None:
    """None if the factor is all holes."""
    sources, targets, shape = axes_of(source), axes_of(target), source.logical_shape
    return _intersect(
        factor,
        tuple(math.prod(shape[axis + 1 :]) for axis in factor.source_axes),
        tuple(sources[axis] for axis in factor.source_axes),
        tuple(targets[axis] for axis in factor.axes),
        source.zeroed or not target.zeroed,
    )
