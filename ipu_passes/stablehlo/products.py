"""Patterns for `dot_general` and `convolution`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph.builder import Tensor
from ipu_dialects.graph.windows import Axis, convolve
from ipu_dialects.stablehlo import HloOp, element_of
from ipu_passes.graph.rules import made_by, splat_of
from ipu_passes.stablehlo.converter import DTYPES, Converter, pattern
from ipu_passes.stablehlo.integers import wrapped
from ipu_passes.stablehlo.pointwise import kind_of
from ipu_passes.stablehlo.views import dilated, padded
from ipu_target.errors import IpuError

MAX_SCORE_STEPS = 8
_ROLES = ("batching", "contracting")
_ON_SCORES = ("add", "convert", "divide", "multiply", "select", "subtract", "tanh")


class Side(NamedTuple):
    """An operand of a product. `free` are the axes that neither pair with the other's nor are summed."""

    x: Tensor
    batch: list[int]
    free: list[int]
    summed: list[int]

    def sizes(self, axes: Sequence[int]) -> list[int]:
        return [self.x.shape[axis] for axis in axes]


def _side(x: Tensor, batch: list[int], summed: list[int]) -> Side:
    return Side(x, batch, [axis for axis in range(x.rank) if axis not in batch + summed], summed)


def _key_axis(value: SSAValue, steps: int = MAX_SCORE_STEPS) -> int | None:
    """The axis along which a softmax will take its maximum, if `value` looks like the scores of an attention."""
    for user in (use.operation for use in value.uses if steps):
        if not isinstance(user, HloOp):
            continue
        if kind_of(user) == "reduce" and any(op.name == "stablehlo.maximum" for op in user.walk()):
            return axes[0] if len(axes := user.integers("dimensions")) == 1 else None
        passes_on = kind_of(user) in (*_ON_SCORES, "transpose")
        if passes_on and (axis := _key_axis(user.results[0], steps - 1)) is not None:
            return user.integers("permutation")[axis] if kind_of(user) == "transpose" else axis
    return None


def _is_softmax(g: Converter, side: Side) -> bool:
    weights = g.peel(side.x).base.value
    quotient = made_by(weights.owner.operands[0] if isinstance(weights.owner, graph.CastOp) else weights, graph.DivOp)
    return len(side.summed) == 1 and quotient is not None and isinstance(quotient.operands[0].owner, graph.ExpOp)


def _matrices(g: Converter, side: Side, axes: Sequence[int | None], leading: Sequence[int]) -> Tensor:
    """An operand of an attention's GEMM, with two leading axes. A scale goes last, where the recovery looks for it."""
    base, own = g.peel(side.x)
    scaled = base.value.owner
    if isinstance(scaled, graph.MulOp | graph.DivOp) and splat_of(scaled.operands[1]) is not None:
        x, factor = (Tensor(g, value) for value in scaled.operands)
        inner = _matrices(g, side._replace(x=g.place(x, own, side.x.shape)), axes, leading)
        return Tensor(g, g.emit(type(scaled)(inner.value, factor.value)).results[0])
    matrix = [1 if axis is None else side.x.shape[axis] for axis in axes[-2:]]
    x = g.arrange(side.x, axes, [*leading, *matrix])
    return g.reshape(x, [leading[0], -1, *matrix]) if len(leading) > 2 else x


def _attention_product(g: Converter, lhs: Side, rhs: Side, row: int) -> tuple[Tensor, list[int]]:
    """The free axes of `lhs` beside `row` are groups of query heads, which share the keys and values."""
    groups = [axis for axis in lhs.free if axis != row]
    leading = lhs.sizes(lhs.batch + groups)
    a = _matrices(g, lhs, [*lhs.batch, *groups, row, *lhs.summed], leading)
    are_keys = not _is_softmax(g, lhs)  # Keys and values both have a row for each token.
    matrix = [*rhs.free, *rhs.summed] if are_keys else [*rhs.summed, *rhs.free]
    y = g.gemm(a, _matrices(g, rhs, [*rhs.batch, *[None] * len(groups), *matrix], leading), transpose_rhs=are_keys)
    return g.reshape(y, [*leading, *y.shape[-2:]]), [*groups, row]


