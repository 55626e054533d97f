"""The pointwise functions on vectors, and the type in which each is worked out."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ipu_device.kernels.functions import FUNCTIONS
from ipu_passes.codegen.outlines import approximations
from ipu_passes.codegen.outlines.approximations import integer_divide
from ipu_passes.codegen.outlines.builder import KernelBuilder
from ipu_passes.codegen.outlines.vectors import NUMPY_FUNCTIONS, NoCode, Operand, Vector
from ipu_target.numbers import F16_MAX, is_float

Body = Callable[..., Vector]

ERRORS = {
    "exp, log, tanh": "f16: correctly rounded. f32: 1.5 ULP. These are the tile's instructions",
    "sigmoid": "f16: 16.5 ULP. f32: 2.5 ULP. This is the tile's instruction",
    "rsqrt": "1.5 ULP of f32. This is the tile's instruction",
    "gelu_tanh": "f16: 0.001 max(1, abs(x)). f32: 3e-7 max(1, abs(x))",
    "gelu_erf": "f16: 0.001 max(1, abs(x)). f32: 3e-7 max(1, abs(x))",
    "erf": "4e-7 of the result",
    "sin, cos": "3e-7 up to abs(x) = 10,000, and then up to the spacing of f32 at x",
    "pow": "3e-6 of the result for exponents up to 31. Whole powers that f32 can hold are exact",
    "rem": "Exact for integers, and for floats while the quotient is below 4,096. Beyond, the spacing of f32 at x",
    "div": "Correctly rounded for floats, and exact for integers, where a zero divisor gives 0",
}
"""The largest error of each function that is approximated. Tests hold the code to these."""


def _op(name: str) -> Body:
    return lambda x: x.apply(name) if x.is_float else x


def _divide(x: Vector, y: Vector) -> Vector:
    return x.apply("arith.divf", y) if x.is_float else integer_divide(x, y)


def _extreme(x: Vector, y: Vector, is_maximum: bool) -> Vector:
    """Unlike the tile's instruction, it keeps NaN."""
    if x.constant is not None:
        x, y = y, x
    if x.is_float and y.constant is not None and not math.isnan(y.constant):
        return x.clamp(y, math.inf) if is_maximum else x.clamp(-math.inf, y)
    result = x.larger(y) if is_maximum else x.smaller(y)
    return ((x != x) | (y != y)).choose(math.nan, result) if x.is_float else result


def _remainder(x: Vector, y: Vector) -> Vector:
    return approximations.float_remainder(x, y) if x.is_float else (y == 0).choose(0, x - integer_divide(x, y) * y)


