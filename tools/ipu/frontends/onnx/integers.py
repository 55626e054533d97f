"""Arithmetic that is particular to integers: wrapping, remainders, bits, powers and exact products."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ipu.frontends.onnx.elements import bits_of, element_of, integer_range, is_held, typed, wrapped
from ipu.frontends.onnx.node import Node, Value, in_f32, operator
from ipu.graph import Graph, Tensor
from ipu_target.errors import IpuError

EXACT_SUM = 256
"""So many products of two bytes add up to less than 2^24, which f32 holds exactly."""

_WRAPPING = {
    *("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Pow", "Sum", "CumSum", "CumProd", "MatMul", "Einsum", "PRelu"),
    *("ReduceSum", "ReduceProd", "ReduceSumSquare", "ReduceL1", "BitShift", "BitwiseNot"),
    *("ScatterElements", "ScatterND"),
}


def _formal(parameters: Sequence[Any], index: int) -> str:
    """The type variable of a node's input or output. The last parameter may stand for many."""
    parameter = parameters[min(index, len(parameters) - 1)]
    return parameter.type_str if parameter.is_homogeneous else ""


def keep_types(g: Graph, node: Node, schema: Any, results: list[Any]) -> list[Any]:
    """Gives each result the ONNX type of the input that the standard says it shares, and wraps integers to it."""
    if schema is None:
        return results
    given = {i: element_of(value) for i, value in enumerate(node.inputs) if isinstance(value, Tensor | np.ndarray)}
    held = {_formal(schema.inputs, i): element for i, element in given.items() if is_held(element)}
    kept = []
    for index, result in enumerate(results):
        if (variable := _formal(schema.outputs, index)) and variable in held and isinstance(result, Tensor):
            wraps = node.op_type in _WRAPPING and result.dtype == "i32"
            result = wrapped(g, result, held[variable]) if wraps else typed(result, held[variable])
        kept.append(result)
    return kept


@operator("Mod")
def mod(g: Graph, node: Node) -> Tensor:
    """Without `fmod` the result has the sign of the divisor."""
    divisor, rest = node[1], g.rem(node[0], node[1])
    if node.attribute("fmod", 0):
        return rest
    return g.select(((rest < 0) & (divisor > 0)) | ((rest > 0) & (divisor < 0)), rest + divisor, rest)


@operator("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def bitwise(g: Graph, node: Node) -> Tensor:
    function = {"BitwiseAnd": g.bit_and, "BitwiseOr": g.bit_or, "BitwiseXor": g.bit_xor}[node.op_type]
    return function(node[0], node[1])


@operator("BitwiseNot")
def bitwise_not(g: Graph, node: Node) -> Tensor:
    element = element_of(node.value(0))
    if bits_of(element) >= 32 and integer_range(element)[0] == 0:
        raise IpuError(f"a result in {element.name} does not fit the signed 32-bit integers of a tile")
    return g.bit_xor(node[0], -1)


@operator("BitShift")
def bit_shift(g: Graph, node: Node) -> Tensor:
    """A count outside the type's width leaves only what the sign gives."""
    x, count = node[0], node[1]
    valid = (count >= 0) & (count < min(bits_of(element_of(node.value(0))), 32))
    count = g.select(valid, count, 31)
    return g.select(valid, g.shl(x, count), 0) if node.attribute("direction") == "LEFT" else g.shr(x, count)


def integer_power(g: Graph, base: Tensor, exponent: Value) -> Tensor:
    """By squaring. Only 0, 1 and -1 have higher powers than the 31st that fit, so there the parity is enough."""
    if not isinstance(exponent, Tensor) and exponent.ndim == 0 and exponent.item() in range(1, 32):
        return reduce(g.mul, [base] * int(exponent.item()))
    given = exponent if isinstance(exponent, Tensor) else g.constant(exponent)
    whole = g.cast(given, "i32")
    count = g.select(g.abs(whole) > 31, g.bit_and(whole, 1) + 30, g.abs(whole))
    result, square = g.constant(1), base
    for bit in range(5):
        result, square = g.select(g.bit_and(count, 1 << bit) > 0, result * square, result), square * square
    result = g.select((whole < 0) & (g.abs(base) > 1), 0, result)
    if given.dtype == "i32":
        return result
    with in_f32(g):
        fractional = g.cast(g.cast(base, "f32") ** given, "i32")
    return g.select(g.compare("eq", g.trunc(given), given), result, fractional)


def _pieces(g: Graph, x: Tensor, count: int, length: int) -> Tensor:
    """Integers `[.., R, K]` as floats `[.., K / length, count * R, length]`, split into `count` bytes."""
    *batch, rows, inner = x.shape
    if count > 1:
        x = g.bit_and(g.shr(x.reshape(*batch, 1, rows, inner), 8 * np.arange(count).reshape(-1, 1, 1)), 255)
    x = g.cast(x, "f32").reshape(*batch, count * rows, inner)
    x = g.pad(x, [0] * x.rank, [0] * (x.rank - 1) + [-inner % length])
    return x.reshape(*batch, count * rows, -1, length).transpose(*range(len(batch)), -2, -3, -1)


def integer_product(g: Graph, a: Tensor, b: Tensor, count: int = 4) -> Tensor:
    """`a @ b` exactly, modulo 2^32: the matrix unit multiplies bytes in f32, and their sums are joined as integers.

    `count` is how many bytes an element has. With 1, its magnitude is at most 255.
    """
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if inner != b.shape[-2]:
        raise IpuError(f"inner sizes differ: {inner} in {list(a.shape)} and {b.shape[-2]} in {list(b.shape)}")
    length = math.ceil(inner / math.ceil(inner / EXACT_SUM))
    with in_f32(g):
        left, right = (_pieces(g, x, count, length) for x in (a, b.transpose(*range(b.rank - 2), -1, -2)))
        sums = g.cast(g.gemm(left, right, transpose_rhs=True), "i32")
    if count == 1:
        return g.reduce("sum", sums, [-3])
    places = np.add.outer(np.arange(count), np.arange(count)).reshape(count, 1, count, 1)
    weighted = sums.reshape(*sums.shape[:-2], count, rows, count, columns) * np.where(places < 4, 256**places, 0)
    return g.reduce("sum", weighted, [-5, -4, -2])


def product(g: Graph, a: Tensor, b: Tensor, count: int = 4) -> Tensor:
    """numpy's matmul, for floats, or for integers of `count` bytes."""
    left, right = a.reshape(1, -1) if a.rank == 1 else a, b.reshape(-1, 1) if b.rank == 1 else b
    y = integer_product(g, left, right, count) if a.dtype == "i32" else left @ right
    rows, columns = y.shape[-2:-1] if a.rank > 1 else (), y.shape[-1:] if b.rank > 1 else ()
    return y.reshape((*y.shape[:-2], *rows, *columns))
