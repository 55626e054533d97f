"""Strided boxes of bytes as numpy columns."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from ipu_device.kernels.copy import LOOPS
from ipu_dialects.moves import Loop, Piece
from ipu_target.runs import joined, spread


@dataclass(frozen=True)
class Boxes:
    """Each box goes from `source` on `source_tile` to `destination` on `tile`. Loop arrays are [loops, boxes]."""

    source_tile: np.ndarray
    source: np.ndarray
    tile: np.ndarray
    destination: np.ndarray
    counts: np.ndarray
    source_strides: np.ndarray
    strides: np.ndarray

    @staticmethod
    def of(piece: Piece) -> "Boxes":
        """The piece's boxes between the first replicas, with the loops of `piece.loops`."""
        sizes = [len(segments.tile) for segments in piece.segments]
        chosen = np.indices(sizes).reshape(len(sizes), -1) if sizes else np.zeros((0, 1), np.int64)
        starts = np.zeros((4, chosen.shape[1]), np.int64) + np.array(
            [[piece.source.base], [0], [piece.target.base], [0]]
        )
        for s, index in zip(piece.segments, chosen, strict=True):
            starts += np.stack([s.source_tile, s.source, s.tile, s.destination])[:, index]
        loops = np.empty((3, len(piece.loops), chosen.shape[1]), np.int64)
        for place, loop in enumerate(piece.loops):
            loops[0, place] = piece.segments[loop.factor].counts[loop.level, chosen[loop.factor]]
            loops[1:, place] = [[loop.source_stride], [loop.stride]]
        return Boxes(*starts, *loops)

    def __len__(self) -> int:
        return len(self.tile)

    def __getitem__(self, index: np.ndarray) -> "Boxes":
        return Boxes(*(column[..., index] for column in vars(self).values()))

    def with_loops(self, counts: np.ndarray, source_strides: np.ndarray, strides: np.ndarray) -> "Boxes":
        return replace(self, counts=counts, source_strides=source_strides, strides=strides)

    def _loops(self, fewest: int) -> np.ndarray:
        loops = np.zeros((3, max(fewest, len(self.counts)), len(self)), np.int64)
        loops[0] = 1
        loops[:, : len(self.counts)] = self.counts, self.source_strides, self.strides
        return loops

    def merged(self, fewest: int) -> "Boxes":
        """Joins loops that continue each other, and puts those of one trip last. Keeps at least `fewest`."""
        counts, source, target = loops = self._loops(fewest)
        for outer in range(1, len(self.counts)):
            for inner in range(outer):
                continues = (source[outer] == source[inner] * counts[inner]) & (counts[inner] > 1)
                continues &= target[outer] == target[inner] * counts[inner]
                counts[inner] *= np.where(continues, counts[outer], 1)
                counts[outer, continues] = 1
        loops[1:] *= counts > 1
        loops = np.take_along_axis(loops, np.argsort(counts == 1, axis=0, kind="stable")[None], axis=1)
        return self.with_loops(*loops[:, : max(fewest, int((counts > 1).sum(axis=0).max(initial=0)))])

    def unrolled(self, kept: int) -> "Boxes":
        """One box for each trip through the loops after the first `kept`."""
        boxes = self
        while len(boxes.counts) > kept:
            owner, trip = spread(boxes.counts[-1])
            inner = boxes.with_loops(boxes.counts[:-1], boxes.source_strides[:-1], boxes.strides[:-1])[owner]
            source = inner.source + trip * boxes.source_strides[-1, owner]
            boxes = replace(inner, source=source, destination=inner.destination + trip * boxes.strides[-1, owner])
        return boxes

    def as_runs(self, itemsize: int) -> "Boxes":
        """The same bytes in boxes of one contiguous loop."""
        boxes = self.merged(1)
        contiguous = (boxes.source_strides[0] == itemsize) & (boxes.strides[0] == itemsize)
        run = np.where(contiguous, boxes.counts[0], 1)
        boxes.counts[0] //= run
        unit = np.full((1, len(boxes)), itemsize)
        return boxes.with_loops(
            np.vstack([run, boxes.counts]), np.vstack([unit, boxes.source_strides]), np.vstack([unit, boxes.strides])
        ).unrolled(1)

    def copy_rows(self) -> np.ndarray:
        """The rows of a `low.copy` on each box's `tile`."""
        boxes = self.merged(LOOPS).unrolled(LOOPS)
        loops = np.stack([boxes.counts, boxes.source_strides, boxes.strides], axis=1).reshape(3 * LOOPS, -1)
        columns = np.vstack([boxes.tile, boxes.source, boxes.destination, loops])
        columns = columns[:, np.lexsort((boxes.destination, boxes.tile))]
        return functools.reduce(_joined, range(LOOPS), columns).T

    def replicated(self, offsets: np.ndarray) -> tuple["Boxes", np.ndarray]:
        """Each box on every tile `offsets` from its own, and the box that each of those came from."""
        owner = np.repeat(np.arange(len(self)), len(offsets))
        boxes = self[owner]
        return replace(boxes, tile=boxes.tile + np.tile(offsets, len(self))), owner


def _joined(columns: np.ndarray, loop: int) -> np.ndarray:
    """Makes one box of those that continue each other along a loop. A larger box may suit a faster way to copy."""
    at = 3 + 3 * loop
    firsts, counts = joined(columns[1:3], columns[at], columns[at + 1 : at + 3], np.delete(columns, [1, 2, at], axis=0))
    if len(firsts) == columns.shape[1]:
        return columns
    columns = columns[:, firsts]
    columns[at] = counts
    return columns


def dense_strides(
    boxes: Boxes, loops: tuple[Loop, ...], nesting: tuple[Loop, ...], itemsize: int, whole_words: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The strides of `loops` when packed with `nesting` innermost first, and each box's bytes.

    With `whole_words`, every run along the innermost loop starts a word, or every element if it is not contiguous.
    """
    strides, size = np.zeros_like(boxes.counts), np.full(len(boxes), itemsize)
    for depth, loop in enumerate(nesting):
        if whole_words and (depth > 0 or loop.source_stride != itemsize):
            size += -size % 4
        strides[loops.index(loop)] = size
        size = size * boxes.counts[loops.index(loop)]
    return strides, size + -size % 4


def staging_offsets(tiles: np.ndarray, peers: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, int]:
    """Lays boxes end to end on each tile, those for one peer together. Returns offsets and the most any tile needs."""
    order = np.lexsort((peers, tiles))
    sizes = sizes + -sizes % 8 * (sizes > 8)
    starts = np.cumsum(sizes[order]) - sizes[order]
    offsets = np.empty_like(starts)
    offsets[order] = starts - starts[np.searchsorted(tiles[order], tiles[order])]
    return offsets, int((offsets + sizes).max(initial=0))
