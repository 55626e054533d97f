"""Convolution and pooling for the front ends, and their unfolded forms: a windowed view, then a GEMM or a reduction.

The ops have the channels last, so the transposes between two layers cancel.
"""

import math
from collections.abc import Sequence

from ipu_dialects.graph.builder import Graph, Tensor
from ipu_dialects.graph.convolution import Axis, ConvOp, PoolOp

MAX_PHASES, FEW_ELEMENTS = 64, 256
"""`depth_to_space` makes a piece of each phase, so that no move has to list its elements, unless those are few."""


def pad_with(g: Graph, x: Tensor, low: Sequence[int], high: Sequence[int], fill: Tensor | float) -> Tensor:
    if not any([*low, *high]):
        return x
    shape = [size if before or after else 1 for size, before, after in zip(x.shape, low, high, strict=True)]
    return g.select(g.pad(g.constant(True, shape=shape), low, high), g.pad(x, low, high), fill)


def channels_last(x: Tensor) -> Tensor:
    return x.transpose(0, *range(2, x.rank), 1)


def channels_first(x: Tensor) -> Tensor:
    return x.transpose(0, x.rank - 1, *range(1, x.rank - 1))


def depth_to_space(g: Graph, y: Tensor, strides: Sequence[int], groups: int) -> Tensor:
    """From `[N, *space, groups * phases * features]`, with the phases moved into space."""
    (batch, *space, _), rank, phases = y.shape, len(strides), math.prod(strides)
    if phases > MAX_PHASES or math.prod(y.shape) <= FEW_ELEMENTS:
        order = 0, *(axis for i in range(1, rank + 1) for axis in (i, rank + 1 + i)), rank + 1, -1
        y = y.reshape(batch, *space, groups, *strides, -1).transpose(*order)
    else:
        y, apart = y.reshape(batch, *space, groups, phases, -1), [size for n in space for size in (n, 1)]
        parts = [y[(*[slice(None)] * (rank + 2), phase)].reshape(batch, *apart, -1) for phase in range(phases)]
        for axis, stride in reversed(list(enumerate(strides, 1))):
            parts = [g.concat(parts[first : first + stride], 2 * axis) for first in range(0, len(parts), stride)]
        (y,) = parts
    return y.reshape(batch, *(size * stride for size, stride in zip(space, strides, strict=True)), -1)


def _patches(g: Graph, x: Tensor, axes: Sequence[Axis], fill: Tensor | float | None = None) -> Tensor:
    rank = len(axes)
    low, high = [0, *(axis.low for axis in axes), 0], [0, *(axis.overhang for axis in axes), 0]
    x = g.pad(x, low, high) if fill is None else pad_with(g, x, low, high, fill)
    if all(axis.stride == axis.kernel and axis.dilation == 1 for axis in axes):  # Windows tile the space.
        x = x[(slice(None), *(slice(axis.count * axis.kernel) for axis in axes))]
        x = x.reshape([x.shape[0], *(size for axis in axes for size in (axis.count, axis.kernel)), x.shape[-1]])
        return x.transpose(0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), -1)
    sizes, strides, dilations = zip(*((axis.kernel, axis.stride, axis.dilation) for axis in axes), strict=True)
    x = g.window(x, range(1, rank + 1), sizes, strides, dilations)[(slice(None), *(slice(axis.count) for axis in axes))]
    return x.transpose(*range(rank + 1), *range(rank + 2, x.rank), rank + 1)


def windows(g: Graph, x: Tensor, axes: Sequence[Axis], fill: Tensor | float | None = None) -> Tensor:
    """[N, C, *space] as [N, *windows, *kernel, C]."""
    return _patches(g, channels_last(x), axes, fill)


def _sliding(axes: Sequence[Axis]) -> dict[str, list[int]]:
    """The parameters of the ops, without those that have their defaults."""
    columns = zip(*((axis.stride, axis.dilation, axis.low, axis.overhang) for axis in axes), strict=True)
    named = zip(("strides", "dilations", "low", "high"), columns, (1, 1, 0, 0), strict=True)
    return {name: list(values) for name, values, default in named if set(values) != {default}}


def convolve(
    g: Graph, x: Tensor, weights: Tensor, axes: Sequence[Axis], groups: int = 1, bias: Tensor | None = None
) -> Tensor:
    """[N, C, *space] by [features, C / groups, *kernel] gives [N, features, *windows]."""
    return channels_first(g.conv(channels_last(x), channels_last(weights), bias, groups=groups, **_sliding(axes)))


def pool(g: Graph, kind: str, x: Tensor, axes: Sequence[Axis]) -> Tensor:
    """[N, C, *space] gives [N, *windows, C]."""
    return g.pool(kind, channels_last(x), [axis.kernel for axis in axes], **_sliding(axes))


def unfolded_conv(g: Graph, op: ConvOp, x: Tensor, filters: Tensor, bias: Tensor | None = None) -> Tensor:
    patches, groups, (batch, *counts, features) = _patches(g, x, op.axes), op.groups, op.shape
    if groups == 1:
        y = g.gemm(patches.reshape(batch, math.prod(counts), -1), filters.reshape(features, -1), transpose_rhs=True)
    else:
        rows = batch * math.prod(counts)
        patches = patches.reshape(rows, -1, groups, filters.shape[-1]).transpose(2, 0, 1, 3).reshape(groups, rows, -1)
        y = g.gemm(patches, filters.reshape(groups, features // groups, -1), transpose_rhs=True)
        y = y.transpose(1, 0, 2).reshape(rows, features)
    return (y if bias is None else y + bias).reshape(op.shape)


def unfolded_pool(g: Graph, op: PoolOp, x: Tensor) -> Tensor:
    patches = _patches(g, x, op.axes, -math.inf if op.kind == "max" else None)
    return g.reduce(op.kind, patches, range(-1 - len(op.sizes), -1))
