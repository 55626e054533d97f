"""Shares the parts of a copy between the workers, and counts the cycles that they take."""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

from ipu_device.kernels.copy_parts import LONGS, PACED, Box, Loop, Mover, Part, parts_of
from ipu_target.numbers import ceil_div
from ipu_target.topology import WORKERS

HEADER_WORDS, ENTRY_WORDS = 7, 3
CALL_CYCLES, DESCRIPTOR_CYCLES, ROUND_CYCLES = 18, 5, 27
"""The supervisor's time, launches and joins included."""
MAX_ITEMS = 0xFFFF
MAX_PACED_STRIDE = 8 * 511


class Header(NamedTuple):
    """What the entries of a descriptor share: the strides in bytes between items, between lines, and of `Part`."""

    mover: Mover
    item: tuple[int, int]
    line: tuple[int, int]
    inner: tuple[int, int]


class Entry(NamedTuple):
    """One worker's work in one round."""

    source: int
    destination: int
    items: int
    lines: int


class Descriptor(NamedTuple):
    """The entries are those of one box, dearest first. Each is repeated for every box of the same shape."""

    header: Header
    entries: tuple[Entry, ...]


def _groups(mover: Mover, items: int, lines: int) -> int:
    return mover.entry_groups + lines * (mover.line_groups + items * mover.item_groups)


def round_cycles(mover: Mover, items: int, lines: int) -> int:
    """Of a round whose busiest worker has this entry."""
    return ROUND_CYCLES + 6 * _groups(mover, items, lines)


def _shares(count: int, ways: int) -> list[range]:
    bounds = [ceil_div(count * way, ways) for way in range(ways + 1)]
    return [range(start, end) for start, end in itertools.pairwise(bounds) if start < end]


def _arrangements(part: Part, boxes: int, apart: bool) -> list[tuple[int, Mover, list[Loop], int, int]]:
    """Each way to run a part: its cycles, its mover, its loops from the line outward, and the cuts of the first two."""
    loops = sorted((loop for loop in part.box.loops if loop.trips > 1), reverse=True)
    loops += [Loop(1, 0, 0)] * (2 - len(loops))
    found = []
    for index, line in enumerate(loops[:2]):
        order = [line, loops[1 - index], *loops[2:]]
        listed = boxes * math.prod(loop.trips for loop in loops[2:])
        movers = [part.mover]
        if part.mover is LONGS and apart and max(abs(line.source), line.destination) <= MAX_PACED_STRIDE:
            movers.append(PACED)
        for along, across in ((1, 1), (1, 2), (2, 1), (1, 3), (3, 1), (1, 6), (2, 3), (3, 2), (6, 1)):
            items, lines = ceil_div(line.trips, along), ceil_div(order[1].trips, across)
            if max(items, lines) <= MAX_ITEMS:
                rounds = ceil_div(listed * min(along, line.trips) * min(across, order[1].trips), WORKERS)
                found += [(rounds * round_cycles(mover, items, lines), mover, order, along, across) for mover in movers]
    return found


def _describe(part: Part, boxes: int, apart: bool) -> Descriptor:
    _, mover, (line, outer, *rest), along, across = min(_arrangements(part, boxes, apart), key=lambda way: way[0])
    entries, shares = [], list(itertools.product(_shares(line.trips, along), _shares(outer.trips, across)))
    for (items, lines), trips in itertools.product(shares, itertools.product(*(range(loop.trips) for loop in rest))):
        at = list(zip((items[0], lines[0], *trips), (line, outer, *rest), strict=True))
        source = part.box.source + sum(trip * loop.source for trip, loop in at)
        destination = part.box.destination + sum(trip * loop.destination for trip, loop in at)
        entries.append(Entry(source, destination, len(items), len(lines)))
    return Descriptor(Header(mover, line[1:], outer[1:], part.inner), tuple(entries))


@lru_cache(maxsize=1 << 14)
def plan(box: Box, boxes: int, apart: bool) -> tuple[Descriptor, ...]:
    """The descriptors for `boxes` boxes like this one. `apart` says that the operands share no memory bank."""
    merged: dict[Header, list[Entry]] = {}
    for header, entries in (_describe(part, boxes, apart) for part in parts_of(box)):
        merged.setdefault(header, []).extend(entries)
    return tuple(
        Descriptor(header, tuple(sorted(entries, key=lambda entry: -_groups(header.mover, *entry[2:]))))
        for header, entries in merged.items()
    )


@lru_cache(maxsize=1 << 14)
def plan_cost(box: Box, boxes: int, apart: bool) -> tuple[int, int]:
    """The cycles of a plan, beyond those of the call, and the words of its descriptors."""
    cycles = words = 0
    for header, entries in plan(box, boxes, apart):
        busiest = [entries[first // boxes] for first in range(0, len(entries) * boxes, WORKERS)]
        cycles += DESCRIPTOR_CYCLES + sum(round_cycles(header.mover, *entry[2:]) for entry in busiest)
        words += HEADER_WORDS + WORKERS * ENTRY_WORDS * len(busiest)
    return cycles, words
