"""Walks whole rows. Each worker takes rows of its own, and they share those that would leave some idle."""

import functools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ipu_passes.codegen.outlines.builder import KernelBuilder, Place
from ipu_passes.codegen.outlines.digits import Digit, Lanes, Position, digits_of, in_vectors, merged
from ipu_passes.codegen.outlines.vectors import NoCode, Vector
from ipu_target.block import Block, Shape
from ipu_target.numbers import ceil_div, itemsize
from ipu_target.topology import WORKERS

Term = Callable[[Position], Vector]
IDENTITIES = {"add": (0, 0), "mul": (1, 1), "max": (-float("inf"), -(1 << 31)), "min": (float("inf"), (1 << 31) - 1)}
"""For floats and for integers."""
COMBINE: dict[str, Callable[[Vector, Vector], Vector]] = {
    "add": Vector.__add__,
    "mul": Vector.__mul__,
    "max": Vector.larger,
    "min": Vector.smaller,
}
ROW_TURNS, SHARED_ROW_TURNS = 12, 40
"""Roughly what a sweep costs besides its loop, in a row of a worker's own and in a shared one."""


@dataclass
class Row:
    """One row of every operand. `sweep` goes along it."""

    builder: KernelBuilder
    start: Position
    blocks: Sequence[Block]
    used: Shape
    widths: Collection[int]
    """Those of all variants. Where none has a tail, no code is written for one."""
    around: Sequence[Digit]
    ways: int
    """The workers that share the row. With 2 or 3, the others have rows beside it."""
    index: Vector | int = 0
    """With `numbered` rows, the row's coordinate along the axis before the last."""
    combined: int = 0
    _sizes: dict[tuple[str, int], Vector] = field(default_factory=dict)

    @property
    def is_shared(self) -> bool:
        """Whether several workers are on the row."""
        return self.ways > 1

    def place(self, operand: int) -> Place:
        """Where the operand's row starts."""
        return self.start.places[operand]

    def _size(self, purpose: str, unit: int, value: int) -> Vector:
        """Sweeps with the same steps use the same size, so their shares are worked out once."""
        if (purpose, unit) not in self._sizes:
            self._sizes[purpose, unit] = self.builder.size(value)
        return self._sizes[purpose, unit]

    def _columns(self, operands: Sequence[int], lanes: int) -> tuple[list[Digit], Lanes]:
        """The operands that are not swept stay at the start of their rows."""
        last = len(self.used) - 1
        blocks = [self.blocks[each] for each in operands]
        digits = digits_of(blocks, blocks[0].padded(self.used), [last])
        digits.sort(key=lambda digit: -digit.unit)
        around = [replace(digit, strides=tuple(digit.strides[each] for each in operands)) for digit in self.around]
        while (found := in_vectors(merged(digits), blocks, lanes, around, overrun=False)) is None or not found[
            1
        ].contiguous[0]:
            lanes //= 2
        digits, vector = found
        if not digits or digits[0].fixed:
            digits.insert(0, Digit(1, 1, (0,) * len(blocks), False, last, blocks[0].extents[last]))

        def spread(values: Sequence, other: object) -> tuple:
            return tuple(
                values[operands.index(each)] if each in operands else other for each in range(len(self.blocks))
            )

        digits = [replace(digit, strides=spread(digit.strides, 0)) for digit in digits]
        return digits, Lanes(lanes, spread(vector.offsets, (0,)), spread(vector.contiguous, False))

    def _within(self, at: Position, digits: Sequence[Digit], unroll: bool, left: Vector | None) -> Iterator[Position]:
        """The vectors of one panel. `left` is how many elements the row has from here on."""
        k = self.builder
        if not digits:
            yield at if left is None else replace(at, valid=k.lanes_below(left, at.lanes))
        elif unroll and left is None:
            for index in range(digits[0].count):
                yield from self._within(at.stepped(digits[0], index), digits[1:], unroll, None)
        else:
            with k.loop(k.vector(digits[0].count, "i32")) as index:
                rest = None if left is None else left - index * digits[0].unit
                yield from self._within(at.stepped(digits[0], index), digits[1:], unroll, rest)

    def sweep(
        self, operands: Sequence[int], lanes: int, masked: bool | Vector = False, unroll: bool = False
    ) -> Iterator[Position]:
        """Positions along the row and its padding, in vectors of at most `lanes` of the first of `operands`.

        If `masked`, positions past the row's end come last, and say which lanes are `valid`. A value in place of True
        ends the row there. `unroll` writes out the vectors of a panel, which is faster and longer.
        """
        k, ((top, *inner), vector) = self.builder, self._columns(list(operands), lanes)
        start, width = replace(self.start, vector=vector), self.used[-1]
        whole = top.count if masked is False else width // top.unit
        if not isinstance(masked, Vector):
            grain = math.lcm(top.unit, self.blocks[operands[0]].grains[-1])
            masked = masked and any(each % grain for each in self.widths)
            with k.loop(self._size("whole" if masked else "all", top.unit, whole), self.ways) as index:
                yield from self._within(start.stepped(top, index), inner, unroll, None)
            if not masked:
                return
            start = start.stepped(top, self._size("whole", top.unit, whole))
            left, count = (
                self._size("left", top.unit, width % top.unit),
                self._size("tail", top.unit, top.count - whole),
            )
        else:
            left, count = masked, self._size("all", top.unit, top.count)
        with k.loop(count, self.ways) as index:
            yield from self._within(start.stepped(top, index), inner, unroll, left - index * top.unit)

    def combine(self, value: Vector, kind: str) -> Vector:
        """The `add`, `mul`, `max` or `min` of an f32 or i32 scalar over the workers that share the row."""
        if not self.is_shared:
            return value
        k, self.combined = self.builder, self.combined + 1
        slots = k.scratch(4 * WORKERS)
        k.store(slots.plus(k.worker(), 4), value)
        k.barrier()
        if self.ways == 2:
            return k.load(slots.plus(_team(k, 2), 8), value.dtype, 2).fold(kind)
        if self.ways == 3:
            own = slots.plus(_team(k, 3), 4)
            return functools.reduce(COMBINE[kind], [k.load(own.plus(8 * member), value.dtype) for member in range(3)])
        first, second, third = (k.load(slots.plus(8 * pair), value.dtype, 2) for pair in range(3))
        return COMBINE[kind](COMBINE[kind](first, second), third).fold(kind)

    def lanes(self, operands: Sequence[int], most: int) -> int:
        """The lanes that a sweep of these operands would have."""
        return self._columns(list(operands), most)[1].count

    def sum(self, term: Term, dtype: str, operands: Sequence[int], lanes: int, **options: Any) -> Vector:
        """The f32 sum of `term` over a `sweep` with these options. It must be zero in lanes that are not valid."""
        k, lanes = self.builder, self.lanes(operands, lanes)
        if dtype == "f16" and lanes >= 4:
            for at in self.sweep(operands, lanes, **options):
                k.accumulate(term(at).spread(lanes))
            return self.combine(k.drain("f32", lanes).fold("add"), "add")
        total = k.variable(k.vector(0, "f32").spread(min(lanes, 2)))
        for at in self.sweep(operands, lanes, **options):
            terms = term(at).to("f32").spread(lanes)
            total.value = total.value + (terms if lanes <= 2 else k.pack([terms.fold("add"), terms.like(0)]))
        return self.combine(total.value.fold("add"), "add")

    def reduce(
        self, kind: str, term: Term, dtype: str, operands: Sequence[int], lanes: int = 8, **options: Any
    ) -> Vector:
        """The `add`, `mul`, `max` or `min` of `term`, of type `dtype`, over the row's elements, as an f32 or i32.

        A maximum or minimum ignores NaN. The options are those of `sweep`.
        """
        k, options, is_float = self.builder, {"masked": True, **options}, dtype.startswith("f")
        wide, identity = "f32" if is_float else "i32", IDENTITIES[kind][not is_float]
        if kind == "add" and is_float:
            return self.sum(
                lambda at: at.masked(term(at), 0), dtype, operands, min(lanes, 8 if dtype == "f16" else 2), **options
            )
        held = dtype if dtype == "f16" and kind != "mul" else wide
        lanes = self.lanes(operands, min(lanes, 8 // itemsize(held)))
        total = k.variable(k.vector(identity, held).spread(lanes))
        for at in self.sweep(operands, lanes, **options):
            total.value = COMBINE[kind](total.value, at.masked(term(at).to(held), identity))
        return self.combine(total.value.fold(kind).to(wide), kind)

    def sum_of_squares(self, term: Term, dtype: str, operands: Sequence[int]) -> Vector:
        """In f32, so that no square of an f16 overflows."""
        if dtype != "f16" or self.lanes(operands, 8) < 8:
            return self.reduce("add", lambda at: (x := term(at).to("f32")) * x, "f32", operands, 2)
        for at in self.sweep(operands, 8, masked=True):
            self.builder.accumulate(at.masked(term(at), 0), squares=True)
        return self.combine(self.builder.drain("f32", 8).fold("add"), "add")

    @contextmanager
    def once(self) -> Iterator[None]:
        """Only one worker runs what is inside, such as the store of the row's result."""
        with ExitStack() as stack:
            if self.is_shared:
                stack.enter_context(self.builder.loop(self.builder.vector(1, "i32"), self.ways))
            yield


def _team(k: KernelBuilder, ways: int) -> Vector:
    """Which of the rows that are each shared `ways` ways a worker is on. The workers form a grid of 3 x 2."""
    return k.worker() >> 1 if ways == 2 else k.worker() & 1


def _ways_for_spare(blocks: Sequence[Block], variants: Collection[Shape], rows: int, turns: int, sweeps: int) -> int:
    """2 or 3 if teams should take the spare rows all at once, or else 6. No variant may leave a team without a row."""
    spare = rows % WORKERS
    if spare not in (2, 3) or any(used[:-1] != blocks[0].extents[:-1] for used in variants):
        return WORKERS
    together = ceil_div(turns * spare, WORKERS) + SHARED_ROW_TURNS * sweeps
    return WORKERS // spare if together < turns + ROW_TURNS * sweeps else WORKERS


def only_row(k: KernelBuilder, places: Sequence[Place], blocks: Sequence[Block], width_of: int) -> Row:
    """The first row, for every worker. It serves for an operand that is the same in all rows."""
    at = Position(k, tuple(places), tuple(block.dtype for block in blocks), Lanes(1, (), ()))
    return Row(k, at, blocks, k.used[width_of], {variant[width_of][-1] for variant in k.spec.variants}, (), 1)


def _shared_rows(rows: int, turns: int, sweeps: int) -> int:
    """How many of the last rows all workers should share."""
    spare, own = rows % WORKERS, turns + ROW_TURNS * sweeps
    return spare if spare * (ceil_div(turns, WORKERS) + SHARED_ROW_TURNS * sweeps) < own else 0


def _spare_rows(cut: Digit, ways: int, turns: int, sweeps: int) -> tuple[int, int]:
    """How many of the last rows are shared: in a full block, and in this variant."""
    if ways < WORKERS:
        return cut.full % WORKERS, cut.full % WORKERS
    if not (spare := _shared_rows(cut.full, turns, sweeps)):
        return 0, 0
    return spare, cut.count if spare == cut.full else _shared_rows(cut.count, turns, sweeps)


def walk_rows(
    k: KernelBuilder,
    places: Sequence[Place],
    blocks: Sequence[Block],
    width_of: int,
    turns: float,
    sweeps: int,
    numbered: bool = False,
) -> Iterator[Row]:
    """`blocks[0]` is a result. The caller's body is traced once for each way of sharing.

    `turns` for an element and `sweeps` are rough costs. With no `turns`, no row is shared.
    """
    start = only_row(k, places, blocks, width_of)
    used = start.used
    last, turns = len(used) - 1, int(turns * max(block.extents[-1] for block in blocks))
    digits = digits_of(blocks, blocks[0].padded(used), range(last))
    if numbered and sum(digit.axis == last - 1 for digit in digits) > 1:
        raise NoCode("it numbers rows that lie in panels")
    digits = (digits if numbered else merged(digits)) or [Digit(1, 1, (0,) * len(blocks), False)]
    # Two workers must not write halves of one word, so such rows are cut in pairs, and only at the outermost level.
    halves = itemsize(blocks[0].dtype) < 4 and (blocks[0].extents[-1] % 2 == 1 or blocks[0].order[-1][0] != last)
    cut = digits[0] if halves else max(digits, key=lambda digit: digit.full)
    can_share = turns > 0 and not (halves and blocks[0].extents[-1] > 1)
    shapes = [variant[width_of] for variant in k.spec.variants]
    ways = _ways_for_spare(blocks, shapes, cut.full, turns, sweeps) if can_share and not halves else WORKERS
    spare, shared = _spare_rows(cut, ways, turns, sweeps) if can_share else (0, 0)
    for is_shared, count in ((False, cut.count - shared), (True, shared)):
        if spare == (0 if is_shared else cut.full):
            continue
        first = k.size(cut.count - shared) if is_shared and spare < cut.full else 0
        with ExitStack() as stack:
            row = Row(k, start.start.stepped(cut, first), blocks, used, start.widths, digits, ways if is_shared else 1)
            for digit in sorted(digits, key=lambda digit: digit is cut):
                own = digit is cut and not is_shared
                if digit.full == 1 and not own:
                    continue
                if digit is cut and row.ways in (2, 3):
                    index = _team(k, row.ways)
                else:
                    loop = k.loop(count if digit is cut else digit.count, own, 2 if halves and own else 1)
                    index = stack.enter_context(loop)
                row.start = row.start.stepped(digit, index)
                if numbered and digit.axis == last - 1:
                    row.index = index + first if digit is cut else index
            yield row
            if row.combined == 1 and any(digit.full > 1 for digit in digits):
                k.barrier()  # The next row's scratch must wait until all have read this one's.
