"""ONNX's convolution and pooling."""

import math
from collections.abc import Sequence

import numpy as np

from ipu.frontends.onnx.node import Node, operator
from ipu.graph import Graph, Tensor
from ipu_dialects.graph.windows import Axis, channels_first, convolve, windows
from ipu_target.errors import IpuError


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


@operator("Conv")
def conv(g: Graph, node: Node) -> Tensor:
    node.ignore("kernel_shape")
    x, weights, groups = node[0], node[1], node.attribute("group", 1)
    axes = _axes(node, weights.shape[2:])
    return convolve(g, x, weights, axes, groups, node[2] if node.has(2) else None)


@operator("MaxPool")
def max_pool(g: Graph, node: Node) -> Tensor:
    node.ignore("storage_order")  # It orders the indices, which are refused.
    x, axes = node[0], _axes(node, node.attribute("kernel_shape"))
    patches = windows(g, x, axes, -(2**31) if x.dtype == "i32" else -np.inf)
    return channels_first(g.reduce("max", patches, range(-1 - len(axes), -1)))


@operator("AveragePool")
def average_pool(g: Graph, node: Node) -> Tensor:
    axes, with_padding = _axes(node, node.attribute("kernel_shape")), node.attribute("count_include_pad", 0)
    if with_padding and any(axis.dilation > 1 and axis.overhang > axis.high for axis in axes):
        raise IpuError("onnx and onnxruntime disagree on dilations with both ceil_mode and count_include_pad")
    means = g.reduce("mean", windows(g, node[0], axes), range(-1 - len(axes), -1))
    shares = math.prod(np.ix_(*(axis.kernel / np.maximum(axis.elements(with_padding), 1) for axis in axes)))
    return channels_first(means * np.asarray(shares)[..., None])