def _product(g: Converter, lhs: Side, rhs: Side) -> Tensor:
    """[batch, free of lhs, free of rhs]. Without batch axes, the rows of `lhs` stay apart, as around a linear layer."""
    shape = lhs.sizes(lhs.batch + lhs.free) + rhs.sizes(rhs.free)
    if lhs.x.dtype not in graph.FLOATS or math.prod(lhs.sizes(lhs.summed)) == 1:
        a = g.arrange(lhs.x, [*lhs.batch, *lhs.free, *[None] * len(rhs.free), *lhs.summed])
        b = g.arrange(rhs.x, [*rhs.batch, *[None] * len(lhs.free), *rhs.free, *rhs.summed])
        return g.reduce("sum", a * b, range(len(shape), a.rank))
    rows = [lhs.free] if lhs.batch or not lhs.free else [[axis] for axis in lhs.free]
    a = g.merged(lhs.x, *([axis] for axis in lhs.batch), *rows, lhs.summed)
    b = g.merged(rhs.x, *([axis] for axis in rhs.batch), rhs.summed, rhs.free)
    return g.reshape(g.gemm(a, b), shape)


@pattern("dot_general")
def dot_general(g: Converter, op: HloOp, a: Tensor, b: Tensor) -> Tensor:
    element = element_of(op.result_types[0])
    dtype = "i32" if element == "i1" else DTYPES[element]
    lhs, rhs = (
        _side(g.cast(x, dtype), *op.fields("dot_dimension_numbers", *(f"{name}_{role}_dimensions" for role in _ROLES)))
        for x, name in ((a, "lhs"), (b, "rhs"))
    )
    if (lhs.sizes(lhs.batch), lhs.sizes(lhs.summed)) != (rhs.sizes(rhs.batch), rhs.sizes(rhs.summed)):
        raise IpuError("the sizes of its paired axes differ")
    # JAX orders the operands as it likes. An attention is recognised with the queries, or the softmax, on the left.
    key, count = _key_axis(op.results[0]), len(lhs.batch)
    swapped = _is_softmax(g, rhs) or (key is not None and count <= key < count + len(lhs.free))
    first, second = (rhs, lhs) if swapped else (lhs, rhs)
    attends = count and (key is not None or _is_softmax(g, first))
    if attends and dtype in graph.FLOATS and first.free and len(second.free) == len(first.summed) == 1:
        own = g.peel(first.x).axes
        last = max(first.free, key=lambda axis: -1 if own[axis] is None else own[axis] or 0)
        row = last if _is_softmax(g, first) else max(first.free, key=first.x.shape.__getitem__)
        y, rows = _attention_product(g, first, second, row)
    else:
        y, rows = _product(g, first, second), first.free
    of_first, of_second = [count + rows.index(axis) for axis in first.free], range(count + len(rows), y.rank)
    y = g.arrange(y, [*range(count), *([*of_second, *of_first] if swapped else [*of_first, *of_second])])
    return wrapped(g, g.cast(y, DTYPES[element]), element)


def sliding_axes(
    x: Tensor, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int], pads: Sequence[tuple[int, int]]
) -> list[Axis]:
    """The windows over [N, C, *space]. Negative padding must have been cut off already."""
    axes = []
    for size, width, stride, dilation, ends in zip(x.shape[2:], kernel, strides, dilations, pads, strict=True):
        low, high = (max(end, 0) for end in ends)
        count = (low + size + high - (width - 1) * dilation - 1) // stride + 1
        axes.append(Axis(size, width, stride, dilation, low, high, count))
    return axes


def cropped(g: Converter, x: Tensor, pads: Sequence[tuple[int, int]]) -> Tensor:
    """[N, C, *space] without what negative padding removes."""
    low, high = ([0, 0, *(min(ends[side], 0) for ends in pads)] for side in (0, 1))
    return padded(g, x, low, high)


@pattern("convolution")
def convolution(g: Converter, op: HloOp, x: Tensor, weights: Tensor) -> Tensor:
    dtype, ones = DTYPES[element_of(op.result_types[0])], [1] * (x.rank - 2)
    if dtype not in graph.FLOATS or op.integer("batch_group_count", 1) != 1:
        raise IpuError("integers and a batch_group_count above 1 are not supported")
    of_input, of_kernel, of_result = op.convolution_axes()
    x, weights = g.arrange(g.cast(x, dtype), of_input), g.arrange(g.cast(weights, dtype), of_kernel)
    weights = g.flip(weights, [2 + axis for axis, flips in enumerate(op.integers("window_reversal", ())) if flips])
    pads = list(zip(*op.padding(len(ones)), strict=True))
    x = cropped(g, dilated(g, x, [0, 0, *(step - 1 for step in op.integers("lhs_dilation", ones))]), pads)
    strides, dilations = op.integers("window_strides", ones), op.integers("rhs_dilation", ones)
    axes = sliding_axes(x, weights.shape[2:], strides, dilations, pads)
    y = convolve(g, x, weights, axes, op.integer("feature_group_count", 1))
    return g.arrange(y, np.argsort(of_result).tolist())
