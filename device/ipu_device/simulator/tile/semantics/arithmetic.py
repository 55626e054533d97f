"""Elementwise floating point, and the transcendental functions."""

import functools
import math
import operator
from collections.abc import Callable

from ipu_device.simulator.tile.native import (
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    Record,
    Routine,
    Value,
    join,
    load,
    patched,
    rarely,
    select,
    static,
    store,
    vector,
)
from ipu_device.simulator.tile.semantics.formats import (
    HALF,
    SINGLE,
    Format,
    from_halves,
    from_singles,
    halves,
    signal,
    singles,
    widened,
)
from ipu_device.simulator.tile.semantics.step import Step, defines
from ipu_device.simulator.tile.state import CONTEXT, TURN, Condition
from ipu_target.numbers import F16_MAX

_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "absadd": lambda x, y: abs(x) + abs(y)}
_COMPARISONS = {f"cmp{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_SELECTIONS = ("min", "max", "absmax", "clamp")
# Each function in f64, and the turns that it takes in f32 and in f16. The worst case is charged, as the inputs that
# finish early are not published.
_FUNCTIONS: dict[str, tuple[Callable[[Value], Value], int, int]] = {
    "oox": (lambda x: 1 / x, 3, 0),
    "sqrt": (lambda x: x.intrinsic("sqrt"), 5, 0),
    "oorx": (lambda x: 1 / x.intrinsic("sqrt"), 4, 0),
    "exp": (lambda x: x.call("exp"), 3, 2),
    "exp2": (lambda x: x.call("exp2"), 3, 2),
    "ln": (lambda x: x.call("log"), 6, 2),
    "log2": (lambda x: x.call("log2"), 6, 2),
    "tanh": (lambda x: x.call("tanh"), 5, 1),
    "sigm": (lambda x: 1 / (1 + (0 - x).call("exp")), 5, 2),
}
_DIVIDE_TURNS = 3


def _rank(kind: Format, codes: Value) -> Value:
    """Integers in the order of the numbers, with -0 below +0."""
    return select(codes & kind.sign != 0, ~codes, codes | kind.sign)


def _selected(context: Record, name: str, kind: Format, x: Value, y: Value) -> Value:
    if name == "absmax":
        x, y = x & kind.sign - 1, y & kind.sign - 1
    operands = [x, y[[0] * y.count], y[[1] * y.count]] if name == "clamp" else [x, y]
    ranks, nans = [_rank(kind, each) for each in operands], [kind.is_nan(each) for each in operands]
    usual = select(ranks[0] < ranks[1] if name == "min" else ranks[0] > ranks[1], x, operands[1])
    if name == "clamp":
        usual = select(ranks[0] > ranks[2], operands[2], usual)
    any_nan = functools.reduce(operator.or_, nans)

    def with_nans() -> Value:
        signalling = functools.reduce(operator.or_, map(kind.is_signalling, operands))
        lost = any_nan if name == "clamp" else signalling | nans[0] & nans[1]
        signal(context, signalling, Condition.INVALID)
        signal(context, lost, Condition.NAN)
        return select(lost, kind.nan, select(nans[0], y, select(nans[1], x, usual)))

    return patched(usual, any_nan.any(), with_nans).bits()


@functools.cache
def _binary(bits: str, name: str) -> Routine:
    """An operation on two pairs, which all its widths and broadcasts share."""
    kind = HALF if bits == "16" else SINGLE

    def body(context: Record, x: Value, y: Value) -> Value:
        if kind is SINGLE:
            x, y = singles(x), singles(y)
        if name in _SELECTIONS:
            return _selected(context, name, kind, x.lanes(kind.lane), y.lanes(kind.lane))
        if name in _COMPARISONS:
            x, y = (widened(x), widened(y)) if kind is HALF else (x, y)
            with rarely((nan := (x != x) | (y != y)).any()):
                signal(context, nan, Condition.INVALID)
            return _COMPARISONS[name](x, y).to(kind.lane, signed=True).bits()
        if kind is HALF:
            return from_halves(context, _ARITHMETIC[name](halves(context, x), halves(context, y)))
        return from_singles(context, _ARITHMETIC[name](x, y), x, y)

    return Routine(body, I64, (CONTEXT, I64, I64))


@defines(f"f(16|32)(?:v[24])?({'|'.join([*_ARITHMETIC, *_COMPARISONS, *_SELECTIONS])})")
def _elementwise(step: Step, bits: str, name: str) -> None:
    step["dst"] = _binary(bits, name)(step.context, step.pair("src0"), step.pair("src1"))


@defines("f16v[24]maxc")
def _maximum_of_neighbours(step: Step) -> None:
    codes = step.pair("src0").lanes(I16)
    step["dst"] = _binary("16", "max")(step.context, codes[0, 2, 0, 2].bits(), codes[1, 3, 1, 3].bits())


@defines("f16v[24]sum")
def _sum_of_neighbours(step: Step) -> None:
    x = halves(step.context, step.pair("src0"))
    step["dst"] = from_singles(step.context, x[0, 2] + x[1, 3], x[0, 2], x[1, 3])


@defines(r"f(8|16|32)(?:v(\d))?class")
def _classify(step: Step, bits: str, count: str) -> None:
    """Only the codes of NaNs are published, so every number gets the lowest that it could have."""
    kind, lanes = HALF if bits == "16" else SINGLE, range(int(count or 1))
    codes = step["src0"].lanes(I8 if bits == "8" else kind.lane)[lanes]
    nan, signalling = (codes == 0x80,) * 2 if bits == "8" else (kind.is_nan(codes), kind.is_signalling(codes))
    step["dst"] = 3 - nan.to(I8) - signalling.to(I8)


@defines("f32div")
def _divide(step: Step) -> None:
    x, y = singles(step.pair("src0")), singles(step.pair("src1"))
    cause = select(y[0] == 0, Condition.DIVIDE_BY_ZERO, Condition.OVERFLOW)
    step["dst"] = from_singles(step.context, x / y, x, y, cause)
    step.context["clock"] += (_DIVIDE_TURNS - 1) * TURN


@defines(f"f32({'|'.join(_FUNCTIONS)})")
def _single_function(step: Step, name: str) -> None:
    (function, turns, _), x = _FUNCTIONS[name], singles(step.pair("src0"))
    cause = select(x[0] == 0, Condition.DIVIDE_BY_ZERO, Condition.OVERFLOW)
    step["dst"] = from_singles(step.context, function(x[0].to(F64)).to(F32).repeated(2), x, x, cause)
    step.context["clock"] += (turns - 1) * TURN


def _rounded_to_odd(value: Value) -> Value:
    """A finite f32 that rounds to the same f16 as this f64 would."""
    bits, lost = value.at_most(2 * F16_MAX).at_least(-F16_MAX).bits(), (1 << 29) - 1
    return (bits & ~lost | (bits & lost != 0).to(I64) << 29).view(F64).to(F32)


def _remembered(name: str, code: Value, x: Value) -> Value:
    """There are few f16 numbers, so each result is worked out once. It is stored inverted, so that 0 means unknown."""
    place = static(f"{name} of f16", 4 << 16) + code.to(I64) * 4
    with rarely(load(place, I32) == 0):
        store(place, ~_rounded_to_odd(_FUNCTIONS[name][0](x.to(F64))).bits())
    return (~load(place, I32)).view(vector(F32, 1))


@defines(f"f16v2({'|'.join(_FUNCTIONS)})")
def _half_function(step: Step, name: str) -> None:
    context, pair = step.context, step.pair("src0")
    x = halves(context, pair)
    if name in ("ln", "log2"):
        signal(context, x == 0, Condition.DIVIDE_BY_ZERO)
        signal(context, x < 0, Condition.INVALID)
    low, high = (_remembered(name, pair.lanes(I16)[lane], x[lane]) for lane in range(2))
    step["dst"] = from_halves(context, select(x == x, join(low, high, [0, 1, 0, 1]), math.nan), False)
    context["clock"] += (_FUNCTIONS[name][2] - 1) * TURN
