"""The ops that a decomposition is made of."""

from typing import Any

from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import GraphOp, dtype_of, shape_of


class Parts:
    """Collects the ops of one decomposition. A number among the operands becomes an f32 constant."""

    def __init__(self) -> None:
        self.ops: list[GraphOp] = []

    def add(self, op: GraphOp) -> SSAValue:
        self.ops.append(op)
        return op.result

    def __call__(self, kind: type[GraphOp], *operands: SSAValue | float, **parameters: Any) -> SSAValue:
        values = [item if isinstance(item, SSAValue) else self.add(graph.ConstantOp(item, "f32")) for item in operands]
        return self.add(kind(*values, **parameters))

    def cast(self, value: SSAValue, dtype: str) -> SSAValue:
        return value if dtype_of(value) == dtype else self.add(graph.CastOp(value, dtype))

    def reshape(self, value: SSAValue, *shape: int) -> SSAValue:
        return value if shape_of(value) == shape else self(graph.ReshapeOp, value, shape=shape)

    def reduce(self, kind: str, value: SSAValue, axis: int) -> SSAValue:
        return self.add(graph.ReduceOp(value, kind=kind, axes=[axis], keepdims=True))
