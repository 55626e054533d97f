"""Functions that the graph has no op for, written in those that it has, for the front ends.

Where the plain formula would cancel near 0, a few terms of the Taylor series take its place.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from ipu_dialects.graph.builder import Graph, Tensor

SMALL = 0.25
"""Below this, the series are as good as f32."""
HUGE = 4096.0
"""Above this, 1 is nothing beside the square in f32."""


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The lowest coefficient comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def _with_sign(g: Graph, magnitude: Tensor, x: Tensor) -> Tensor:
    return g.select(x < 0, -magnitude, magnitude)


@cache
def _atan_coefficients() -> list[float]:
    """atan(t) / t as a polynomial in t squared, to 1e-7 for t up to 1."""
    fitted = Chebyshev.interpolate(lambda square: np.arctan(square**0.5) / square**0.5, 7, [0, 1])
    return fitted.convert(kind=Polynomial).coef.tolist()


def atan(g: Graph, x: Tensor) -> Tensor:
    magnitude = g.abs(x)
    t = g.select(magnitude > 1, g.reciprocal(magnitude), magnitude)
    angle = t * _polynomial(t * t, _atan_coefficients())
    return _with_sign(g, g.select(magnitude > 1, math.pi / 2 - angle, angle), x)


def expm1(g: Graph, x: Tensor) -> Tensor:
    series = x * _polynomial(x, [1 / math.factorial(n) for n in range(1, 7)])
    return g.select(g.abs(x) < SMALL, series, g.exp(x) - 1)


def log1p(g: Graph, x: Tensor) -> Tensor:
    ratio = x / (x + 2)
    return g.select(g.abs(x) < SMALL, ratio * _polynomial(ratio * ratio, [2, 2 / 3, 2 / 5, 2 / 7]), g.log(x + 1))


def _half_exp(g: Graph, x: Tensor) -> Tensor:
    """exp(|x|) / 2, which stays finite for as long as sinh and cosh do."""
    root = g.exp(g.abs(x) * 0.5)
    return root * 0.5 * root


def sinh(g: Graph, x: Tensor) -> Tensor:
    half, series = _half_exp(g, x), x * _polynomial(x * x, [1, 1 / 6, 1 / 120])
    return g.select(g.abs(x) < SMALL, series, _with_sign(g, half - 0.25 / half, x))


def cosh(g: Graph, x: Tensor) -> Tensor:
    half = _half_exp(g, x)
    return half + 0.25 / half


def asinh(g: Graph, x: Tensor) -> Tensor:
    magnitude, square = g.abs(x), x * x
    moderate = log1p(g, magnitude + square / (g.sqrt(square + 1) + 1))
    return _with_sign(g, g.select(magnitude > HUGE, g.log(magnitude) + math.log(2), moderate), x)


def atanh(g: Graph, x: Tensor) -> Tensor:
    magnitude = g.abs(x)
    return _with_sign(g, log1p(g, magnitude * 2 / (1 - magnitude)) * 0.5, x)


def sign(g: Graph, x: Tensor) -> Tensor:
    return g.select(x > 0, 1, g.select(x < 0, -1, x))


def tan(g: Graph, x: Tensor) -> Tensor:
    return g.sin(x) / g.cos(x)


def asin(g: Graph, x: Tensor) -> Tensor:
    return atan(g, x / g.sqrt((1 - x) * (x + 1)))


def acos(g: Graph, x: Tensor) -> Tensor:
    return atan(g, g.sqrt((1 - x) / (x + 1))) * 2


def acosh(g: Graph, x: Tensor) -> Tensor:
    return asinh(g, g.sqrt((x - 1) * 0.5)) * 2


def atan2(g: Graph, y: Tensor, x: Tensor) -> Tensor:
    angle = g.select(g.compare("eq", y, 0), 0, atan(g, g.abs(y / x)))
    angle = g.select(x < 0, math.pi - angle, angle)
    return g.select(y < 0, -angle, angle)


def erf_inverse(g: Graph, x: Tensor) -> Tensor:
    """By the two single-precision polynomials of Mike Giles, "Approximating the erfinv function"."""
    w = -g.log((1 - x) * (1 + x))
    centre = (1.50140941, 0.246640727, -4.17768164e-3, -1.25372503e-3, 2.1858087e-4, -4.39150654e-6, -3.5233877e-6)
    tail = (2.83297682, 1.00167406, 9.43887047e-3, -7.6224613e-3, 5.73950773e-3, -3.67342844e-3, 1.34934322e-3)
    near = _polynomial(w - 2.5, [*centre, 3.43273939e-7, 2.81022636e-8])
    far = _polynomial(g.sqrt(w) - 3, [*tail, 1.00950558e-4, -2.00214257e-4])
    return x * g.select(w < 5, near, g.select(w < np.inf, far, w))
