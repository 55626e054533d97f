"""Patterns for constants and for ops on elements."""

import math
from collections.abc import Callable

import numpy as np
from xdsl.ir import Operation

from ipu_dialects.graph import FLOATS, Array, formulas
from ipu_dialects.graph.builder import Tensor
from ipu_dialects.stablehlo import HloOp, element_of
from ipu_passes.stablehlo.converter import DTYPES, Converter, declared_shape, pattern
from ipu_passes.stablehlo.integers import (
    LOWEST,
    NARROW,
    UNSIGNED,
    WORD,
    float_of_bits,
    integer_power,
    shift_in_zeros,
    unsigned_as_float,
    unsigned_order,
    unsigned_quotient,
    wrapped,
)
from ipu_target.errors import IpuError

_FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
_UNROUNDED = {0.796875: math.sqrt(2 / math.pi), 0.70703125: math.sqrt(0.5), 0.044677734375: 0.044715}
"""GELU's constants, by their nearest bf16. That is too far off for the formula to be recognised."""

_ON_FLOATS: dict[str, Callable[..., Tensor]] = {
    "atan2": formulas.atan2,
    "cbrt": lambda g, x: formulas.sign(g, x) * g.exp(g.log(g.abs(x)) / 3),
    "ceil": Converter.ceil,
    "cosine": Converter.cos,
    "exponential": Converter.exp,
    "exponential_minus_one": formulas.expm1,
    "floor": Converter.floor,
    "is_finite": lambda g, x: g.abs(x) < np.inf,
    "log": Converter.log,
    "log_plus_one": formulas.log1p,
    "logistic": Converter.sigmoid,
    "round_nearest_afz": lambda g, x: g.trunc(x) + g.select(g.abs(x - g.trunc(x)) >= 0.5, formulas.sign(g, x), 0),
    "round_nearest_even": Converter.round,
    "rsqrt": Converter.rsqrt,
    "sine": Converter.sin,
    "sqrt": Converter.sqrt,
    "tan": formulas.tan,
    "tanh": Converter.tanh,
    "chlo.acos": formulas.acos,
    "chlo.acosh": formulas.acosh,
    "chlo.asin": formulas.asin,
    "chlo.asinh": formulas.asinh,
    "chlo.atan": formulas.atan,
    "chlo.atanh": formulas.atanh,
    "chlo.cosh": formulas.cosh,
    "chlo.erf": Converter.erf,
    "chlo.erf_inv": formulas.erf_inverse,
    "chlo.erfc": lambda g, x: 1 - g.erf(x),
    "chlo.is_inf": lambda g, x: g.compare("eq", g.abs(x), np.inf),
    "chlo.sinh": formulas.sinh,
    "chlo.tan": formulas.tan,
}
_ON_NUMBERS: dict[str, Callable[..., Tensor]] = {
    "abs": Converter.abs,
    "add": Converter.add,
    "and": Converter.bit_and,
    "divide": Converter.div,
    "maximum": Converter.maximum,
    "minimum": Converter.minimum,
    "multiply": Converter.mul,
    "negate": Converter.neg,
    "not": lambda g, x: -1 - x,
    "or": Converter.bit_or,
    "power": lambda g, a, b: a**b if a.dtype in FLOATS else integer_power(g, a, b),
    "remainder": Converter.rem,
    "sign": formulas.sign,
    "subtract": Converter.sub,
    "xor": Converter.bit_xor,
    "chlo.square": lambda g, x: x * x,
}
_ON_UNSIGNED: dict[str, Callable[..., Tensor]] = {
    "divide": unsigned_quotient,
    "maximum": lambda g, a, b: g.select(unsigned_order(g, a) > unsigned_order(g, b), a, b),
    "minimum": lambda g, a, b: g.select(unsigned_order(g, a) < unsigned_order(g, b), a, b),
    "remainder": lambda g, a, b: a - unsigned_quotient(g, a, b) * b,
}
_ON_BOOLEANS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(("and", "minimum", "multiply"), lambda g, a, b: a & b),
    **dict.fromkeys(("or", "maximum", "add"), lambda g, a, b: a | b),
    "not": lambda g, x: ~x,
    "xor": lambda g, a, b: g.compare("ne", a, b),
}


def kind_of(op: Operation) -> str:
    return op.name.removeprefix("stablehlo.")


def literal(g: Converter, array: Array, element: str) -> Tensor:
    lowest = 0 if element in UNSIGNED else LOWEST
    if DTYPES[element] == "i32" and not lowest <= int(array.min()) <= int(array.max()) < lowest + 2**WORD:
        raise IpuError("it holds a number that does not fit the 32-bit integers of a tile")
    if element == "bf16" and (exact := _UNROUNDED.get(float(array.flat[0]))) and array.min() == array.max():
        return g.constant(exact, "f32", array.shape)
    return g.constant(array, DTYPES[element])


@pattern("constant")
def constant(g: Converter, op: HloOp) -> Tensor:
    return literal(g, op.array("value"), element_of(op.result_types[0]))


