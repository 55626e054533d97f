"""The table of operators, and a node as an entry of that table sees it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from onnx import GraphProto, NodeProto

from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array, GraphOp, main_block
from ipu_target.errors import IpuError

Value = Tensor | Array
"""A tensor of the graph if it depends on an input's data, and otherwise an array."""


class NeedsConstant(IpuError):
    """An input that decides a shape depends on data."""


@dataclass(frozen=True)
class Surroundings:
    """What a node may ask of the model around it. This is internal."""

    store: Callable[[Array, str], Tensor]
    """Brings an array into the graph, under a name if it becomes a parameter."""
    run: Callable[[GraphProto, Sequence[Any]], list[Any]]
    """Imports one of the node's subgraphs on some arguments."""
    readers: Sequence[NodeProto | None]
    """The nodes that read the first output. None stands for an output of the graph."""
    shapes: Sequence[Sequence[int] | None]
    """For each output, its shape if the model declares one."""
    memo: dict[Hashable, Any]
    """Shared by all nodes, so that what is made of a weight is made once."""


@dataclass
class Node:
    """`node[i]` is input i as a tensor. An attribute that the operator never asks for makes the import fail."""

    op_type: str
    opset: int
    inputs: Sequence[Any]
    wanted: Sequence[bool]
    """For each output, whether anything uses it."""
    attributes: dict[str, Any]
    names: Sequence[str]
    """The name of each input."""
    around: Surroundings
    asked: set[str] = field(default_factory=set)

    def attribute(self, name: str, default: Any = None) -> Any:
        self.asked.add(name)
        return self.attributes.get(name, default)

    def ignore(self, *names: str) -> None:
        self.asked.update(names)

    def refuse(self, **inputs: int) -> None:
        """Fails if one of these optional inputs, given as `role=index`, is present."""
        for role, index in inputs.items():
            if self.has(index):
                raise IpuError(f"the input '{role}' is not supported")

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def value(self, index: int) -> Value:
        if index >= len(self.inputs) or (value := self.inputs[index]) is None:
            raise IpuError(f"input {index} is missing")
        return value

    def tensor(self, value: Value, name: str = "") -> Tensor:
        """Any value as a tensor."""
        return value if isinstance(value, Tensor) else self.around.store(np.asarray(value), name or self.names[0])

    def materialise(self, index: int) -> Tensor:
        return self.tensor(self.value(index), self.names[index])

    __getitem__ = materialise

    def tensors(self) -> list[Tensor]:
        return [self[index] for index in range(len(self.inputs)) if self.has(index)]

    def constant(self, index: int) -> Array:
        if isinstance(value := self.value(index), Tensor):
            raise NeedsConstant(f"input {index} decides a shape, so it must not depend on the model's inputs")
        return value

    def ints(self, index: int, attribute: str = "") -> list[int] | None:
        """A list that is an input in some opsets and an attribute in others, or None if it is neither."""
        if self.has(index):
            return [int(item) for item in np.ravel(self.constant(index))]
        return self.attribute(attribute)

    def call(self, g: Graph, op_type: str, *inputs: Value | None) -> Any:
        """What another operator of the table makes of `inputs`, with this node's attributes."""
        names = [f"{self.names[0]}.{index}" for index in range(len(inputs))]
        return OPERATORS[op_type](g, replace(self, op_type=op_type, inputs=inputs, names=names))


Operator = Callable[[Graph, Node], Any]
"""Gives a `Value`, or a list with one for each output. NotImplemented asks for the standard's own function body."""

OPERATORS: dict[str, Operator] = {}
NEVER_FOLDED: set[str] = set()
OperatorT = TypeVar("OperatorT", bound=Operator)


def is_built_in(function: Operator) -> bool:
    return getattr(function, "__module__", "").startswith("ipu.frontends.")


def operator(*names: str, folds: bool = True) -> Callable[[OperatorT], OperatorT]:
    """Enters a function in the table, as "OpType" or "some.domain.OpType". A plug-in's replaces a built-in one.

    Unless it `folds`, the function is also called for a node whose inputs are all constants.
    """

    def enter(function: OperatorT) -> OperatorT:
        for name in names:
            earlier = OPERATORS.get(name, function)
            if earlier is not function and (is_built_in(function) or not is_built_in(earlier)):
                raise IpuError(f"there is already an ONNX mapping for '{name}'")
            OPERATORS[name] = function
        if not folds:
            NEVER_FOLDED.update(names)
        return function

    return enter


@contextmanager
def recording(g: Graph) -> Iterator[list[GraphOp]]:
    """Gives a list that holds, once the block is left, the ops that were added to the graph inside it."""
    end = main_block(g.module).last_op
    assert end is not None
    before, made = end.prev_op, list[GraphOp]()
    try:
        yield made
    finally:
        while (end := end.prev_op) is not before and isinstance(end, GraphOp):
            made.append(end)
        made.reverse()


@contextmanager
def in_f32(g: Graph) -> Iterator[None]:
    """Pins the ops of the block to f32, for arithmetic on whole numbers that must be exact at any precision."""
    with recording(g) as made:
        yield
    for op in made:
        if op.operands and op.dtype == "f32":
            op.plan = {"precision": "f32"}
