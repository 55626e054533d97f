"""Pointwise ops that make whole numbers, and those on the bits of integers."""

import numpy as np

from ipu_dialects.graph.op import graph_op
from ipu_dialects.graph.pointwise import ArithmeticOp, PointwiseOp
from ipu_dialects.graph.types import Array, common_dtype


@graph_op
class RoundOp(PointwiseOp):
    """The nearest whole number. Halves go to the even one."""

    name = "graph.round"

    def evaluate(self, x: Array) -> Array:
        return np.rint(x)


@graph_op
class CeilOp(PointwiseOp):
    """The smallest whole number that is not below x."""

    name = "graph.ceil"

    def evaluate(self, x: Array) -> Array:
        return np.ceil(x)


@graph_op
class TruncOp(PointwiseOp):
    """x without its fraction."""

    name = "graph.trunc"

    def evaluate(self, x: Array) -> Array:
        return np.trunc(x)


@graph_op
class RemOp(ArithmeticOp):
    """The remainder of a / b, with the sign of a, as in C."""

    name = "graph.rem"

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.fmod(a, b)


class BitwiseOp(PointwiseOp):
    """A pointwise op on the 32 bits of integers."""

    def dtype_rule(self) -> str:
        return common_dtype(self.operands, ["i32"])


@graph_op
class BitAndOp(BitwiseOp):
    """The bits that are set in both."""

    name = "graph.bit_and"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a & b


@graph_op
class BitOrOp(BitwiseOp):
    """The bits that are set in either."""

    name = "graph.bit_or"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a | b


@graph_op
class BitXorOp(BitwiseOp):
    """The bits that differ."""

    name = "graph.bit_xor"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a ^ b


@graph_op
class ShlOp(BitwiseOp):
    """a shifted left by b bits, for b from 0 to 31."""

    name = "graph.shl"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a << b


@graph_op
class ShrOp(BitwiseOp):
    """a shifted right by b bits, for b from 0 to 31. Copies of the sign bit come in."""

    name = "graph.shr"

    def evaluate(self, a: Array, b: Array) -> Array:
        return a >> b