@pattern("iota")
def iota(g: Converter, op: HloOp) -> Tensor:
    type = op.result_types[0]
    return g.cast(g.iota(declared_shape(type), op.integer("iota_dimension")), DTYPES[element_of(type)])


@pattern(*_ON_FLOATS)
def on_floats(g: Converter, op: HloOp, *operands: Tensor) -> Tensor:
    return _ON_FLOATS[kind_of(op)](g, *operands)


@pattern(*_ON_NUMBERS)
def on_numbers(g: Converter, op: HloOp, *operands: Tensor) -> Tensor:
    kind, element = kind_of(op), element_of(op.result_types[0])
    if element in UNSIGNED and kind in _ON_UNSIGNED:
        return _ON_UNSIGNED[kind](g, *operands)
    result = (_ON_BOOLEANS if element == "i1" else _ON_NUMBERS)[kind](g, *operands)
    return result if kind in ("maximum", "minimum") else wrapped(g, result, element)


@pattern("shift_left", "shift_right_arithmetic", "shift_right_logical")
def shift(g: Converter, op: HloOp, x: Tensor, count: Tensor) -> Tensor:
    element = element_of(op.result_types[0])
    if element.endswith("64") and kind_of(op) != f"shift_right_{'logical' if element[0] == 'u' else 'arithmetic'}":
        raise IpuError("it would need all 64 bits, and the integers of a tile have 32")
    bits = NARROW.get(element, WORD)
    inside = (count >= 0) & (count < bits)
    count = g.select(inside, count, bits - 1)
    if kind_of(op) == "shift_right_arithmetic":
        return wrapped(g, g.shr(wrapped(g, x, f"i{bits}"), count), element)
    if kind_of(op) == "shift_left":
        return wrapped(g, g.select(inside, g.shl(x, count), 0), element)
    return wrapped(g, g.select(inside, shift_in_zeros(g, x, count, bits), 0), element)


@pattern("compare")
def compare(g: Converter, op: HloOp, a: Tensor, b: Tensor) -> Tensor:
    predicate = op.word("comparison_direction").lower()
    if a.dtype == "i1":
        a, b = g.cast(a, "i32"), g.cast(b, "i32")
    if element_of(op.operand_types[0]) in UNSIGNED:
        a, b = unsigned_order(g, a), unsigned_order(g, b)
    if op.word("compare_type", "") != "TOTALORDER":
        return g.compare(predicate, a, b)
    ranks = [g.cast(g.isnan(x), "i32") for x in (a, b)]  # NaN comes after every number.
    return g.select(g.isnan(a) | g.isnan(b), g.compare(predicate, *ranks), g.compare(predicate, a, b))


@pattern("select")
def select(g: Converter, op: HloOp, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return g.select(condition, a, b)


@pattern("clamp")
def clamp(g: Converter, op: HloOp, low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    table = _ON_UNSIGNED if element_of(op.result_types[0]) in UNSIGNED else _ON_NUMBERS
    return table["minimum"](g, table["maximum"](g, x, low), high)


@pattern("convert")
def convert(g: Converter, op: HloOp, x: Tensor) -> Tensor:
    source, element = element_of(op.operand_types[0]), element_of(op.result_types[0])
    if source in UNSIGNED and DTYPES[element] in FLOATS:
        return g.cast(unsigned_as_float(g, x), DTYPES[element])
    if x.dtype in FLOATS and element in UNSIGNED:
        x = g.cast(x, "f32")
        return g.select(x < 2.0**31, g.cast(g.relu(x), "i32"), unsigned_order(g, g.cast(x - 2.0**31, "i32")))
    result = g.cast(x, DTYPES[element])
    if x.dtype in FLOATS and element in NARROW:  # It saturates, as in XLA.
        limits = np.iinfo(element.replace("i", "int"))
        return g.minimum(g.maximum(result, limits.min), limits.max)
    return result if source in (element, "i1") else wrapped(g, result, element)


@pattern("bitcast_convert")
def bitcast_convert(g: Converter, op: HloOp, x: Tensor) -> Tensor:
    source, element = (element_of(type).removeprefix("u") for type in (*op.operand_types, *op.result_types))
    if source == element:
        return wrapped(g, x, element_of(op.result_types[0]))
    if (source, element) == ("i32", "f32"):
        return float_of_bits(g, x)
    raise IpuError(f"the bits of {source} cannot be read as {element}")


@pattern("reduce_precision")
def reduce_precision(g: Converter, op: HloOp, x: Tensor) -> Tensor:
    wanted = op.integer("exponent_bits"), op.integer("mantissa_bits")
    if all(bits >= own for bits, own in zip(wanted, _FORMATS[element_of(op.result_types[0])], strict=True)):
        return x
    raise IpuError("rounding to a narrower format is not supported")


@pattern("optimization_barrier", "sdy.sharding_constraint")
def unchanged(g: Converter, op: HloOp, *operands: Tensor) -> list[Tensor]:
    return list(operands)
