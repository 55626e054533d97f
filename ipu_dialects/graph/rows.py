"""Ops along an axis: reductions, scans, look-ups, norms and softmax."""

import numpy as np

from ipu_dialects.base import error_at
from ipu_dialects.graph.op import GraphOp, graph_op, operand, optional_operand
from ipu_dialects.graph.params import flag_param, float_param, int_param, ints_param, string_param
from ipu_dialects.graph.types import (
    FLOATS,
    NUMBERS,
    Array,
    Shape,
    check_axes,
    common_dtype,
    dtype_of,
    require,
    shape_of,
)

REDUCTIONS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min, "prod": np.prod}


def softmax(x: Array, axis: int) -> Array:
    peak = x.max(axis, keepdims=True)
    weights = x - np.where(np.isneginf(peak), 0, peak)
    np.exp(weights, out=weights)
    total = weights.sum(axis, keepdims=True)
    weights /= np.where(total == 0, 1, total)
    return weights


@graph_op
class ReduceOp(GraphOp):
    """The sum, mean, max, min or prod over `axes`, which are dropped unless `keepdims`.

    %m = graph.reduce "mean", %x, axes = [1], keepdims : tensor<8x1xf16>
    """

    name = "graph.reduce"
    input = operand(0)
    kind = string_param(leading=True)
    axes = ints_param()
    keepdims = flag_param()

    def shape_rule(self) -> tuple[Shape, str]:
        shape, axes = shape_of(self.input), self.axes
        require(self.kind in REDUCTIONS, f"expected one of {', '.join(REDUCTIONS)}, got '{self.kind}'")
        require(axes, "expected at least one axis")
        check_axes(axes, len(shape))
        kept = (1 if axis in axes else size for axis, size in enumerate(shape) if self.keepdims or axis not in axes)
        return tuple(kept), common_dtype(self.operands, FLOATS if self.kind == "mean" else NUMBERS)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(REDUCTIONS[self.kind](x, axis=self.axes, keepdims=self.keepdims)).astype(x.dtype)


@graph_op
class CumSumOp(GraphOp):
    """The running sum along `axis`, each element included."""

    name = "graph.cumsum"
    input = operand(0)
    axis = int_param()

    def shape_rule(self) -> tuple[Shape, str]:
        check_axes([self.axis], len(shape_of(self.input)))
        return shape_of(self.input), common_dtype(self.operands, NUMBERS)

    def evaluate(self, x: Array) -> Array:
        return np.cumsum(x, self.axis, x.dtype)


@graph_op
class GatherOp(GraphOp):
    """Looks up i32 indices along `axis` of the data. A negative index counts from the end; one outside is an error."""

    name = "graph.gather"
    data = operand(0)
    indices = operand(1)
    axis = int_param()

    def shape_rule(self) -> tuple[Shape, str]:
        shape = shape_of(self.data)
        check_axes([self.axis], len(shape))
        require(dtype_of(self.indices) == "i32", f"expected i32 indices, got {dtype_of(self.indices)}")
        return shape[: self.axis] + shape_of(self.indices) + shape[self.axis + 1 :], dtype_of(self.data)

    def check_indices(self, indices: Array) -> None:
        size = shape_of(self.data)[self.axis]
        if (outside := indices[(indices < -size) | (indices >= size)]).size:
            raise error_at(self, f"index {outside[0]} is out of range for an axis of size {size}")

    def evaluate(self, data: Array, indices: Array) -> Array:
        self.check_indices(indices)
        return np.take(data, indices, self.axis)


class NormOp(GraphOp):
    """Normalises each row of the last axis with f32 statistics, multiplies by `scale` and adds any `bias`."""

    input = operand(0)
    scale = operand(1)
    bias = optional_operand(2)
    epsilon = float_param()

    def shape_rule(self) -> tuple[Shape, str]:
        shape = shape_of(self.input)
        require(shape, "expected an input with at least one axis")
        require(self.epsilon >= 0, f"epsilon cannot be negative, got {self.epsilon}")
        for vector in map(shape_of, self.operands[1:]):
            require(vector == shape[-1:], f"expected a scale and bias of shape [{shape[-1]}], got {list(vector)}")
        return shape, common_dtype(self.operands, FLOATS)

    def centre(self, x: Array) -> Array:
        return x

    def evaluate(self, x: Array, scale: Array, bias: Array | None = None) -> Array:
        x = self.centre(x)
        scaled = x / np.sqrt(np.mean(x * x, -1, keepdims=True) + self.epsilon) * scale
        return scaled if bias is None else scaled + bias


@graph_op
class LayerNormOp(NormOp):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias over the last axis. The bias is optional."""

    name = "graph.layer_norm"

    def centre(self, x: Array) -> Array:
        return x - x.mean(-1, keepdims=True)


@graph_op
class RmsNormOp(NormOp):
    """x / sqrt(mean(x * x) + epsilon) * scale + bias over the last axis. The bias is optional."""

    name = "graph.rms_norm"


@graph_op
class SoftmaxOp(GraphOp):
    """exp(x) divided by its sum along `axis`. A row that is all -inf gives zeros."""

    name = "graph.softmax"
    input = operand(0)
    axis = int_param()

    def shape_rule(self) -> tuple[Shape, str]:
        check_axes([self.axis], len(shape_of(self.input)))
        return shape_of(self.input), common_dtype(self.operands, FLOATS)

    def evaluate(self, x: Array) -> Array:
        return softmax(x, self.axis)
