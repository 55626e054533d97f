"""ONNX operators that look elements up. All become one gather from a flattened table."""

import math
from collections.abc import Sequence

import numpy as np

from ipu.frontends.onnx.node import Node, Value, operator
from ipu.frontends.onnx.quantisation import is_resting, widened
from ipu.frontends.onnx.selection import positions
from ipu.graph import Graph, Tensor
from ipu_target.errors import IpuError
from ipu_target.host_memory import admit_table


def _offset(g: Graph, index: Value, size: int, stride: int, total: int) -> Value:
    """`index * stride`, counting a negative index from the end. One out of range puts any sum of offsets out too."""
    if isinstance(index, Tensor):
        wrapped = g.select(index < 0, index + size, index)
        return g.select((wrapped >= 0) & (wrapped < size), wrapped * stride, total)
    if (outside := index[(index < -size) | (index >= size)]).size:
        raise IpuError(f"index {outside[0]} is out of range for an axis of size {size}")
    return index % size * stride


def _flat_index(g: Graph, indices: Sequence[Value], sizes: Sequence[int]) -> Value:
    """The row-major position of `indices`, which broadcast against each other."""
    total = math.prod(sizes)
    if total * len(sizes) >= 2**31:
        raise IpuError("the table is too large to index with 32 bits")
    offsets = [
        _offset(g, index, sizes[axis], math.prod(sizes[axis + 1 :]), total) for axis, index in enumerate(indices)
    ]
    return sum(offsets[1:], offsets[0])


def _components(indices: Value) -> list[Value]:
    leading = (slice(None),) * (len(indices.shape) - 1)
    parts = [indices[(*leading, index)] for index in range(indices.shape[-1])]
    return [part if isinstance(part, Tensor) else np.asarray(part) for part in parts]


@operator("Gather")
def gather(g: Graph, node: Node) -> Tensor:
    if is_resting(node.value(0)):
        return g.cast(g.gather(widened(g, node, 0), node[1], node.attribute("axis", 0)), "i32")
    return g.gather(node[0], node[1], node.attribute("axis", 0))


@operator("GatherND")
def gather_nd(g: Graph, node: Node) -> Tensor:
    data, indices = node[0], node.value(1)
    batches = [positions(indices.shape[:-1], axis) for axis in range(node.attribute("batch_dims", 0))]
    depth = len(batches) + indices.shape[-1]
    flat = _flat_index(g, [*batches, *_components(indices)], data.shape[:depth])
    return g.gather(data.reshape([-1, *data.shape[depth:]]), flat)


@operator("GatherElements")
def gather_elements(g: Graph, node: Node) -> Tensor:
    data, indices = node[0], node.value(1)
    axis = data.axis(node.attribute("axis", 0))
    parts = [indices if other == axis else positions(indices.shape, other) for other in range(data.rank)]
    return g.gather(data.reshape(-1), _flat_index(g, parts, data.shape))


@operator("ScatterND")
def scatter_nd(g: Graph, node: Node) -> Tensor:
    """With constant indices, each row of the result is a known row of the data or of the updates."""
    data, indices = node[0], node.value(1)
    if node.attribute("reduction", "none") != "none":
        raise IpuError("a reduction is not supported")
    outer, row = data.shape[: indices.shape[-1]], data.shape[indices.shape[-1] :]
    if isinstance(indices, Tensor):
        flat = indices.reshape(indices.shape[:-1]) if len(outer) == 1 else _flat_index(g, _components(indices), outer)
        return g.scatter(data.reshape([-1, *row]), flat, node[2]).reshape(data.shape)
    targets = np.ravel(np.asarray(_flat_index(g, _components(indices), outer)))
    admit_table(math.prod(outer))
    sources = np.arange(math.prod(outer))
    sources[targets] = sources.size + np.arange(targets.size)
    return g.gather(g.concat([part.reshape([-1, *row]) for part in (data, node[2])]), sources).reshape(data.shape)
