"""ONNX operators that choose or place elements along an axis, by comparing positions."""

import math
from typing import Any

import numpy as np

from ipu.frontends.onnx.loops import moved, scan
from ipu.frontends.onnx.node import Node, Value, operator
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array
from ipu_dialects.graph.types import STORAGE
from ipu_target.errors import IpuError
from ipu_target.host_memory import admit_table

MAX_COMPARED = 1 << 22
"""How many pairs of an element and an update ScatterElements compares at a time."""


def positions(shape: tuple[int, ...], axis: int) -> Array:
    """Each element's index along `axis`, shaped to broadcast to `shape`."""
    admit_table(shape[axis])
    return np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))


def _identity(kind: str, dtype: str) -> float:
    """The value that a reduction of this kind ignores."""
    low, high = (-(2**31), 2**31 - 1) if dtype == "i32" else (-np.inf, np.inf)
    return {"sum": 0, "prod": 1, "max": low, "min": high}[kind]


def _first(g: Graph, found: Tensor, axis: int, last: bool = False) -> Tensor:
    """The index of the first or last true element along `axis`, which is kept."""
    candidates = g.select(found, g.constant(positions(found.shape, axis)), 0 if last else found.shape[axis] - 1)
    return g.reduce("max" if last else "min", candidates, [axis], keepdims=True)


def _extremes(g: Graph, x: Tensor, kind: str, axis: int) -> Tensor:
    return g.compare("eq", x, g.reduce(kind, x, [axis], keepdims=True))


@operator("ArgMax", "ArgMin")
def arg_extreme(g: Graph, node: Node) -> Tensor:
    x, kind = node[0], node.op_type.removeprefix("Arg").lower()
    axis = x.axis(node.attribute("axis", 0))
    index = _first(g, _extremes(g, x, kind, axis), axis, node.attribute("select_last_index", 0))
    return index if node.attribute("keepdims", 1) else index.reshape(x.shape[:axis] + x.shape[axis + 1 :])


def along_axis(node: Node) -> tuple[Tensor, int]:
    """The input of Softmax or its kin, and the axis. Before opset 13, all axes from `axis` on count as one."""
    x = node[0]
    axis = x.axis(node.attribute("axis", -1 if node.opset >= 13 else 1))
    return (x, axis) if node.opset >= 13 or axis == x.rank - 1 else (x.reshape(math.prod(x.shape[:axis]), -1), 1)


@operator("Hardmax")
def hardmax(g: Graph, node: Node) -> Tensor:
    x, axis = along_axis(node)
    chosen = g.compare("eq", _first(g, _extremes(g, x, "max", axis), axis), positions(x.shape, axis))
    return g.cast(chosen, x.dtype).reshape(node[0].shape)


@operator("TopK")
def top_k(g: Graph, node: Node) -> list[Value]:
    """Takes the best of what is left, k times. Equal elements come in their order, and NaN counts as infinity."""
    node.ignore("sorted")
    x, count, kind = node[0], int(node.constant(1).item()), "max" if node.attribute("largest", 1) else "min"
    axis = x.axis(node.attribute("axis", -1))
    if not 0 <= count <= x.shape[axis]:
        raise IpuError(f"cannot take {count} elements from an axis of size {x.shape[axis]}")
    if not count:
        shape = (*x.shape[:axis], 0, *x.shape[axis + 1 :])
        return [np.zeros(shape, STORAGE[x.dtype]), np.zeros(shape, np.int64)]
    keys, others = x if x.dtype == "i32" else g.select(g.isnan(x), np.inf, x), x.shape[:axis] + x.shape[axis + 1 :]

    def step(carried: list[Any], rows: list[Any]) -> tuple[list[Tensor], list[Tensor]]:
        (left,) = carried
        index = _first(g, left & _extremes(g, g.select(left, keys, _identity(kind, x.dtype)), kind, axis), axis)
        chosen = g.compare("eq", index, positions(x.shape, axis))
        return [left & ~chosen], [g.reduce("sum", g.select(chosen, x, 0), [axis]), index.reshape(others)]

    results = scan(g, node, count, step, [g.constant(True, shape=x.shape)], [])
    return [moved(result, 0, axis) for result in results[1:]]


