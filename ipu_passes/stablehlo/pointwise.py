"""Patterns for constants and for ops on elements."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ipu_dialects.graph import FLOATS, Array
from ipu_dialects.graph.builder import Tensor
from ipu_dialects.stablehlo import HloOp, element_of
from ipu_passes.stablehlo import formulas
from ipu_passes.stablehlo.converter import DTYPES, Converter, declared_shape, pattern
from ipu_target.errors import IpuError

WORD = 32
_NARROW = {"i8": 8, "i16": 16, "ui8": 8, "ui16": 16}
_FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}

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
    "chlo.acos": lambda g, x: formulas.atan2(g, g.sqrt((1 - x) * (1 + x)), x),
    "chlo.acosh": lambda g, x: g.log(x + g.sqrt(x - 1) * g.sqrt(x + 1)),
    "chlo.asin": lambda g, x: formulas.atan(g, x / g.sqrt((1 - x) * (1 + x))),
    "chlo.asinh": formulas.asinh,
    "chlo.atan": formulas.atan,
    "chlo.atanh": lambda g, x: (formulas.log1p(g, x) - formulas.log1p(g, -x)) * 0.5,
    "chlo.cosh": lambda g, x: g.exp(x - math.log(2)) + g.exp(-x - math.log(2)),
    "chlo.erf": Converter.erf,
    "chlo.erfc": lambda g, x: 1 - g.erf(x),
    "chlo.is_inf": lambda g, x: g.compare("eq", g.abs(x), np.inf),
    "chlo.sinh": lambda g, x: (formulas.expm1(g, x) - formulas.expm1(g, -x)) * 0.5,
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
    "power": formulas.power,
    "remainder": Converter.rem,
    "sign": formulas.sign,
    "subtract": Converter.sub,
    "xor": Converter.bit_xor,
    "chlo.square": lambda g, x: x * x,
}
_ON_BOOLEANS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(("and", "minimum", "multiply"), lambda g, a, b: a & b),
    **dict.fromkeys(("or", "maximum", "add"), lambda g, a, b: a | b),
    "not": lambda g, x: ~x,
    "xor": lambda g, a, b: g.compare("ne", a, b),
}


def kind_of(op: Operation) -> str:
    return op.name.removeprefix("stablehlo.")


def wrapped(g: Converter, x: Tensor, element: str) -> Tensor:
    """The result of integer arithmetic, as a narrower type would hold it."""
    if element in ("ui32", "ui64"):
        raise IpuError(f"arithmetic on {element} is not supported")
    if (bits := _NARROW.get(element)) is None:
        return x
    return g.bit_and(x, (1 << bits) - 1) if element[0] == "u" else g.shr(g.shl(x, WORD - bits), WORD - bits)


def literal(g: Converter, array: Array, element: str) -> Tensor:
    if DTYPES[element] == "i32" and not -(2**31) <= int(array.min()) <= int(array.max()) < 2**31:
        raise IpuError("it holds a number that does not fit the 32-bit integers of a tile")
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
    table = _ON_BOOLEANS if operands[0].dtype == "i1" else _ON_NUMBERS
    result = table[kind_of(op)](g, *operands)
    return result if kind_of(op) in ("maximum", "minimum") else wrapped(g, result, element_of(op.result_types[0]))


@pattern("shift_left", "shift_right_arithmetic", "shift_right_logical")
def shift(g: Converter, op: HloOp, x: Tensor, count: Tensor) -> Tensor:
    element = element_of(op.result_types[0])
    if element == "i64":
        raise IpuError("shifts of i64 are not supported")
    bits = _NARROW.get(element, WORD)
    inside = (count >= 0) & (count < bits)
    count = g.select(inside, count, bits - 1)
    if kind_of(op) == "shift_right_arithmetic":
        return wrapped(g, g.shr(wrapped(g, x, f"i{bits}"), count), element)
    if kind_of(op) == "shift_left":
        return wrapped(g, g.select(inside, g.shl(x, count), 0), element)
    kept = g.shl(2, bits - 1 - count) - 1
    return wrapped(g, g.select(inside, g.bit_and(g.shr(x, count), kept), 0), element)


@pattern("compare")
def compare(g: Converter, op: HloOp, a: Tensor, b: Tensor) -> Tensor:
    predicate = op.word("comparison_direction").lower()
    if a.dtype == "i1":
        a, b = g.cast(a, "i32"), g.cast(b, "i32")
    if op.word("compare_type", "") != "TOTALORDER":
        return g.compare(predicate, a, b)
    ranks = [g.cast(g.isnan(x), "i32") for x in (a, b)]  # NaN comes after every number.
    return g.select(g.isnan(a) | g.isnan(b), g.compare(predicate, *ranks), g.compare(predicate, a, b))


@pattern("select")
def select(g: Converter, op: HloOp, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return g.select(condition, a, b)


@pattern("clamp")
def clamp(g: Converter, op: HloOp, low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    return g.minimum(g.maximum(x, low), high)


@pattern("convert")
def convert(g: Converter, op: HloOp, x: Tensor) -> Tensor:
    source, element = element_of(op.operand_types[0]), element_of(op.result_types[0])
    result: Any = g.cast(x, DTYPES[element])
    if result.dtype != "i32" or source in (element, "i1") or (source[0] == "u" and element not in _NARROW):
        return result
    if x.dtype in FLOATS and element in _NARROW:  # It saturates, as in XLA.
        limits = np.iinfo(element.replace("i", "int"))
        return g.minimum(g.maximum(result, limits.min), limits.max)
    return wrapped(g, result, element)


@pattern("reduce_precision")
def reduce_precision(g: Converter, op: HloOp, x: Tensor) -> Tensor:
    wanted = op.integer("exponent_bits"), op.integer("mantissa_bits")
    if all(bits >= own for bits, own in zip(wanted, _FORMATS[element_of(op.result_types[0])], strict=True)):
        return x
    raise IpuError("rounding to a narrower format is not supported")


@pattern("optimization_barrier", "sdy.sharding_constraint")
def unchanged(g: Converter, op: HloOp, *operands: Tensor) -> list[Tensor]:
    return list(operands)
