"""Circular and hyperbolic functions that the tiles lack, from those that they have.

Where the plain formula would cancel near 0, a few terms of the Taylor series take its place.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from ipu.frontends.onnx.elements import element_of
from ipu.frontends.onnx.node import Node, operator
from ipu.graph import Graph, Tensor
from ipu_target.errors import IpuError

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


_FUNCTIONS: dict[str, Callable[[Graph, Tensor], Tensor]] = {
    "Tan": lambda g, x: g.sin(x) / g.cos(x),
    "Atan": atan,
    "Asin": lambda g, x: atan(g, x / g.sqrt((1 - x) * (x + 1))),
    "Acos": lambda g, x: atan(g, g.sqrt((1 - x) / (x + 1))) * 2,
    "Sinh": sinh,
    "Cosh": cosh,
    "Asinh": asinh,
    "Acosh": lambda g, x: asinh(g, g.sqrt((x - 1) * 0.5)) * 2,
    "Atanh": atanh,
    "Expm1": expm1,
    "Log1p": log1p,
}


@operator(*_FUNCTIONS)
def function(g: Graph, node: Node) -> Tensor:
    if node.op_type == "Log1p" and element_of(node.value(0)) == np.float64:
        raise IpuError("doubles are held in f32, which cannot tell those near -1 apart; cast the input to float")
    return _FUNCTIONS[node.op_type](g, node[0])
