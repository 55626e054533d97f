"""Cheap summaries of IR: enough to notice any edit, to count its parts, or to recognise an equal op."""

from collections.abc import Hashable, Iterable
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from ipu_dialects.edits import EDITS, CountsEdits
from ipu_dialects.settings import stored_settings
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


def _surroundings(op: Operation) -> list[Any]:
    """What can change about an op, and about the blocks that it holds, without any other op being touched."""
    blocks = [(b, b.first_op, *b.args) for region in op.regions for b in region.blocks]
    return [op.parent, op.next_op, *op.operands, *op.results, *op.properties.items(), *op.attributes.items(), *blocks]


class Watch:
    """Says whether anything under an op, its operands' types or the module's settings changed since it was made.

    Our own ops count their edits. Until one is edited, only the few others and those with regions are looked at.
    """

    def __init__(self, root: Operation):
        self.root, self.state = root, self._state(root)
        self._note()

    @staticmethod
    def _state(root: Operation) -> list[Any]:
        return [stored_settings(root), *[value.type for value in root.operands], *snapshot(root)]

    def _note(self) -> None:
        self._uncounted = [op for op in nested_ops(self.root) if op.regions or not isinstance(op, CountsEdits)]
        self._glance = self._look()

    def _look(self) -> list[Any]:
        return [EDITS[0], stored_settings(self.root), *map(_surroundings, self._uncounted)]

    def holds(self) -> bool:
        if self._glance == self._look():
            return True
        if unchanged := self.state == self._state(self.root):
            self._note()
        return unchanged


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


def restore(module: ModuleOp, copy: ModuleOp) -> None:
    """Makes a module what it was when `copy` was cloned from it."""
    module.body.erase_block(module.body.block, safe_erase=False)
    copy.body.move_blocks(module.body)
    module.attributes = copy.attributes
