"""The matrix unit: loading its weights, and one phase of its pipeline.

It has two sets of eight units, and a set is one vector here. The rounding inside a dot product is not published, so
the sum is formed in f64 and rounded once.
"""

import math
from collections.abc import Callable

from ipu_device.simulator.tile.native import (
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    Record,
    Value,
    constant,
    join,
    load,
    rarely,
    repeat,
    routine,
    select,
    store,
    vector,
    when,
)
from ipu_device.simulator.tile.semantics import formats
from ipu_device.simulator.tile.semantics.access import checked
from ipu_device.simulator.tile.semantics.accumulators import as_halves
from ipu_device.simulator.tile.semantics.formats import flushed, from_singles, halves, singles
from ipu_device.simulator.tile.semantics.step import Step, defines, fail_if, run_of
from ipu_device.simulator.tile.state import TILE, Status
from ipu_target.isa.amp import ENGINES
from ipu_target.isa.registers import SUPERVISOR_CSRS
from ipu_target.topology import WORKERS

_UNITS, _SET = 16, 8
STALE, _AS_F16, _AS_F8 = range(3)
"""What the widened weights were read as. Each f8 format has a number."""


def change_weights(step: Step) -> None:
    """Workers have already run to their exits, so weights that changed under them would go unseen."""
    for worker in range(WORKERS):
        fail_if(step.tile.part("contexts", worker)["used_weights"] > step.context["clock"], Status.WEIGHTS_IN_USE)
    step.tile["widened_as"] = STALE


@defines("ld(64|128)putcs")
def _load_weights(step: Step, bits: str) -> None:
    tile, count, first, pointer = step.tile, int(bits) // 64, step["index"], ("csr", SUPERVISOR_CSRS["CCCSLOAD"])
    fail_if((first >= 4 * _UNITS) | (first & count - 1 != 0), Status.BAD_OPERAND)
    place = checked(step, tile[pointer] & 0xFFFFF, 8 * count)
    change_weights(step)
    for offset in range(count):
        tile["weights", (first + offset & 3) * _UNITS + (first >> 2)] = load(place + 8 * offset, I64)
    tile[pointer] += 8 * count


@routine(I32, TILE, I32)
def _widen_weights(tile: Record, kind: Value) -> None:
    tile["widened_as"] = kind
    with when(kind == _AS_F16), repeat(4) as phase:
        weights = load(tile.at("weights", phase * _UNITS), vector(I16, 4 * _UNITS))
        for lane in range(4):
            values = weights[range(lane, 4 * _UNITS, 4)].lanes(F16).to(F32)
            values = select(formats.is_finite(values), values, math.nan)
            store(tile.at("widened", (phase * 8 + lane) * _UNITS), values.to(F64))
    with when(kind != _AS_F16), repeat(4 * _UNITS) as index:
        table, codes = formats.f8_table(kind - _AS_F8), tile["weights", index].lanes(I8)
        for lane in range(8):
            place = ((index >> 4) * 8 + lane) * _UNITS + (index & 15)
            tile["widened", place] = load(table + codes[lane].to(I64) * 8, F64)


def _phase_and_engines(step: Step, f32: bool) -> tuple[Value, Value]:
    step.context["used_weights"] = step.context["clock"]
    entry = run_of(step.tile)["amp_flags", step["flags"] + 64 * f32].to(I32)
    return entry & 7, entry >> 3


def _advance(
    context: Record, unit: int, phase: Value, engines: Value, add: Callable[[Value], Value], y: Value
) -> Value:
    """One phase of the set that starts at `unit`. Returns the pair that leaves it as `y` enters."""
    places = context.at("working", unit), context.at("transit", unit)
    working, transit = (load(place, vector(F32, _SET)) for place in places)
    leaving, sums = select(phase == 0, working, transit), add(select(phase == 0, transit, working))
    entering = y[[0, 1] * 4]
    store(places[0], sums)
    store(places[1], shifted := join(leaving, entering, range(2, _SET + 2)))
    with rarely(engines < ENGINES):
        engine = constant(vector(I32, _SET), [index // 2 + 1 for index in range(_SET)])
        store(places[0], select(engine <= engines, sums, working))
        store(places[1], select(engine < engines, shifted, select(engine == engines, entering, transit)))
    return leaving[0, 1]


def _dot_products(tile: Record, phase: Value, unit: int, x: list[Value]) -> Value:
    total = constant(vector(F64, _SET), 0)
    for lane, factor in enumerate(x):
        weights = load(tile.at("widened", (phase * 8 + lane) * _UNITS + unit), total.kind)
        total = weights.intrinsic("fmuladd", total.like(factor), total) if lane else weights * factor
    return total.to(F32)


@defines("f(16v4|8v8)(hihov4|hiho|siso)amp")
def _short_products(step: Step, operands: str, sums: str) -> None:
    tile, context, (phase, engines) = step.tile, step.context, _phase_and_engines(step, f32=False)
    if operands == "8v8":
        table, codes = formats.f8_table(context["formats"] >> 1 & 1), step["src0"].lanes(I8)
        x = [load(table + codes[lane].to(I64) * 8, F64) for lane in range(8)]
        kind, scale = (context["formats"] & 1) + _AS_F8, formats.scale_of(context)
    else:
        wide = halves(context, step["src0"]).to(F64)
        x, kind, scale = [wide[lane] for lane in range(4)], _AS_F16, 1
    with rarely(tile["widened_as"] != kind):
        _widen_weights(tile, kind)
    y = singles(step["src1"]) if sums == "siso" else halves(context, step.pair("src1"))
    results = []
    for half in range(2 if sums == "hihov4" else 1):
        terms = _dot_products(tile, phase, half * _SET, x) * scale  # These are too coarse to leave a denormal sum.
        results.append(_advance(context, half * _SET, phase, engines, terms.__add__, y[2 * half, 2 * half + 1]))
    if sums == "siso":
        step["dst"] = from_singles(context, results[0])
    else:
        step["dst"] = as_halves(context, join(results[0], results[-1]), may_be_stochastic=False)


@defines("f32siso(v2)?amp")
def _single_products(step: Step, both: str) -> None:
    """The second set works one instruction behind the first, on the operand that TAS keeps."""
    context, (first_phase, engines) = step.context, _phase_and_engines(step, f32=True)
    results, y = [], singles(step["src1"])
    for half, x in enumerate([step["src0"], context["tas"]] if both else [step["src0"]]):
        phase = first_phase - half & 7
        pairs = load(step.tile.at("weights", (phase >> 1) * _UNITS + half * _SET), vector(F32, 2 * _SET))
        weights = select(phase & 1 == 0, pairs[range(0, 2 * _SET, 2)], pairs[range(1, 2 * _SET, 2)])
        terms = flushed(flushed(weights) * flushed(x.view(F32)))
        transit = load(place := context.at("transit", half * _SET), terms.kind)
        results.append(_advance(context, half * _SET, phase, engines, lambda old, new=terms: flushed(old + new), y))
        with when(phase & 1 != 0):  # The transit accumulators move only in even phases.
            store(place, transit)
    if both:
        context["tas"] = step["src0"]
    step["dst"] = from_singles(context, select(first_phase & 1 == 0, results[0], results[-1] if both else 0))
