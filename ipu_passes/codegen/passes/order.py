"""Orders instructions so that few registers are live at once.

Selection finishes each op on all its lanes before it starts the next. Here each store, or other last instruction,
instead gets what it needs just before it, with its longest chain first and its loads last.
"""

from ipu_dialects.tile.instructions import Word
from ipu_dialects.tile.machine import Group, Program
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


def _depth_first(run: list[Group]) -> list[Group]:
    before, chain = _predecessors(run), list[int]()
    for index, group in enumerate(run):
        chain.append(max([chain[earlier] for earlier in before[index]], default=0) + (not group[0].is_main))
    inner = set[int]().union(*before)
    ends = [index for index, group in enumerate(run) if index not in inner or _gives_nothing(group)]
    waiting, placed = ends[::-1], dict[int, None]()
    while waiting:
        if missing := [earlier for earlier in before[waiting[-1]] if earlier not in placed]:
            waiting.append(max(missing, key=lambda earlier: (chain[earlier], -earlier)))
        else:
            placed[waiting.pop()] = None
    return [run[index] for index in placed]


def order(program: Program) -> None:
    program.code = map_runs(program.code, _depth_first)
