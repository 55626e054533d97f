"""Which bytes of each buffer hold something, as the steps of a low program run.

Moves may carry bytes that nothing wrote, as padding is, so what they store is only as good as what they read.
"""

import math
from collections import defaultdict
from typing import Protocol

import numpy as np
from xdsl.ir import SSAValue

from ipu_dialects import low
from ipu_target.block import Block, Shape
from ipu_target.numbers import STORAGE, itemsize
from ipu_target.topology import TILES

Move = low.ExchangeOp | low.CopyOp | low.FillOp


class Written(Protocol):
    def write_whole(self, value: SSAValue, tiles: np.ndarray) -> None: ...

    def move(self, op: Move) -> None: ...

    def gap(self, value: SSAValue, tiles: np.ndarray, block: Block, used: Shape, start: int) -> str | None:
        """In words, the first of `tiles` on which a shard that uses this much of its block was not all written."""


class WrittenBytes:
    """Follows every byte."""

    def __init__(self) -> None:
        self._flags: dict[tuple[low.BufferOp, int], np.ndarray] = {}

    def _on(self, value: SSAValue, tile: int) -> np.ndarray:
        if (key := (buffer := low.root(value), tile)) not in self._flags:
            self._flags[key] = np.zeros(buffer.size.value.data, bool)
        return self._flags[key]

    def write_whole(self, value: SSAValue, tiles: np.ndarray) -> None:
        for tile in tiles.tolist():
            self._on(value, tile)[:] = True

    def move(self, op: Move) -> None:
        for row in op.table.columns.T.tolist():
            if isinstance(op, low.ExchangeOp):
                _, source, source_buffer, start, tile, buffer, offset, words = row
                sent = self._on(op.buffers[source_buffer], source)[start : start + 4 * words]
                self._on(op.buffers[buffer], tile)[offset : offset + 4 * words] = sent
            elif isinstance(op, low.CopyOp):
                tile, src, dst, *loops = row
                shape = [*loops[-3::-3], op.itemsize.value.data]
                copied = np.ndarray(shape, bool, self._on(op.src, tile), src, [*loops[-2::-3], 1])
                np.ndarray(shape, bool, self._on(op.dst, tile), dst, [*loops[::-3], 1])[...] = copied
            else:
                tile, offset, size = row
                self._on(op.dst, tile)[offset : offset + size] = True

    def gap(self, value: SSAValue, tiles: np.ndarray, block: Block, used: Shape, start: int) -> str | None:
        elements = np.zeros((1, *block.extents), STORAGE[block.dtype])
        elements.view(f"u{itemsize(block.dtype)}")[(0, *map(slice, used))] = (1 << 8 * itemsize(block.dtype)) - 1
        needed = start + np.flatnonzero(block.pack(elements)[0])
        for tile in tiles.tolist():
            if (missing := needed[~self._on(value, tile)[needed]]).size:
                return f"on tile {tile}, but nothing has written {missing.size} of its bytes, the first at {missing[0]}"
        return None


class WrittenCounts:
    """Only counts the bytes that reach each tile, which is quick at any size. It finds missing rows, not wrong ones."""

    def __init__(self) -> None:
        self._counts: dict[low.BufferOp, np.ndarray] = defaultdict(lambda: np.zeros(TILES))

    def write_whole(self, value: SSAValue, tiles: np.ndarray) -> None:
        self._counts[low.root(value)][tiles] = math.inf

    def move(self, op: Move) -> None:
        table = op.table
        if isinstance(op, low.ExchangeOp):
            sizes = np.bincount(table["buffer"] * TILES + table["tile"], table["words"], len(op.buffers) * TILES)
            for value, words in zip(op.buffers, sizes.reshape(-1, TILES), strict=True):
                self._counts[low.root(value)] += 4 * words
        else:
            is_copy = isinstance(op, low.CopyOp)
            sizes = table.columns[3::3].prod(0, dtype=float) * op.itemsize.value.data if is_copy else table["bytes"]
            self._counts[low.root(op.dst)] += np.bincount(table["tile"], sizes, TILES)

    def gap(self, value: SSAValue, tiles: np.ndarray, block: Block, used: Shape, start: int) -> str | None:
        missing = math.prod(used) * itemsize(block.dtype) - self._counts[low.root(value)][tiles]
        for index in np.flatnonzero(missing > 0)[:1]:
            return f"on tile {tiles[index]}, but nothing has written {int(missing[index])} of its bytes"
        return None
