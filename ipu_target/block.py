"""How one shard of a tensor lies in a tile's memory."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ipu_target.numbers import F8_SCALES, STORAGE, itemsize, round_up

Shape = tuple[int, ...]
"""A size for each axis."""

Order = tuple[tuple[int, int], ...]
"""Digits of the coordinates, outermost in memory first.

The digit `(axis, unit)` is `coordinate // unit`, modulo the next larger unit of the same axis.
"""

PANEL_COLUMNS = 16
"""The width of the panels in which the matrix unit reads and writes."""


def panel_depth(dtype: str) -> int:
    """Elements along K in one AMP panel, whose rows are always 32 bytes."""
    return 32 // itemsize(dtype)


def row_major(rank: int) -> Order:
    """The order with the last axis innermost."""
    return tuple((axis, 1) for axis in range(rank))


def left_order(rank: int, width: int) -> Order:
    """The order of a GEMM's streamed operand and f16 result: one panel of `width` columns after another."""
    return (*row_major(rank - 2), (rank - 1, width), *row_major(rank)[max(rank - 2, 0) :])


def right_order(rank: int, depth: int) -> Order:
    """The order of a GEMM's [K, C] weights: panels of 16 columns by `depth`, with K innermost."""
    inner, columns = rank - 2, rank - 1
    return (*row_major(rank - 2), (columns, PANEL_COLUMNS), (inner, depth), (columns, 1), (inner, 1))


def output_order(rank: int) -> Order:
    """The order in which the AMP writes f32 results."""
    columns = rank - 1
    return (*left_order(rank, PANEL_COLUMNS)[:-1], (columns, 2), (columns, 8), (columns, 1))


def check_order(order: Order, grains: Shape) -> None:
    """Raises ValueError unless `order` splits every axis into digits that tile its grain."""
    if any(axis not in range(len(grains)) or unit < 1 for axis, unit in order):
        raise ValueError(f"the order names an axis or unit that a tensor of rank {len(grains)} does not have")
    for axis, grain in enumerate(grains):
        units = sorted(unit for owner, unit in order if owner == axis)
        if units[:1] != [1] or len(set(units)) < len(units):
            raise ValueError(f"the order must list d{axis} once, and each of its splits once")
        if grain < 1 or any(larger % unit for unit, larger in zip(units, [*units[1:], grain], strict=True)):
            raise ValueError(f"the splits of d{axis} must divide each other and its grain {grain}")


@dataclass(frozen=True)
class Block:
    """The storage of a shard. Every shard of a tensor has the same block, however much of it that shard uses.

    A shard that holds `n` elements along an axis owns `n` rounded up to the axis's grain. The difference is
    padding, which kernels read and write. The storage beyond it is never touched.
    """

    dtype: str
    extents: Shape
    order: Order
    grains: Shape
    scale: int = 0
    """An f8 element stands for its value times `2**scale`."""
    interleaved: bool = False

    @property
    def rank(self) -> int:
        return len(self.extents)

    @cached_property
    def nbytes(self) -> int:
        return round_up(math.prod(self.extents) * itemsize(self.dtype), 8)

    @cached_property
    def counts(self) -> Shape:
        """How many values each digit of the order takes."""
        return tuple(
            min([u for a, u in self.order if a == axis and u > unit], default=self.extents[axis]) // unit
            for axis, unit in self.order
        )

    def digits(self, axis: int) -> tuple[tuple[int, int, int], ...]:
        """The (unit, count, stride in elements) of each digit of an axis."""
        return tuple(
            (unit, self.counts[i], math.prod(self.counts[i + 1 :]))
            for i, (owner, unit) in enumerate(self.order)
            if owner == axis
        )

    @cached_property
    def sequence(self) -> Order:
        """The order without the digits that never vary and the splits that change nothing."""
        kept: list[tuple[int, int]] = []
        for (axis, unit), count in zip(self.order, self.counts, strict=True):
            if count > 1:
                if kept and kept[-1] == (axis, unit * count):
                    kept.pop()
                kept.append((axis, unit))
        return tuple(kept)

    def has_order(self, order: Order) -> bool:
        """Whether the elements lie as they would under `order`."""
        if any(self.extents[axis] % unit for axis, unit in order):
            return False
        return Block(self.dtype, self.extents, order, self.grains).sequence == self.sequence

    def padded(self, used: Shape) -> Shape:
        return tuple(round_up(n, grain) for n, grain in zip(used, self.grains, strict=True))

    def _by_axis(self) -> list[int]:
        return sorted(range(len(self.order)), key=lambda i: (self.order[i][0], -self.order[i][1]))

    def unpack(self, raw: np.ndarray) -> np.ndarray:
        """Bytes `[n, nbytes]` as stored elements `[n, *extents]`."""
        size = math.prod(self.extents) * itemsize(self.dtype)
        digits = raw[:, :size].view(STORAGE[self.dtype]).reshape(len(raw), *self.counts)
        return digits.transpose(0, *(i + 1 for i in self._by_axis())).reshape(len(raw), *self.extents)

    def pack(self, elements: np.ndarray) -> np.ndarray:
        """The inverse of `unpack`, without the bytes that round `nbytes` up."""
        by_axis = self._by_axis()
        digits = elements.reshape(len(elements), *(self.counts[i] for i in by_axis))
        ordered = digits.transpose(0, *(by_axis.index(i) + 1 for i in range(len(by_axis))))
        return np.ascontiguousarray(ordered).reshape(len(elements), -1).view(np.uint8)

    def to_data(self) -> list[Any]:
        return [self.dtype, self.extents, self.order, self.grains, self.scale, self.interleaved]

    @staticmethod
    def from_data(data: Any) -> "Block":
        """Raises ValueError or TypeError if `data` does not describe a block."""
        dtype, extents, order, grains, scale, interleaved = data
        block = Block(dtype, integers(extents), tuple((a, u) for a, u in map(integers, order)), integers(grains))
        check_order(block.order, block.grains)
        if dtype not in STORAGE or scale not in F8_SCALES or len(extents) != len(grains):
            raise ValueError("unknown element type, scale or rank")
        if min(extents, default=1) < 1 or block.padded(block.extents) != block.extents or block.nbytes > 1 << 30:
            raise ValueError(f"impossible shard extents {list(extents)}")
        return Block(dtype, block.extents, block.order, block.grains, int(scale), bool(interleaved))


def integers(data: Any) -> Shape:
    """A tuple of integers read from a file."""
    if not all(type(item) is int for item in data):
        raise ValueError("expected a list of integers")
    return tuple(data)
