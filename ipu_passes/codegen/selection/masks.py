"""The patterns for ops that take conditions, or values of any type.

A condition stays in the form in which it was made until an op needs another: all ones or zeros in each lane of an
`a` register beside floats, and 0 or 1 in an `m` register beside integers and in memory.
"""

from xdsl.dialects import arith, vector
from xdsl.ir import Operation

from ipu_dialects import tile
from ipu_dialects.tile.instructions import ZERO, Register
from ipu_dialects.tile.outline import lanes_of, require
from ipu_passes.codegen.selection import floats, integers
from ipu_passes.codegen.selection.selector import BITS, Lanes, Selector, pattern, word_count

_BYTE_MASKS = [(1 << 8 * count) - 1 >> half & 0xFFFFFFFF for count in range(9) for half in (0, 32)]
"""Nine masks of 8 bytes, in which the first 0 to 8 bytes are set."""
_QUIET_NANS = {"f16": 0x7E007E00, "f32": 0x7FC00000}
_LOGIC = {arith.AndIOp: "and", arith.OrIOp: "or", arith.XOrIOp: "xor"}
_FOLDS = {"add": "add", "mul": "mul", "maxnumf": "max", "minnumf": "min", "maxsi": "max", "minsi": "min"}


def as_integers(s: Selector, x: Lanes) -> Lanes:
    if x.kind == "i32":
        return x
    if x.scalar:
        return Lanes("i32", x.count, scalar=as_integers(s, x.scalar))
    if x.kind == "below":
        return Lanes("i32", x.count, [s.alu("cmpslt", lane, x.words[0]) for lane in range(x.count)])
    words, per_word = [s.make("m", "atom", s.a(x, index)) for index in range(x.word_count)], 32 // BITS[x.kind]
    shifted = [(words[lane // per_word], lane % per_word * BITS[x.kind]) for lane in range(x.count)]
    return Lanes("i32", x.count, [s.alu("and", s.alu("shr", word, by) if by else word, 1) for word, by in shifted])


def _words_of(registers: list[Register]) -> list[Register]:
    return [register.part(index) for register in registers for index in range(register.width)]


def _lanes_below(s: Selector, x: Lanes, kind: str) -> Lanes:
    table, words = s.m(f"pool+{4 * s.pooled(_BYTE_MASKS)}"), word_count(kind, x.count)
    size = integers.combine(s, "mul", x.words[0], BITS[kind] // 8)
    counts = [s.alu("min", s.alu("max", integers.combine(s, "sub", size, 4 * at), 0), 8) for at in range(0, words, 2)]
    return Lanes(kind, x.count, _words_of([s.make("a", "ld64", table, ZERO, n, width=2) for n in counts])[:words])


def as_mask(s: Selector, x: Lanes, bits: int) -> Lanes:
    kind = f"mask{bits}"
    if x.scalar:
        return Lanes(kind, x.count, scalar=as_mask(s, x.scalar, 32))
    if x.kind == "below":
        return _lanes_below(s, x, kind)
    if x.kind == kind or (x.count == 1 and x.kind != "i32"):
        return Lanes(kind, x.count, x.words)
    if (x.kind, bits) == ("mask16", 32):
        result = s.new_lanes(kind, x.count)
        for lane, into in enumerate(result.words):
            s.emit("sort4x16hi" if lane % 2 else "sort4x16lo", into, s.a(x, lane // 2), s.a(x, lane // 2))
        return result
    if (x.kind, bits) == ("mask32", 16):
        return Lanes(kind, x.count, floats.pack_floats(s, [Lanes("f16", 1, [word]) for word in x.words]).words)
    words = [s.alu("sub", 0, word) for word in as_integers(s, x).words]
    while len(words) > word_count(kind, x.count):
        halves = "sort4x16lo" if len(words) == x.count and bits == 16 else "sort8x8lo"
        words = [s.alu(halves, low, high) for low, high in zip(words[::2], words[1::2], strict=True)]
    return Lanes(kind, x.count, _words_of([s.to_a(words[first : first + 2]) for first in range(0, len(words), 2)]))


def _bitwise(s: Selector, mnemonic: str, like: Lanes, *values: Lanes) -> Lanes:
    result = s.new_lanes(like.kind, like.count)
    for first, width, into in s.pieces(result):
        s.emit(mnemonic + ("64" if width == 2 else ""), into, *(s.a(value, first, width) for value in values))
    return result


@pattern(tile.CompareOp)
def _compare(s: Selector, op: tile.CompareOp) -> Lanes:
    x, y = s.values[op.left], s.values[op.right]
    if x.kind == "i32":
        return integers.compare_integers(s, op.predicate.data, x, y)
    return floats.binary(s, f"cmp{op.predicate.data}", x, y, f"mask{BITS[x.kind]}")


@pattern(tile.LanesBelowOp)
def _below(s: Selector, op: tile.LanesBelowOp) -> Lanes:
    count, lanes = s.values[op.count], lanes_of(op.result.type)[1]
    return Lanes("below", lanes, count.words) if lanes > 1 else Lanes("i32", 1, [s.alu("cmpslt", 0, count.words[0])])


@pattern(*_LOGIC)
def _logic(s: Selector, op: Operation) -> Lanes:
    mnemonic, (x, y) = _LOGIC[type(op)], (s.values[operand] for operand in op.operands)
    if x.kind in BITS and mnemonic == "xor" and y.kind == "i32" and all(y.lane(i) == 1 for i in range(y.count)):
        return _bitwise(s, "not", x, x)
    if mnemonic != "xor" and (masks := [BITS[value.kind] for value in (x, y) if value.kind in BITS]):
        x, y = as_mask(s, x, masks[0]), as_mask(s, y, masks[0])
        return _bitwise(s, mnemonic, x, x, y)
    return integers.by_lane(s, mnemonic, as_integers(s, x), as_integers(s, y))


def _select_integers(s: Selector, condition: Lanes, chosen: Lanes, other: Lanes) -> Lanes:
    result = Lanes("i32", condition.count, [s.own(other.lane(lane)) for lane in range(condition.count)])
    for lane, into in enumerate(result.words):
        s.emit("movz", into, s.m(condition.lane(lane)), s.m(chosen.lane(lane)))
    return result


@pattern(tile.SelectOp)
def _select(s: Selector, op: tile.SelectOp) -> Lanes:
    condition, chosen, other = values = [s.values[operand] for operand in op.operands]
    if lanes_of(op.result.type)[0] in ("i32", "i1"):
        return _select_integers(s, *(as_integers(s, value) for value in values))
    mask = as_mask(s, condition, BITS[chosen.kind])
    if other.bits == 0:
        return _bitwise(s, "and", chosen, chosen, mask)
    if chosen.bits == 0:
        return _bitwise(s, "andc", other, other, mask)
    if chosen.bits is not None and chosen.bits == _QUIET_NANS.get(chosen.kind):  # All ones are a quiet NaN too.
        return _bitwise(s, "or", other, other, mask)
    return _bitwise(s, "or", other, _bitwise(s, "and", chosen, chosen, mask), _bitwise(s, "andc", other, other, mask))


@pattern(tile.ConvertOp)
def _convert(s: Selector, op: tile.ConvertOp) -> Lanes:
    x = s.values[op.input]
    if lanes_of(op.input.type)[0] == "i1":
        return as_integers(s, x)
    return floats.convert_number(s, x, lanes_of(op.result.type)[0])


@pattern(tile.PackOp)
def _pack(s: Selector, op: tile.PackOp) -> Lanes:
    elements = [s.values[operand] for operand in op.elements]
    if elements[0].kind in ("f16", "f32"):
        return floats.pack_floats(s, elements)
    return Lanes("i32", len(elements), [as_integers(s, element).words[0] for element in elements])


@pattern(vector.ExtractOp)
def _extract(s: Selector, op: vector.ExtractOp) -> Lanes:
    x, position = s.values[op.vector], op.static_position.get_values()
    require(len(position) == 1 and 0 <= position[0] < x.count, "expected one constant lane of the vector")
    if x.scalar:
        return x.scalar
    if x.kind.startswith("f"):
        return floats.extract_float(s, x, position[0])
    return Lanes("i32", 1, [as_integers(s, x).words[position[0]]])


@pattern(vector.ReductionOp)
def _reduction(s: Selector, op: vector.ReductionOp) -> Lanes:
    x, kind = s.values[op.vector], op.kind.data.value
    plain = op.acc is None and kind in _FOLDS and x.kind in ("f16", "f32", "i32")
    require(plain, f"expected numbers, no accumulator, and a kind among {', '.join(_FOLDS)}")
    return (integers.fold_integers if x.kind == "i32" else floats.fold_floats)(s, x, _FOLDS[kind])


@pattern(tile.CheckOp)
def _check(s: Selector, op: tile.CheckOp) -> None:
    s.emit("check", *(s.m(as_integers(s, s.values[operand]).words[0]) for operand in op.operands))