IN_F16: dict[str, Body] = {
    "add": Vector.__add__,
    "sub": Vector.__sub__,
    "mul": Vector.__mul__,
    "neg": Vector.__neg__,
    "abs": Vector.__abs__,
    "max": lambda x, y: _extreme(x, y, True),
    "min": lambda x, y: _extreme(x, y, False),
    "relu": lambda x: _extreme(x, x.like(0), True),
    "exp": _op("math.exp"),
    "log": _op("math.log"),
    "tanh": _op("math.tanh"),
    "sigmoid": _op("tile.sigmoid"),
    "gelu_tanh": approximations.gelu_tanh,
    "gelu_erf": approximations.gelu_erf,
    "isnan": lambda x: x != x,
    **{name: lambda x, y, name=name: x.compare(name, y) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}
"""The functions that f16 needs no widening for."""

BODIES: dict[str, Body] = {
    **IN_F16,
    "floor": _op("math.floor"),
    "ceil": _op("math.ceil"),
    "trunc": _op("math.trunc"),
    "round": _op("math.roundeven"),
    "sqrt": _op("math.sqrt"),
    "rsqrt": _op("math.rsqrt"),
    "div": _divide,
    "reciprocal": lambda x: 1 / x,
    "rem": _remainder,
    "pow": approximations.power,
    "erf": approximations.erf,
    "sin": approximations.sin,
    "cos": approximations.cos,
    "bit_and": Vector.__and__,
    "bit_or": Vector.__or__,
    "bit_xor": Vector.__xor__,
    "shl": Vector.__lshift__,
    "shr": Vector.__rshift__,
    "and": lambda x, y: x.to("i1") & y.to("i1"),
    "or": lambda x, y: x.to("i1") | y.to("i1"),
    "not": lambda x: ~x.to("i1"),
}
_EXACT = ("max", "min", "eq", "ne", "lt", "le", "gt", "ge")
"""These take an infinity in f16, and must see a constant as it is."""

_NUMPY_NAMES = {
    **{name: name for name in ("add", "exp", "log", "tanh", "floor", "ceil", "trunc", "sqrt", "sin", "cos", "isnan")},
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg", "absolute": "abs", "fabs": "abs"},
    **{"maximum": "max", "minimum": "min", "rint": "round", "reciprocal": "reciprocal", "fmod": "rem", "power": "pow"},
    **{"equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{"logical_and": "and", "logical_or": "or", "logical_not": "not", "left_shift": "shl", "right_shift": "shr"},
    **{"bitwise_and": "bit_and", "bitwise_or": "bit_or", "bitwise_xor": "bit_xor"},
}
NUMPY_FUNCTIONS.update({theirs: BODIES[ours] for theirs, ours in _NUMPY_NAMES.items()})
NUMPY_FUNCTIONS.update(
    square=lambda x: x * x,
    exp2=_op("math.exp2"),
    log2=_op("math.log2"),
    log1p=approximations.log1p,
    expm1=approximations.expm1,
    sign=lambda x: (x > 0).choose(1, (x < 0).choose(-1, x)),
    logaddexp=lambda x, y: _extreme(x, y, True) + approximations.log1p((-abs(x - y)).apply("math.exp")),
    clip=lambda x, low, high: _extreme(_extreme(x, low, True), high, False),
    where=lambda condition, chosen, other: condition.to("i1").choose(chosen, other),
)


def _suits_f16(name: str, value: Operand) -> bool:
    if isinstance(value, Vector):
        return value.dtype == "f16"
    with np.errstate(over="ignore"):
        exact = float(np.float16(value)) == value
    return exact if name in _EXACT else value <= F16_MAX and (exact or abs(value) >= 2**-14)


def _working_type(name: str, dtype: str, arguments: Sequence[Operand]) -> str:
    if name in IN_F16 and dtype in ("f16", "i1") and all(_suits_f16(name, each) for each in arguments):
        return "f16"
    floats = [each.is_float if isinstance(each, Vector) else isinstance(each, float) for each in arguments]
    return "f32" if is_float(dtype) or any(floats) else "i32"


def _as(k: KernelBuilder, value: Operand, dtype: str, keeps_infinity: bool = True) -> Vector:
    if isinstance(value, Vector):
        return value.to(dtype)
    if dtype == "f16" and (math.isfinite(value) or not keeps_infinity):
        value = min(max(value, -F16_MAX), F16_MAX)
    return k.vector(bool(value) if dtype == "i1" else value, dtype)


def _traced(name: str, arguments: Sequence[Vector]) -> Vector:
    """A plug-in's function is its own body, if it is written with numpy's functions and Python's operators."""
    try:
        result = FUNCTIONS[name].compute(*arguments)
    except Exception as error:  # It was written for arrays, and may object to vectors in any way.
        raise NoCode(f"the function '{name}' cannot run on vectors: {error}") from None
    if not isinstance(result, Vector):
        raise NoCode(f"the function '{name}' gives no vector when it is run on vectors")
    return result


def call(k: KernelBuilder, name: str, dtype: str, arguments: Sequence[Operand]) -> Vector:
    """The pointwise function `name`, rounded to `dtype`. Arguments may be of any types, or Python numbers."""
    if name == "cast":
        return arguments[0].cast(dtype) if isinstance(arguments[0], Vector) else _as(k, arguments[0], dtype)
    if name == "select":
        condition, chosen, other = arguments
        return _as(k, condition, "i1").choose(_as(k, chosen, dtype), _as(k, other, dtype))
    working = "i1" if name in ("and", "or", "not") else _working_type(name, dtype, arguments)
    values = [_as(k, each, working, name in _EXACT) for each in arguments]
    if name == "div" and dtype == "f16" and values[1].lanes < values[0].lanes:
        return (values[0] * (1 / values[1])).to(dtype)  # One division serves all lanes, and f16 hides its rounding.
    return (BODIES[name](*values) if name in BODIES else _traced(name, values)).to(dtype)
