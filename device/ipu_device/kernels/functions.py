"""The functions that a pointwise kernel can call, each with its numerics and its instruction count."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ipu_target.errors import IpuError
from ipu_target.numbers import round_f16

MIN_BUNDLES = 3
"""Two loads and a store: the measured add, which no function undercuts."""


@dataclass(frozen=True)
class Function:
    """`compute` takes and gives f32 or i32 arrays; the kernel rounds the result to its type.

    `bundles` is roughly what a worker issues for one vector of 4 f16 or 2 f32 elements. It guides how far loops are
    unrolled, and is the law of a function for which no code can be generated.
    """

    name: str
    arity: int
    compute: Callable[..., np.ndarray]
    bundles: int = MIN_BUNDLES


FUNCTIONS: dict[str, Function] = {}


def register_function(name: str, arity: int, compute: Callable[..., np.ndarray], bundles: int = MIN_BUNDLES) -> None:
    """Makes a function available to pointwise kernels, where it fuses like a built-in one.

    If `compute` uses only Python's operators and numpy's elementwise functions, it becomes machine code too.
    """
    if name in FUNCTIONS:
        raise IpuError(f"the pointwise function '{name}' is already declared")
    if not name.isidentifier():
        raise IpuError(f"'{name}' cannot name a pointwise function: use letters, digits and underscores")
    FUNCTIONS[name] = Function(name, arity, compute, max(bundles, MIN_BUNDLES))


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b


def _power(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "f":
        return np.power(a, b.astype(np.float32))
    return np.trunc(np.power(a.astype(np.float64), b)).astype(np.int64)


def _erf(x: np.ndarray) -> np.ndarray:
    """Formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7, with the series where that is too coarse."""
    x = x.astype(np.float64)
    t = 1 / (1 + 0.3275911 * np.abs(x))
    tail = np.polyval([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], t) * np.exp(-x * x)
    series = x * np.polyval([-1 / 42, 1 / 10, -1 / 3, 1], x * x) * (2 / np.sqrt(np.pi))
    return np.where(np.abs(x) < 0.2, series, np.sign(x) * (1 - tail))


def gelu_tanh(x: np.ndarray, rounded: Callable[[np.ndarray], np.ndarray] = lambda x: x) -> np.ndarray:
    z = np.clip(x, -8, 8)  # Its cube would overflow f16.
    inner = rounded(z * rounded(np.float32(0.7978845608) * (1 + np.float32(0.044715) * z * z)))
    return 0.5 * x * rounded(1 + rounded(np.tanh(inner)))


def gelu_tanh_f16(x: np.ndarray) -> np.ndarray:
    return gelu_tanh(x, round_f16)


def _add_partials(first: np.ndarray, rest: np.ndarray) -> np.ndarray:
    for index in range(rest.shape[1]):
        first = first + rest[:, index]
    return first


# The counts follow the issue rates: one add or multiply a vector, 2 elements an issue for exp, tanh and
# conversions, and one f32 element in 3 issues for a division or a root, which f16 reaches through conversions.
for _name, _arity, _compute, _bundles in [
    ("add", 2, np.add, 3),
    ("sub", 2, np.subtract, 3),
    ("mul", 2, np.multiply, 3),
    ("min", 2, np.minimum, 3),
    ("max", 2, np.maximum, 3),
    ("neg", 1, np.negative, 3),
    ("abs", 1, np.abs, 3),
    ("relu", 1, lambda x: np.maximum(x, 0), 3),
    ("floor", 1, np.floor, 8),
    ("ceil", 1, np.ceil, 8),
    ("trunc", 1, np.trunc, 8),
    ("round", 1, np.rint, 8),
    ("bit_and", 2, np.bitwise_and, 8),
    ("bit_or", 2, np.bitwise_or, 8),
    ("bit_xor", 2, np.bitwise_xor, 8),
    ("shl", 2, np.left_shift, 8),
    ("shr", 2, np.right_shift, 8),
    ("rem", 2, np.fmod, 32),
    ("div", 2, _divide, 18),
    ("reciprocal", 1, lambda x: 1 / x, 16),
    ("sqrt", 1, np.sqrt, 16),
    ("rsqrt", 1, lambda x: 1 / np.sqrt(x), 16),
    ("exp", 1, np.exp, 4),
    ("tanh", 1, np.tanh, 4),
    ("sigmoid", 1, lambda x: 1 / (1 + np.exp(-x)), 6),
    ("log", 1, np.log, 8),
    ("pow", 2, _power, 24),  # A logarithm, a product, an exponential and the sign's special cases.
    ("erf", 1, _erf, 32),  # A reciprocal, an exponential and a polynomial of degree 5.
    ("sin", 1, np.sin, 32),  # A range reduction and a polynomial, in f32.
    ("cos", 1, np.cos, 32),
    ("gelu_tanh", 1, gelu_tanh, 20),  # The measured f16 kernel issues 19.25.
    ("gelu_erf", 1, lambda x: 0.5 * x * (1 + _erf(x * np.float32(0.5**0.5))), 36),
    ("and", 2, np.logical_and, 4),
    ("or", 2, np.logical_or, 4),
    ("not", 1, np.logical_not, 3),
    ("isnan", 1, np.isnan, 4),
    ("eq", 2, np.equal, 4),
    ("ne", 2, np.not_equal, 4),
    ("lt", 2, np.less, 4),
    ("le", 2, np.less_equal, 4),
    ("gt", 2, np.greater, 4),
    ("ge", 2, np.greater_equal, 4),
    ("select", 3, np.where, 6),
    ("cast", 1, lambda x: x, 8),  # The peer's estimate for f32 to f16: 48 cycles for 12 elements.
    ("add_partials", 2, _add_partials, 3),
]:
    register_function(_name, _arity, _compute, _bundles)
