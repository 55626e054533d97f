"""The patterns for loads and stores. An address that moves with a loop becomes a pointer that the loop advances."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, SSAValue

from ipu_dialects import tile
from ipu_dialects.tile.instructions import ZERO, Register
from ipu_dialects.tile.outline import lanes_of
from ipu_dialects.tile.sizes import Size
from ipu_passes.codegen.selection.integers import combine
from ipu_passes.codegen.selection.masks import as_integers
from ipu_passes.codegen.selection.selector import Lanes, Scalar, Scope, Selector, pattern

Term = tuple[SSAValue, SSAValue]
_MAX_OFFSET = 4095


@contextmanager
def inside(s: Selector, scope: Scope) -> Iterator[None]:
    """Emits into a scope around the present one, which puts the code just before the loop that is still open."""
    present, s.scope = s.scope, scope
    yield
    s.scope = present


def _home(s: Selector, base: SSAValue, terms: Sequence[Term]) -> Scope:
    """The outermost scope that knows the whole address."""
    values = (base, *(value for term in terms for value in term))
    return max((s.homes[value] for value in values), key=lambda scope: scope.depth)


def _moves(s: Selector, base: SSAValue, terms: Sequence[Term]) -> bool:
    """Whether the last term is the index of a loop that nothing else in the address depends on."""
    index, stride = terms[-1]
    is_index = isinstance(index, BlockArgument) and index.index == 0 and isinstance(index.block.parent_op(), scf.ForOp)
    return is_index and _home(s, base, [*terms[:-1], (stride, stride)]).depth < s.homes[index].depth


def _pointer(s: Selector, base: SSAValue, terms: tuple[Term, ...], purpose: str = "") -> Scalar:
    if not terms:
        return s.values[base].words[0]
    home, key = _home(s, base, terms), (base, terms, purpose)
    if key not in home.addresses:
        outer, (index, stride) = _pointer(s, base, terms[:-1]), (s.values[value].words[0] for value in terms[-1])
        if home.parent and _moves(s, base, terms):
            with inside(s, home.parent):
                home.addresses[key] = s.own(outer)
            home.pointers.append((home.addresses[key], stride))
        else:
            with inside(s, home):
                home.addresses[key] = s.m(combine(s, "add", outer, combine(s, "mul", index, stride)))
    return home.addresses[key]


def _address(s: Selector, op: tile.LoadOp | tile.StoreOp) -> Register:
    """Loads and stores have pointers of their own, so that a pipelined loop can have them in different iterations."""
    terms = list(zip(op.terms[::2], op.terms[1::2], strict=True))
    innermost = _home(s, op.base, terms)
    terms.sort(key=lambda term: _home(s, term[0], [term]) is innermost)  # The rest is added ahead of that loop.
    return s.m(_pointer(s, op.base, tuple(terms), op.name))


def _access(s: Selector, mnemonic: str, register: Register, address: Register, offset: int) -> None:
    size = access_bytes(mnemonic)
    if offset % size or not 0 <= offset // size <= _MAX_OFFSET:
        address, offset = s.alu("add", address, offset), 0
    s.emit(mnemonic, register, address, ZERO, offset // size)


def access_bytes(mnemonic: str) -> int:
    return int(mnemonic.lstrip("ldstb")) // 8


@pattern(tile.LoadOp)
def _load(s: Selector, op: tile.LoadOp) -> Lanes:
    (dtype, count), address, offset = lanes_of(op.result.type), _address(s, op), op.offset.value.data
    if dtype in ("i32", "i1"):
        result = Lanes("i32", count, [s.new("m") for _ in range(count)])
        for lane, into in enumerate(result.words):
            _access(s, "ld32", into, address, offset + 4 * lane)
        return result
    result = s.new_lanes(dtype, count)
    width = min(result.word_count, 4 if op.wide else 2)
    mnemonic = "ldb16" if (dtype, count) == ("f16", 1) else f"ld{32 * width}"
    for first in range(0, result.word_count, width):
        _access(s, mnemonic, result.words[first].part(0, width), address, offset + 4 * first)
    return result


def _store_half(s: Selector, value: Register, address: Register) -> None:
    """There is no 16-bit store. A shift takes its count modulo 32, so the address times 8 selects the half."""
    word, half = s.alu("andc", address, 3), s.alu("shl", 0xFFFF, s.alu("shl", address, 3))
    s.emit("ld32", old := s.new("m"), word, ZERO, 0, ordered=True)
    change = s.alu("and", s.alu("xor", old, s.make("m", "atom", value)), half)
    s.emit("st32", s.alu("xor", old, change), word, ZERO, 0, ordered=True)


@pattern(tile.StoreOp)
def _store(s: Selector, op: tile.StoreOp) -> None:
    (dtype, count), address, offset = lanes_of(op.value.type), _address(s, op), op.offset.value.data
    value = s.values[op.value]
    if dtype in ("i32", "i1"):
        value = as_integers(s, value)
        for lane in range(count):
            _access(s, "st32", s.m(value.lane(lane)), address, offset + 4 * lane)
    elif (dtype, count) == ("f16", 1):
        _store_half(s, s.a(value), s.m(combine(s, "add", address, offset)))
    else:
        width = min(value.word_count, 2)
        for first in range(0, value.word_count, width):
            _access(s, f"st{32 * width}", s.a(value, first, width), address, offset + 4 * first)


@pattern(tile.BarrierOp)
def _barrier(s: Selector, op: tile.BarrierOp) -> None:
    s.emit("barrier")


def steps_of(stride: Scalar, offsets: list[int], size: int) -> list[int | Size]:
    """What each of a loop's accesses adds to their pointer, in units of their size, to leave it at the next one.

    Empty if the stride cannot be put in those units.
    """
    back = offsets[0] - offsets[-1]
    if type(stride) is int and stride % size == 0:
        last = stride // size + back
    elif isinstance(stride, Size) and stride == Size(stride.index):
        last = Size(stride.index, divisor=size, addend=back)
    else:
        return []
    return [*(after - before for before, after in pairwise(offsets)), last]
