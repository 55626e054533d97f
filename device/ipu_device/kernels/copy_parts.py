"""Cuts a strided box of bytes into parts that one of the copy's loops can move in whole words."""

import math
from functools import reduce
from operator import or_
from typing import NamedTuple

WORTH_CUTTING = 1024
"""The bytes from which a faster loop repays the further launches for a box's ragged edges."""


class Loop(NamedTuple):
    """Strides are in bytes."""

    trips: int
    source: int
    destination: int


class Mover(NamedTuple):
    """A loop of copy.S, in the order of its table.

    An item takes `loads` of `source_unit` bytes and `stores` of `unit` bytes. The rest are a worker's issue groups:
    for each item, for each line, and once.
    """

    number: int
    source_unit: int
    unit: int
    loads: int
    stores: int
    item_groups: int
    line_groups: int
    entry_groups: int


PACED = Mover(0, 8, 8, 1, 1, 1, 13, 6)
LONGS = Mover(1, 8, 8, 1, 1, 2, 9, 5)
WORDS = Mover(2, 4, 4, 1, 1, 2, 9, 5)
HALVES = Mover(3, 2, 4, 2, 1, 4, 9, 6)
BYTES = Mover(4, 1, 4, 4, 1, 7, 9, 6)
HALF = Mover(5, 2, 4, 1, 1, 5, 9, 6)
BYTE = Mover(6, 1, 4, 1, 1, 5, 9, 6)
SQUARES = Mover(7, 8, 8, 4, 4, 10, 9, 7)
MOVERS = (PACED, LONGS, WORDS, HALVES, BYTES, HALF, BYTE, SQUARES)


class Box(NamedTuple):
    source: int
    destination: int
    loops: tuple[Loop, ...]

    @property
    def size(self) -> int:
        return math.prod(loop.trips for loop in self.loops)

    def narrowed(self, axis: int, start: int, count: int, step: int = 1) -> "Box":
        """`count` trips of one loop, from `start`."""
        _, source, destination = self.loops[axis]
        loops = (*self.loops[:axis], Loop(count, step * source, step * destination), *self.loops[axis + 1 :])
        return Box(self.source + start * source, self.destination + start * destination, loops)

    def strides_without(self, *axes: int) -> int:
        """The bits of the other loops' strides."""
        others = (loop for axis, loop in enumerate(self.loops) if axis not in axes)
        return reduce(or_, (loop.source | loop.destination for loop in others), 0)


class Part(NamedTuple):
    """A box of a mover's items. `inner` has the strides inside an item, or for a part of a word its first byte."""

    mover: Mover
    box: Box
    inner: tuple[int, int] = (0, 0)


def _normalised(box: Box) -> Box:
    """The same bytes, with loops that go forward through the destination, innermost first. The first is a run."""
    source, destination, loops = box.source, box.destination, []
    for count, across, along in box.loops:
        if along <= 0:
            source, destination = source + (count - 1) * across, destination + (count - 1) * along
            across, along = -across, -along
        if count > 1 and along:
            loops.append(Loop(count, across, along))
    merged = [Loop(1, 1, 1)]
    for loop in sorted(loops, key=lambda loop: loop.destination):
        count, across, along = merged[-1]
        if (loop.source, loop.destination) == (count * across, count * along):
            merged[-1] = Loop(count * loop.trips, across, along)
        else:
            merged.append(loop)
    return Box(source, destination, tuple(merged))


def _cut(box: Box, axis: int, head: int, multiple: int) -> list[Part]:
    """The parts of the first `head` trips of a loop, of as many multiples as follow, and of the rest."""
    body = (box.loops[axis].trips - head) // multiple * multiple
    spans = (0, head), (head, body), (head + body, box.loops[axis].trips - head - body)
    return [part for start, count in spans if count for part in parts_of(box.narrowed(axis, start, count))]


def _runs(box: Box) -> list[Part] | None:
    """For a box whose runs have the same alignment at both ends."""
    run, outer = box.loops[0].trips, box.loops[1:]
    for mover in (LONGS, WORDS):
        width, head = mover.unit, -box.destination % mover.unit
        if (box.source - box.destination | box.strides_without(0)) % width or run < head + width:
            continue
        if not head and not run % width:
            return [Part(mover, box._replace(loops=(Loop(run // width, width, width), *outer)))]
        if mover is WORDS or (box.size >= WORTH_CUTTING and run >= 8 * width):
            return _cut(box, 0, head, width)
    return None


def _squares(box: Box) -> list[Part] | None:
    """For a transposition of halves, whose second loop is dense in the destination."""
    axis = next((axis for axis, loop in enumerate(box.loops) if axis > 1 and loop.source == 2), None)
    if axis is None:
        return None
    down, across = box.loops[1], box.loops[axis]
    bits = box.source | box.destination | down.source | across.destination | box.strides_without(0, 1, axis)
    if bits % 8 or min(down.trips, across.trips) < 4:
        return None
    if down.trips % 4 or across.trips % 4:
        return _cut(box, 1 if down.trips % 4 else axis, 0, 4) if box.size >= WORTH_CUTTING else None
    squares = box.narrowed(1, 0, down.trips // 4, 4).narrowed(axis, 0, across.trips // 4, 4)
    return [Part(SQUARES, squares._replace(loops=squares.loops[1:]), (down.source, across.destination))]


def _items(box: Box) -> list[Part]:
    """For a box that must be read in halves or bytes."""
    unit = 1 if (box.source | box.destination | box.loops[0].trips | box.strides_without(0)) % 2 else 2
    if (run := box.loops[0].trips) > unit:
        box = box._replace(loops=(Loop(unit, 1, 1), Loop(run // unit, unit, unit), *box.loops[1:]))
    per_word, loops = 4 // unit, box.loops
    inner = loops[1] if len(loops) > 1 else Loop(1, 0, 0)
    dense = inner.destination == unit and inner.trips >= per_word
    for axis in range(2 if dense else 1, len(loops)):
        if (period := 4 // math.gcd(loops[axis].destination, 4)) > 1:
            # Trips that land at the same place in their words go together.
            phases = [range(phase, loops[axis].trips, period) for phase in range(period)]
            return [part for at in phases if at for part in parts_of(box.narrowed(axis, at[0], len(at), period))]
    lane = box.destination % 4
    if not dense:
        return [Part(HALF if unit == 2 else BYTE, Box(box.source, box.destination - lane, loops[1:]), (0, lane))]
    if lane or inner.trips % per_word:
        return _cut(box, 1, -lane % 4 // unit, per_word)
    if unit == 2 and (squares := _squares(box)):
        return squares
    words = box.narrowed(1, 0, inner.trips // per_word, per_word)
    return [Part(HALVES if unit == 2 else BYTES, words._replace(loops=words.loops[1:]), (inner.source, 0))]


def parts_of(box: Box) -> list[Part]:
    """No two items of a part share a word of the destination. Both operands start on a multiple of 8 bytes."""
    box = _normalised(box)
    return _runs(box) or _items(box)
