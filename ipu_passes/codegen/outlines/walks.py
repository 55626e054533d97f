"""The builder that a kernel's outline is given, with the two walks that most kernels are made of."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from ipu_device.kernels import declaration
from ipu_dialects.tile.sizes import largest_share
from ipu_passes.codegen.outlines.builder import KernelBuilder, Place
from ipu_passes.codegen.outlines.digits import Digit, Position, digits_of, in_vectors, merged
from ipu_passes.codegen.outlines.rows import Row, walk_rows
from ipu_passes.codegen.outlines.vectors import NoCode, Vector
from ipu_target.block import Block, Shape
from ipu_target.numbers import itemsize

MOST_UNROLLED, UNROLLED_TURNS = 4, 100
LOOP_TURNS = 14
"""Roughly what it costs to enter and leave an innermost loop."""


def _sharings(digits: Sequence[Digit], halves: bool) -> Iterator[dict[int, int]]:
    """The ways into which some loops may be cut, by their indices."""
    if halves:  # A result written in halves of words is cut only where its shares are whole stretches of memory.
        yield {0: 6}
        return
    yield from ({index: 6} for index in range(len(digits)))
    yield from ({first: 3, second: 2} for first, second in itertools.permutations(range(len(digits)), 2))


def _arrangement(digits: Sequence[Digit], turns: int, halves: bool) -> tuple[int, dict[int, int]]:
    """The innermost loop, and the cuts, that leave the busiest worker the least to do."""

    def cost(choice: tuple[int, dict[int, int]]) -> int:
        inner, ways = choice
        counts = [largest_share(digit.full, ways.get(index, 1), 1) for index, digit in enumerate(digits)]
        return math.prod(counts) * turns + math.prod(counts) // counts[inner] * LOOP_TURNS + 8 * len(ways)

    return min(itertools.product(reversed(range(len(digits))), _sharings(digits, halves)), key=cost)


class Outliner(KernelBuilder):
    """`k` in `Kernel.outline`. Operands are numbered results first."""

    def places(self) -> list[Place]:
        """Where each operand starts. One that its rules put at 16-byte bounds in interleaved memory is `wide`."""
        rules = declaration(self.spec).rules(self.spec).operands
        wide = [rule.interleaved and rule.alignment >= 16 for rule in rules]
        return [replace(self.operand(index), wide=is_wide) for index, is_wide in enumerate(wide)]

    def elements(
        self,
        turns: int = 4,
        lanes: int = 0,
        blocks: Sequence[Block] = (),
        places: Sequence[Place] = (),
        used: Shape = (),
    ) -> Iterator[Position]:
        """Positions that cover the first result and its padding, with the same elements of the other operands.

        `turns` is roughly what a vector takes, which decides how loops nest and unroll. `lanes` asks for vectors of
        more than 8 bytes. The other arguments stand in for the operands and the first result's extents.
        """
        blocks, places, used = blocks or self.spec.operands, places or self.places(), used or self.used[0]
        natural = 8 // itemsize(blocks[0].dtype)
        digits = merged(digits_of(blocks, blocks[0].padded(used), range(blocks[0].rank)))
        counts = (count for count in (8, 4, 2, 1) if count <= max(lanes, natural))
        digits, vector = next(filter(None, (in_vectors(digits, blocks, n, overrun=n <= natural) for n in counts)))
        if blocks[0].dtype == "f8" and vector.count < 4:
            raise NoCode("it would write f8 in pieces of less than a word")
        aligned = [all(digit.strides[index] % 16 == 0 for digit in digits) for index in range(len(places))]
        places = [replace(place, wide=place.wide and even) for place, even in zip(places, aligned, strict=True)]
        unrolled: list[Digit] = []
        while len(digits) > 1 and digits[-1].fixed:
            copies = math.prod(digit.full for digit in (*unrolled, digits[-1]))
            if copies > MOST_UNROLLED or copies * turns > UNROLLED_TURNS:
                break
            unrolled.insert(0, digits.pop())
        digits = digits or [Digit(1, 1, (0,) * len(blocks), False)]
        halves = vector.count * itemsize(blocks[0].dtype) < 4
        inner, ways = _arrangement(digits, turns * math.prod(digit.full for digit in unrolled), halves)
        at = Position(self, tuple(places), tuple(block.dtype for block in blocks), vector)
        with ExitStack() as stack:
            for index in sorted(range(len(digits)), key=lambda index: index == inner):
                count = self.vector(digits[index].count, "i32") if digits[index].fixed else digits[index].count
                loop = self.loop(count, ways.get(index, 1), 2 if halves and index in ways else 1)
                at = at.stepped(digits[index], stack.enter_context(loop))
            for indices in itertools.product(*(range(digit.full) for digit in unrolled)):
                copy = at
                for digit, index in zip(unrolled, indices, strict=True):
                    copy = copy.stepped(digit, index)
                yield copy

    def elementwise(self, function: Callable[..., Vector], turns: int = 8) -> None:
        """Makes each element of the only result `function` of those of the inputs, with floats widened to f32."""
        for at in self.elements(turns):
            inputs = [at.load(index) for index in range(1, len(self.spec.operands))]
            at.store(0, function(*[x.to("f32") if x.is_float else x for x in inputs]).to(self.spec.results[0].dtype))

    def rows(self, turns: float = 0, sweeps: int = 1, width_of: int = 0, numbered: bool = False) -> Iterator[Row]:
        """The rows of operands that differ only along their last axis, or are broadcast.

        A row is as long as that of operand `width_of`. Given rough `turns` for an element and the number of `sweeps`,
        the workers share a row when there are too few for all. `numbered` rows know their `index`.
        """
        return walk_rows(self, self.places(), self.spec.operands, width_of, turns, sweeps, numbered)
