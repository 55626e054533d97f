"""The patterns for floating-point ops, and for the ops that build and take apart vectors."""

import numpy as np
from xdsl.dialects import arith, math, vector
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from ipu_dialects import tile
from ipu_dialects.tile.instructions import A_ZERO, A_ZEROS
from ipu_dialects.tile.outline import lanes_of, require
from ipu_passes.codegen.selection.selector import BITS, Lanes, Selector, pattern
from ipu_target.isa.registers import UPPER_CSRS
from ipu_target.numbers import encode

PREFIXES = {("f16", 1): "f16v2", ("f16", 2): "f16v4", ("f32", 1): "f32", ("f32", 2): "f32v2"}
"""By element type and words."""
_BROADCASTS = {"f16": ":BL", "f32": ":B"}
TURNED = {"add": "add", "mul": "mul", "cmpeq": "cmpeq", "cmpne": "cmpne", "cmplt": "cmpgt", "cmpgt": "cmplt"}
TURNED |= {"cmple": "cmpge", "cmpge": "cmple"}
"""The instructions that can broadcast their first source, but for `sub`, and what does the same on swapped sources."""
_BINARY = {
    arith.AddfOp: "add",
    arith.SubfOp: "sub",
    arith.MulfOp: "mul",
    arith.MaxnumfOp: "max",
    arith.MinnumfOp: "min",
}
_IN_BOTH = {math.ExpOp: "exp", math.Exp2Op: "exp2", math.LogOp: "ln", math.Log2Op: "log2", math.TanhOp: "tanh"}
_IN_BOTH |= {tile.SigmoidOp: "sigm"}
_IN_F32 = {math.SqrtOp: "f32sqrt", math.RsqrtOp: "f32oorx", arith.DivfOp: "f32div"}
_ROUNDINGS = {math.RoundEvenOp: 0, math.CeilOp: 1, math.FloorOp: 2, math.TruncOp: 3}
_FORMAT_143 = 2


def _floats(s: Selector, op: Operation, *allowed: str) -> list[Lanes]:
    values = [s.values[operand] for operand in op.operands]
    require(values[0].kind in allowed, f"the tile has this only for {' and '.join(allowed)}")
    return values


def binary(s: Selector, name: str, x: Lanes, y: Lanes, kind: str = "") -> Lanes:
    if y.scalar and name in TURNED:
        name, x, y = TURNED[name], y, x
    result = s.new_lanes(kind or x.kind, x.count)
    for first, width, into in s.pieces(result):
        if x.scalar and width == 2 and x.bits != 0 and (name in TURNED or name == "sub"):
            left = s.a(x.scalar).marked(_BROADCASTS[x.kind])
        else:
            left = s.a(x, first, width)
        s.emit(PREFIXES[x.kind, width] + name, into, left, s.a(y, first, width))
    return result


def _by_word(s: Selector, mnemonic: str, values: list[Lanes], *flags: int) -> Lanes:
    result = s.new_lanes(values[0].kind, values[0].count)
    for index, into in enumerate(result.words):
        s.emit(mnemonic, into, *(s.a(value, index) for value in values), *flags)
    return result


@pattern(*_BINARY)
def _arithmetic(s: Selector, op: Operation) -> Lanes:
    x, y = _floats(s, op, "f16", "f32")
    return binary(s, _BINARY[type(op)], x, y)


@pattern(*_IN_BOTH)
def _transcendental(s: Selector, op: Operation) -> Lanes:
    values = _floats(s, op, "f16", "f32")
    return _by_word(s, PREFIXES[values[0].kind, 1] + _IN_BOTH[type(op)], values)


@pattern(*_IN_F32)
def _root_or_quotient(s: Selector, op: Operation) -> Lanes:
    return _by_word(s, _IN_F32[type(op)], _floats(s, op, "f32"))


@pattern(*_ROUNDINGS)
def _rounding(s: Selector, op: Operation) -> Lanes:
    return _by_word(s, "f32int", _floats(s, op, "f32"), _ROUNDINGS[type(op)])


@pattern(math.AbsFOp)
def _magnitude(s: Selector, op: Operation) -> Lanes:
    (x,) = _floats(s, op, "f16", "f32")
    return binary(s, "absadd", x, Lanes(x.kind, x.count, scalar=Lanes(x.kind, 1, [0])))


@pattern(tile.ClampOp)
def _clamp(s: Selector, op: tile.ClampOp) -> Lanes:
    x, limits = s.values[op.input], s.values[op.limits]
    result = s.new_lanes(x.kind, x.count)
    for first, width, into in s.pieces(result):
        s.emit(PREFIXES[x.kind, width] + "clamp", into, s.a(x, first, width), s.a(limits, 0, limits.word_count))
    return result


