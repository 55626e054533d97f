"""Puts innermost loops under `rpt`, with the end of each iteration bundled with the start of the next.

The body is cut in two. Its first part runs once before the loop and its second once after, so no load reads past the
data. The cut, and how many constants stay in registers, are found by trying: the shortest loop that fits the eight
`a` registers wins.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ipu_dialects.tile.instructions import WRITABLE, Instruction, Register, Word, words_of
from ipu_dialects.tile.machine import Code, Group, Loop, Program, instructions_in
from ipu_passes.codegen.passes.bundle import in_file, live_after_each, pair
from ipu_passes.codegen.passes.colouring import Conflicts, Crowded, colour, units_of
from ipu_passes.codegen.passes.flow import groups_of, live_before, reads, renamed, turns, writes

LONGEST_ROTATED = 40
"""A longer body gains little, and rotating doubles its code."""
LONGEST_REPEATED = 120
"""This leaves room for spills within the 256 bundles of `rpt`."""
M_REGISTERS = 10
"""An outer loop keeps invariants in registers only while it uses no more than these."""
_WINDOWS = (3, 8)


class Schedule(NamedTuple):
    hoisted: list[Group]
    early: list[Group]
    """The part of the body that runs an iteration ahead."""
    groups: list[Group]

    @property
    def turns(self) -> int:
        return sum(map(turns, self.groups))


def _invariant(code: Code, carried: set[Word]) -> Iterator[Instruction]:
    """The instructions that give the same in every iteration, each after those that it depends on."""
    counts = Counter(word for each in instructions_in(code) for word in each.writes)
    for each in instructions_in(code):
        fixed = not any(counts[word] for word in each.reads) and all(counts[word] == 1 for word in each.writes)
        if fixed and not each.has_effect and not each.is_control and carried.isdisjoint(each.writes):
            counts.subtract(each.writes)
            yield each


def _carried(body: list[Group]) -> set[Word]:
    return live_before(list(body), set())


def _hoist(body: list[Group], chosen: list[Instruction]) -> tuple[list[Group], list[Group]]:
    """The chosen instructions, each once, and the body without them."""
    seen, numbers, hoisted = dict[object, int](), dict[int, int](), list[Group]()
    shared = Counter(word[1] for each in instructions_in(list(body)) for word in each.writes)
    for each in chosen:
        into, first = each.operands[0], None
        if isinstance(into, Register) and each.mnemonic.startswith("ld") and into.file == "a":
            is_whole = into.first == 0 and shared[into.number] == into.width
            first = seen.setdefault((each.mnemonic, each.operands[1:]), into.number) if is_whole else None
        if isinstance(into, Register) and first is not None and first != into.number:
            numbers[into.number] = first
        else:
            hoisted.append((each,))
    gone = set(map(id, chosen))
    rest = [group for group in body if id(group[0]) not in gone]
    return groups_of(renamed(list(hoisted), numbers)), groups_of(renamed(list(rest), numbers))


def _bound(body: list[Group]) -> int:
    aux = [group[0].turns for group in body if not group[0].is_main]
    return sum(aux) + max(0, len(body) - 2 * len(aux))


def _pressure(body: list[Group], kept: set[Word]) -> int:
    return max(map(len, live_after_each(body, _carried(body) | kept)), default=0)


def _hoistings(body: list[Group], kept: set[Word]) -> Iterator[tuple[list[Group], list[Group]]]:
    """Integers always leave the loop. Floats do while they gain turns and leave 0, 2 or all registers free."""
    invariant, tried = list(_invariant(list(body), _carried(body))), []
    for limit in (WRITABLE["a"], WRITABLE["a"] - 2, 0):
        chosen, staying = list[Instruction](), set[Word]()
        for each in invariant:
            needed = not each.is_main or any(each.writes & other.reads for other in invariant)
            can_move = staying.isdisjoint(each.reads)
            if can_move and in_file(each.writes):
                before, after = _hoist(body, chosen)[1], _hoist(body, [*chosen, each])[1]
                can_move = (needed or _bound(after) < _bound(before)) and _pressure(after, kept) <= limit
            chosen.append(each) if can_move else staying.update(each.writes)
        if (key := list(map(id, chosen))) not in tried:
            tried.append(key)
            yield _hoist(body, chosen)


def _fits(groups: list[Group], kept: set[Word]) -> bool:
    conflicts = Conflicts({word: unit for word, unit in units_of(groups).items() if word[0] == "a"})
    through = _carried(groups) | kept
    for group, live in zip(groups, live_after_each(groups, through), strict=True):
        conflicts.add(group, live)
    for word in in_file(through):  # These were written before the loop, when all the others were live.
        conflicts.add_word(word, in_file(through))
    try:
        return colour(conflicts, WRITABLE) is not None
    except Crowded:
        return False


def _cuts(body: list[Group]) -> list[int]:
    """The likeliest first: after the first loads, and then from the middle outwards."""
    if len(body) > LONGEST_ROTATED:
        return [0]
    return [0, *sorted(range(1, len(body)), key=lambda cut: abs(cut - len(body) / 2))][:16]


def _best(body: list[Group], after: set[Word]) -> Schedule:
    kept, best = after & {word for group in body for word in reads(group) | writes(group)}, None
    hoistings = list(_hoistings(body, kept))
    for hoisted, rest in hoistings:
        bound = _bound(rest)
        for cut, window in ((cut, window) for cut in _cuts(rest) for window in _WINDOWS):
            if best and best.turns <= bound:
                break
            rotated = rest[cut:] + rest[:cut]
            schedule = Schedule(hoisted, rest[:cut], pair(rotated, _carried(rotated) | kept, window))
            if (not best or schedule.turns < best.turns) and _fits(schedule.groups, kept):
                best = schedule
    return best or Schedule(hoistings[-1][0], [], hoistings[-1][1])


def _only(groups: list[Group], wanted: set[int], inside: bool) -> list[Group]:
    parts = [tuple(each for each in group if (id(each) in wanted) == inside) for group in groups]
    return [part for part in parts if part]


def _innermost(loop: Loop, after: set[Word]) -> Code:
    body = groups_of(loop.body)
    if len(body) > LONGEST_REPEATED or any(each.is_control or len(group) > 1 for group in body for each in group):
        return [loop]
    hoisted, early, groups = _best(body, after)
    if not groups:
        return [loop]
    if early:
        ahead = {id(group[0]) for group in early}
        repeated = Loop("rest", loop.counter, loop.trips, list(groups))
        code: Code = [*hoisted, *_only(groups, ahead, True), repeated, *_only(groups, ahead, False)]
    else:
        every = (Instruction("add", loop.counter, loop.counter, 1),)
        code = [*hoisted, every, Loop("repeat", loop.counter, loop.trips, list(groups))]
    return [replace(loop, kind="if", body=code)] if loop.guarded else code


def _without(code: Code, gone: set[int]) -> Code:
    nodes = [replace(node, body=_without(node.body, gone)) if isinstance(node, Loop) else node for node in code]
    return [node for node in nodes if isinstance(node, Loop) or id(node[0]) not in gone]


def _counted(code: Code) -> set[Word]:
    """The counters that loops change."""
    loops = [node for node in code if isinstance(node, Loop)]
    own = [words_of(loop.counter) for loop in loops if loop.kind == "count"]
    return set[Word]().union(*own, *(_counted(loop.body) for loop in loops))


def _outer(loop: Loop) -> Code:
    """Fetches sizes ahead of a loop that has registers to spare for them."""
    through, chosen = live_before(loop.body, set()), list[Instruction]()
    room = M_REGISTERS - len(in_file(through, "m")) - 3
    solo = {id(node[0]) for node in groups_of(loop.body) if len(node) == 1}
    for each in _invariant(loop.body, through | _counted(loop.body)):
        is_size = each.mnemonic == "ld32" and in_file(each.writes, "m") and each.reads <= through
        if is_size and id(each) in solo and len(chosen) < room:
            chosen.append(each)
    return [*((each,) for each in chosen), replace(loop, body=_without(loop.body, set(map(id, chosen))))]


def _pipelined(code: Code, after: set[Word]) -> Code:
    result, live = list[Group | Loop](), after
    for node in reversed(code):
        if not isinstance(node, Loop) or node.kind != "count":
            result.append(node)
        elif any(isinstance(inner, Loop) for inner in node.body):
            body = _pipelined(node.body, live | live_before(node.body, set()))
            result += reversed(_outer(replace(node, body=body)))
        else:
            result += reversed(_innermost(node, live))
        live = live_before([node], live)
    return result[::-1]


def pipeline(program: Program) -> None:
    program.code = _pipelined(program.code, set())
