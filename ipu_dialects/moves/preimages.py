"""Follows boxes of a view's result back to its source."""

import math
from collections.abc import Iterator

import numpy as np

from ipu_dialects.moves.lattices import Lattices
from ipu_target.block import Shape
from ipu_target.view import Step, View


def reshaped_together(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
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


def _linear_part(step: Step, old: Shape) -> np.ndarray:
    """From the coordinates after a step to those before. A reshape gives each stretch's index to its last old axis."""
    matrix = np.eye(len(old), len(step.shape), dtype=np.int64)
    match step.kind, step.arguments:
        case "reshape", _:
            matrix[:] = 0
            for before, after in reshaped_together(old, step.shape):
                matrix[before[-1], after] = [math.prod(step.shape[axis + 1 : after[-1] + 1]) for axis in after]
        case "transpose", (permutation,):
            matrix = matrix[:, list(permutation)]
        case "broadcast", _:
            matrix[np.equal(old, 1)] = 0
        case "slice", (_, _, steps):
            matrix *= np.array(steps, np.int64)
        case "window", (axes, _, strides, dilations):
            for place, (axis, stride, dilation) in enumerate(zip(axes, strides, dilations, strict=True), len(old)):
                matrix[axis, [axis, place]] = stride, dilation
    return matrix


def _before(boxes: Lattices, step: Step, old: Shape) -> Lattices:
    others = len(boxes.starts) - len(step.shape)
    matrix = np.eye(others + len(old), len(boxes.starts), dtype=np.int64)
    matrix[others:, others:] = _linear_part(step, old)
    boxes = boxes.combined(matrix)
    for before, _ in reshaped_together(old, step.shape) if step.kind == "reshape" else ():
        for axis in before[:-1]:
            boxes = boxes.divided(others + before[-1], math.prod(old[axis + 1 : before[-1] + 1]), others + axis)
    for axis, size in enumerate(old):
        if step.kind == "slice":
            boxes = boxes.shifted(others + axis, step.arguments[0][axis])
        elif step.kind == "pad" and size < step.shape[axis]:
            boxes = boxes.shifted(others + axis, -step.arguments[0][axis]).within(others + axis, 0, size)
    return boxes


def preimage(boxes: Lattices, view: View) -> Lattices:
    """Takes boxes whose last rows are coordinates of the result, and puts the source's there. Holes are dropped."""
    shapes = [view.source, *(step.shape for step in view.steps)]
    for step, old in reversed(list(zip(view.steps, shapes, strict=False))):
        boxes = _before(boxes, step, old)
    return boxes
