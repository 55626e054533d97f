"""The hardware's number formats: what becomes of denormals, infinities and NaNs, and which conditions they raise.

Arithmetic is done in the host's f32, which rounds an f16 sum or product correctly. Whatever is not finite, or is too
large, leaves the usual path for a routine here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ipu_device.simulator.tile.native import (
    F16,
    F32,
    I16,
    I32,
    I64,
    Record,
    Value,
    constant,
    patched,
    routine,
    select,
    static,
    vector,
)
from ipu_device.simulator.tile.state import CONTEXT, Condition, Status
from ipu_target.numbers import F16_MAX

STOCHASTIC, NAN_ON_OVERFLOW = 1 << 19, 1 << 20
"""Bits of FP_CTL."""
HALVES, SINGLES = vector(F32, 4), vector(F32, 2)
"""The numbers of a register pair."""
_F16_OVERFLOW = 65520


class Format(NamedTuple):
    """Codes of a format. The NaN of f32 is not published."""

    lane: Any
    sign: int
    infinity: int
    quiet: int
    nan: int

    def is_nan(self, codes: Value) -> Value:
        return codes & self.sign - 1 > self.infinity

    def is_signalling(self, codes: Value) -> Value:
        return self.is_nan(codes) & (codes & self.quiet == 0)


HALF, SINGLE = Format(I16, 0x8000, 0x7C00, 0x200, 0x7ECE), Format(I32, 1 << 31, 0x7F800000, 1 << 22, 0x7FC00000)
F8_LAYOUTS = ((2, 16), (3, 8))
"""The mantissa's bits and the bias, by the bit of FP_NFMT."""


def signal(context: Record, lanes: Value, conditions: Any) -> None:
    """Raises the conditions if any of the lanes is set."""
    raised = select(lanes.any(), constant(I32, 0).like(conditions), 0)
    context["sticky"] |= raised & 7
    context["conditions"] |= raised
    context["trapped"] |= select(raised & context["control"] & 7 != 0, Status.FLOATING_POINT, 0)


def overflows(context: Record, lanes: Value) -> Value:
    """Raises what an overflow of f16 or f8 does, and says whether it gives a NaN."""
    gives_nan = context["control"] & NAN_ON_OVERFLOW != 0
    signal(context, lanes, select(gives_nan, Condition.OVERFLOW | Condition.INVALID, Condition.OVERFLOW))
    return gives_nan


def is_finite(values: Value) -> Value:
    return abs(values) < math.inf


def flushed(values: Value) -> Value:
    """Denormal f32 numbers are zero."""
    codes = values.lanes(I32)
    return select(codes & SINGLE.infinity == 0, codes & SINGLE.sign, codes).view(values.kind)


def singles(pair: Value) -> Value:
    return flushed(pair.lanes(F32))


@routine(SINGLES, CONTEXT, SINGLES, SINGLES, SINGLES, I32)
def _unusual_singles(context: Record, result: Value, x: Value, y: Value, cause: Value) -> Value:
    nan, signalling = result != result, SINGLE.is_signalling(x.lanes(I32)) | SINGLE.is_signalling(y.lanes(I32))
    signal(context, signalling | nan & (x == x) & (y == y), Condition.INVALID)
    signal(context, (abs(result) == math.inf) & is_finite(x) & is_finite(y), cause)
    signal(context, nan, Condition.NAN)
    return select(nan, SINGLE.nan, result.lanes(I32)).view(SINGLES)


def from_singles(context: Record, result: Value, x: Any = 0, y: Any = 0, cause: Any = Condition.OVERFLOW) -> Value:
    """The pair that holds the result of an operation on `x` and `y`. An infinity that it made raises `cause`."""
    unusual = (~is_finite(result)).any()
    return patched(flushed(result), unusual, lambda: _unusual_singles(context, result, x, y, cause)).bits()


def widened(pair: Value) -> Value:
    return pair.lanes(F16).to(F32)


