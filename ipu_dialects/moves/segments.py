"""Intersects the parts of a source and a destination along the axes of one factor."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ipu_dialects.layout import Layout
from ipu_dialects.moves.factors import Factor
from ipu_dialects.moves.lattices import Lattices
from ipu_dialects.moves.places import DESTINATION, ROWS, SOURCE, SOURCE_TILE, TILE, Axes, axes_of, places
from ipu_target.block import Shape
from ipu_target.runs import distinct
from ipu_target.view import View

MAX_LOOPS = 4
_SAMPLED_STEPS = 1 << 16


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
        return bool((self.source_tile == self.tile).all())

    @cached_property
    def distances(self) -> np.ndarray:
        """The distinct amounts by which a source tile is ahead of its destination."""
        return distinct(self.source_tile - self.tile)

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


def _compress(boxes: Lattices, whole_axes: Shape) -> Segments:
    """Each round rolls the commonest step between equal boxes into another loop."""
    rows = np.concatenate([boxes.starts, boxes.counts])
    strides: list[tuple[int, int]] = [(a, b) for a, b in boxes.strides[[SOURCE, DESTINATION]].T.tolist()]
    while len(strides) < MAX_LOOPS:
        steps = rows[:, 1:] - rows[:, :-1]
        alike = (steps[SOURCE_TILE] == 0) & (steps[TILE] == 0) & ~steps[len(ROWS) :].any(axis=0)
        if not alike.any():
            break
        codes = (steps[DESTINATION] << 32) + steps[SOURCE]
        linked = alike & (codes == _commonest(codes[alike][:_SAMPLED_STEPS]))
        strides.append((int(steps[SOURCE, linked.argmax()]), int(steps[DESTINATION, linked.argmax()])))
        bounds = np.flatnonzero(np.concatenate([[True], ~linked, [True]]))
        rows = np.concatenate([rows[:, bounds[:-1]], (bounds[1:] - bounds[:-1])[None]])
    return Segments(
        rows[SOURCE_TILE], rows[SOURCE], rows[TILE], rows[DESTINATION], rows[len(ROWS) :], tuple(strides), whole_axes
    )


def _commonest(values: np.ndarray) -> int:
    if 2 * np.count_nonzero(values == values[0]) > len(values):
        return values[0]
    kinds, frequency = np.unique(values, return_counts=True)
    return kinds[frequency.argmax()]


@lru_cache(maxsize=1 << 14)
def _intersect(view: View, sources: Axes, targets: Axes, whole_axes: Shape) -> Segments | None:
    boxes = places(view, sources, targets)
    return _compress(boxes, whole_axes) if len(boxes) else None


def intersect(factor: Factor, source: Layout, target: Layout) -> Segments | None:
    """None if the factor is all holes."""
    view, all_sources, all_targets = factor.view, axes_of(source), axes_of(target)
    sources, targets = tuple(all_sources[a] for a in factor.source_axes), tuple(all_targets[a] for a in factor.axes)
    if len(sources) == 1 and not view.steps and (source.zeroed or not target.zeroed):
        # Padding that travels with its axis keeps the runs long and whole words.
        length = min(sources[0].padded, targets[0].padded)
        return _intersect(View((length,)), sources, targets, factor.axes if length == targets[0].padded else ())
    return _intersect(view, sources, targets, ())
