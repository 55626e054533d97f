"""A view as a product of independent views, each over as few axes as its reshapes allow.

Each factor is intersected by itself, so the work follows the sum of their pieces, not the product.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from ipu_dialects.moves.lattices import Lattices
from ipu_dialects.moves.preimages import preimage, reshaped_together
from ipu_target.block import Shape
from ipu_target.view import Step, View

LARGE_WINDOWS = 1 << 16
"""A view with windows and more elements than this falls into so many pieces that each layout takes long to price."""


class Factor(NamedTuple):
    """A view from some axes of the source to some axes of the result, each in the order given."""

    source_axes: Shape
    axes: Shape
    view: View


def _behind(whole: View, view: View) -> View:
    """`whole`, and then `view` on its last axes."""
    lead = whole.shape[: len(whole.shape) - len(view.source)]
    zeros, ones = (0,) * len(lead), (1,) * len(lead)
    fronts = {"transpose": [range(len(lead))], "slice": [zeros, lead, ones], "pad": [zeros, zeros], "window": [()] * 4}
    for step in view.steps:
        first, *rest = step.arguments
        if step.kind in ("transpose", "window"):
            first = [len(lead) + axis for axis in first]
        pairs = zip(fronts.get(step.kind, [lead]), (first, *rest), strict=True)
        whole = whole.step(step.kind, [(*front, *argument) for front, argument in pairs])
    return whole


def _joined(a: Factor, b: Factor) -> Factor:
    view, count = _behind(View(b.view.source + a.view.source), a.view), len(b.source_axes)
    view = _behind(view.transpose([*range(count, len(view.shape)), *range(count)]), b.view)
    return Factor(b.source_axes + a.source_axes, a.axes + b.axes, view)


def _squeezed(factor: Factor, shape: Shape) -> Factor:
    axes = tuple(axis for axis in factor.axes if shape[axis] > 1)
    return Factor(factor.source_axes, axes, factor.view.reshape([shape[axis] for axis in axes]))


def _reshape(factors: list[Factor], old: Shape, new: Shape) -> list[Factor]:
    factors = [_squeezed(factor, old) for factor in factors]
    for before, after in reshaped_together(old, new):
        joined, *others = (factor for factor in factors if set(before) & set(factor.axes))
        factors = [factor for factor in factors if not set(before) & set(factor.axes)]
        for other in others:
            joined = _joined(joined, other)
        kept = [axis for axis in joined.axes if axis not in before]
        view = joined.view.transpose([joined.axes.index(axis) for axis in kept + before])
        view = view.reshape([*view.shape[: len(kept)], *(new[axis] for axis in after)])
        # New axes go by their complements until the end, so that they cannot be taken for old ones.
        factors.append(Factor(joined.source_axes, (*kept, *(~axis for axis in after)), view))
    units = [Factor((), (axis,), View(()).reshape([1])) for axis, size in enumerate(new) if size == 1]
    return [factor._replace(axes=tuple(~axis for axis in factor.axes)) for factor in factors] + units


def _restricted(factor: Factor, step: Step, rank: int) -> Factor:
    """Applies to one factor a step that treats each axis on its own."""
    axes = factor.axes
    if step.kind == "window":
        ours = [i for i, axis in enumerate(step.arguments[0]) if axis in axes]
        windowed, *rest = (tuple(argument[i] for i in ours) for argument in step.arguments)
        arguments = (tuple(map(axes.index, windowed)), *rest)
        axes += tuple(rank + i for i in ours)
    else:
        arguments = tuple(tuple(argument[axis] for axis in axes) for argument in step.arguments)
    return Factor(factor.source_axes, axes, factor.view.step(step.kind, arguments)) if arguments[0] else factor


@lru_cache(maxsize=4096)
def factorise(view: View) -> tuple[Factor, ...]:
    if not view.steps:
        return tuple(Factor((axis,), (axis,), View((size,))) for axis, size in enumerate(view.source))
    before, step = View(view.source, view.steps[:-1]), view.steps[-1]
    factors = list(factorise(before))
    if step.kind == "reshape":
        return tuple(_reshape(factors, before.shape, step.shape))
    if step.kind == "transpose":
        return tuple(factor._replace(axes=tuple(map(step.arguments[0].index, factor.axes))) for factor in factors)
    return tuple(_restricted(factor, step, len(before.shape)) for factor in factors)


def _constant_after_reshape(constant: list[bool], old: Shape, new: Shape) -> list[bool]:
    """A new axis is constant if it is a whole digit of a run of old ones that are."""
    runs = [[1, 1]]
    for size, repeats in zip(reversed(old), reversed(constant), strict=True):
        runs[-1][1] *= size if repeats else 1
        runs += [] if repeats else [[runs[-1][1] * size] * 2]
    digits = [(math.prod(new[axis + 1 :]), math.prod(new[axis:])) for axis in range(len(new))]
    return [any(unit % low == high % end == 0 for low, high in runs) for unit, end in digits]


def constant_axes(view: View) -> list[int]:
    """The axes of the result along which it only repeats itself."""
    old, constant = view.source, [size == 1 for size in view.source]
    for step in view.steps:
        if step.kind == "reshape":
            constant = _constant_after_reshape(constant, old, step.shape)
        elif step.kind == "transpose":
            constant = [constant[axis] for axis in step.arguments[0]]
        elif step.kind == "window":
            constant += [constant[axis] for axis in step.arguments[0]]
        elif step.kind == "pad":
            constant = [repeats and was == size for repeats, was, size in zip(constant, old, step.shape, strict=True)]
        old, constant = step.shape, [repeats or size == 1 for repeats, size in zip(constant, step.shape, strict=True)]
    return [axis for axis, repeats in enumerate(constant) if repeats]


@lru_cache(maxsize=4096)
def _filled(view: View) -> int:
    *earlier, last = [step.kind for step in view.steps] or [""]
    if "pad" in earlier:
        return preimage(Lattices.whole(view.shape), view).elements
    return math.prod(View(view.source, view.steps[:-1]).shape if last == "pad" else view.shape)


@lru_cache(maxsize=4096)
def filled_elements(view: View) -> int:
    """How many elements of the result are not holes."""
    return math.prod(_filled(factor.view) for factor in factorise(view))


def has_large_windows(view: View) -> bool:
    return math.prod(view.shape) > LARGE_WINDOWS and any(step.kind == "window" for step in view.steps)


@lru_cache(maxsize=4096)
def is_tangled(view: View) -> bool:
    """Whether reshapes have merged large windows with other axes, as in an unfolded convolution."""
    return has_large_windows(view) and any(
        len(f.source_axes) > 1 and has_large_windows(f.view) for f in factorise(view)
    )
