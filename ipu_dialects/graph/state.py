"""Tensors that last between calls, and the marker that cuts a merged function into programs."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import traits_def

from ipu_dialects.base import BeginsProgram, error_at
from ipu_dialects.graph.boundary import NamedOp, PortOp
from ipu_dialects.graph.op import graph_op, operand
from ipu_dialects.graph.params import string_param
from ipu_dialects.graph.types import Array, require, tensor_type


class StateAccess(NamedOp):
    """`program` is set once the functions are merged, and says which of them the op came from."""

    program = string_param("")

    @property
    def value(self) -> SSAValue:
        """What is read or written."""
        return (self.results or self.operands)[0]

    @property
    def entries(self) -> int:
        """The count of the enclosing loop, or 0."""
        return getattr(self.parent_op(), "count", 0)


@graph_op
class StateOp(StateAccess):
    """The state of this name, as the last call left it. It holds zeros at first, and after a reset.

    Inside a `graph.repeat`, the state has one entry for each iteration, and this is the current one.

    %cache = graph.state "keys" : tensor<128x64xf16>
    """

    name = "graph.state"

    def __init__(self, name: str, shape: Sequence[int], dtype: str, **parameters: Any):
        super().__init__(types=[tensor_type(shape, dtype)], tensor_name=name, **parameters)

    def evaluate(self) -> Array:
        raise NotImplementedError("the evaluator keeps the state")


@graph_op
class AssignOp(StateAccess):
    """What the state of this name holds in later calls. A value that is the state with a change is made in place.

    graph.assign "keys", %longer
    """

    name = "graph.assign"
    input = operand(0)

    def __init__(self, name: str, value: SSAValue, **parameters: Any):
        super().__init__(value, tensor_name=name, **parameters)

    def infer_types(self) -> Sequence[Attribute]:
        return []

    def evaluate(self, value: Array) -> tuple[()]:
        return ()


@graph_op
class ProgramOp(PortOp):
    """Begins a program, in a function that `graph-merge-programs` has made of several. Its ports are `NAME/port`."""

    name = "graph.program"
    traits = traits_def(BeginsProgram())

    def __init__(self, name: str):
        super().__init__(tensor_name=name)

    def infer_types(self) -> Sequence[Attribute]:
        require("/" not in self.tensor_name, "expected a name without a slash")
        return []

    def evaluate(self) -> tuple[()]:
        return ()


def check_states(root: Operation) -> None:
    """Refuses a state that its users see in different ways, or that one program assigns twice."""
    first: dict[str, StateAccess] = {}
    blocks: dict[tuple[str, str, Operation | None], object] = {}
    assigned: set[tuple[str, str, Operation | None]] = set()
    for op in root.walk():
        if not isinstance(op, StateAccess):
            continue
        name, parent = op.tensor_name, op.parent_op()
        key = (name, op.program, parent.parent_op() if parent and op.entries else parent)
        if (op.value.type, op.entries) != ((other := first.setdefault(name, op)).value.type, other.entries):
            raise error_at(op, f"the state '{name}' is {_form(op)} here, but {_form(other)} where it is first used")
        if blocks.setdefault(key, op.parent) is not op.parent:
            raise error_at(op, f"one program uses the state '{name}' in two loops")
        if isinstance(op, AssignOp):
            if key in assigned:
                raise error_at(op, f"one program assigns the state '{name}' twice")
            assigned.add(key)


def _form(op: StateAccess) -> str:
    return f"{op.value.type} in a loop of {op.entries}" if op.entries else str(op.value.type)
