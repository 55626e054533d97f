"""The table of operators, and a node as an entry of that table sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from onnx import TensorProto

from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError

Value = Tensor | Array
"""A tensor of the graph if it depends on an input's data, and otherwise an array."""

DTYPES: dict[int, str] = {
    TensorProto.FLOAT: "f32",
    TensorProto.DOUBLE: "f32",
    TensorProto.INT32: "i32",
    TensorProto.INT64: "i32",
    TensorProto.BOOL: "i1",
}
NARROW_INTEGERS = (
    *(TensorProto.INT8, TensorProto.INT16),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
)
"""These are held as i32, so they can be moved, compared and cast, but their arithmetic would not wrap as it should."""


def type_name(element_type: int) -> str:
    known = element_type in TensorProto.DataType.values()
    return TensorProto.DataType.Name(element_type).lower() if known else f"number {element_type}"


class NeedsConstant(IpuError):
    """An input that decides a shape depends on data."""


@dataclass
class Node:
    """`node[i]` is input i as a tensor. An attribute that the operator never asks for makes the import fail."""

    op_type: str
    opset: int
    inputs: Sequence[Value | None]
    wanted: Sequence[bool]
    """For each output, whether anything uses it."""
    attributes: dict[str, Any]
    materialise: Callable[[int], Tensor]
    asked: set[str] = field(default_factory=set)

    def attribute(self, name: str, default: Any = None) -> Any:
        self.asked.add(name)
        return self.attributes.get(name, default)

    def ignore(self, *names: str) -> None:
        self.asked.update(names)

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def value(self, index: int) -> Value:
        if index >= len(self.inputs) or (value := self.inputs[index]) is None:
            raise IpuError(f"input {index} is missing")
        return value

    def __getitem__(self, index: int) -> Tensor:
        value = self.value(index)
        return value if isinstance(value, Tensor) else self.materialise(index)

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


Operator = Callable[[Graph, Node], Any]
"""Gives a `Value`, or a list with one for each output. NotImplemented asks for the standard's own function body."""

OPERATORS: dict[str, Operator] = {}
OperatorT = TypeVar("OperatorT", bound=Operator)


def operator(*names: str) -> Callable[[OperatorT], OperatorT]:
    """Enters a function in the table, as "OpType" or "some.domain.OpType"."""

    def enter(function: OperatorT) -> OperatorT:
        for name in names:
            if OPERATORS.setdefault(name, function) is not function:
                raise IpuError(f"there is already an ONNX mapping for '{name}'")
        return function

    return enter
