"""Functions that the tile has no instruction for. `ERRORS` in `functions.py` states how close each comes.

The polynomials are our own minimax fits, by Lawson's iteration in f64.
"""

import math
from collections.abc import Sequence

from ipu_passes.codegen.outlines.vectors import Operand, Vector

_ERF = (
    1.128379147,
    0.1027702013,
    -0.0001942623926,
    -0.0006178631145,
    8.698412913e-05,
    -5.573352566e-06,
    1.37086739e-07,
)
"""erf(x) = tanh(x P(x^2)) up to 4, where it is 1 in f32."""
_GELU_ERF = (0.80015708, 0.03470089)
"""erf(x / sqrt 2) = tanh(x P(x^2)), to within 0.0003 of GELU. Rounding that tanh to f16 loses more."""
_GELU_TANH = (math.sqrt(2 / math.pi), 0.044715 * math.sqrt(2 / math.pi))
_SINE = (-0.166666666, 0.008333330436, -0.0001984079784, 2.752222585e-06, -2.383806819e-08)
"""sin(x) = x + x^3 P(x^2) up to pi / 2."""
_PI = (3.140625, 0.0009670257568359375, 6.277114152908325e-07, 1.2154201013012384e-10)
"""Pieces of so few bits that their products with a count of half turns are exact."""
_POWER_BITS = 5


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = (total + coefficient) * x
    return total + coefficients[0]


def _odd(x: Vector, coefficients: Sequence[float], limit: float) -> Vector:
    z = x.clamp(-limit, limit)
    return _polynomial(z * z, coefficients) * z


def _gelu_f16(x: Vector, coefficients: Sequence[float]) -> Vector:
    """In terms of x / 2, so that x itself need not stay in a register."""
    half = x * 0.5
    scaled = [coefficient * 2 * 4**power for power, coefficient in enumerate(coefficients)]
    return half * (_odd(half, scaled, 4).apply("math.tanh") + 1)


def gelu_tanh(x: Vector) -> Vector:
    if x.dtype == "f16":
        return _gelu_f16(x, _GELU_TANH)
    return x * _odd(x, [2 * coefficient for coefficient in _GELU_TANH], 16).apply("tile.sigmoid")


def gelu_erf(x: Vector) -> Vector:
    return _gelu_f16(x, _GELU_ERF) if x.dtype == "f16" else x * 0.5 * (erf(x * math.sqrt(0.5)) + 1)


def erf(x: Vector) -> Vector:
    return _odd(x, _ERF, 4).apply("math.tanh")


def _alternation(count: Vector) -> Vector:
    """1 for an even whole number and -1 for an odd one."""
    half = count * 0.5
    return abs(half - half.apply("math.roundeven")) * -4 + 1


def _sine_after(x: Vector, half_turns: Vector) -> Vector:
    """The sine of what is left of x after a number of half turns."""
    for piece in _PI:
        x = x - half_turns * piece
    x = x.clamp(-1.6, 1.6)  # Beyond 2^24 the count is no longer exact, and the result should still be a sine.
    square = x * x
    return x + x * square * _polynomial(square, _SINE)


def sin(x: Vector) -> Vector:
    count = (x * (1 / math.pi)).apply("math.roundeven")
    return _sine_after(x, count) * _alternation(count)


def cos(x: Vector) -> Vector:
    count = (x * (1 / math.pi) + 0.5).apply("math.roundeven")
    return _sine_after(x, count - 0.5) * _alternation(count)


def log1p(x: Vector) -> Vector:
    """The quotient undoes the rounding of 1 + x."""
    u = x + 1
    return ((u == 1) | (x == math.inf)).choose(x, u.apply("math.log") * (x / (u - 1)))


def expm1(x: Vector) -> Vector:
    t = (x * 0.5).apply("math.tanh")
    return (abs(x) < 1).choose((t + t) / (1 - t), x.apply("math.exp") - 1)


def _by_squaring(base: Vector, exponent: Vector) -> Vector:
    """For a whole exponent from 0 to 31, of the base's type."""
    result = base.like(1)
    for bit in range(_POWER_BITS):
        rest = (exponent * 0.5).apply("math.floor") if base.is_float else exponent >> 1
        result = (exponent != rest + rest).choose(result * base, result)
        if bit < _POWER_BITS - 1:  # A square that is not needed must not overflow.
            base, exponent = (rest > 0).choose(base, 1), rest
            base = base * base
    return result


def _constant_power(base: Vector, exponent: int) -> Vector:
    if exponent < 2:
        return base if exponent else base.like(1)
    root = _constant_power(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


def power(base: Vector, exponent: Vector) -> Vector:
    """The whole part of a float's exponent is taken by products, so that small whole powers are exact."""
    known = exponent.constant
    if known is not None and abs(known) < 32 and known == int(known) and (known >= 0 or base.is_float):
        return _constant_power(base if known >= 0 else 1 / base, abs(int(known)))
    if not base.is_float:
        # A larger power overflows unless the base is 0, 1 or -1, so only its parity matters.
        whole = _by_squaring(base, abs(exponent).smaller(exponent & 1 | 30))
        return ((exponent < 0) & (abs(base) != 1)).choose(0, whole)
    if known in (0.5, -0.5):
        return base.apply("math.sqrt" if known == 0.5 else "math.rsqrt")
    whole = exponent.clamp(-(2.0**24), 2.0**24).apply("math.trunc")
    taken = whole - ((whole - whole.clamp(-30, 30)) * 0.5).apply("math.trunc") * 2
    product, rest = _by_squaring((exponent < 0).choose(1 / base, base), abs(taken)), exponent - taken
    magnitude = (exponent == exponent.apply("math.trunc")).choose(abs(base), base)
    scaled = product * (rest * magnitude.apply("math.log2")).apply("math.exp2")
    return ((rest == 0) | (base == 1)).choose(product, scaled)


def float_remainder(x: Vector, y: Vector) -> Vector:
    """The divisor is split in halves, whose products with a quotient below 4096 are exact."""
    size, step = abs(x), abs(y)
    count, large = (size / step).apply("math.trunc"), step * 4097
    high = large - (large - step)
    rest = (count == 0).choose(size, size - count * high - count * (step - high))
    rest = (rest < 0).choose(rest + step, (rest >= step).choose(rest - step, rest))
    return (x < 0).choose(-rest, rest)


def integer_divide(x: Vector, y: Operand) -> Vector:
    """Toward zero. Two float quotients, each a little low, leave a remainder below twice the divisor."""
    y = x.like(y)
    rest, step, quotient = abs(x), abs(y), x.like(0)
    inverse = (1 - 2**-21) / abs(y.to("f32")).larger(1)
    for _ in range(2):
        part = (abs(rest.to("f32")) * inverse).to("i32")
        rest, quotient = rest - part * step, quotient + part
    quotient, sign = quotient + (~rest.compare("ult", step)).to("i32"), (x ^ y) >> 31
    return (y == 0).choose(0, (quotient ^ sign) - sign)
