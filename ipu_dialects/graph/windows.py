"""Convolution and pooling for the front ends: a windowed view, then a GEMM or a reduction.

Both work with the channels last, where a GEMM leaves them, so the transposes between two layers cancel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ipu_dialects.graph.builder import Graph, Tensor
from ipu_dialects.graph.types import Array


@dataclass(frozen=True)
class Axis:
    """How windows slide along one spatial axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    low: int
    high: int
    count: int

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the data. With `ceil_mode` this may be more than `high`."""
        return max(0, (self.count - 1) * self.stride + (self.kernel - 1) * self.dilation + 1 - self.low - self.size)

    def elements(self, with_padding: bool) -> Array:
        """How many elements each window averages."""
        places = np.arange(self.count)[:, None] * self.stride + np.arange(self.kernel) * self.dilation - self.low
        return (places < self.size + self.high if with_padding else (places >= 0) & (places < self.size)).sum(1)


def pad_with(g: Graph, x: Tensor, low: Sequence[int], high: Sequence[int], fill: Tensor | float) -> Tensor:
    if not any([*low, *high]):
        return x
    shape = [size if before or after else 1 for size, before, after in zip(x.shape, low, high, strict=True)]
    return g.select(g.pad(g.constant(True, shape=shape), low, high), g.pad(x, low, high), fill)


def channels_last(x: Tensor) -> Tensor:
    return x.transpose(0, *range(2, x.rank), 1)


def channels_first(x: Tensor) -> Tensor:
    return x.transpose(0, x.rank - 1, *range(1, x.rank - 1))


def windows(g: Graph, x: Tensor, axes: Sequence[Axis], fill: Tensor | float | None = None) -> Tensor:
    """[N, C, *space] as [N, *windows, *kernel, C]."""
    x, rank = channels_last(x), len(axes)
    low, high = [0, *(axis.low for axis in axes), 0], [0, *(axis.overhang for axis in axes), 0]
    x = g.pad(x, low, high) if fill is None else pad_with(g, x, low, high, fill)
    if all(axis.stride == axis.kernel and axis.dilation == 1 for axis in axes):  # Windows tile the space.
        x = x[(slice(None), *(slice(axis.count * axis.kernel) for axis in axes))]
        x = x.reshape([x.shape[0], *(size for axis in axes for size in (axis.count, axis.kernel)), x.shape[-1]])
        return x.transpose(0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), -1)
    sizes, strides, dilations = zip(*((axis.kernel, axis.stride, axis.dilation) for axis in axes), strict=True)
    x = g.window(x, range(1, rank + 1), sizes, strides, dilations)[(slice(None), *(slice(axis.count) for axis in axes))]
    return x.transpose(*range(rank + 1), *range(rank + 2, x.rank), rank + 1)


def convolve(
    g: Graph, x: Tensor, weights: Tensor, axes: Sequence[Axis], groups: int = 1, bias: Tensor | None = None
) -> Tensor:
    """[N, C, *space] by [features, C / groups, *kernel] gives [N, features, *windows]."""
    batch, counts, features = x.shape[0], [axis.count for axis in axes], weights.shape[0]
    patches, filters = windows(g, x, axes), channels_last(weights)
    if groups == 1:
        y = g.gemm(patches.reshape(batch, math.prod(counts), -1), filters.reshape(features, -1), transpose_rhs=True)
    else:
        rows = batch * math.prod(counts)
        patches = patches.reshape(rows, -1, groups, weights.shape[1]).transpose(2, 0, 1, 3).reshape(groups, rows, -1)
        y = g.gemm(patches, filters.reshape(groups, features // groups, -1), transpose_rhs=True)
        y = y.transpose(1, 0, 2).reshape(rows, features)
    return channels_first((y if bias is None else y + bias).reshape(batch, *counts, features))
