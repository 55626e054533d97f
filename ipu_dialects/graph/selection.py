"""Ops whose places are known only at run time: writing at an index, and finding the largest elements."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Attribute

from ipu_dialects.base import error_at
from ipu_dialects.graph.op import GraphOp, graph_op, operand
from ipu_dialects.graph.params import int_param
from ipu_dialects.graph.types import Array, Shape, check_axes, common_dtype, dtype_of, require, shape_of, tensor_type


@graph_op
class ScatterOp(GraphOp):
    """The data, with `updates` at i32 `indices` along `axis`: what `graph.gather` would then find there.

    A negative index counts from the end, and one outside is an error. Of equal indices, the last wins.

    %new = graph.scatter %cache, %positions, %keys, axis = 0 : tensor<128x64xf16>
    """

    name = "graph.scatter"
    data = operand(0)
    indices = operand(1)
    updates = operand(2)
    axis = int_param()

    def shape_rule(self) -> tuple[Shape, str]:
        shape, given = shape_of(self.data), shape_of(self.updates)
        check_axes([self.axis], len(shape))
        require(dtype_of(self.indices) == "i32", f"expected i32 indices, got {dtype_of(self.indices)}")
        wanted = shape[: self.axis] + shape_of(self.indices) + shape[self.axis + 1 :]
        require(given == wanted, f"expected updates of shape {list(wanted)}, got {list(given)}")
        return shape, common_dtype([self.data, self.updates])

    def evaluate(self, data: Array, indices: Array, updates: Array) -> Array:
        size, result = data.shape[self.axis], data.copy()
        if (outside := indices[(indices < -size) | (indices >= size)]).size:
            raise error_at(self, f"index {outside[0]} is out of range for an axis of size {size}")
        result[(*[slice(None)] * self.axis, indices)] = updates
        return result


@graph_op
class TopKOp(GraphOp):
    """The `count` largest elements of an f32 vector, the largest first, and their indices. The first of equals wins.

    %values, %indices = graph.top_k %logits, count = 40 : tensor<40xf32>, tensor<40xi32>
    """

    name = "graph.top_k"
    input = operand(0)
    count = int_param()

    def infer_types(self) -> Sequence[Attribute]:
        shape, dtype = shape_of(self.input), common_dtype(self.operands, ["f32"])
        require(len(shape) == 1, f"expected a vector, got shape {list(shape)}")
        require(1 <= self.count <= shape[0], f"expected a count from 1 to {shape[0]}, got {self.count}")
        return [tensor_type([self.count], dtype), tensor_type([self.count], "i32")]

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        indices = np.argsort(-x, kind="stable")[: self.count]
        return x[indices], indices
