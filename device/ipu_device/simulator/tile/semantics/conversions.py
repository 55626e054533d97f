"""Conversions between the number formats, and random numbers."""

from ipu_device.simulator.tile.native import (
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    Record,
    Value,
    join,
    load,
    patched,
    rarely,
    routine,
    select,
    vector,
)
from ipu_device.simulator.tile.semantics import formats
from ipu_device.simulator.tile.semantics.formats import draw, from_halves, from_singles, halves, signal, singles
from ipu_device.simulator.tile.semantics.step import Step, defines, fail_if
from ipu_device.simulator.tile.state import CONTEXT, Condition, Status
from ipu_target.numbers import F8_NAN

_ROUNDINGS = ("rint", "ceil", "floor", "trunc", "round")


@defines("f16(v2)?tof32")
def _widen(step: Step, both: str) -> None:
    codes = step["src0"].lanes(I16)[[0, 1, 0, 1] if both else [0] * 4]
    with rarely((nan := formats.HALF.is_nan(codes)).any()):
        signal(step.context, formats.HALF.is_signalling(codes), Condition.INVALID)
        signal(step.context, nan, Condition.NAN)
    step["dst"] = formats.widened(codes)[0, 1]


@defines("f32(v[24])?tof16")
def _narrow(step: Step, lanes: str) -> None:
    pairs = step.pairs("src0") if lanes else [step.pair("src0")]
    step["dst"] = from_halves(step.context, join(singles(pairs[0]), singles(pairs[-1])))


@defines("f32from(u?)i32")
def _from_integer(step: Step, unsigned: str) -> None:
    step["dst"] = step["src0"].to(F32, signed=not unsigned)


@defines("f32to(u?)i32")
def _to_integer(step: Step, unsigned: str) -> None:
    whole, lowest = step["src0"].view(F32).intrinsic("rint"), 0 if unsigned else -(1 << 31)
    fits = (whole >= lowest) & (whole < lowest + (1 << 32))
    signal(step.context, ~fits, Condition.INVALID)
    step["dst"] = select(fits, whole, lowest).to(I64, signed=True)


@defines("f32int")
def _round(step: Step) -> None:
    x, mode = singles(step.pair("src0")), step["mode"]
    fail_if(mode >= len(_ROUNDINGS), Status.BAD_OPERAND)
    result = x
    for number, name in enumerate(_ROUNDINGS):
        result = select(mode == number, x.intrinsic(name), result)
    step["dst"] = from_singles(step.context, result, x, x)


@routine(I64, CONTEXT, I64, I64)
def _f8_codes(context: Record, low: Value, high: Value) -> Value:
    values = join(halves(context, low), halves(context, high)) * formats.scale_of(context)
    layout = context["formats"] >> 1 & 1
    bits, bias = (select(layout != 0, second, first) for first, second in zip(*formats.F8_LAYOUTS, strict=True))
    nan = values != values
    magnitudes = select(nan, 0, abs(values))
    exponents = formats.binades(magnitudes, 1 - bias)
    steps = magnitudes * formats.power_of_two(exponents.like(bits) - exponents)
    rounded = patched(
        steps.intrinsic("rint"),
        context["control"] & formats.STOCHASTIC != 0,
        lambda: (steps + draw(context).lanes(I8).to(F32) / 256).intrinsic("floor"),
    )
    # A mantissa that rounds up to the next power of two carries into the exponent by itself.
    codes = rounded.to(I32, signed=True) + (exponents + bias - 1 << bits)
    large, usual = codes >= F8_NAN, codes.at_most(F8_NAN - 1)
    usual = select((values < 0) & (codes != 0), usual | 0x80, usual)

    def unusual() -> Value:
        lost = nan | large & formats.overflows(context, large)
        signal(context, lost, Condition.NAN)
        return select(lost, F8_NAN, usual)

    return patched(usual, (large | nan).any(), unusual).to(I8).bits()


@defines("f16v([28])tof8")
def _to_f8(step: Step, lanes: str) -> None:
    pairs = step.pairs("src0") if lanes == "8" else [step.pair("src0")]
    step["dst"] = _f8_codes(step.context, pairs[0], pairs[-1])


@defines("f8v([24])tof16")
def _from_f8(step: Step, lanes: str) -> None:
    context, codes = step.context, step["src0"].lanes(I8)[[lane % int(lanes) for lane in range(4)]]
    table = formats.f8_table(context["formats"] >> 1 & 1)
    with rarely((nan := codes == F8_NAN).any()):
        signal(context, nan, Condition.INVALID)
    each = [load(table + codes[lane].to(I64) * 8, vector(F64, 1)) for lane in range(4)]
    values = join(join(each[0], each[1]), join(each[2], each[3])).to(F32)
    step["dst"] = from_halves(context, values * formats.scale_of(context), False)


@defines("urand(?:32|64)")
def _random_bits(step: Step) -> None:
    step["dst"] = draw(step.context)


@defines("f(16|32)(?:v[24])?sufromui")
def _symmetric_uniform(step: Step, bits: str) -> None:
    whole = 1 << int(bits)
    values = ((step.pair("src0").lanes(I16 if bits == "16" else I32).to(F64) * 2 + (1 - whole)) / (2 * whole)).to(F32)
    step["dst"] = from_halves(step.context, values, False) if bits == "16" else values


@defines("f16v4rmask")
def _random_mask(step: Step) -> None:
    kept = draw(step.context).lanes(I16).to(I32) < step["src1"] & 0x1FFFF
    step["dst"] = select(kept, step["src0"].lanes(I16), 0)
