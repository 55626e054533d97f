"""Ops that compute each element from the same element of their operands, which broadcast as in numpy."""

import math
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ipu_dialects.graph.op import GraphOp, graph_op
from ipu_dialects.graph.params import flag_param, string_param
from ipu_dialects.graph.types import (
    DTYPES,
    FLOATS,
    NUMBERS,
    REFERENCE,
    Array,
    Shape,
    broadcast_shapes,
    common_dtype,
    convert,
    dtype_of,
    require,
    shape_of,
    tensor_type,
)

PREDICATES = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def erf(x: Array) -> Array:
    """The error function to 1.5e-7, by formula 7.1.26 of Abramowitz and Stegun."""
    magnitude = np.abs(x, dtype=np.float64)
    t = 1 / (1 + 0.3275911 * magnitude)
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return (np.sign(x) * (1 - series * np.exp(-magnitude * magnitude))).astype(np.float32)


class PointwiseOp(GraphOp):
    """An op on elements. Unless a subclass says otherwise, its operands and result are floats of one type."""

    @property
    def function(self) -> str:
        """The name of what is applied to each element."""
        return self.name.rpartition(".")[2]

    def dtype_rule(self) -> str:
        return common_dtype(self.operands, FLOATS)

    def shape_rule(self) -> tuple[Shape, str]:
        return broadcast_shapes(*map(shape_of, self.operands)), self.dtype_rule()


class ArithmeticOp(PointwiseOp):
    """A pointwise op on floats, or on integers that wrap."""

    def dtype_rule(self) -> str:
        return common_dtype(self.operands, NUMBERS)


class LogicalOp(PointwiseOp):
    """A pointwise op on booleans."""

    def dtype_rule(self) -> str:
        return common_dtype(self.operands, ["i1"])


@graph_op
class AddOp(ArithmeticOp):
    """a + b."""

    name = "graph.add"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a + b


@graph_op
class SubOp(ArithmeticOp):
    """a - b."""

    name = "graph.sub"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a - b


@graph_op
class MulOp(ArithmeticOp):
    """a * b."""

    name = "graph.mul"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a * b


@graph_op
class DivOp(ArithmeticOp):
    """a / b. Integer division truncates toward zero."""

    name = "graph.div"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


@graph_op
class PowOp(PointwiseOp):
    """a to the power b."""

    name = "graph.pow"

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.power(a, b)


@graph_op
class MinOp(ArithmeticOp):
    """The smaller of a and b."""

    name = "graph.min"

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.minimum(a, b)


@graph_op
class MaxOp(ArithmeticOp):
    """The larger of a and b."""

    name = "graph.max"

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.maximum(a, b)


@graph_op
class NegOp(ArithmeticOp):
    """-x."""

    name = "graph.neg"

    def evaluate(self, x: Array) -> Array:
        return -x


@graph_op
class AbsOp(ArithmeticOp):
    """The magnitude of x."""

    name = "graph.abs"

    def evaluate(self, x: Array) -> Array:
        return np.abs(x)


@graph_op
class ReluOp(ArithmeticOp):
    """max(x, 0)."""

    name = "graph.relu"

    def evaluate(self, x: Array) -> Array:
        return np.maximum(x, 0)


@graph_op
class ExpOp(PointwiseOp):
    """e to the power x."""

    name = "graph.exp"

    def evaluate(self, x: Array) -> Array:
        return np.exp(x)


@graph_op
class LogOp(PointwiseOp):
    """The natural logarithm."""

    name = "graph.log"

    def evaluate(self, x: Array) -> Array:
        return np.log(x)


@graph_op
class SqrtOp(PointwiseOp):
    """The square root."""

    name = "graph.sqrt"

    def evaluate(self, x: Array) -> Array:
        return np.sqrt(x)


@graph_op
class RsqrtOp(PointwiseOp):
    """1 / sqrt(x)."""

    name = "graph.rsqrt"

    def evaluate(self, x: Array) -> Array:
        return 1 / np.sqrt(x)


