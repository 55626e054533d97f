"""How a tensor is distributed over tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ipu_dialects.table import MAX_TILES
from ipu_target.block import Block, Order, Shape, check_order, row_major
from ipu_target.host_layout import HostLayout
from ipu_target.numbers import F8_SCALES, STORAGE, ceil_div, itemsize
from ipu_target.runs import distinct
from ipu_target.view import View

REPLICA, PARTIAL, SHARE = -1, -2, -3
"""Roles of a grid axis that cuts no tensor axis. Its tiles hold copies, unsummed terms, or pieces of one shard."""

MEMORY_CLASSES = ("any", "standard", "interleaved")


class GridAxis(NamedTuple):
    """`count` tiles, `stride` apart. `role` is the tensor axis they cut, or REPLICA, PARTIAL or SHARE."""

    role: int
    count: int  # pyright: ignore[reportIncompatibleMethodOverride]
    stride: int


Grid = tuple[GridAxis, ...]


def dense_grid(cuts: Sequence[tuple[int, int]]) -> Grid:
    """A grid over consecutive tiles from (role, count) pairs, the last varying fastest."""
    counts = [count for _, count in cuts]
    return tuple(GridAxis(role, count, math.prod(counts[i + 1 :])) for i, (role, count) in enumerate(cuts))


@lru_cache(maxsize=1 << 14)
def even_bounds(size: int, grain: int, parts: int) -> Shape:
    """Where each of `parts` starts, and `size`. A cut into `a * b` parts refines the cut into `a`."""
    grains = ceil_div(size, grain)
    return (*(np.arange(parts) * grains // parts * grain).tolist(), size)


@lru_cache(maxsize=1 << 14)
def tile_offsets(axes: Grid) -> np.ndarray:
    """The tile of each part, relative to the first part's."""
    offsets = np.zeros(1, np.int64)
    for axis in axes:
        offsets = (offsets[:, None] + np.arange(axis.count) * axis.stride).ravel()
    return offsets


