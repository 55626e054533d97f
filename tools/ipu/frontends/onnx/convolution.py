"""Convolution and pooling: a windowed view, then a GEMM or a reduction.

Both work with the channels last, where a GEMM leaves them, so the transposes between two layers cancel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ipu.frontends.onnx.node import Node, operator
from ipu.frontends.onnx.shapes import pad_with
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError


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


def _axes(node: Node, kernel: Sequence[int]) -> list[Axis]:
    rank, mode, ceil = len(kernel), node.attribute("auto_pad", "NOTSET"), node.attribute("ceil_mode", 0)
    strides, dilations = node.attribute("strides", [1] * rank), node.attribute("dilations", [1] * rank)
    pads, axes = node.attribute("pads", [0] * 2 * rank), []
    for index, (size, width, stride, dilation) in enumerate(
        zip(node[0].shape[2:], kernel, strides, dilations, strict=True)
    ):
        span, (low, high) = (width - 1) * dilation + 1, pads[index::rank]
        if mode.startswith("SAME"):
            total = max(0, (-(-size // stride) - 1) * stride + span - size)
            low = total // 2 if mode == "SAME_UPPER" else total - total // 2
            high = total - low
        count = (low + size + high - span + (stride - 1 if ceil else 0)) // stride + 1
        if ceil and (count - 1) * stride >= low + size:  # No window may start after the data.
            count -= 1
        axes.append(Axis(size, width, stride, dilation, low, high, count))
    return axes


def _channels_last(x: Tensor) -> Tensor:
    return x.transpose(0, *range(2, x.rank), 1)


def _channels_first(x: Tensor) -> Tensor:
    return x.transpose(0, x.rank - 1, *range(1, x.rank - 1))


def _windows(g: Graph, x: Tensor, axes: Sequence[Axis], fill: float = 0) -> Tensor:
    """[N, C, *space] as [N, *windows, *kernel, C]."""
    x, rank = _channels_last(x), len(axes)
    low, high = [0, *(axis.low for axis in axes), 0], [0, *(axis.overhang for axis in axes), 0]
    x = pad_with(g, x, low, high, fill) if fill else g.pad(x, low, high)
    if all(axis.stride == axis.kernel and axis.dilation == 1 for axis in axes):  # Windows tile the space.
        x = x[(slice(None), *(slice(axis.count * axis.kernel) for axis in axes))]
        x = x.reshape([x.shape[0], *(size for axis in axes for size in (axis.count, axis.kernel)), x.shape[-1]])
        return x.transpose(0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), -1)
    sizes, strides, dilations = zip(*((axis.kernel, axis.stride, axis.dilation) for axis in axes), strict=True)
    x = g.window(x, range(1, rank + 1), sizes, strides, dilations)[(slice(None), *(slice(axis.count) for axis in axes))]
    return x.transpose(*range(rank + 1), *range(rank + 2, x.rank), rank + 1)


@operator("Conv")
def conv(g: Graph, node: Node) -> Tensor:
    node.ignore("kernel_shape")
    x, weights, groups = node[0], node[1], node.attribute("group", 1)
    axes = _axes(node, weights.shape[2:])
    batch, counts, features = x.shape[0], [axis.count for axis in axes], weights.shape[0]
    patches, filters = _windows(g, x, axes), _channels_last(weights)
    if groups == 1:
        y = g.gemm(patches.reshape(batch, math.prod(counts), -1), filters.reshape(features, -1), transpose_rhs=True)
    else:
        rows = batch * math.prod(counts)
        patches = patches.reshape(rows, -1, groups, weights.shape[1]).transpose(2, 0, 1, 3).reshape(groups, rows, -1)
        y = g.gemm(patches, filters.reshape(groups, features // groups, -1), transpose_rhs=True)
        y = y.transpose(1, 0, 2).reshape(rows, features)
    return _channels_first((y + node[2] if node.has(2) else y).reshape(batch, *counts, features))


@operator("MaxPool")
def max_pool(g: Graph, node: Node) -> Tensor:
    node.ignore("storage_order")  # It orders the indices, which are refused.
    x, axes = node[0], _axes(node, node.attribute("kernel_shape"))
    windows = _windows(g, x, axes, -(2**31) if x.dtype == "i32" else -np.inf)
    return _channels_first(g.reduce("max", windows, range(-1 - len(axes), -1)))


@operator("AveragePool")
def average_pool(g: Graph, node: Node) -> Tensor:
    axes, with_padding = _axes(node, node.attribute("kernel_shape")), node.attribute("count_include_pad", 0)
    if with_padding and any(axis.dilation > 1 and axis.overhang > axis.high for axis in axes):
        raise IpuError("onnx and onnxruntime disagree on dilations with both ceil_mode and count_include_pad")
    means = g.reduce("mean", _windows(g, node[0], axes), range(-1 - len(axes), -1))
    shares = math.prod(np.ix_(*(axis.kernel / np.maximum(axis.elements(with_padding), 1) for axis in axes)))
    return _channels_first(means * np.asarray(shares)[..., None])