@routine(HALVES, CONTEXT, I64)
def _unusual_halves(context: Record, pair: Value) -> Value:
    signalling = pair.lanes(I16) & (HALF.infinity | HALF.quiet) == HALF.infinity
    signal(context, signalling, Condition.INVALID)
    return select(signalling, math.nan, widened(pair))


def halves(context: Record, pair: Value) -> Value:
    """Four operands of arithmetic, to which an infinity is a signalling NaN."""
    unusual = (pair.lanes(I16) & HALF.infinity == HALF.infinity).any()
    return patched(widened(pair), unusual, lambda: _unusual_halves(context, pair))


def _rotated(x: Value, bits: int) -> Value:
    return x << bits | x >> 64 - bits


@routine(I64, CONTEXT)
def draw(context: Record) -> Value:
    """The first of two outputs of the worker's xoroshiro128aox generator."""
    outputs = []
    for _ in range(2):
        low, high = context["random", 0], context["random", 1]
        mixed, both = low ^ high, low & high
        context["random", 0], context["random", 1] = _rotated(low, 55) ^ mixed ^ mixed << 14, _rotated(mixed, 36)
        outputs.append(mixed ^ (_rotated(both, 1) | _rotated(both, 2)))
    return outputs[0]


def power_of_two(exponents: Value) -> Value:
    return (exponents + 127 << 23).view(vector(F32, exponents.count) if exponents.count else F32)


def scale_of(context: Record) -> Value:
    """The factor that FP_SCL stands for."""
    return power_of_two((context["scale"] << 26).shift_signed(26))


def binades(magnitudes: Value, lowest: Any) -> Value:
    """The exponent of each f32, but no less than `lowest`, that of the smallest normal number of a format."""
    return (magnitudes.lanes(I32) >> 23).at_least(lowest + 127) - 127


def _rounded_at_random(context: Record, values: Value) -> Value:
    magnitudes = abs(values)
    spacing = power_of_two(binades(magnitudes, -14) - 10)
    dither = (draw(context).lanes(I16) >> 3).to(F32) / (1 << 13)
    rounded = ((magnitudes / spacing + dither).intrinsic("floor") * spacing).intrinsic("copysign", values)
    return select(magnitudes < 2 * F16_MAX, rounded, values)


@routine(I64, CONTEXT, HALVES, I32)
def _unusual_to_halves(context: Record, given: Value, stochastic: Value) -> Value:
    values = patched(given, stochastic != 0, lambda: _rounded_at_random(context, given))
    finite = is_finite(values)
    signal(context, (abs(values) == math.inf) | SINGLE.is_signalling(given.lanes(I32)), Condition.INVALID)
    large = finite & (abs(values) >= _F16_OVERFLOW)
    nan = ~finite | large & overflows(context, large)
    signal(context, nan, Condition.NAN)
    return select(nan, HALF.nan, values.at_most(F16_MAX).at_least(-F16_MAX).to(F16).lanes(I16)).bits()


def from_halves(context: Record, values: Value, may_be_stochastic: bool = True) -> Value:
    """The pair that holds four f32 numbers rounded to f16. It never holds an infinity."""
    stochastic = context["control"] & (STOCHASTIC if may_be_stochastic else 0)
    unusual = (~(abs(values) < _F16_OVERFLOW)).any() | (stochastic != 0)
    return patched(values.to(F16).bits(), unusual, lambda: _unusual_to_halves(context, values, stochastic))


def _f8_values() -> np.ndarray:
    codes, tables = np.arange(128), []
    for bits, bias in F8_LAYOUTS:
        exponent, mantissa = codes >> bits, codes % (1 << bits) / (1 << bits)
        magnitudes = np.ldexp(mantissa + (exponent > 0), np.maximum(exponent, 1) - bias)
        tables += [magnitudes, [math.nan], -magnitudes[1:]]
    return np.concatenate(tables)


def f8_table(layout: Value) -> Value:
    """The address of the f64 value of each code."""
    return static("f8 values", _f8_values()) + layout * (8 * 256)
