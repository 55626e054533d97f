"""Functions that the graph has no op for, written in those that it has."""

import math

import numpy as np

from ipu_dialects.graph import FLOATS
from ipu_dialects.graph.builder import Graph, Tensor

SMALL = 1 / 16
"""Below this, a few terms of a series are more exact than a sum with 1."""


def _series(x: Tensor, *coefficients: float) -> Tensor:
    """c0 + c1 x + c2 x^2 and so on."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def sign(g: Graph, x: Tensor) -> Tensor:
    return g.select(x > 0, 1, g.select(x < 0, -1, x))


def tan(g: Graph, x: Tensor) -> Tensor:
    return g.sin(x) / g.cos(x)


def expm1(g: Graph, x: Tensor) -> Tensor:
    return g.select(g.abs(x) < SMALL, x * _series(x, 1, 1 / 2, 1 / 6, 1 / 24), g.exp(x) - 1)


def log1p(g: Graph, x: Tensor) -> Tensor:
    return g.select(g.abs(x) < SMALL, x * _series(x, 1, -1 / 2, 1 / 3, -1 / 4, 1 / 5), g.log(1 + x))


def asinh(g: Graph, x: Tensor) -> Tensor:
    size = g.abs(x)
    return sign(g, x) * log1p(g, size + size / (1 / size + g.sqrt(1 + 1 / (size * size))))


def atan(g: Graph, x: Tensor) -> Tensor:
    """The angle is brought below pi / 8 by a reflection and a halving, and there its series is short."""
    size = g.abs(x)
    near = g.minimum(size, 1 / size)
    half = near / (1 + g.sqrt(1 + near * near))
    angle = 2 * half * _series(half * half, *((-1) ** term / (2 * term + 1) for term in range(8)))
    return sign(g, x) * g.select(size > 1, math.pi / 2 - angle, angle)


def atan2(g: Graph, y: Tensor, x: Tensor) -> Tensor:
    angle = g.select(g.compare("eq", y, 0), 0, atan(g, g.abs(y / x)))
    angle = g.select(x < 0, math.pi - angle, angle)
    return g.select(y < 0, -angle, angle)


def erf_inverse(g: Graph, x: Tensor) -> Tensor:
    """By the two single-precision polynomials of Mike Giles, "Approximating the erfinv function"."""
    w = -g.log((1 - x) * (1 + x))
    centre = (1.50140941, 0.246640727, -4.17768164e-3, -1.25372503e-3, 2.1858087e-4, -4.39150654e-6, -3.5233877e-6)
    tail = (2.83297682, 1.00167406, 9.43887047e-3, -7.6224613e-3, 5.73950773e-3, -3.67342844e-3, 1.34934322e-3)
    near = _series(w - 2.5, *centre, 3.43273939e-7, 2.81022636e-8)
    far = _series(g.sqrt(w) - 3, *tail, 1.00950558e-4, -2.00214257e-4)
    return x * g.select(w < 5, near, g.select(w < np.inf, far, w))


def power(g: Graph, base: Tensor, exponent: Tensor) -> Tensor:
    """Integers go by squaring. Past six bits of exponent, only the powers of 0, 1 and -1 do not overflow."""
    if base.dtype in FLOATS:
        return base**exponent
    result, square = g.constant(np.int32(1)), base
    for bit in range(6):
        result = g.select(g.bit_and(exponent, 1 << bit) > 0, result * square, result)
        square = square * square
    vanishes = ((exponent < 0) & g.compare("ne", g.abs(base), 1)) | ((exponent > 0) & g.compare("eq", base, 0))
    return g.select(vanishes, 0, result)
