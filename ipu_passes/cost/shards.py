"""Whether the shards that meet in a kernel call are the parts of their tensors that belong together."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ipu_device.kernels import Kernel
from ipu_device.kernels.gemm import Gemm
from ipu_dialects.layout import PARTIAL, REPLICA, Layout

ROW_WISE = ("elementwise", "row_pipeline", "reduction", "scan", "flash_attention")
"""The kinds of kernel for which axis n of every operand is the same axis."""

Axis = tuple[int, int]
"""An operand, counting results first, and one of its axes."""


def _product_axes(rank: int, left: int, right: int) -> Iterator[tuple[Axis, Axis]]:
    rows, columns = rank - 2, rank - 1
    yield from (((0, axis), (side, axis)) for axis in range(rows) for side in (left, right))
    yield from [((0, rows), (left, rows)), ((0, columns), (right, columns)), ((left, columns), (right, rows))]
    yield from (((0, axis), (total, axis)) for total in range(1, left) for axis in range(rank))


def _paired_axes(kernel: Kernel, layouts: Sequence[Layout]) -> Iterator[tuple[Axis, Axis]]:
    if isinstance(kernel, Gemm):
        yield from _product_axes(layouts[0].rank, len(layouts) - 2, len(layouts) - 1)
    for (i, a), (j, b) in itertools.combinations(enumerate(layouts), 2) if kernel.kind in ROW_WISE else ():
        for axis in range(a.rank if a.rank == b.rank else 0):
            # Other sizes are a broadcast, or a few numbers about a row.
            if (a.shape[axis], a.block.extents[axis]) == (b.shape[axis], b.block.extents[axis]):
                yield (i, axis), (j, axis)


def _spans(layout: Layout, axis: int, tiles: np.ndarray) -> np.ndarray:
    return np.array(layout.bounds(axis))[np.add.outer(layout.part_on(tiles, axis), [0, 1])]


def _covers_k(out: Layout, left: Layout, tiles: np.ndarray) -> bool:
    """Whether the partial sums of each block of a product come from every part of K, once each."""
    inner = left.parts(left.rank - 1)
    held = [*(out.part_on(tiles, role) for role in (*range(out.rank), REPLICA)), left.part_on(tiles, left.rank - 1)]
    return out.parts(PARTIAL) == inner and np.unique(held, axis=1).shape[1] == len(tiles)


def mismatch(kernel: Kernel, results: Sequence[Layout], inputs: Sequence[Layout]) -> str | None:
    """Why the operands' shards do not correspond, or None if they do. All must be on the first result's tiles."""
    layouts, tiles = [*results, *inputs], results[0].tiles
    names = [*(f"result {n}" for n in range(len(results))), *(f"operand {n}" for n in range(len(inputs)))]
    for (i, axis), (j, other) in _paired_axes(kernel, layouts):
        a, b = layouts[i], layouts[j]
        same_tiles = a.base == b.base and [part[1:] for part in a.axes(axis)] == [part[1:] for part in b.axes(other)]
        if same_tiles and a.bounds(axis) == b.bounds(other):
            continue
        ours, theirs = _spans(a, axis, tiles), _spans(b, other, tiles)
        for at in np.flatnonzero((ours != theirs).any(axis=1))[:1]:
            first, second = ("{}:{}".format(*spans[at]) for spans in (ours, theirs))
            return f"tile {tiles[at]} holds {first} of d{axis} of {names[i]}, but {second} of d{other} of {names[j]}"
    if isinstance(kernel, Gemm) and not _covers_k(results[0], inputs[-2], tiles):
        return "the result must hold one partial sum for each part of the inner dimension"
    if kernel.kind in ROW_WISE and max(layout.parts(PARTIAL) for layout in layouts) > results[0].parts(PARTIAL):
        return "an operand holds partial sums, and the result does not; a move must gather them first"
    return None
