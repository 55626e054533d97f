"""Sums and transposes in a worker's accumulators. `A[2k]` is working accumulator `k`, and `A[2k + 1]` transit `k`."""

import math

from ipu_device.simulator.tile.native import (
    F32,
    I16,
    I32,
    Record,
    Value,
    join,
    load,
    rarely,
    select,
    store,
    vector,
    when,
)
from ipu_device.simulator.tile.semantics.formats import (
    flushed,
    from_halves,
    from_singles,
    halves,
    is_finite,
    signal,
    singles,
)
from ipu_device.simulator.tile.semantics.step import Step, defines
from ipu_device.simulator.tile.state import Condition


def _working(context: Record, count: int) -> Value:
    return load(context.at("working"), vector(F32, count))


def _add(context: Record, terms: Value) -> None:
    store(context.at("working"), flushed(_working(context, terms.count) + flushed(terms)))


def as_halves(context: Record, sums: Value, may_be_stochastic: bool = True) -> Value:
    """Four accumulators read out. What went wrong inside them is raised only now."""
    with rarely((unusual := ~is_finite(sums)).any()):
        signal(context, unusual, Condition.INVALID)
        signal(context, abs(sums) == math.inf, Condition.OVERFLOW)
    return from_halves(context, sums, may_be_stochastic)


def _numbers(step: Step, bits: str, name: str) -> Value:
    pairs = step.pairs(name) or [step.pair(name)]
    parts = [halves(step.context, pair) if bits == "16" else singles(pair) for pair in pairs]
    return join(parts[0], parts[1]) if len(parts) > 1 else parts[0]


@defines("f(16|32)v[48](abs|sq)?acc")
def _accumulate(step: Step, bits: str, function: str) -> None:
    x = _numbers(step, bits, "src0")
    _add(step.context, abs(x) if function == "abs" else x * x if function else x)


@defines("f32(v2)?mac")
def _multiply_accumulate(step: Step, both: str) -> None:
    products = singles(step.pair("src0")) * singles(step.pair("src1"))
    _add(step.context, products if both else products[[0]])


@defines("f16v([24])cmac")
def _dot_accumulate(step: Step, lanes: str) -> None:
    products = halves(step.context, step.pair("src0")) * halves(step.context, step.pair("src1"))
    _add(step.context, (products[0, 2] + products[1, 3])[range(int(lanes) // 2)])


@defines("f32v2aop")
def _outer_product(step: Step) -> None:
    _add(step.context, singles(step["src0"])[0, 1, 0, 1] * singles(step["src1"])[0, 0, 1, 1])


@defines("f32v2axpy")
def _axpy(step: Step) -> None:
    context = step.context
    step["dst"] = from_singles(context, _working(context, 2))
    scaled = flushed(singles(step["src0"]) * flushed(context["tas"].view(F32)))
    store(context.at("working"), flushed(scaled + singles(step["src1"])))


@defines("f16v4(gacc|mix)")
def _mix(step: Step, name: str) -> None:
    context = step.context
    step["dst"] = as_halves(context, _working(context, 4))
    if name == "mix":
        factors = halves(context, context["tas"].repeated(2).bits())
        x, y = halves(context, step["src0"]), halves(context, step["src1"])
        store(context.at("working"), x * factors[0] + y * factors[1])


@defines("f(16|32)v2gina")
def _get_and_initialise(step: Step, bits: str) -> None:
    context, first = step.context, (step["flags"] & 2) * 4
    place = select(step["flags"] & 1 == 0, context.at("working", first), context.at("transit", first))
    sums = load(place, vector(F32, 8))
    step["dst"] = as_halves(context, sums[0, 1, 0, 1]) if bits == "16" else from_singles(context, sums[0, 1])
    store(place, join(sums, _numbers(step, bits, "src0")[[0, 1] * 4], range(2, 10)))


def _words(context: Record, name: str, first: int, count: int) -> Value:
    return load(context.at(name, first), vector(I32, count))


@defines("f16v4istacc")
def _enter_block(step: Step) -> None:
    context, phase = step.context, step["flags"] & 1
    step["dst"] = _words(context, "transit", 0, 2)
    columns = join(step["src0"].lanes(I16), step["src1"].lanes(I16), [0, 4, 1, 5, 2, 6, 3, 7]).lanes(I32)
    for column in range(4):
        store(context.at("working", phase + 2 * column), columns[column])
    with when(phase == 0):
        store(context.at("transit"), _words(context, "transit", 2, 2))


@defines("f16v4stacc")
def _leave_block(step: Step) -> None:
    context, first = step.context, step["flags"] & 1 == 0
    step["dst"] = select(first, _words(context, "working", 0, 2), _words(context, "transit", 0, 2))
    with when(first):
        store(context.at("transit"), _words(context, "working", 2, 6))
    with when(~first):
        store(context.at("transit"), _words(context, "transit", 2, 4))
