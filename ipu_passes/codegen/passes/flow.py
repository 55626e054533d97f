"""What the passes on instructions share: liveness, renaming and dead code."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from ipu_dialects.tile.instructions import PHYSICAL, Instruction, Register, Word, words_of
from ipu_dialects.tile.machine import Code, Group, Loop, instructions_in


def reads(group: Group) -> set[Word]:
    return group[0].reads if len(group) == 1 else group[0].reads | group[1].reads


def writes(group: Group) -> set[Word]:
    return group[0].writes if len(group) == 1 else group[0].writes | group[1].writes


def turns(group: Group) -> int:
    return max(each.turns for each in group)


def groups_of(code: Iterable[Group | Loop]) -> list[Group]:
    """Without the loops."""
    return [node for node in code if not isinstance(node, Loop)]


def live_before(code: Code, after: set[Word]) -> set[Word]:
    live = set(after)
    for node in reversed(code):
        if isinstance(node, Loop):  # It may run no iteration, so it kills nothing.
            live |= live_before(node.body, set()) | words_of(node.counter)
        else:
            live -= writes(node)
            live |= reads(node)
    return live


def live_at_end(loop: Loop, after: set[Word]) -> set[Word]:
    """The words that are live at the end of the loop's body."""
    again = set[Word]() if loop.kind == "if" else live_before(loop.body, set())
    return after | again | (words_of(loop.counter) if loop.kind == "count" else set())


def with_liveness(code: Code, after: set[Word], depth: int = 0) -> Iterator[tuple[Group, set[Word], int]]:
    """Each group, last first, with the words that are live after it and the number of loops around it."""
    live = after
    for node in reversed(code):
        if isinstance(node, Loop):
            yield from with_liveness(node.body, live_at_end(node, live), depth + (node.kind != "if"))
            live = live_before([node], live)
        else:
            yield node, live, depth
            live = live - writes(node) | reads(node)


def map_registers(code: Code, change: Callable[[Register], Register]) -> Code:
    def instruction(old: Instruction) -> Instruction:
        operands = [change(each) if type(each) is Register else each for each in old.operands]
        return old if tuple(operands) == old.operands else old.with_operands(operands)

    return [
        replace(node, counter=change(node.counter), body=map_registers(node.body, change))
        if isinstance(node, Loop)
        else tuple(map(instruction, node))
        for node in code
    ]


def renamed(code: Code, numbers: Mapping[int, int]) -> Code:
    if not numbers:
        return code
    return map_registers(code, lambda old: old._replace(number=numbers[old.number]) if old.number in numbers else old)


def map_runs(code: Code, change: Callable[[list[Group]], list[Group]]) -> Code:
    """Changes each stretch of groups that has no loop or control instruction in it."""
    result: Code = []
    for plain, nodes in groupby(code, lambda node: not isinstance(node, Loop) and not node[0].is_control):
        if plain:
            result += change(groups_of(nodes))
        else:
            result += [replace(x, body=map_runs(x.body, change)) if isinstance(x, Loop) else x for x in nodes]
    return result


def _loops(code: Code) -> Iterator[Loop]:
    for node in code:
        if isinstance(node, Loop):
            yield node
            yield from _loops(node.body)


def highest_register(code: Code) -> int:
    operands = [each for instruction in instructions_in(code) for each in instruction.operands]
    registers = [*(each for each in operands if type(each) is Register), *(loop.counter for loop in _loops(code))]
    return max((register.number for register in registers), default=PHYSICAL)


def without_dead_code(code: Code) -> Code:
    """Keeps the instructions that an effect depends on, whatever the order in which they run."""
    writers: dict[Word, list[Instruction]] = {}
    for each in instructions_in(code):
        for word in each.writes:
            writers.setdefault(word, []).append(each)
    waiting = [each for each in instructions_in(code) if each.has_effect]
    waiting += [each for loop in _loops(code) for word in words_of(loop.counter) for each in writers.get(word, ())]
    needed: set[int] = set()
    while waiting:
        if id(each := waiting.pop()) not in needed:
            needed.add(id(each))
            waiting += [writer for word in each.reads for writer in writers.pop(word, ())]

    def kept(nodes: Code) -> Code:
        inner = [replace(x, body=kept(x.body)) if isinstance(x, Loop) else x for x in nodes]
        return [x for x in inner if (x.body if isinstance(x, Loop) else any(id(each) in needed for each in x))]

    return kept(code)


def without_copies(code: Code) -> Code:
    """Computes an integer where it is wanted, if it is only ever copied there, later in the same stretch."""
    uses = Counter(word for each in instructions_in(code) for word in (*each.reads, *each.writes))
    uses.update(word for loop in _loops(code) for word in words_of(loop.counter))

    def coalesced(run: list[Group]) -> list[Group]:
        kept, written, touched = list[Group](), dict[object, int](), dict[Word, int]()
        for (each,) in run:
            into, *sources = each.operands
            is_copy = each.mnemonic == "or" and sources[1] == 0 and all(word[0] == "m" for word in each.writes)
            at = written.get(sources[0], -1) if is_copy and all(uses[word] == 2 for word in each.reads) else -1
            if at >= 0 and all(touched.get(word, -1) < at for word in each.writes):
                kept[at] = (kept[at][0].with_operands([into, *kept[at][0].operands[1:]]),)
            else:
                if each.roles[0] == "out":
                    written[into] = len(kept)
                kept.append((each,))
            touched.update(dict.fromkeys(each.reads | each.writes, len(kept)))
        return kept

    return map_runs(code, coalesced)
