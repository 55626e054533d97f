"""ONNX operators along axes."""

import math

import numpy as np

from ipu.frontends.onnx.node import Node, operator
from ipu.graph import Graph, Tensor


@operator("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
def reduce(g: Graph, node: Node) -> Tensor:
    x, kind, keepdims = node[0], node.op_type.removeprefix("Reduce").lower(), node.attribute("keepdims", 1)
    every = () if node.attribute("noop_with_empty_axes", 0) else range(x.rank)
    if not (axes := node.ints(1, "axes") or every):
        return x
    return g.cast(g.reduce(kind, g.cast(x, "i32") if x.dtype == "i1" else x, axes, keepdims=keepdims), x.dtype)


@operator("GlobalAveragePool", "GlobalMaxPool")
def global_pool(g: Graph, node: Node) -> Tensor:
    return g.reduce("max" if "Max" in node.op_type else "mean", node[0], range(2, node[0].rank), keepdims=True)


@operator("ArgMax", "ArgMin")
def arg_extreme(g: Graph, node: Node) -> Tensor:
    x, last = node[0], node.attribute("select_last_index", 0)
    axis = x.axis(node.attribute("axis", 0))
    found = g.compare("eq", x, g.reduce(node.op_type.removeprefix("Arg").lower(), x, [axis], keepdims=True))
    positions = g.constant(np.arange(x.shape[axis]).reshape(-1, *[1] * (x.rank - axis - 1)))
    candidates = g.select(found, positions, 0 if last else x.shape[axis] - 1)
    return g.reduce("max" if last else "min", candidates, [axis], keepdims=node.attribute("keepdims", 1))


@operator("CumSum")
def cumsum(g: Graph, node: Node) -> Tensor:
    x = node[0]
    axis = x.axis(node.constant(1).item())
    flip = (*[slice(None)] * axis, slice(None, None, -1 if node.attribute("reverse", 0) else 1))
    x = x[flip]
    if node.attribute("exclusive", 0):
        x = g.slice(g.pad(x, [int(other == axis) for other in range(x.rank)], [0] * x.rank), [0] * x.rank, x.shape)
    return g.cumsum(x, axis)[flip]


@operator("Softmax")
def softmax(g: Graph, node: Node) -> Tensor:
    x = node[0]
    axis = x.axis(node.attribute("axis", -1 if node.opset >= 13 else 1))
    if node.opset >= 13 or axis == x.rank - 1:
        return g.softmax(x, axis)
    return g.softmax(x.reshape(math.prod(x.shape[:axis]), -1)).reshape(x.shape)
