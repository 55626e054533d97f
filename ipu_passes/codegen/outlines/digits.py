"""How loops step through several operands at once, whatever their element orders and broadcasts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ipu_passes.codegen.outlines.builder import KernelBuilder, Place
from ipu_passes.codegen.outlines.vectors import NoCode, Vector
from ipu_target.block import Block, Shape
from ipu_target.numbers import ceil_div, itemsize


@dataclass(frozen=True)
class Digit:
    """One loop. It has `count` steps on this variant, and `full` in the whole block."""

    count: int
    full: int
    strides: tuple[int, ...]
    """In bytes, for each operand."""
    fixed: bool
    """Whether it comes from an element order, and so has the same count for every shape."""
    axis: int = -1
    unit: int = 1
    """How far a step goes along the axis."""


def _stride(block: Block, axis: int, unit: int) -> int:
    if block.extents[axis] == 1:
        return 0
    own, _, stride = max(digit for digit in block.digits(axis) if digit[0] <= unit)
    return unit // own * stride * itemsize(block.dtype)


def digits_of(blocks: Sequence[Block], extents: Shape, axes: Collection[int]) -> list[Digit]:
    """The loops over these axes of the first block, up to `extents`, outermost in its memory first."""
    found = []
    for axis in axes:
        whole = [block for block in blocks if block.extents[axis] > 1]
        units = sorted({1} | {unit for block in whole for owner, unit in block.order if owner == axis})
        for unit, larger in zip(units, [*units[1:], 0], strict=True):
            if larger % unit:
                raise NoCode(f"its operands split d{axis} in ways that do not nest")
            full = larger // unit or ceil_div(blocks[0].extents[axis], unit)
            count = full if larger else ceil_div(extents[axis], unit)
            if full > 1:
                strides = tuple(_stride(block, axis, unit) for block in blocks)
                found.append(Digit(count, full, strides, larger > 0, axis, unit))
    return sorted(found, key=lambda digit: -digit.strides[0])


def merged(digits: Sequence[Digit]) -> list[Digit]:
    """Joins neighbours through which every operand runs without a gap. The loop then also covers unused storage."""
    kept: list[Digit] = []
    for inner in digits:
        if kept and all(far == inner.full * near for far, near in zip(kept[-1].strides, inner.strides, strict=True)):
            outer = kept.pop()
            count = (outer.count - 1) * inner.full + inner.count
            inner = replace(inner, count=count, full=outer.full * inner.full, fixed=outer.fixed and inner.fixed)
        kept.append(inner)
    return kept


@dataclass(frozen=True)
class Lanes:
    """Where the lanes of a vector lie in each operand, and whether one load can fetch them."""

    count: int
    offsets: tuple[tuple[int, ...], ...]
    contiguous: tuple[bool, ...]


def in_vectors(
    digits: Sequence[Digit], blocks: Sequence[Block], lanes: int, around: Sequence[Digit] = (), overrun: bool = True
) -> tuple[list[Digit], Lanes] | None:
    """The loops that are left when the innermost elements go `lanes` at a time, or None if they cannot.

    With `overrun`, the outermost loop's last vector may pass its end. `around` are further loops outside these.
    """
    sizes = [itemsize(block.dtype) for block in blocks]
    steps = tuple(
        size if max(block.extents, default=1) > 1 or not index else 0
        for index, (size, block) in enumerate(zip(sizes, blocks, strict=True))
    )
    left, offsets, wanted = list(digits) or [Digit(1, 1, steps, False)], [[0] for _ in blocks], lanes
    while wanted > 1:
        if not left:
            return None
        inner = left.pop()
        taken = wanted if inner.full % wanted == 0 or (overrun and not left) else inner.full
        if wanted % taken or (taken == 1 and not left):
            return None
        offsets = [
            [x + step * by for step in range(taken) for x in own]
            for own, by in zip(offsets, inner.strides, strict=True)
        ]
        wanted //= taken
        if inner.full > taken or not (left or inner.fixed):
            count, full = ceil_div(inner.count, taken), ceil_div(inner.full, taken)
            strides = tuple(stride * taken for stride in inner.strides)
            left.append(Digit(count, full, strides, inner.fixed, inner.axis, inner.unit * taken))
    contiguous = tuple(
        own == list(range(0, lanes * size, size))
        and all(digit.strides[index] % min(8, lanes * size) == 0 for digit in (*left, *around))
        for index, (own, size) in enumerate(zip(offsets, sizes, strict=True))
    )
    return left, Lanes(lanes, tuple(map(tuple, offsets)), contiguous)


@dataclass(frozen=True)
class Position:
    """Where the loops are in each operand. Operands are numbered as the walk was given them."""

    builder: KernelBuilder
    places: tuple[Place, ...]
    dtypes: tuple[str, ...]
    vector: Lanes
    valid: Vector | None = None
    """In the tail of a masked sweep, which lanes hold elements."""

    @property
    def lanes(self) -> int:
        return self.vector.count

    def stepped(self, digit: Digit, index: Vector | int) -> "Position":
        places = tuple(place.plus(index, stride) for place, stride in zip(self.places, digit.strides, strict=True))
        return Position(self.builder, places, self.dtypes, self.vector, self.valid)

    def moved(self, operand: int, index: Vector | int, stride: int) -> "Position":
        """With one operand `index * stride` bytes further on."""
        places = list(self.places)
        places[operand] = places[operand].plus(index, stride)
        return replace(self, places=tuple(places))

    def load(self, operand: int, dtype: str = "") -> Vector:
        """One lane if the operand is broadcast along the vector. Lanes that lie apart are fetched one by one."""
        k, place, dtype, offsets = (
            self.builder,
            self.places[operand],
            dtype or self.dtypes[operand],
            self.vector.offsets[operand],
        )
        if dtype == "f8" and not (self.vector.contiguous[operand] and self.lanes >= 4):
            raise NoCode("it would read f8 in pieces of less than a word")
        if self.vector.contiguous[operand]:
            return k.load(place, dtype, self.lanes)
        elements = {offset: k.load(place.plus(offset), dtype) for offset in dict.fromkeys(offsets)}
        return k.pack([elements[offset] for offset in (offsets if len(elements) > 1 else offsets[:1])])

    def store(self, operand: int, value: Vector) -> None:
        if not self.vector.contiguous[operand]:
            raise NoCode("it would scatter the lanes of a result")
        self.builder.store(self.places[operand], value.spread(self.lanes))

    def masked(self, value: Vector, other: Vector | float) -> Vector:
        """`value`, with `other` in the lanes that hold no element."""
        return value if self.valid is None else self.valid.choose(value, other)
