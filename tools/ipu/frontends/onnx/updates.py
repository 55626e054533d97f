"""ONNX operators that write or cut at places known only at run time."""

import math

import numpy as np

from ipu.frontends.onnx.node import NeedsConstant, Node, Value, operator
from ipu.frontends.onnx.selection import positions
from ipu.graph import Graph, Tensor
from ipu_dialects import graph
from ipu_target.errors import IpuError


@operator("TensorScatter")
def tensor_scatter(g: Graph, node: Node) -> Tensor:
    cache, updates, mode = node[0], node[1], node.attribute("mode", "linear")
    batch, axis = cache.shape[0], cache.axis(node.attribute("axis", -2))
    if mode not in ("linear", "circular") or not axis:
        raise IpuError(f"mode '{mode}' along axis {axis} is not supported")
    size, count = cache.shape[axis], updates.shape[axis]
    places = (node[2].reshape(batch, 1) if node.has(2) else g.constant(0, "i32", (batch, 1))) + np.arange(count)
    if mode == "circular":
        places = g.rem(g.rem(places, size) + size, size)
    if batch > 1 or mode == "linear":  # A place outside its own sequence must not land in another, nor wrap round.
        places = g.select((places >= 0) & (places < size), places + size * positions((batch, 1), 0), batch * size)
    order = [0, axis, *(other for other in range(1, cache.rank) if other != axis)]
    turned, new = cache.transpose(*order), updates.transpose(*order)
    written = g.scatter(turned.reshape(batch * size, *turned.shape[2:]), places, new)
    return written.reshape(turned.shape).transpose(*np.argsort(order))


def _origin(value: Value) -> tuple[object, np.ndarray]:
    """A run-time integer vector as the tensor that it is computed from, and the constant that is added to that."""
    if not isinstance(value, Tensor):
        return None, np.asarray(value, np.int64).ravel()
    root, added = value.value, np.zeros(1, np.int64)
    while isinstance(op := root.owner, graph.ReshapeOp | graph.AddOp | graph.SubOp):
        first, *others = op.operands
        if isinstance(op, graph.AddOp) and isinstance(first.owner, graph.ConstantOp):
            first, others = others[0], [first]
        if others:
            if not isinstance(constant := others[0].owner, graph.ConstantOp):
                break
            added = added + constant.array.ravel() * (1 if isinstance(op, graph.AddOp) else -1)
        root = first
    return root, added


def _entry(value: Value, index: int) -> Value:
    """One element of a vector. That of a concatenation is the part that it came from, which may be a constant."""
    if not isinstance(value, Tensor):
        return value[index : index + 1]
    op = value.value.owner
    if isinstance(op, graph.ConcatOp) and len(op.operands) == value.shape[0]:
        part = op.operands[index]
        return part.owner.array if isinstance(part.owner, graph.ConstantOp) else Tensor(value.graph, part)
    return value[index : index + 1]


def _sizes(node: Node, axes: list[int], steps: list[int]) -> list[int | None]:
    """The length along each axis, where the ends are the starts plus a constant, or the model declares it."""
    declared, sizes = node.around.shapes[0], []
    (first, low), (last, high) = _origin(node.value(1)), _origin(node.value(2))
    spans = np.broadcast_to(high - low, len(axes)) if first is last else None
    for index, (axis, step) in enumerate(zip(axes, steps, strict=True)):
        (first, low), (last, high) = (_origin(_entry(node.value(side), index)) for side in (1, 2))
        span = spans[index] if spans is not None else (high - low)[0] if first is last else None
        sizes.append(declared[axis] if declared else None if span is None else math.ceil(span / step))
    return sizes


def slice_at_run_time(g: Graph, node: Node) -> Tensor:
    """Shapes are static, so bounds that would give another length stop the run as an index out of range."""
    x, count = node[0], node.value(1).shape[0]
    axes, steps = [x.axis(axis) for axis in node.ints(3) or range(count)], node.ints(4) or [1] * count
    for index, (axis, step, size) in enumerate(zip(axes, steps, _sizes(node, axes, steps), strict=True)):
        bounds, length = [_entry(node.value(side), index) for side in (1, 2)], x.shape[axis]
        if len(known := [int(bound[0]) for bound in bounds if not isinstance(bound, Tensor)]) == 2:
            taken = range(length)[max(known[0], -length) : known[1] : step]
            x = x[(*[slice(None)] * axis, slice(taken.start, None if taken.stop < 0 else taken.stop, step))]
            continue
        if size is None or size < 1:
            raise NeedsConstant(
                "with run-time bounds, the end must be the start plus a constant, or the shape declared"
            )

        def clamped(bound: Value, lowest: int, length: int = length, step: int = step) -> Tensor:
            bound = bound if isinstance(bound, Tensor) else g.constant(np.clip(bound, -length - 1, length))
            return g.minimum(g.maximum(g.select(bound < 0, bound + length, bound), lowest), length - (step < 0))

        start, end = clamped(bounds[0], 0), clamped(bounds[1], -(step < 0))
        span = end - start if step > 0 else start - end
        fits = (span > (size - 1) * abs(step)) & (span <= size * abs(step))
        x = g.gather(x, g.select(fits, start + step * np.arange(size), length), axis)
    return x