@dataclass(frozen=True)
class Layout:
    """A tensor cut into one shard a tile.

    Each axis is cut as evenly as its grain allows, into as many parts as the grid axes with its role multiply
    to; the earlier of two such grid axes makes the coarser cut. Only the last part of an axis has padding.
    """

    dtype: str
    shape: Shape
    grid: Grid
    order: Order
    grains: Shape
    base: int = 0
    """The tile of the first shard."""
    memory: str = "any"
    zeroed: bool = False
    """Whether the padding is known to hold zeros. Always true where there is none."""
    scale: int = 0
    stack: int = 0
    """If not 0, each tile holds its shard of this many such tensors, one after another."""

    def __post_init__(self) -> None:
        # Equal distributions must compare equal.
        object.__setattr__(self, "grid", tuple([axis for axis in self.grid if axis.count != 1]))
        if not self.zeroed and all(
            grain > 0 and size % grain == 0 for size, grain in zip(self.shape, self.grains, strict=False)
        ):
            object.__setattr__(self, "zeroed", True)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.dtype, self.shape, self.grid, self.order, self.grains, self.base, self.zeroed, self.stack))

    @staticmethod
    def of(
        dtype: str,
        shape: Sequence[int],
        cuts: Sequence[tuple[int, int]] = (),
        order: Order | None = None,
        grains: Sequence[int] | None = None,
    ) -> "Layout":
        """A layout on the first tiles: row-major, and with the smallest grains of its order, unless told."""
        order = row_major(len(shape)) if order is None else order
        smallest = [max(unit for owner, unit in order if owner == axis) for axis in range(len(shape))]
        return Layout(dtype, tuple(shape), dense_grid(cuts), order, tuple(grains or smallest))

    def check(self) -> None:
        """Raises ValueError naming the first rule that the layout breaks."""
        if self.dtype not in STORAGE or self.memory not in MEMORY_CLASSES or self.scale not in F8_SCALES:
            raise ValueError("unknown element type, memory class or scale")
        if len(self.grains) != self.rank or min(self.shape, default=1) < 1 or min(self.base, self.stack) < 0:
            raise ValueError("expected positive sizes, and a grain for each axis")
        check_order(self.order, self.grains)
        if any(not SHARE <= axis.role < self.rank or min(axis[1:]) < 1 for axis in self.grid):
            raise ValueError("a grid axis needs a role, a positive count and a positive stride")
        for axis, (size, grain) in enumerate(zip(self.shape, self.grains, strict=True)):
            if self.parts(axis) > ceil_div(size, grain):
                raise ValueError(f"{self.parts(axis)} parts of d{axis} leave one empty: {size} in grains of {grain}")
        if self.parts(SHARE) > self.block.nbytes // 8:
            raise ValueError(f"{self.block.nbytes} bytes cannot be cut into {self.parts(SHARE)} shares")
        if max(self.end, self.tile_count) > MAX_TILES or len(distinct(self.tiles)) < self.tile_count:
            raise ValueError("the grid must put each shard on a tile of its own")

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def logical_shape(self) -> Shape:
        return (self.stack, *self.shape) if self.stack else self.shape

    def axes(self, role: int) -> Grid:
        return tuple([axis for axis in self.grid if axis.role == role])

    def parts(self, role: int) -> int:
        return math.prod([axis.count for axis in self.grid if axis.role == role])

    def bounds(self, axis: int) -> Shape:
        return even_bounds(self.shape[axis], self.grains[axis], self.parts(axis))

    @property
    def tile_count(self) -> int:
        return math.prod(axis.count for axis in self.grid)

    @property
    def end(self) -> int:
        """One past the highest tile."""
        return self.base + 1 + sum((axis.count - 1) * axis.stride for axis in self.grid)

    @property
    def _roles(self) -> list[int]:
        return [PARTIAL, *range(self.rank), SHARE, REPLICA]

    @cached_property
    def tiles(self) -> np.ndarray:
        """Every tile, in the order of a binding's slices."""
        return self.base + tile_offsets(tuple(axis for role in self._roles for axis in self.axes(role)))

    def part_on(self, tiles: np.ndarray, role: int) -> np.ndarray:
        """Which part of a role each of some of the layout's tiles holds."""
        index = np.zeros(self.end, np.int64)
        index[self.tiles] = np.arange(self.tile_count)
        later = self._roles[self._roles.index(role) + 1 :]
        return index[tiles] // math.prod(map(self.parts, later)) % self.parts(role)

    @cached_property
    def block(self) -> Block:
        extents = tuple(
            ceil_div(ceil_div(size, grain), self.parts(axis)) * grain
            for axis, (size, grain) in enumerate(zip(self.shape, self.grains, strict=True))
        )
        return Block(self.dtype, extents, self.order, self.grains, self.scale, self.memory == "interleaved")

    @cached_property
    def whole_block(self) -> Block:
        """The block, or for a stack, all of its blocks along a first axis."""
        block = self.block
        if not self.stack:
            return block
        order = ((0, 1), *((axis + 1, unit) for axis, unit in self.order))
        return replace(block, extents=(self.stack, *block.extents), order=order, grains=(1, *self.grains))

    @property
    def share_bounds(self) -> Shape:
        return even_bounds(self.block.nbytes, 8, self.parts(SHARE))

    @cached_property
    def entry_bytes(self) -> int:
        """Bytes on each tile for one entry of a stack."""
        return ceil_div(self.block.nbytes // 8, self.parts(SHARE)) * 8

    @property
    def nbytes(self) -> int:
        """Bytes on each tile."""
        return self.entry_bytes * max(self.stack, 1)

    def with_role(self, old: int, new: int) -> "Layout":
        return replace(self, grid=tuple(axis._replace(role=new) if axis.role == old else axis for axis in self.grid))

    def subdivided(self, role: int, cuts: Sequence[tuple[int, int]]) -> "Layout":
        """Uses the tiles of a role for finer cuts. The (role, count) pairs may leave some of those tiles idle."""
        (old,) = self.axes(role) or [GridAxis(role, 1, 1)]
        finer = [axis._replace(stride=axis.stride * old.stride) for axis in dense_grid(cuts)]
        return replace(self, grid=(*(axis for axis in self.grid if axis.role != role), *finer))

    def like(self, dtype: str) -> "Layout":
        """The same distribution for another tensor, of which nothing is known."""
        return replace(self, dtype=dtype, memory="any", zeroed=False, scale=0, stack=0)

    def with_axis(self, axis: int, size: int, grain: int = 1) -> "Layout":
        """A row-major companion whose `axis` has another size, and is whole on every tile that cut it."""
        shape, grains = list(self.shape), list(self.grains)
        shape[axis], grains[axis] = size, grain
        order = tuple((owner, unit) for owner, unit in self.order if owner != axis or unit == 1)
        grid = self.with_role(axis, REPLICA).grid
        return replace(self, shape=tuple(shape), grains=tuple(grains), order=order, grid=grid, zeroed=False)

    def serves_as(self, wanted: "Layout") -> bool:
        """Whether a tensor in this layout can be used where `wanted` is asked for."""
        if (wanted.zeroed and not self.zeroed) or wanted.memory not in ("any", self.memory):
            return False
        return replace(wanted, memory=self.memory, zeroed=self.zeroed) == self

    def flat(self) -> "Layout":
        """The same bytes as a tensor with one index for each part of every axis, and the storage as its last axis."""
        items = itemsize(self.dtype)
        shape = (*map(self.parts, range(self.rank)), self.block.nbytes // items)
        grid = self.with_role(SHARE, self.rank).grid
        return Layout(self.dtype, shape, grid, row_major(len(shape)), (1,) * self.rank + (8 // items,), self.base)

    def for_host(self, view: View | None = None) -> HostLayout:
        """`view` leads from the tensor as the user knows it to this one."""
        bounds = tuple(map(self.bounds, range(self.rank)))
        shares = self.share_bounds if self.parts(SHARE) > 1 else ()
        return HostLayout(view or View(self.shape), self.block, bounds, self.parts(REPLICA), shares, self.stack)
