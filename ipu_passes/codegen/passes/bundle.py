"""Pairs main instructions with aux ones. Each instruction in turn takes the first later one that can join it."""

from ipu_dialects.tile.instructions import WRITABLE, Word
from ipu_dialects.tile.machine import Group, Program
from ipu_passes.codegen.passes.flow import map_runs, reads, writes

WINDOW = 12
"""How far ahead a partner is looked for."""


def in_file(words: set[Word], file: str = "a") -> set[Word]:
    return {word for word in words if word[0] == file}


def live_after_each(run: list[Group], after: set[Word]) -> list[set[Word]]:
    """Of the `a` registers alone."""
    found, live = [], in_file(after)
    for group in reversed(run):
        found.append(live)
        live = live - writes(group) | in_file(reads(group))
    return found[::-1]


def _pulled(run: list[Group], live: list[set[Word]], head: int, partner: int) -> list[set[Word]]:
    """What is live after each group from `head` on, if `partner` joins it."""
    (moved,) = run[partner]
    born, dying, found = moved.writes & live[partner], moved.reads - live[partner], []
    for index in reversed(range(head, partner)):
        found.append((live[index] - dying) | born)
        dying = dying - reads(run[index])
    return found[::-1]


def _partner(run: list[Group], live: list[set[Word]], head: int, window: int) -> int | None:
    (first,) = run[head]
    read, written = set(), set(first.writes)
    for index in range(head + 1, min(head + 1 + window, len(run))):
        other = run[index][0]
        if len(run[index]) == 1 and other.is_main != first.is_main:
            free = (
                written.isdisjoint(other.reads) and written.isdisjoint(other.writes) and read.isdisjoint(other.writes)
            )
            if free and not live:
                return index
            if free and max(map(len, pulled := _pulled(run, live, head, index))) <= WRITABLE["a"]:
                live[head : index + 1] = pulled
                return index
        read |= reads(run[index])
        written |= writes(run[index])
    return None


def pair(run: list[Group], after: set[Word] | None = None, window: int = WINDOW) -> list[Group]:
    """With the words that are live `after` the run, no pair is made that would need more than the `a` registers."""
    run, live = list(run), [] if after is None else live_after_each(run, after)
    head = 0
    while head < len(run):
        if len(run[head]) == 1 and (partner := _partner(run, live, head, window)) is not None:
            halves = (run[head][0], run.pop(partner)[0])
            run[head] = halves if halves[0].is_main else halves[::-1]
        head += 1
    return run


def bundle(program: Program) -> None:
    program.code = map_runs(program.code, pair)
