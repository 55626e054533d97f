"""Integers of every width, in the i32 of a tile.

Narrow ones hold their value and wrap as they would. A ui32 holds its bits. Those of 64 bits must fit in 32.
"""

import numpy as np

from ipu_dialects.graph.builder import Graph, Tensor

WORD = 32
LOWEST = -(2**31)
NARROW = {"i8": 8, "i16": 16, "ui8": 8, "ui16": 16}
UNSIGNED = ("ui32", "ui64")
"""The types whose largest values look negative."""


def wrapped(g: Graph, x: Tensor, element: str) -> Tensor:
    """The result of arithmetic, as its element type would hold it."""
    if (bits := NARROW.get(element)) is None:
        return x
    return g.bit_and(x, (1 << bits) - 1) if element[0] == "u" else g.shr(g.shl(x, WORD - bits), WORD - bits)


def unsigned_order(g: Graph, x: Tensor) -> Tensor:
    """Signed numbers in the order that the unsigned ones have. It is its own inverse."""
    return g.bit_xor(x, LOWEST)


def shift_in_zeros(g: Graph, x: Tensor, count: Tensor | int, bits: int = WORD) -> Tensor:
    return g.bit_and(g.shr(x, count), g.shl(g.constant(2), bits - 1 - count) - 1)


def unsigned_quotient(g: Graph, a: Tensor, b: Tensor) -> Tensor:
    """Half of `a` is a signed number too. Twice its quotient is at most one short."""
    estimate = g.select(b < 0, 0, shift_in_zeros(g, a, 1) / b * 2)
    return estimate + g.cast(unsigned_order(g, a - estimate * b) >= unsigned_order(g, b), "i32")


def unsigned_as_float(g: Graph, x: Tensor) -> Tensor:
    return g.cast(shift_in_zeros(g, x, 16), "f32") * 65536 + g.cast(g.bit_and(x, 0xFFFF), "f32")


def float_of_bits(g: Graph, x: Tensor) -> Tensor:
    """The f32 that has these bits, which is how `jax.random` makes its floats."""
    exponent, fraction = g.bit_and(g.shr(x, 23), 0xFF), g.bit_and(x, (1 << 23) - 1)
    scales = g.constant(np.append(2.0 ** np.maximum(np.arange(255) - 127, -126), np.inf), "f32")
    size = g.cast(g.select(exponent > 0, fraction + (1 << 23), fraction), "f32") * 2.0**-23 * g.gather(scales, exponent)
    return g.select(g.compare("eq", exponent, 0xFF) & (fraction > 0), np.nan, g.select(x < 0, -size, size))


def integer_power(g: Graph, base: Tensor, exponent: Tensor) -> Tensor:
    """By squaring. Past six bits of exponent, only the powers of 0, 1 and -1 do not overflow."""
    result, square = g.constant(np.int32(1)), base
    for bit in range(6):
        result = g.select(g.bit_and(exponent, 1 << bit) > 0, result * square, result)
        square = square * square
    vanishes = ((exponent < 0) & g.compare("ne", g.abs(base), 1)) | ((exponent > 0) & g.compare("eq", base, 0))
    return g.select(vanishes, 0, result)
