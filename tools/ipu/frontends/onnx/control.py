"""Loop and Scan with a count that is known at import, and the sequences of tensors that they often build."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ipu.frontends.onnx.elements import element_of, typed
from ipu.frontends.onnx.loops import flipped, moved, rolled, scan, stack
from ipu.frontends.onnx.node import Node, Value, operator
from ipu.frontends.onnx.shapes import split_into
from ipu.graph import Graph, Tensor
from ipu_dialects.graph.repeat import MAX_REPEAT_COUNT
from ipu_target.errors import IpuError


def _holds(condition: Value) -> bool:
    if isinstance(condition, Tensor):
        raise IpuError("the loop's condition depends on the model's inputs, and only counted loops are supported")
    return bool(condition.item())


@operator("Loop")
def loop(g: Graph, node: Node) -> list[Any]:
    """A loop whose condition may fail is unrolled, which folds the condition if it depends only on counters."""
    body, carried, condition = node.attribute("body"), list(node.inputs[2:]), np.array(True)
    count = int(node.constant(0).item()) if node.has(0) else MAX_REPEAT_COUNT + 1

    def run(index: Value, values: Sequence[Any]) -> tuple[bool, list[Any], list[Any]]:
        going, *results = node.around.run(body, [index, condition, *values])
        return _holds(going), results[: len(values)], results[len(values) :]

    def step(values: list[Any], rows: list[Any]) -> tuple[list[Any], list[Any]]:
        going, nexts, results = run(rows[0], values)
        if not going:
            raise IpuError("the loop ends early")
        return nexts, results

    going, steps = not node.has(1) or _holds(node.value(1)), list[list[Any]]()
    if going and count <= MAX_REPEAT_COUNT and (results := rolled(g, node, count, step, carried, [np.arange(count)])):
        return results
    while going and len(steps) < count:
        if len(steps) == MAX_REPEAT_COUNT:
            raise IpuError(f"the loop runs more than {MAX_REPEAT_COUNT:,} times")
        going, carried, rows = run(np.array(len(steps)), carried)
        steps.append(rows)
    return [*carried, *(stack(g, node, rows) for rows in zip(*steps, strict=True))]


@operator("Scan")
def scan_(g: Graph, node: Node) -> list[Any]:
    body, states = node.attribute("body"), len(node.inputs) - node.attribute("num_scan_inputs")

    def ways(side: str, values: Sequence[Value]) -> list[tuple[Value, int, int]]:
        lists = (node.attribute(f"scan_{side}_{name}", [0] * len(values)) for name in ("axes", "directions"))
        return list(zip(values, *lists, strict=True))

    def step(values: list[Any], rows: list[Any]) -> tuple[list[Any], list[Any]]:
        results = node.around.run(body, [*values, *rows])
        return results[:states], results[states:]

    stacked = [
        flipped(moved(x, axis, 0)) if backward else moved(x, axis, 0)
        for x, axis, backward in ways("input", node.inputs[states:])
    ]
    results = scan(g, node, stacked[0].shape[0], step, node.inputs[:states], stacked)
    outputs = ways("output", results[states:])
    return results[:states] + [moved(flipped(y) if backward else y, 0, axis) for y, axis, backward in outputs]


# A sequence is a Python list of values. As an operator's list is its outputs, each is returned inside another.


def _position(node: Node, index: int, places: int) -> int:
    """Input `index` as a place in the sequence, of which there are `places`. It defaults to the last."""
    length = len(node.inputs[0])
    position = int(node.constant(index).item()) if node.has(index) else places - 1
    if not -length <= position < places:
        raise IpuError(f"position {position} is out of range for a sequence of {length}")
    return position + length if position < 0 else position


@operator("SequenceEmpty", "SequenceConstruct", folds=False)
def sequence_construct(g: Graph, node: Node) -> list[list[Value]]:
    node.ignore("dtype")
    return [list(node.inputs)]


@operator("SequenceInsert", folds=False)
def sequence_insert(g: Graph, node: Node) -> list[list[Value]]:
    items = node.inputs[0]
    position = _position(node, 2, len(items) + 1)
    return [[*items[:position], node.value(1), *items[position:]]]


@operator("SequenceErase", folds=False)
def sequence_erase(g: Graph, node: Node) -> list[list[Value]]:
    items = node.inputs[0]
    position = _position(node, 1, len(items))
    return [items[:position] + items[position + 1 :]]


@operator("SequenceAt", folds=False)
def sequence_at(g: Graph, node: Node) -> Value:
    items = node.inputs[0]
    if isinstance(node.value(1), Tensor):
        return typed(g.gather(node.tensor(stack(g, node, items)), node[1].reshape(())), element_of(items[0]))
    return items[_position(node, 1, len(items))]


@operator("SequenceLength", folds=False)
def sequence_length(g: Graph, node: Node) -> Value:
    return np.array(len(node.inputs[0]), np.int64)


@operator("ConcatFromSequence", folds=False)
def concat_from_sequence(g: Graph, node: Node) -> Value:
    items, axis = node.inputs[0], node.attribute("axis")
    if node.attribute("new_axis", 0):
        return stack(g, node, items, axis)
    if not any(isinstance(item, Tensor) for item in items):
        return np.concatenate(items, axis)
    return typed(node.call(g, "Concat", *items), element_of(items[0]))


@operator("SplitToSequence", folds=False)
def split_to_sequence(g: Graph, node: Node) -> list[list[Value]]:
    x, keepdims = node.value(0), node.attribute("keepdims", 1)
    axis = range(len(x.shape))[node.attribute("axis", 0)]
    sizes, size = (node.constant(1) if node.has(1) else np.array(1)).tolist(), x.shape[axis]
    if isinstance(sizes, int):
        sizes = [min(sizes, size - start) for start in range(0, size, sizes)]
    parts = split_into(g, x, axis, sizes) if isinstance(x, Tensor) else np.split(x, np.cumsum(sizes)[:-1], axis)
    if not (keepdims or node.has(1)):
        parts = [part.reshape(x.shape[:axis] + x.shape[axis + 1 :]) for part in parts]
    return [[typed(part, element_of(x)) if isinstance(part, Tensor) else part for part in parts]]
