"""ONNX's convolution and pooling."""

import math
from collections.abc import Sequence

import numpy as np

from ipu.frontends.onnx.node import Node, operator
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array, main_block
from ipu_dialects.graph.windows import Axis, channels_first, channels_last, convolve, pool, windows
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
        if count < 1:
            raise IpuError(f"a window that spans {span} does not fit {size} elements padded by {low} and {high}")
        axes.append(Axis(size, width, stride, dilation, low, high, count))
    return axes


def _by_feature(weights: Array | Tensor, groups: int, transposed: bool) -> Array | Tensor:
    """ConvTranspose has its weights as [C, features / groups, *kernel]."""
    if not transposed:
        return weights
    channels, features, *kernel = weights.shape
    split = weights.reshape(groups, channels // groups, features, *kernel)
    return split.transpose(0, 2, 1, *range(3, len(kernel) + 3)).reshape(groups * features, -1, *kernel)


def _operands(g: Graph, node: Node, transposed: bool = False) -> tuple[Tensor, Tensor | None, list[Array]]:
    """The weights and the bias. Before a batch normalisation they are copies, whose arrays it may then change."""
    groups, values = node.attribute("group", 1), [node.value(index) for index in (1, 2) if node.has(index)]
    normalised = [reader and reader.op_type for reader in node.around.readers] == ["BatchNormalization"]
    outermost = node[0].value.owner.parent is main_block(g.module)
    if not (normalised and outermost and all(isinstance(value, np.ndarray) for value in values)):
        return node.tensor(_by_feature(node[1], groups, transposed)), node[2] if node.has(2) else None, []
    weights = np.array(_by_feature(values[0], groups, transposed), np.float32)
    bias = np.array(values[1], np.float32) if node.has(2) else np.zeros(len(weights), np.float32)
    name = f"{node.names[1]}.folded{len(node.around.memo)}"
    return g.parameter(name, weights), g.parameter(f"{name}.bias", bias), [weights, bias]


def _offered(node: Node, y: Tensor, arrays: list[Array]) -> Tensor:
    if arrays:
        node.around.memo["foldable", y.value] = arrays
    return y


def fold_into_weights(node: Node, factor: Array, shift: Array) -> bool:
    """Has the convolution that makes a node's first input scale and shift each feature, if there is one that can."""
    if not (arrays := node.around.memo.get(("foldable", node[0].value))):
        return False
    weights, bias = arrays
    weights *= factor.reshape(-1, *[1] * (weights.ndim - 1))
    bias[:] = bias * factor.ravel() + shift.ravel()
    return True


@operator("Conv")
def conv(g: Graph, node: Node) -> Tensor:
    node.ignore("kernel_shape")
    weights, bias, arrays = _operands(g, node)
    axes = _axes(node, weights.shape[2:])
    return _offered(node, convolve(g, node[0], weights, axes, node.attribute("group", 1), bias), arrays)


@operator("ConvTranspose")
def conv_transpose(g: Graph, node: Node) -> Tensor:
    node.ignore("kernel_shape")
    (weights, bias, arrays), x = _operands(g, node, transposed=True), node[0]
    rank, mode, wanted = x.rank - 2, node.attribute("auto_pad", "NOTSET"), node.attribute("output_shape")
    strides, dilations = (np.array(node.attribute(name, [1] * rank)) for name in ("strides", "dilations"))
    extra, sizes = np.array(node.attribute("output_padding", [0] * rank)), np.array(x.shape[2:])
    low, high = np.reshape(node.attribute("pads", [0] * 2 * rank), (2, rank))
    if wanted or mode.startswith("SAME"):
        total = (sizes - 1) * strides + (np.array(weights.shape[2:]) - 1) * dilations + 1 + extra
        total -= wanted[-rank:] if wanted else np.minimum(sizes * strides, total)
        low = np.maximum(total // 2 if mode == "SAME_UPPER" else total - total // 2, 0)
        high = total - low
    windowing = {"strides": strides, "dilations": dilations, "low": low, "high": high - extra}
    y = g.conv(
        channels_last(x), channels_last(weights), bias, groups=node.attribute("group", 1), transposed=True, **windowing
    )
    return _offered(node, channels_first(y), arrays)


@operator("MaxPool")
def max_pool(g: Graph, node: Node) -> Tensor:
    node.ignore("storage_order")  # It orders the indices, which are refused.
    x, axes = node[0], _axes(node, node.attribute("kernel_shape"))
    if x.dtype == "i32":
        return channels_first(g.reduce("max", windows(g, x, axes, -(2**31)), range(-1 - len(axes), -1)))
    return channels_first(pool(g, "max", x, axes))


@operator("AveragePool")
def average_pool(g: Graph, node: Node) -> Tensor:
    axes, with_padding = _axes(node, node.attribute("kernel_shape")), node.attribute("count_include_pad", 0)
    if with_padding and any(axis.dilation > 1 and axis.overhang > axis.high for axis in axes):
        raise IpuError("onnx and onnxruntime disagree on dilations with both ceil_mode and count_include_pad")
    means = pool(g, "mean", node[0], axes)
    shares = math.prod(np.ix_(*(axis.kernel / np.maximum(axis.elements(with_padding), 1) for axis in axes)))
    return channels_first(means if np.all(shares == 1) else means * np.asarray(shares)[..., None])


@operator("LpPool")
def lp_pool(g: Graph, node: Node) -> Tensor:
    power, axes = node.attribute("p", 2), _axes(node, node.attribute("kernel_shape"))
    return channels_first(pool(g, "sum", g.abs(node[0]) ** power, axes) ** (1 / power))
