"""Sets of elements as strided boxes, which are cut where an index map stops being affine and are never listed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ipu_target.host_memory import admit_bytes
from ipu_target.numbers import ceil_div
from ipu_target.runs import spread

BOX_BYTES = 600
"""What a box costs the host at the peak of a cut."""
_FEW_BOXES = 1 << 16
_TRIP_BITS = 32


def _admit(boxes: int) -> None:
    if boxes > _FEW_BOXES:
        admit_bytes(boxes * BOX_BYTES, f"cutting a move into {boxes:,} pieces")


@dataclass(frozen=True)
class Lattices:
    """Each box is a nest of loops. A row is a quantity, such as a coordinate, that is affine in the loops' indices.

    All boxes have the same loops and strides. A box that has no use for a loop makes one trip through it.
    """

    counts: np.ndarray
    """[loops, boxes]"""
    starts: np.ndarray
    """[rows, boxes]"""
    strides: np.ndarray
    """[rows, loops]"""

    @staticmethod
    def whole(shape: Sequence[int]) -> "Lattices":
        """One box, with a row for each coordinate."""
        rank = len(shape)
        return Lattices(np.array(shape, np.int64)[:, None], np.zeros((rank, 1), np.int64), np.eye(rank, dtype=np.int64))

    def __len__(self) -> int:
        return self.starts.shape[1]

    def __getitem__(self, boxes: np.ndarray) -> "Lattices":
        return Lattices(self.counts[:, boxes], self.starts[:, boxes], self.strides)

    @property
    def elements(self) -> int:
        return int(self.counts.prod(axis=0).sum())

    def combined(self, matrix: np.ndarray) -> "Lattices":
        """With the rows `matrix @ rows`."""
        return Lattices(self.counts, matrix @ self.starts, matrix @ self.strides)

    def shifted(self, row: int, amounts: np.ndarray | int) -> "Lattices":
        starts = self.starts.copy()
        starts[row] += amounts
        return replace(self, starts=starts)

    def ascending(self, row: int) -> "Lattices":
        """The same elements, with every loop that would lower `row` run backwards."""
        if not (falling := self.strides[row] < 0).any():
            return self
        starts = self.starts + self.strides[:, falling] @ (self.counts[falling] - 1)
        return Lattices(self.counts, starts, np.where(falling, -self.strides, self.strides))

    def without_idle_loops(self) -> "Lattices":
        busy = (self.counts > 1).any(axis=1)
        return Lattices(self.counts[busy], self.starts, self.strides[:, busy])

    def _split(self, loop: int, boxes: np.ndarray, trips: np.ndarray) -> "Lattices":
        """Starts a new box at each of these trips through a loop."""
        inside = (trips > 0) & (trips < self.counts[loop, boxes])
        keys = np.concatenate([np.arange(len(self)) << _TRIP_BITS, boxes[inside] << _TRIP_BITS | trips[inside]])
        keys.sort()
        owners, firsts = np.divmod(keys[np.diff(keys, prepend=-1) > 0], 1 << _TRIP_BITS)
        parts, following = self[owners], np.append(firsts[1:], 0)
        parts.counts[loop] = np.where(following > 0, following, parts.counts[loop]) - firsts
        return replace(parts, starts=parts.starts + np.outer(self.strides[:, loop], firsts))

    def _cut_loop(self, row: int, bounds: np.ndarray, loop: int, inner: list[int]) -> "Lattices":
        """The trips between two bounds stay together, and each that straddles one is left to the `inner` loops."""
        low, count, stride = self.starts[row], self.counts[loop], self.strides[row, loop]
        reach = self.strides[row, inner] @ (self.counts[inner] - 1)
        first, last = (np.searchsorted(bounds, at, "right") for at in (low, low + reach + stride * (count - 1)))
        if not (crossed := (last - first) * (count > 1)).any():
            return self
        _admit(int(crossed.sum()))
        boxes, number = spread(crossed)
        ahead = bounds[first[boxes] + number] - low[boxes]
        begin, end = (np.clip(ceil_div(way, stride), 0, count[boxes]) for way in (ahead - reach[boxes], ahead))
        _admit(len(self) + int((end - begin + 1).sum()))
        which, step = spread(end - begin + 1)
        return self._split(loop, boxes[which], begin[which] + step)

    def cut(self, row: int, bounds: np.ndarray) -> "Lattices":
        """Boxes that each lie on one side of every bound on `row`, and have their lowest value of it at their start."""
        boxes = self.ascending(row)
        strides, longest = boxes.strides[row], boxes.counts.max(axis=1, initial=1)
        loops = sorted(np.flatnonzero(strides).tolist(), key=lambda loop: (strides[loop], longest[loop]))
        while loops:
            boxes = boxes._cut_loop(row, bounds, loops.pop(), loops)
        return boxes

    def within(self, row: int, low: int, high: int) -> "Lattices":
        boxes = self.cut(row, np.array([low, high]))
        return boxes[(boxes.starts[row] >= low) & (boxes.starts[row] < high)]

    def _folded(self, loop: int, period: int, lead: np.ndarray) -> "Lattices":
        """After its first `lead` trips, a long loop becomes one of `period` trips inside a new one, and a tail."""
        long = np.flatnonzero(self.counts[loop] > period)
        tail = self.counts[loop, long] - (self.counts[loop, long] - lead[long]) % period
        boxes = self._split(loop, np.tile(long, 2), np.concatenate([lead[long], tail]))
        counts = np.vstack([boxes.counts, np.maximum(boxes.counts[loop] // period, 1)])
        counts[loop] = np.minimum(counts[loop], period)
        return Lattices(counts, boxes.starts, np.column_stack([self.strides, period * self.strides[:, loop]]))

    def divided(self, row: int, divisor: int, into: int, factor: int = 1) -> "Lattices":
        """Leaves in `row` its remainder by `divisor`, and adds `factor` times the quotient to the row `into`."""
        boxes = self.ascending(row)
        for loop, stride in enumerate(boxes.strides[row].tolist()):
            period = divisor // math.gcd(stride, divisor)
            if 1 < period < boxes.counts[loop].max(initial=0):
                lead = -(boxes.starts[row] % divisor // stride) % period * (divisor % stride == 0)
                boxes = boxes._folded(loop, period, lead)
        boxes = Lattices(boxes.counts, *(_carry(x, row, divisor, into, factor) for x in (boxes.starts, boxes.strides)))
        # What is left can still pass a multiple of the divisor inside a box.
        highest = (boxes.starts[row] + boxes.strides[row] @ (boxes.counts - 1)).max(initial=0)
        boxes = boxes.cut(row, np.arange(divisor, highest + 1, divisor))
        return replace(boxes, starts=_carry(boxes.starts, row, divisor, into, factor)).without_idle_loops()


def _carry(rows: np.ndarray, row: int, divisor: int, into: int, factor: int) -> np.ndarray:
    rows = rows.copy()
    quotient, rows[row] = np.divmod(rows[row], divisor)
    rows[into] += factor * quotient
    return rows
