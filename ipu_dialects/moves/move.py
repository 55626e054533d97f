"""A move, and the geometry of each of its pieces."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ipu_dialects.layout import PARTIAL, REPLICA, SHARE, Layout, tile_offsets
from ipu_dialects.moves.factors import factorise, filled_elements
from ipu_dialects.moves.segments import Segments, Totals, intersect
from ipu_target.numbers import itemsize
from ipu_target.runs import distinct
from ipu_target.view import View


class Take(NamedTuple):
    """Which partial sums each destination tile gets. Number 0 is its own; the others follow in ascending order
    or, if `rotated`, from the one after its own round to the one before."""

    first: int
    rotated: bool = False


class Loop(NamedTuple):
    factor: int
    level: int
    source_stride: int
    stride: int
    longest: int
    divisor: int
    """Divides the loop's count in every box."""


@dataclass(frozen=True)
class Piece:
    """One source of a move as boxes: every combination of one segment from each factor."""

    source: Layout
    target: Layout
    segments: tuple[Segments, ...]

    @property
    def itemsize(self) -> int:
        return itemsize(self.source.dtype)

    @cached_property
    def loops(self) -> tuple[Loop, ...]:
        """Innermost in the destination first."""
        loops = [
            Loop(factor, level, *strides, *counts)
            for factor, segments in enumerate(self.segments)
            for level, (strides, counts) in enumerate(zip(segments.strides, segments.loop_counts, strict=True))
        ]
        return tuple(sorted(loops, key=lambda loop: loop.stride))

    def totals(self, loops: tuple[Loop, ...]) -> Totals:
        """The trips through some of the loops, over all boxes. A tile's share is a product over the factors."""
        each = [
            segments.totals(tuple(sorted(loop.level for loop in loops if loop.factor == factor)))
            for factor, segments in enumerate(self.segments)
        ]
        return Totals(*(math.prod(totals[field] for totals in each) for field in range(3)))

    @cached_property
    def has_local_boxes(self) -> bool:
        """Whether some tile may already hold something that it needs. Too many cases to list count as yes."""
        distances = self.source.base - self.target.base + np.sort(tile_offsets(self.source.axes(REPLICA)))
        for segments in self.segments:
            if len(distances) * len(segments.distances) > 20_000:
                return True
            distances = distinct(np.add.outer(distances, segments.distances))
        offsets = tile_offsets(self.target.axes(REPLICA))
        return bool((distances.take(distances.searchsorted(offsets), mode="clip") == offsets).any())

    @cached_property
    def is_local(self) -> bool:
        """Whether every destination tile already holds what it needs."""
        source, target = self.source, self.target
        replicas_match = not target.axes(REPLICA) or target.axes(REPLICA) == source.axes(REPLICA)
        return source.base == target.base and replicas_match and all(s.stays_on_tile for s in self.segments)


@lru_cache(maxsize=1 << 13)
def _piece(source: Layout, view: View, target: Layout) -> Piece | None:
    if source.parts(SHARE) > 1:
        source, target = source.flat(), target.flat()
        view = View(source.shape)
    segments = [intersect(factor, source, target) for factor in factorise(view)]
    present = tuple(s for s in segments if s is not None)
    return Piece(source, target, present) if len(present) == len(segments) else None


@dataclass(frozen=True)
class Move:
    """Fills `target` from views of `sources`. It is the only way that data changes place or order."""

    sources: tuple[tuple[Layout, View], ...]
    target: Layout
    take: Take | None = None
    """Set exactly when the source holds partial sums. A stacked target takes one for each entry."""

    def check(self) -> None:
        """Raises ValueError naming the first rule that the move breaks."""
        target = self.target
        if target.parts(SHARE) > 1 or target.parts(PARTIAL) > 1:
            raise ValueError("a move cannot make shares or partial sums")
        for source, view in self.sources:
            if (source.dtype, source.scale) != (target.dtype, target.scale):
                raise ValueError(f"a move cannot change {source.dtype} into {target.dtype}, nor a scale")
            if (view.source, view.shape) != (source.logical_shape, target.shape if self.take else target.logical_shape):
                raise ValueError(f"a view gives {list(view.shape)}, but the result is {list(target.logical_shape)}")
            if (source.parts(PARTIAL) > 1) != (self.take is not None):
                raise ValueError("a move takes partials exactly when its source holds them")
            if self.take and not 0 <= self.take.first <= source.parts(PARTIAL) - max(target.stack, 1):
                raise ValueError(f"the source has only {source.parts(PARTIAL)} partials")
            if source.parts(SHARE) > 1:
                whole = replace(source, grid=target.grid, base=target.base, memory=target.memory, zeroed=target.zeroed)
                cut_alike = all(source.parts(axis) == target.parts(axis) for axis in range(source.rank))
                if view.steps or whole != target or not cut_alike or source.stack:
                    raise ValueError("shares can only be gathered into the shards they were cut from")
        if sum(filled_elements(view) for _, view in self.sources) > math.prod(target.logical_shape):
            raise ValueError("the sources of a move overlap")

    @cached_property
    def pieces(self) -> tuple[Piece | None, ...]:
        """One for each source; None where its view leaves nothing of it."""
        target = replace(self.target, stack=0) if self.take else self.target
        return tuple(_piece(source, view, target) for source, view in self.sources)

    @cached_property
    def has_holes(self) -> bool:
        return sum(filled_elements(view) for _, view in self.sources) < math.prod(self.sources[0][1].shape)

    @cached_property
    def unfilled_axes(self) -> tuple[int, ...]:
        """The axes whose padding must be zero and is not brought along."""
        target = self.target
        if not target.zeroed or self.sources[0][0].parts(SHARE) > 1:
            return ()
        shift = bool(target.stack and not self.take)
        brought = [{axis - shift for s in piece.segments for axis in s.whole_axes} for piece in self.pieces if piece]
        padded = (axis for axis in range(target.rank) if target.shape[axis] % target.grains[axis])
        return tuple(axis for axis in padded if not all(axis in axes for axes in brought))

    @cached_property
    def is_alias(self) -> bool:
        """Whether the source's buffer already is the result, so that nothing needs to happen."""
        piece, (source, _), target = self.pieces[0], self.sources[0], self.target
        if len(self.sources) > 1 or not piece or self.has_holes or self.unfilled_axes:
            return False
        if self.take or target.memory not in ("any", source.memory) or target.nbytes > source.nbytes:
            return False
        return piece.is_local and all(segments.stays_in_place for segments in piece.segments)
