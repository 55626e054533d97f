"""Loops of a known length, with a result from each step: one `graph.repeat` where that can be, and else unrolled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ipu.frontends.onnx.elements import element_of, typed
from ipu.frontends.onnx.node import Node, Value, recording
from ipu.graph import Graph, Tensor
from ipu_dialects import graph
from ipu_dialects.graph import GraphOp
from ipu_dialects.graph.repeat import MAX_REPEAT_COUNT
from ipu_target.errors import IpuError

MAX_UNROLLED = 3
"""A loop this short is not worth a `graph.repeat`."""

Step = Callable[[list[Any], list[Any]], tuple[Sequence[Any], Sequence[Any]]]
"""From the carried values and a row of each stacked one, the next carried values and this step's results."""


def stack(g: Graph, node: Node, rows: Sequence[Value], axis: int = 0) -> Value:
    if not any(isinstance(row, Tensor) for row in rows):
        return np.stack(rows, axis)  # pyright: ignore[reportCallIssue, reportArgumentType]
    axis %= len(rows[0].shape) + 1
    parts = [node.tensor(row).reshape([*row.shape[:axis], 1, *row.shape[axis:]]) for row in rows]
    return typed(g.concat(parts, axis), element_of(rows[0]))


def _row(stacked: Value, index: int) -> Value:
    return typed(stacked[index], element_of(stacked)) if isinstance(stacked, Tensor) else stacked[index, ...]


def _stand_in(g: Graph, node: Node, value: Any) -> Tensor:
    """A value of its own that equals `value`, to be replaced by an argument of the loop's body."""
    if isinstance(value, list):
        raise IpuError("a sequence cannot be carried")
    return typed(g.apply(graph.ReshapeOp, node.tensor(value), shape=value.shape), element_of(value))


def _dependents(ops: Sequence[GraphOp], arguments: Sequence[Tensor]) -> list[GraphOp]:
    varying, found = {tensor.value for tensor in arguments}, []
    for op in ops:
        if varying.intersection(op.operands):
            varying.update(op.results)
            found.append(op)
    return found


def _outline(
    g: Graph, ops: Sequence[GraphOp], arguments: Sequence[Tensor], given: Sequence[Tensor], results: Sequence[Tensor]
) -> list[Tensor]:
    """Moves `ops` into a loop. Its `arguments` are `given` the carried values, then the stacked ones.

    What the ops read besides was computed once, before the loop.
    """
    inside = {tensor.value for tensor in arguments} | {result for op in ops for result in op.results}
    read = [value for op in ops for value in op.operands] + [tensor.value for tensor in results]
    outer = [value for value in dict.fromkeys(read) if value not in inside]
    splats = [value for value in outer if isinstance(value.owner, graph.ConstantOp) and value.owner.splat is not None]
    invariant, carried = [value for value in outer if value not in splats], len(results)

    def body(*values: Tensor) -> list[Tensor]:
        block = values[0].value.owner
        olds = [*(x.value for x in arguments[:carried]), *invariant, *(x.value for x in arguments[carried:])]
        mapping: dict[SSAValue, SSAValue] = {old: new.value for old, new in zip(olds, values, strict=True)}
        for op in (*(value.owner for value in splats), *ops):  # A kernel takes a splat of its own body as an immediate.
            block.insert_op_before(op.clone(mapping), block.last_op)  # pyright: ignore
        return [Tensor(g, mapping[tensor.value]) for tensor in results]

    stacked = given[carried:]
    return g.repeat(stacked[0].shape[0], body, given[:carried], [Tensor(g, value) for value in invariant], stacked)


def rolled(
    g: Graph, node: Node, count: int, step: Step, carried: Sequence[Any], stacked: Sequence[Value]
) -> list[Value] | None:
    """The loop as a `graph.repeat`, or None if its steps differ in their shapes or hold a loop themselves.

    One step is traced. Each of its results is written into its row of a carried tensor by a select.
    """
    if not MAX_UNROLLED < count <= MAX_REPEAT_COUNT:
        return None
    arguments, made = list[Tensor](), list[GraphOp]()
    try:
        with recording(g) as made:
            given = [node.tensor(value) for value in (*stacked, np.arange(count))]
            firsts = [typed(x[0], element_of(value)) for x, value in zip(given, stacked, strict=False)]
            arguments += [_stand_in(g, node, value) for value in (*carried, *firsts, given[-1][0])]
            nexts, rows = step(arguments[: len(carried)], arguments[len(carried) : -1])
            results, blanks = [node.tensor(value) for value in nexts], []
            for row in map(node.tensor, rows):
                blanks.append(g.constant(0, row.dtype, (count, *row.shape)))
                arguments.insert(len(results), earlier := _stand_in(g, node, blanks[-1]))
                here = g.compare("eq", arguments[-1], np.arange(count).reshape(-1, *[1] * row.rank))
                results.append(g.select(here, row, earlier))
        ops, starts = _dependents(made, arguments), [*map(node.tensor, carried), *blanks]
        if any(op.regions for op in ops) or [x.value.type for x in starts] != [x.value.type for x in results]:
            return None
        finals = _outline(g, ops, arguments, starts + given, results)
        return [typed(final, element_of(like)) for final, like in zip(finals, (*nexts, *rows), strict=True)]
    except IpuError:  # Unrolled, the step may import after all, or else its error is reported then.
        return None
    finally:
        for op in reversed(_dependents(made, arguments)):
            Rewriter.erase_op(op)


def scan(g: Graph, node: Node, count: int, step: Step, carried: Sequence[Any], stacked: Sequence[Value]) -> list[Any]:
    """The last carried values, and then each result of the steps, stacked."""
    if (results := rolled(g, node, count, step, carried, stacked)) is not None:
        return results
    steps = []
    for index in range(count):
        carried, rows = step(list(carried), [_row(value, index) for value in stacked])
        steps.append(rows)
    return [*carried, *(stack(g, node, rows) for rows in zip(*steps, strict=True))]


def flipped(x: Value, axis: int = 0) -> Value:
    return _rearranged(x, x[(*[slice(None)] * axis, slice(None, None, -1))])


def moved(x: Value, source: int, destination: int) -> Value:
    """numpy's moveaxis."""
    rank = len(x.shape)
    axes = [axis for axis in range(rank) if axis != source % rank]
    axes.insert(destination % rank, source % rank)
    return _rearranged(x, x.transpose(*axes))


def _rearranged(old: Value, new: Value) -> Value:
    return typed(new, element_of(old)) if isinstance(new, Tensor) else new
