"""Cheap summaries of IR: enough to notice any edit, to count its parts, or to recognise an equal op."""

from collections.abc import Hashable, Iterable
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Operation, SSAValue

from ipu_passes.manager.contracts import Census

RESUME_MARK = "ipu.after"
"""The module attribute in which a named pipeline notes its last finished pass."""


def nested_ops(root: Operation) -> list[Operation]:
    """`root` and the ops inside it, in order. Several times faster than xDSL's nested generators."""
    ops = [root]
    for region in root.regions:
        for block in region.blocks:
            op = block.first_op
            while op is not None:
                if op.regions:
                    ops += nested_ops(op)
                else:
                    ops.append(op)
                op = op.next_op
    return ops


def snapshot(root: Operation) -> list[Any]:
    """A list that compares equal to a later one only if nothing under `root` was edited, even in place."""
    parts: list[Any] = [item for item in root.attributes.items() if item[0] != RESUME_MARK]
    for op in nested_ops(root):
        parts += (op, op.parent, *op.operands, *op.properties, *op.properties.values())
        parts += [value.type for value in op.results]
        if op.attributes and op is not root:
            parts += op.attributes.items()
        for region in op.regions:
            parts += [(value, value.type) for block in region.blocks for value in block.args]
    return parts


def _bulk(attributes: Iterable[Attribute]) -> tuple[int, int]:
    rows = size = 0
    for attribute in attributes:
        if measure := getattr(attribute, "census", None):
            more = measure()
        elif type(attribute) is ArrayAttr:
            more = _bulk(attribute.data)
        elif type(attribute) is DenseIntOrFPElementsAttr:
            more = 0, len(attribute.data.data)
        else:
            continue
        rows, size = rows + more[0], size + more[1]
    return rows, size


def take_census(root: Operation, tiles: int) -> Census:
    ops = nested_ops(root)
    arguments = sum(len(block.args) for op in ops for region in op.regions for block in region.blocks)
    rows, size = _bulk(attribute for op in ops for attribute in op.properties.values())
    values = arguments + sum(len(op.results) for op in ops)
    return Census(len(ops), values, sum(len(op.operands) for op in ops), rows, size, tiles)


def outside_user(root: Operation) -> Operation | None:
    """An op inside `root` that uses a value defined outside it."""
    ops = nested_ops(root)
    inside: set[SSAValue] = {value for op in ops[1:] for value in op.results}
    inside.update(value for op in ops for region in op.regions for block in region.blocks for value in block.args)
    return next((op for op in ops[1:] if not inside.issuperset(op.operands)), None)


def structure(root: Operation, ignores: tuple[str, ...]) -> Hashable:
    """A key shared by ops with the same name, properties, types, pattern of operands and regions."""
    numbers: dict[SSAValue, int] = {}

    def values(items: Iterable[SSAValue]) -> Hashable:
        return tuple((numbers.setdefault(value, len(numbers)), value.type) for value in items)

    def key(op: Operation) -> Hashable:
        named = frozenset(item for item in (*op.properties.items(), *op.attributes.items()) if item[0] not in ignores)
        operands = values(op.operands)
        regions = tuple(tuple((values(b.args), *map(key, b.ops)) for b in region.blocks) for region in op.regions)
        return op.name, named, operands, regions, values(op.results)

    return key(root)