@graph_op
class ReciprocalOp(PointwiseOp):
    """1 / x."""

    name = "graph.reciprocal"

    def evaluate(self, x: Array) -> Array:
        return 1 / x


@graph_op
class TanhOp(PointwiseOp):
    """The hyperbolic tangent."""

    name = "graph.tanh"

    def evaluate(self, x: Array) -> Array:
        return np.tanh(x)


@graph_op
class SigmoidOp(PointwiseOp):
    """1 / (1 + exp(-x))."""

    name = "graph.sigmoid"

    def evaluate(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))


@graph_op
class ErfOp(PointwiseOp):
    """The error function."""

    name = "graph.erf"

    def evaluate(self, x: Array) -> Array:
        return erf(x)


@graph_op
class SinOp(PointwiseOp):
    """The sine of x radians."""

    name = "graph.sin"

    def evaluate(self, x: Array) -> Array:
        return np.sin(x)


@graph_op
class CosOp(PointwiseOp):
    """The cosine of x radians."""

    name = "graph.cos"

    def evaluate(self, x: Array) -> Array:
        return np.cos(x)


@graph_op
class FloorOp(PointwiseOp):
    """The largest whole number that is not above x."""

    name = "graph.floor"

    def evaluate(self, x: Array) -> Array:
        return np.floor(x)


@graph_op
class AndOp(LogicalOp):
    """Whether both hold."""

    name = "graph.and"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a & b


@graph_op
class OrOp(LogicalOp):
    """Whether either holds."""

    name = "graph.or"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a | b


@graph_op
class NotOp(LogicalOp):
    """Whether x does not hold."""

    name = "graph.not"

    def evaluate(self, x: Array) -> Array:
        return ~x


@graph_op
class GeluOp(PointwiseOp):
    """x times the normal distribution function of x: by the tanh approximation, or by erf if `exact`."""

    name = "graph.gelu"
    exact = flag_param()

    @property
    def function(self) -> str:
        return "gelu_erf" if self.exact else "gelu_tanh"

    def evaluate(self, x: Array) -> Array:
        if self.exact:
            return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))


@graph_op
class IsNanOp(PointwiseOp):
    """Whether x is NaN."""

    name = "graph.isnan"

    def dtype_rule(self) -> str:
        common_dtype(self.operands, FLOATS)
        return "i1"

    def evaluate(self, x: Array) -> Array:
        return np.isnan(x)


@graph_op
class CompareOp(PointwiseOp):
    """Compares a with b by eq, ne, lt, le, gt or ge.

    %less = graph.compare "lt", %a, %b : tensor<8xi1>
    """

    name = "graph.compare"
    predicate = string_param(leading=True)

    @property
    def function(self) -> str:
        return self.predicate

    def dtype_rule(self) -> str:
        require(self.predicate in PREDICATES, f"expected one of {', '.join(PREDICATES)}, got '{self.predicate}'")
        common_dtype(self.operands, DTYPES)
        return "i1"

    def evaluate(self, a: Array, b: Array) -> Array:
        return PREDICATES[self.predicate](a, b)


@graph_op
class SelectOp(PointwiseOp):
    """a where the condition holds, and b elsewhere."""

    name = "graph.select"

    def dtype_rule(self) -> str:
        require(dtype_of(self.operands[0]) == "i1", f"expected an i1 condition, got {dtype_of(self.operands[0])}")
        return common_dtype(self.operands[1:])

    def evaluate(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition, a, b)


@graph_op
class CastOp(PointwiseOp):
    """Changes the element type. Finite values saturate, floats truncate to integers, and all but zero is true."""

    name = "graph.cast"

    def __init__(self, value: SSAValue, dtype: str, **parameters: Any):
        super().__init__(value, types=[tensor_type(shape_of(value), dtype)], **parameters)

    def dtype_rule(self) -> str:
        return self.declared()[1]

    def evaluate(self, x: Array) -> Array:
        return convert(x, self.dtype).astype(REFERENCE[self.dtype], copy=False)
