"""Ops that only choose and rearrange elements. On weights they cost nothing, because the host applies them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ipu_dialects.graph.op import GraphOp, graph_op, operand
from ipu_dialects.graph.params import int_param, ints_param
from ipu_dialects.graph.types import (
    Array,
    Shape,
    broadcasts_to,
    check_axes,
    common_dtype,
    dtype_of,
    require,
    shape_of,
    tensor_type,
)
from ipu_target.view import View


class ViewOp(GraphOp):
    """An op whose every element is an element of its one operand, or zero."""

    input = operand(0)

    def view(self) -> View:
        """The index map from the result to the operand."""
        raise NotImplementedError

    def view_shape(self, shape: Shape) -> Sequence[int]:
        """The result's shape, for an operand of `shape`."""
        raise NotImplementedError

    def shape_rule(self) -> tuple[Shape, str]:
        return tuple(self.view_shape(shape_of(self.input))), dtype_of(self.input)

    def evaluate(self, x: Array) -> Array:
        return self.view().apply(x)


def _one_per_axis(rank: int, **lists: Sequence[int]) -> None:
    for name, values in lists.items():
        require(len(values) == rank, f"expected {rank} {name}, got {len(values)}")


@graph_op
class ReshapeOp(ViewOp):
    """The same elements, in row-major order, in the shape of the result."""

    name = "graph.reshape"

    def __init__(self, value: SSAValue, shape: Sequence[int], **parameters: Any):
        super().__init__(value, types=[tensor_type(shape, dtype_of(value))], **parameters)

    def view_shape(self, shape: Shape) -> Shape:
        result = self.declared()[0]
        require(math.prod(shape) == math.prod(result), f"cannot reshape {list(shape)} to {list(result)}")
        return result

    def view(self) -> View:
        return View(shape_of(self.input)).reshape(self.shape)


@graph_op
class TransposeOp(ViewOp):
    """Axis i of the result is axis `permutation[i]` of the operand."""

    name = "graph.transpose"
    permutation = ints_param()

    def view_shape(self, shape: Shape) -> list[int]:
        valid = sorted(self.permutation) == list(range(len(shape)))
        require(valid, f"expected a permutation of {len(shape)} axes, got {list(self.permutation)}")
        return [shape[axis] for axis in self.permutation]

    def view(self) -> View:
        return View(shape_of(self.input)).transpose(self.permutation)


@graph_op
class SliceOp(ViewOp):
    """Element i of each axis is element `start + i * step` of the operand. Steps default to 1 and may be negative.

    %odd = graph.slice %x, starts = [0, 1], steps = [1, 2] : tensor<4x3xf16>
    """

    name = "graph.slice"
    starts = ints_param()
    steps = ints_param(())

    def __init__(self, value: SSAValue, starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int] = ()):
        steps = () if all(step == 1 for step in steps) else steps
        super().__init__(value, types=[tensor_type(sizes, dtype_of(value))], starts=starts, steps=steps)

    @property
    def ranges(self) -> list[range]:
        """The operand's indices that each axis takes."""
        axes = zip(self.starts, self.shape, self.steps or [1] * len(self.starts), strict=True)
        return [range(start, start + size * step, step) for start, size, step in axes]

    def view_shape(self, shape: Shape) -> Shape:
        result = self.declared()[0]
        _one_per_axis(len(shape), starts=self.starts, steps=self.steps or shape, sizes=result)
        require(0 not in self.steps, "a step cannot be 0")
        for axis, (taken, size) in enumerate(zip(self.ranges, shape, strict=True)):
            inside = 0 <= taken[0] < size and 0 <= taken[-1] < size
            require(inside, f"indices {taken[0]} to {taken[-1]} are outside axis {axis}, of size {size}")
        return result

    def view(self) -> View:
        return View(shape_of(self.input)).slice(self.starts, self.shape, [taken.step for taken in self.ranges])


@graph_op
class BroadcastOp(ViewOp):
    """Repeats the operand to the shape of the result, as numpy does."""

    name = "graph.broadcast"

    def __init__(self, value: SSAValue, shape: Sequence[int], **parameters: Any):
        super().__init__(value, types=[tensor_type(shape, dtype_of(value))], **parameters)

    def view_shape(self, shape: Shape) -> Shape:
        result = self.declared()[0]
        require(broadcasts_to(shape, result), f"cannot broadcast {list(shape)} to {list(result)}")
        return result

    def view(self) -> View:
        return View(shape_of(self.input)).broadcast(self.shape)


@graph_op
class PadOp(ViewOp):
    """Puts `low` zeros before and `high` zeros after the elements of each axis."""

    name = "graph.pad"
    low = ints_param()
    high = ints_param()

    def view_shape(self, shape: Shape) -> list[int]:
        _one_per_axis(len(shape), **{"low paddings": self.low, "high paddings": self.high})
        require(min(self.low + self.high, default=0) >= 0, "padding cannot be negative; use graph.slice")
        return [sum(sizes) for sizes in zip(self.low, shape, self.high, strict=True)]

    def view(self) -> View:
        return View(shape_of(self.input)).pad(self.low, self.high)


@graph_op
class WindowOp(ViewOp):
    """Sliding windows, for convolutions and pools.

    Each of `axes` comes to count window positions, and gains a trailing axis over the elements of a window:
    result[.., p, .., w] = x[.., p * stride + w * dilation, ..].
    """

    name = "graph.window"
    axes = ints_param()
    sizes = ints_param()
    strides = ints_param()
    dilations = ints_param()

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.sizes, self.dilations, strict=True)]

    def view_shape(self, shape: Shape) -> list[int]:
        check_axes(self.axes, len(shape))
        _one_per_axis(len(self.axes), sizes=self.sizes, strides=self.strides, dilations=self.dilations)
        positive = min(self.sizes + self.strides + self.dilations, default=0) >= 1
        require(positive, "expected sizes, strides and dilations of at least 1")
        result = [*shape, *self.sizes]
        for axis, span, stride in zip(self.axes, self.spans, self.strides, strict=True):
            require(span <= shape[axis], f"a window spanning {span} does not fit axis {axis}, of size {shape[axis]}")
            result[axis] = (shape[axis] - span) // stride + 1
        return result

    def view(self) -> View:
        return View(shape_of(self.input)).window(self.axes, self.sizes, self.strides, self.dilations)


@graph_op
class ConcatOp(GraphOp):
    """Joins its operands along `axis`."""

    name = "graph.concat"
    axis = int_param()

    def shape_rule(self) -> tuple[Shape, str]:
        first, axis = shape_of(self.operands[0]), self.axis
        check_axes([axis], len(first))
        shapes = [shape_of(value) for value in self.operands]
        for shape in shapes:
            same = len(shape) == len(first) and (shape[:axis], shape[axis + 1 :]) == (first[:axis], first[axis + 1 :])
            require(same, f"shapes {list(first)} and {list(shape)} differ off axis {axis}")
        return (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :]), common_dtype(self.operands)

    def evaluate(self, first: Array, *others: Array) -> Array:
        return np.concatenate([first, *others], self.axis)