@operator("OneHot")
def one_hot(g: Graph, node: Node) -> Tensor:
    indices, depth, values = g.cast(node[0], "i32"), int(node.constant(1).item()), node[2].reshape(2)
    axis = range(indices.rank + 1)[node.attribute("axis", -1)]
    indices = g.select(indices < 0, indices + depth, indices).reshape([*indices.shape[:axis], 1, *indices.shape[axis:]])
    admit_table(depth)
    places = np.arange(depth).reshape(-1, *[1] * (indices.rank - axis - 1))
    return g.select(g.compare("eq", indices, places), values[1], values[0])


def _scattered(g: Graph, kind: str, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Rows `[R, N]` with updates `[R, M]`. Without a reduction, the last update of an element wins."""
    hits = g.compare("eq", indices.reshape(indices.shape[0], 1, -1), np.arange(data.shape[1]).reshape(-1, 1))
    updates = updates.reshape(updates.shape[0], 1, -1)
    if kind == "none":
        order = g.constant(np.arange(indices.shape[1]))
        winner = g.reduce("max", g.select(hits, order, -1), [2], keepdims=True)
        new = g.reduce("sum", g.select(g.compare("eq", winner, order), updates, 0), [2])
        return g.select(winner.reshape(data.shape) < 0, data, new)
    join = {"sum": g.add, "prod": g.mul, "max": g.maximum, "min": g.minimum}[kind]
    return join(data, g.reduce(kind, g.select(hits, updates, _identity(kind, data.dtype)), [2]))


def _scatter(g: Graph, node: Node, kind: str, data: Tensor, updates: Tensor) -> Tensor:
    """Every element is compared with every update of its row, so no exchange depends on an index."""
    shape, axis = data.shape, data.axis(node.attribute("axis", 0))
    checked = g.gather(g.constant(np.arange(shape[axis])), node[1])  # It wraps negative indices, and refuses bad ones.
    spare = [0 if other == axis else size - checked.shape[other] for other, size in enumerate(shape)]
    dtype, rows, count = data.dtype, math.prod(shape) // shape[axis], checked.shape[axis]
    steps = math.ceil(count / max(1, MAX_COMPARED // math.prod(shape)))

    def in_rows(x: Tensor) -> Tensor:
        return node.tensor(moved(g.cast(x, "i32") if x.dtype == "i1" else x, axis, -1)).reshape(rows, -1)

    def in_steps(x: Tensor) -> Tensor:
        x = g.pad(in_rows(g.pad(x, [0] * len(shape), spare)), [0, 0], [0, -count % steps])
        return x.reshape(rows, steps, -1).transpose(1, 0, 2)

    def step(carried: list[Any], batch: list[Any]) -> tuple[list[Tensor], list[Tensor]]:
        return [_scattered(g, kind, carried[0], batch[0] - 1, batch[1])], []

    # Padding is zeros, so the indices travel counted from 1.
    (result,) = scan(g, node, steps, step, [in_rows(data)], [in_steps(checked + 1), in_steps(updates)])
    return node.tensor(moved(g.cast(result, dtype).reshape([*shape[:axis], *shape[axis + 1 :], -1]), -1, axis))


@operator("ScatterElements")
def scatter_elements(g: Graph, node: Node) -> Tensor:
    data, updates, reduction = node[0], node[2], str(node.attribute("reduction", "none"))
    if reduction != "mean":
        return _scatter(g, node, {"add": "sum", "mul": "prod"}.get(reduction, reduction), data, updates)
    total = _scatter(g, node, "sum", data, updates)
    count = _scatter(g, node, "sum", *(g.constant(1, data.dtype, x.shape) for x in (data, updates)))
    return total / count - g.cast(g.rem(total, count) < 0, "i32") if data.dtype == "i32" else total / count


@operator("ReverseSequence")
def reverse_sequence(g: Graph, node: Node) -> Tensor:
    x, time = node[0], node.attribute("time_axis", 0)
    node.ignore("batch_axis")  # It is the other of the first two.
    lengths = node[1].reshape((-1, 1) if time else (1, -1))
    steps, batches = positions(x.shape[:2], time), positions(x.shape[:2], 1 - time)
    sources, strides = g.select(lengths > steps, lengths - 1 - steps, steps), (x.shape[1], 1)
    return g.gather(x.reshape([-1, *x.shape[2:]]), sources * strides[time] + batches * strides[1 - time])