def _change_width(s: Selector, x: Lanes, result: Lanes) -> None:
    """Between f16 and f32, and between f8 and f16."""
    single = x.count == 1
    if (x.kind, result.kind) in (("f16", "f32"), ("f8", "f16")):
        mnemonic = "f8v4tof16" if x.kind == "f8" else "f16tof32" if single else "f16v2tof32"
        for first, _, into in s.pieces(result):
            s.emit(mnemonic, into, s.a(x, first // 2))
    elif x.kind == "f32":
        for index, into in enumerate(result.words):
            s.emit("f32tof16" if single else "f32v2tof16", into, s.a(x, 2 * index, 1 if single else 2))
    elif x.count == 8:
        s.emit("f16v8tof8", result.words[0].part(0, 2), s.a(x, 0, 4))
    else:
        pairs = [s.make("a", "f16v2tof8", s.a(x, index)) for index in range(x.word_count)]
        s.emit("sort4x16lo", result.words[0], pairs[0], pairs[-1])


def convert_number(s: Selector, x: Lanes, wanted: str) -> Lanes:
    if wanted == "i32":
        whole = [s.make("a", "f32toi32", s.a(x, lane)) for lane in range(x.count)]
        return Lanes("i32", x.count, [s.make("m", "atom", word) for word in whole])
    result = s.new_lanes(wanted, x.count)
    if x.kind == "i32":
        for lane, into in enumerate(result.words):
            s.emit("f32fromi32", into, s.to_a([x.lane(lane)]))
    else:
        _change_width(s, x, result)
    return result


@pattern(tile.ScaleOp)
def _scale(s: Selector, op: tile.ScaleOp) -> None:
    format_, power = s.make("a", "setzi", _FORMAT_143), s.to_a(s.values[op.power].words)
    s.emit("uput", UPPER_CSRS["FP_NFMT"], format_)
    s.emit("uput", UPPER_CSRS["FP_SCL"], power)


@pattern(tile.AccumulateOp)
def _accumulate(s: Selector, op: tile.AccumulateOp) -> None:
    x = s.values[op.input]
    s.emit(f"f16v{x.count}{'sqacc' if op.squares else 'acc'}", s.a(x, 0, x.word_count))


@pattern(tile.DrainOp)
def _drain(s: Selector, op: tile.DrainOp) -> Lanes:
    result = s.new_lanes(*lanes_of(op.result.type))
    if result.kind == "f16":
        for into in result.words:
            s.emit("f16v2gina", into, A_ZERO, 0)
    else:
        for *_, into in s.pieces(result):
            s.emit("f32v2gina", into, A_ZEROS, 0)
    return result


@pattern(arith.ConstantOp)
def _constant(s: Selector, op: arith.ConstantOp) -> Lanes:
    if not isinstance(number := op.value, FloatAttr | IntegerAttr):
        raise VerifyException("expected a scalar, which vector.broadcast can spread")
    dtype, value = lanes_of(op.result.type)[0], number.value.data
    if dtype in ("i32", "i1"):
        return Lanes("i32", 1, [int(value) & 1 if dtype == "i1" else value])
    with np.errstate(all="ignore"):
        stored = np.full(4, value, np.float16) if dtype == "f16" else encode(np.full(4, value, np.float32), dtype)
    return Lanes(dtype, 1, [int(stored.view("<u4")[0])])


@pattern(vector.BroadcastOp)
def _broadcast(s: Selector, op: vector.BroadcastOp) -> Lanes:
    scalar = s.values[op.source]
    require(scalar.count == 1, "only a scalar can be broadcast")
    return Lanes(scalar.kind, lanes_of(op.vector.type)[1], scalar=scalar)


def pack_floats(s: Selector, elements: list[Lanes]) -> Lanes:
    kind = elements[0].kind
    if kind == "f32":
        return Lanes(kind, len(elements), [element.words[0] for element in elements])
    pairs = list(zip(elements[::2], elements[1::2], strict=True))
    if all(element.bits is not None for element in elements):
        return Lanes(kind, len(elements), [low.words[0] & 0xFFFF | high.words[0] & 0xFFFF0000 for low, high in pairs])
    result = s.new_lanes(kind, len(elements))
    for into, (low, high) in zip(result.words, pairs, strict=True):
        s.emit("sort4x16lo", into, s.a(low), s.a(high))
    return result


def extract_float(s: Selector, x: Lanes, lane: int) -> Lanes:
    require(x.kind != "f8", "a lane of f8 cannot be taken alone")
    if x.kind == "f32":
        return Lanes(x.kind, 1, [x.words[lane]])
    word = s.a(x, lane // 2)
    return Lanes(x.kind, 1, [s.make("a", "sort4x16hi" if lane % 2 else "sort4x16lo", word, word)])


def fold_floats(s: Selector, x: Lanes, name: str) -> Lanes:
    """Folds pair after pair into the first, and then that in halves."""
    words = [x.scalar.words[0]] * x.word_count if x.scalar else list(x.words)
    while len(words) > 1:
        width = 2 if len(words) > 2 else 1
        first, second = (Lanes(x.kind, width * 32 // BITS[x.kind], words[at : at + width]) for at in (0, width))
        words[: 2 * width] = binary(s, name, first, second).words
    last = Lanes(x.kind, 1, words)
    if x.kind == "f32":
        return last
    return binary(s, name, last, Lanes(x.kind, 1, [s.make("a", "roll16", s.a(last), s.a(last))]))
