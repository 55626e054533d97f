"""The patterns for `scf.for`."""

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, SSAValue
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.tile.instructions import ZERO, Instruction, Register, form_for, words_of
from ipu_dialects.tile.machine import Code, Loop, instructions_in
from ipu_dialects.tile.outline import SHARED, lanes_of, require
from ipu_dialects.tile.sizes import Size
from ipu_passes.codegen.passes.flow import renamed
from ipu_passes.codegen.selection.integers import combine
from ipu_passes.codegen.selection.masks import as_integers
from ipu_passes.codegen.selection.memory import access_bytes, inside, steps_of
from ipu_passes.codegen.selection.selector import Lanes, Scalar, Scope, Selector, pattern


def _copy(s: Selector, source: Lanes, into: Lanes) -> None:
    if into.kind == "i32":
        source = as_integers(s, source)
        for lane, register in enumerate(into.words):
            s.emit("or", register, s.m(source.lane(lane)), 0)
        return
    for first, width, register in s.pieces(into):
        value = s.a(source, first, width)
        s.emit("or64" if width == 2 else "or", register, value, value)


def _carried(s: Selector, value: SSAValue) -> Lanes:
    """Registers for a value that the loop changes. One that only another loop carried keeps those that it has."""
    source = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
    is_carried = isinstance(source, scf.ForOp) and value is not source.body.block.args[0]
    if is_carried and value.has_one_use() and s.homes[value] is s.scope:
        return s.values[value]
    dtype, count = lanes_of(value.type)
    is_integer = dtype in ("i32", "i1")
    lanes = Lanes("i32", count, [s.new("m") for _ in range(count)]) if is_integer else s.new_lanes(dtype, count)
    _copy(s, s.values[value], lanes)
    return lanes


def _can_compute_in_place(code: Code, new: Register, old: Register) -> bool:
    """Whether the word `new` is written in this body, and only once `old` is done with."""
    written = False
    for node in code:
        each = list(instructions_in([node]))
        writes = any(words_of(new) <= instruction.writes for instruction in each)
        reads = any(words_of(old) <= instruction.reads for instruction in each)
        if (reads and written) or (writes and isinstance(node, Loop) and not written):
            return False
        written |= writes
    return written


def _carry(s: Selector, results: list[Lanes], carried: list[Lanes]) -> None:
    """Leaves each result in the registers of its carried value, by computing it there if that can be done."""
    changed = [index for index, lanes in enumerate(carried) if results[index] is not lanes]
    results, carried = [results[index] for index in changed], [carried[index] for index in changed]
    sources = {word for result in results for word in (result.scalar or result).words}
    if sources & {word for lanes in carried for word in lanes.words}:  # Some values change places.
        results = [_saved(s, result, lanes) for result, lanes in zip(results, carried, strict=True)]
    for result, lanes in zip(results, carried, strict=True):
        pairs = list(zip(result.words, lanes.words, strict=False))
        alone = sum(bool(set(result.words) & set((other.scalar or other).words)) for other in results) == 1
        fits = result.kind == lanes.kind and len(set(result.words)) == len(lanes.words) and alone
        if fits and all(_same_slice(new, old) and _can_compute_in_place(s.code, new, old) for new, old in pairs):
            numbers = {new.number: old.number for new, old in pairs}
            used = {word for each in instructions_in(s.code) for word in each.writes if word[1] in numbers}
            if len(used) == len(pairs) and len(numbers) == len({old.number for _, old in pairs}):
                s.code[:] = renamed(s.code, numbers)
                continue
        _copy(s, result, lanes)


def _same_slice(new: object, old: Register) -> bool:
    return isinstance(new, Register) and new.first == old.first


def _saved(s: Selector, value: Lanes, like: Lanes) -> Lanes:
    is_integer = like.kind == "i32"
    saved = (
        Lanes("i32", like.count, [s.new("m") for _ in like.words]) if is_integer else s.new_lanes(like.kind, like.count)
    )
    _copy(s, value, saved)
    return saved


def _fold_into_accesses(s: Selector, pointer: Register, stride: Scalar) -> bool:
    """Lets the loads or stores through a pointer advance it, if they are all that uses it."""
    accesses = [each for each in instructions_in(s.code) if pointer.word in each.reads]
    places = [
        index for index, node in enumerate(s.code) if not isinstance(node, Loop) and pointer.word in node[0].reads
    ]
    offsets = [offset for each in accesses if isinstance(offset := each.operands[-1], int)]
    if not accesses or not len(accesses) == len(places) == len(offsets):
        return False
    mnemonic, stepping = accesses[0].mnemonic, (ZERO, pointer.marked("+="))
    plain = all(each.mnemonic == mnemonic and each.operands[1:3] == (pointer, ZERO) for each in accesses)
    if not plain or not mnemonic.startswith(("ld", "st")):
        return False
    steps = steps_of(stride, offsets, access_bytes(mnemonic))
    forms = [(accesses[0].operands[0], *stepping, ZERO if isinstance(step, Size) else step) for step in steps]
    if not steps or not all(form_for(f"{mnemonic}step", operands) for operands in forms):
        return False
    assert s.scope.parent
    with inside(s, s.scope.parent):
        operands = [s.m(step) if isinstance(step, Size) else step for step in steps]
        if offsets[0]:
            s.emit("add", pointer, pointer, access_bytes(mnemonic) * offsets[0])
    for index, each, step in zip(places, accesses, operands, strict=True):
        s.code[index] = (Instruction(f"{mnemonic}step", each.operands[0], *stepping, step),)
    return True


def _advance(s: Selector, pointer: Register, stride: Scalar) -> None:
    if not _fold_into_accesses(s, pointer, stride):
        s.emit("add", pointer, pointer, stride if isinstance(stride, int) and abs(stride) < 1 << 15 else s.m(stride))


def _trips(s: Selector, op: scf.ForOp) -> Size | int:
    require(SHARED not in op.attributes, "is still shared; run tile-split-workers first")
    first, step, count = (s.values[value] for value in (op.lb, op.step, op.ub))
    require((first.words, step.words) == ([0], [1]), "must count from 0 in steps of 1")
    trips = count.words[0] if isinstance(count.words[0], Size | int) else count.at_most
    if trips is None:
        raise VerifyException("must count up to a size, a constant, or the minimum of one and another value")
    return trips


@pattern(scf.ForOp)
def _loop(s: Selector, op: scf.ForOp) -> None:
    trips, count, outer = _trips(s, op), s.values[op.ub].words[0], s.scope
    carried, index = [_carried(s, value) for value in op.iter_args], s.own(0)
    s.scope = Scope(outer)
    for argument, lanes in zip(op.body.block.args, [Lanes("i32", 1, [index]), *carried], strict=True):
        s.define(argument, lanes)
    s.block(op.body.block)
    assert op.body.block.last_op
    _carry(s, [s.values[value] for value in op.body.block.last_op.operands], carried)
    for pointer, stride in s.scope.pointers:
        _advance(s, pointer, stride)
    s.emit("add", index, index, 1)
    body, s.scope = s.code, outer
    last = s.make("m", "add", count, -1) if isinstance(count, Register) else s.own(combine(s, "add", count, -1))
    s.code.append(Loop("count", last, trips, body, guarded=not (type(count) is int and count > 0)))
    outer.known.clear()
    for result, lanes in zip(op.results, carried, strict=True):
        s.define(result, lanes)


@pattern(scf.YieldOp)
def _yield(s: Selector, op: scf.YieldOp) -> None:
    return None
