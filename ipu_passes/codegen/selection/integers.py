"""The patterns for integer ops, which run a lane at a time on the main pipeline."""

import functools

from xdsl.dialects import arith, math
from xdsl.ir import Operation

from ipu_dialects import tile
from ipu_dialects.tile.instructions import FRAME
from ipu_dialects.tile.outline import lanes_of
from ipu_dialects.tile.sizes import Size
from ipu_passes.codegen.selection.selector import FrameWord, Lanes, Scalar, Selector, pattern
from ipu_target.isa.registers import WORKER_CSRS

_BINARY = {arith.AddiOp: "add", arith.SubiOp: "sub", arith.MuliOp: "mul", arith.MaxSIOp: "max", arith.MinSIOp: "min"}
_BINARY |= {arith.ShLIOp: "shl", arith.ShRSIOp: "shrs", arith.ShRUIOp: "shr"}
_WORKER_BITS = 7


def combine(s: Selector, mnemonic: str, x: Scalar, y: Scalar) -> Scalar:
    """Folds what the compiler can work out, a constant added to a size included."""
    if mnemonic == "sub" and type(y) is int and y > -(1 << 31):
        mnemonic, y = "add", -y
    if mnemonic in ("add", "mul") and type(x) is int:
        x, y = y, x
    if (mnemonic, type(y)) == ("add", int):
        assert isinstance(y, int)
        if y == 0 or isinstance(x, Size):
            return x.plus(y) if isinstance(x, Size) else x
        if type(x) is int and abs(x + y) < 1 << 31:
            return x + y
    if mnemonic == "mul" and type(y) is int and y in (0, 1):
        return x if y else 0
    return s.alu(mnemonic, x, y)


def by_lane(s: Selector, mnemonic: str, x: Lanes, y: Lanes) -> Lanes:
    return Lanes("i32", x.count, [combine(s, mnemonic, x.lane(lane), y.lane(lane)) for lane in range(x.count)])


@pattern(*_BINARY)
def _arithmetic(s: Selector, op: Operation) -> Lanes:
    x, y = (s.values[operand] for operand in op.operands)
    result = by_lane(s, _BINARY[type(op)], x, y)
    if isinstance(op, arith.MinSIOp):
        result.at_most = next((each for each in (y.lane(0), x.lane(0)) if isinstance(each, Size | int)), None)
    return result


@pattern(math.AbsIOp)
def _magnitude(s: Selector, op: math.AbsIOp) -> Lanes:
    x = s.values[op.operand]
    return Lanes("i32", x.count, [s.make("m", "abs", s.m(x.lane(lane))) for lane in range(x.count)])


def compare_integers(s: Selector, predicate: str, x: Lanes, y: Lanes) -> Lanes:
    if predicate in ("gt", "le"):
        x, y = y, x
    mnemonic = {"eq": "cmpeq", "ne": "cmpne", "ult": "cmpult"}.get(predicate, "cmpslt")
    result = by_lane(s, mnemonic, x, y)
    if predicate in ("le", "ge"):
        result.words = [s.alu("cmpeq", word, 0) for word in result.words]
    return result


def fold_integers(s: Selector, x: Lanes, name: str) -> Lanes:
    return Lanes("i32", 1, [functools.reduce(functools.partial(combine, s, name), map(x.lane, range(x.count)))])


@pattern(tile.ArgumentOp)
def _argument(s: Selector, op: tile.ArgumentOp) -> Lanes:
    return Lanes("i32", 1, [FrameWord(1 + op.index.value.data)])


@pattern(tile.SizeOp)
def _size(s: Selector, op: tile.SizeOp) -> Lanes:
    return Lanes(lanes_of(op.result.type)[0], 1, [op.size.data])


@pattern(tile.TableOp)
def _table(s: Selector, op: tile.TableOp) -> Lanes:
    words = [int(word) & 0xFFFFFFFF for word in op.words.get_values()]
    return Lanes("i32", 1, [f"pool+{4 * s.pooled([*words, 0])}"])


@pattern(tile.FrameOp)
def _frame(s: Selector, op: tile.FrameOp) -> Lanes:
    return Lanes("i32", 1, [FRAME])


@pattern(tile.WorkerOp)
def _worker(s: Selector, op: tile.WorkerOp) -> Lanes:
    if "worker" not in s.scope.addresses:
        s.scope.addresses["worker"] = s.alu("and", s.make("m", "get", WORKER_CSRS["WSR"]), _WORKER_BITS)
    return Lanes("i32", 1, [s.scope.addresses["worker"]])
