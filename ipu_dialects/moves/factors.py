"""A view as a product of independent maps, each over as few axes as its reshapes allow.

Only the coordinates of one factor are ever listed, so the work follows the sum of the sizes, not their product.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ipu_target.block import Shape
from ipu_target.host_memory import admit_bytes
from ipu_target.view import Step, View

HOLE = -1
LARGE_FACTOR = 1 << 16
LISTED_BYTES = 144
"""What each coordinate of a factor costs the host at the peak, as measured on a convolution."""


@dataclass(frozen=True, eq=False)
class Factor:
    """What some axes of the result add to the row-major index into the source."""

    source_axes: Shape
    axes: Shape
    index: np.ndarray
    """One dimension for each of `axes`. HOLE where there is no source element."""

    def varies_along(self, axis: int) -> bool:
        return axis in self.axes and bool(np.diff(self.index, axis=self.axes.index(axis)).any())


def _admit(coordinates: int) -> None:
    if coordinates > LARGE_FACTOR:
        admit_bytes(coordinates * LISTED_BYTES, f"listing {coordinates:,} elements for a move")


def _joined(a: Factor, b: Factor) -> Factor:
    _admit(a.index.size * b.index.size)
    holes = np.logical_or.outer(a.index == HOLE, b.index == HOLE)
    return Factor(a.source_axes + b.source_axes, a.axes + b.axes, np.where(holes, HOLE, np.add.outer(a.index, b.index)))


def _reshaped_together(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest stretches of axes, leaving out those of size 1, that have equal sizes before and after."""
    left = [[axis for axis, size in enumerate(shape) if size > 1] for shape in (old, new)]
    while left[0]:
        before, after = [left[0].pop(0)], [left[1].pop(0)]
        while (ours := math.prod(old[a] for a in before)) != (theirs := math.prod(new[a] for a in after)):
            if ours < theirs:
                before.append(left[0].pop(0))
            else:
                after.append(left[1].pop(0))
        yield before, after


def _reshape(factors: list[Factor], old: Shape, new: Shape) -> list[Factor]:
    factors = [Factor(f.source_axes, tuple(a for a in f.axes if old[a] > 1), f.index.squeeze()) for f in factors]
    for before, after in _reshaped_together(old, new):
        joined, *others = (factor for factor in factors if set(before) & set(factor.axes))
        factors = [factor for factor in factors if not set(before) & set(factor.axes)]
        for other in others:
            joined = _joined(joined, other)
        kept = [axis for axis in joined.axes if axis not in before]
        index = joined.index.transpose([joined.axes.index(axis) for axis in kept + before])
        index = index.reshape(*index.shape[: len(kept)], *(new[axis] for axis in after))
        # New axes go by their complements until the end, so that they cannot be taken for old ones.
        factors.append(Factor(joined.source_axes, (*kept, *(~axis for axis in after)), index))
    units = [Factor((), (axis,), np.zeros(1, np.int64)) for axis, size in enumerate(new) if size == 1]
    return [Factor(f.source_axes, tuple(~axis for axis in f.axes), f.index) for f in factors] + units


def _restricted(factor: Factor, step: Step, rank: int) -> Factor:
    """Applies to one factor a step that treats each axis on its own."""
    if not factor.axes:
        return factor
    axes = factor.axes
    if step.kind == "window":
        ours = [i for i, axis in enumerate(step.arguments[0]) if axis in axes]
        windowed, *rest = (tuple(argument[i] for i in ours) for argument in step.arguments)
        arguments = (tuple(map(axes.index, windowed)), *rest)
        axes += tuple(rank + i for i in ours)
    else:
        arguments = tuple(tuple(argument[axis] for axis in axes) for argument in step.arguments)
    local = Step(step.kind, arguments, tuple(step.shape[axis] for axis in axes))
    _admit(math.prod(local.shape))
    return Factor(factor.source_axes, axes, local.apply(factor.index, HOLE))


@lru_cache(maxsize=128)
def factorise(view: View) -> tuple[Factor, ...]:
    if not view.steps:
        shape = view.source
        _admit(max(shape, default=0))
        return tuple(Factor((a,), (a,), np.arange(n) * math.prod(shape[a + 1 :])) for a, n in enumerate(shape))
    before, step = View(view.source, view.steps[:-1]), view.steps[-1]
    factors = list(factorise(before))
    if step.kind == "reshape":
        return tuple(_reshape(factors, before.shape, step.shape))
    if step.kind == "transpose":
        return tuple(Factor(f.source_axes, tuple(map(step.arguments[0].index, f.axes)), f.index) for f in factors)
    return tuple(_restricted(factor, step, len(before.shape)) for factor in factors)


def constant_axes(view: View) -> list[int]:
    """The axes of the result along which it only repeats itself."""
    return [axis for axis in range(len(view.shape)) if not any(f.varies_along(axis) for f in factorise(view))]


@lru_cache(maxsize=512)
def filled_elements(view: View) -> int:
    """How many elements of the result are not holes."""
    return math.prod(int((factor.index != HOLE).sum()) for factor in factorise(view))


@lru_cache(maxsize=4096)
def is_tangled(view: View) -> bool:
    """Whether reshapes have merged so many axes that one factor is slow to intersect, as in a convolution."""
    large = math.prod(view.shape) > LARGE_FACTOR and any(step.kind == "reshape" for step in view.steps)
    return large and any(f.index.size > LARGE_FACTOR and len(f.source_axes) > 1 for f in factorise(view))
