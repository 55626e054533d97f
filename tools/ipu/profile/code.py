"""The code that a kernel executed, with the cycles of each instruction and loop.

A tile issues one group in a cycle, from the supervisor or one of six workers. So a group's cycles are the times that
it issued, by the turns for which it holds its worker's slot. In the rest of a call's cycles nothing could issue.
"""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ipu_dialects.tile.instructions import TURNS
from ipu_target import isa
from ipu_target.isa.listing import listed
from ipu_target.profile import Program

_BRANCHES = ("bri", "brz", "brnz", "brneg", "brpos", "brnzdec")


class Group(NamedTuple):
    """One instruction or bundle. An `rpt` repeats the `repeated` bytes after it, and a branch has a `target`."""

    text: str
    size: int
    turns: int
    repeated: int = 0
    target: int | None = None


class Loop(NamedTuple):
    """The code from `start` up to `end`. `trips` are summed over the workers, and `cycles` include inner loops."""

    start: int
    end: int
    kind: str
    trips: int
    cycles: int


@cache
def _group(first: int, second: int) -> Group:
    main = isa.decode(first)
    if main is None:
        return Group(f".word {first:#010x}", 4, 1)
    words = (first, second) if main.bundled else (first,)
    text = "; ".join((listed(word) or f".word {word:#010x}").strip() for word in words)
    turns = max(TURNS.get(each.form.mnemonic, 1) for each in map(isa.decode, words) if each)
    repeated = 8 * (main.values[-1] + 1) if main.form.mnemonic == "rpt" else 0
    return Group(text, 4 * len(words), turns, repeated, main.values[-1] if main.form.mnemonic in _BRANCHES else None)


class Symbols:
    def __init__(self, program: Program):
        self._sorted = sorted((symbol.address, symbol.name) for symbol in program.symbols)

    def around(self, address: int) -> tuple[int, str]:
        """The start and name of the routine that holds an address."""
        index = bisect_right(self._sorted, address, key=lambda symbol: symbol[0])
        return self._sorted[index - 1] if index else (0, "")


@dataclass
class KernelCode:
    """All the calls that an op made of one symbol, on the tile that stood for each step."""

    tiles: set[int] = field(default_factory=set[int])
    calls: int = 0
    cycles: int = 0
    groups: dict[int, Group] = field(default_factory=dict)
    counts: Counter[int] = field(default_factory=Counter[int])

    def cycles_in(self, start: int, end: int) -> int:
        return sum(self.counts[at] * group.turns for at, group in self.groups.items() if start <= at < end)

    def loops(self, symbols: Symbols) -> list[Loop]:
        """Each `rpt` whose body ran, and the code that a branch back inside its routine spans, in address order."""
        repeats, branches = list[Loop](), dict[int, int]()
        for at, group in sorted(self.groups.items()):
            start = at + group.size
            if group.repeated and self.counts[start]:
                end = start + group.repeated
                repeats.append(Loop(start, end, "rpt", self.counts[start], self.cycles_in(start, end)))
            elif group.target in self.groups and symbols.around(at)[0] <= (group.target or 0) <= at:
                branches[group.target or 0] = start
        spans = [Loop(at, end, "branch", self.counts[at], self.cycles_in(at, end)) for at, end in branches.items()]
        return sorted(repeats + spans, key=lambda loop: (loop.start, -loop.end))


def kernel_code(program: Program) -> dict[tuple[str, str], KernelCode]:
    """By op and symbol. Only kernels whose instructions were executed have an entry."""
    found, owners = dict[tuple[str, str], KernelCode](), program.owners
    for counted in program.code:
        code = found.setdefault((owners[counted.step], counted.symbol), KernelCode())
        code.tiles.add(counted.tile)
        code.calls, code.cycles = code.calls + counted.calls, code.cycles + counted.cycles
        pairs = counted.words.view("<u4").reshape(-1, 2).tolist()
        for address, count, pair in zip(counted.addresses.tolist(), counted.counts.tolist(), pairs, strict=True):
            code.groups[address] = _group(*pair)
            code.counts[address] += count
    return found
