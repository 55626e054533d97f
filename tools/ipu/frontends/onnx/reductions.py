"""ONNX operators along axes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ipu.frontends.onnx.loops import flipped
from ipu.frontends.onnx.node import Node, operator
from ipu.frontends.onnx.selection import along_axis
from ipu.graph import Graph, Tensor
from ipu_dialects.graph.windows import pad_with
from ipu_target.errors import IpuError

Axes = Sequence[int]


def _reduced(g: Graph, kind: str, x: Tensor, axes: Axes, keepdims: bool = True) -> Tensor:
    if not axes:
        return x
    if kind == "mean" and x.dtype == "i32":
        return _reduced(g, "sum", x, axes, keepdims) / math.prod(x.shape[axis] for axis in axes)
    return g.reduce(kind, x, axes, keepdims=keepdims)


def _norm(g: Graph, x: Tensor, axes: Axes, p: int) -> Tensor:
    if p == 2:
        return g.sqrt(g.cast(_reduced(g, "sum", x * x, axes), "f32"))
    return _reduced(g, "sum", g.abs(x), axes) if p == 1 else _reduced(g, "sum", g.abs(x) ** p, axes) ** (1 / p)


def _log_sum_exp(g: Graph, x: Tensor, axes: Axes) -> Tensor:
    """The largest element is taken out first, unless it is infinite."""
    peak = _reduced(g, "max", x, axes)
    peak = g.select(g.abs(peak) < np.inf, peak, 0)
    return g.log(_reduced(g, "sum", g.exp(x - peak), axes)) + peak


_PLAIN = {f"Reduce{kind.title()}": kind for kind in ("max", "mean", "min", "prod", "sum")}
_COMPOSITE: dict[str, Callable[[Graph, Tensor, Axes], Tensor]] = {
    "ReduceL1": lambda g, x, axes: _norm(g, x, axes, 1),
    "ReduceL2": lambda g, x, axes: _norm(g, x, axes, 2),
    "ReduceSumSquare": lambda g, x, axes: _reduced(g, "sum", x * x, axes),
    "ReduceLogSum": lambda g, x, axes: g.log(g.cast(_reduced(g, "sum", x, axes), "f32")),
    "ReduceLogSumExp": lambda g, x, axes: _log_sum_exp(g, g.cast(x, "f32"), axes),
}


@operator(*_PLAIN, *_COMPOSITE)
def reduce(g: Graph, node: Node) -> Tensor:
    x, keepdims = node[0], node.attribute("keepdims", 1)
    every = () if node.attribute("noop_with_empty_axes", 0) else range(x.rank)
    axes = sorted({x.axis(axis) for axis in node.ints(1, "axes") or every})
    if kind := _PLAIN.get(node.op_type):
        return g.cast(_reduced(g, kind, g.cast(x, "i32") if x.dtype == "i1" else x, axes, keepdims), x.dtype)
    y = g.cast(_COMPOSITE[node.op_type](g, x, axes), x.dtype)
    return y if keepdims else y.reshape([size for axis, size in enumerate(x.shape) if axis not in axes])


@operator("GlobalAveragePool", "GlobalMaxPool")
def global_pool(g: Graph, node: Node) -> Tensor:
    return _reduced(g, "max" if "Max" in node.op_type else "mean", node[0], range(2, node[0].rank))


@operator("GlobalLpPool")
def global_lp_pool(g: Graph, node: Node) -> Tensor:
    return _norm(g, node[0], range(2, node[0].rank), node.attribute("p", 2))


@operator("LpNormalization")
def lp_normalise(g: Graph, node: Node) -> Tensor:
    """A row of zeros stays zeros."""
    norm = _norm(g, node[0], [node.attribute("axis", -1)], node.attribute("p", 2))
    return node[0] / g.select(g.compare("eq", norm, 0), 1, norm)


@operator("MeanVarianceNormalization")
def mean_variance_normalise(g: Graph, node: Node) -> Tensor:
    axes = node.attribute("axes", [0, 2, 3]) or range(node[0].rank)
    centred = node[0] - _reduced(g, "mean", node[0], axes)
    return centred / (g.sqrt(_reduced(g, "mean", centred * centred, axes)) + node.attribute("epsilon", 1e-9))


@operator("LRN")
def local_response_norm(g: Graph, node: Node) -> Tensor:
    x, size = node[0], node.attribute("size")
    if size < 1:
        raise IpuError(f"the size must be at least 1, got {size}")
    low, high = ([width if axis == 1 else 0 for axis in range(x.rank)] for width in ((size - 1) // 2, size // 2))
    squares = g.pad(x * x, low, high)
    parts = [squares[:, start : start + x.shape[1]] for start in range(size)]
    scale = sum(parts[1:], parts[0]) * (node.attribute("alpha", 1e-4) / size) + node.attribute("bias", 1.0)
    return x * scale ** -node.attribute("beta", 0.75)


def _shifted(g: Graph, x: Tensor, axis: int, distance: int, fill: int) -> Tensor:
    low, high = [distance if other == axis else 0 for other in range(x.rank)], [0] * x.rank
    return g.slice(pad_with(g, x, low, high, fill) if fill else g.pad(x, low, high), high, x.shape)


@operator("CumSum", "CumProd")
def cumulate(g: Graph, node: Node) -> Tensor:
    """Products are gathered over distances that double."""
    is_product, backward = node.op_type == "CumProd", node.attribute("reverse", 0)
    axis = node[0].axis(node.constant(1).item())
    x = node.tensor(flipped(node[0], axis)) if backward else node[0]
    if node.attribute("exclusive", 0):
        x = _shifted(g, x, axis, 1, int(is_product))
    if is_product:
        for level in range((x.shape[axis] - 1).bit_length()):
            x = x * _shifted(g, x, axis, 1 << level, 1)
    else:
        x = g.cumsum(x, axis)
    return node.tensor(flipped(x, axis)) if backward else x


@operator("Softmax")
def softmax(g: Graph, node: Node) -> Tensor:
    return g.softmax(*along_axis(node)).reshape(node[0].shape)


@operator("LogSoftmax")
def log_softmax(g: Graph, node: Node) -> Tensor:
    x, axis = along_axis(node)
    x = x - _reduced(g, "max", x, [axis])
    return (x - g.log(_reduced(g, "sum", g.exp(x), [axis]))).reshape(node[0].shape)
