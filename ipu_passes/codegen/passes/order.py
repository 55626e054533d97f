"""Orders instructions so that few registers are live at once.

Selection finishes each op on all its lanes before it starts the next. Here each store, or other last instruction,
instead gets what it needs just before it, with its longest chain first and its loads last. What can then use up a
value that is still in a register, as a running maximum does with what was just stored, follows at once.
"""

from ipu_dialects.tile.instructions import Word
from ipu_dialects.tile.machine import Group, Program
from ipu_passes.codegen.passes.bundle import in_file
from ipu_passes.codegen.passes.flow import map_runs, reads, writes


def _predecessors(run: list[Group]) -> list[set[int]]:
    writer: dict[Word, int] = {}
    readers: dict[Word, list[int]] = {}
    found = []
    for index, group in enumerate(run):
        read, written = reads(group), writes(group)
        before = {writer[word] for word in read | written if word in writer}
        found.append(before.union(*[readers.pop(word, ()) for word in written]))
        for word in read - written:
            readers.setdefault(word, []).append(index)
        writer.update(dict.fromkeys(written, index))
    return found


def _gives_nothing(group: Group) -> bool:
    return any(each.has_effect and each.roles[:1] != ["out"] for each in group)


def _used_up(run: list[Group], before: list[set[int]], placed: dict[int, None], index: int) -> bool:
    """Whether an instruction is ready, and the last to read as many `a` registers as it writes."""
    if index in placed or not all(earlier in placed for earlier in before[index]) or run[index][0].has_effect:
        return False
    made = set[Word]().union(*(writes(run[earlier]) for earlier in before[index]))
    later = (reads(group) for other, group in enumerate(run) if other != index and other not in placed)
    freed = in_file(reads(run[index]) & made).difference(*later)
    return len(freed) >= max(len(in_file(writes(run[index]))), 1)


def _depth_first(run: list[Group]) -> list[Group]:
    before, chain = _predecessors(run), list[int]()
    for index, group in enumerate(run):
        chain.append(max([chain[earlier] for earlier in before[index]], default=0) + (not group[0].is_main))
    inner, placed = set[int]().union(*before), dict[int, None]()
    for end in (index for index, group in enumerate(run) if index not in inner or _gives_nothing(group)):
        waiting = [end]
        while waiting:
            if missing := [earlier for earlier in before[waiting[-1]] if earlier not in placed]:
                waiting.append(max(missing, key=lambda earlier: (chain[earlier], -earlier)))
            else:
                placed[waiting.pop()] = None
        for index in range(len(run)):
            if before[end] & before[index] and _used_up(run, before, placed, index):
                placed[index] = None
    return [run[index] for index in placed]


def order(program: Program) -> None:
    program.code = map_runs(program.code, _depth_first)
