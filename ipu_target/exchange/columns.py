"""Array idioms for tables whose rows come in runs."""

import numpy as np

from ipu_target.memory import SRAM_START, element
from ipu_target.runs import spread
from ipu_target.topology import TILES

_VALUE_BITS = 44


def changes(column: np.ndarray) -> np.ndarray:
    """Which rows start a run of equal values."""
    starts = np.ones(len(column), bool)
    starts[1:] = column[1:] != column[:-1]
    return starts


def latest(marked: np.ndarray) -> np.ndarray:
    """The last marked row at or before each row, or -1."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))


def previous(column: np.ndarray, fill: int = -1) -> np.ndarray:
    return np.concatenate((np.full(1, fill).astype(column.dtype), column))[:-1]


def following(column: np.ndarray, fill: int = -1) -> np.ndarray:
    return np.concatenate((column, np.full(1, fill).astype(column.dtype)))[1:]


def by_tile(tile: np.ndarray, value: np.ndarray | int) -> np.ndarray:
    """A key that sorts by tile, then by an event or an address."""
    return (tile << _VALUE_BITS) + value


def overlaps(starts: np.ndarray, ends: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (query, span) where `[low, high)` meets one of the sorted, disjoint spans `[starts, ends)`."""
    first = np.searchsorted(ends, low, "right")
    query, position = spread(np.maximum(np.searchsorted(starts, high) - first, 0))
    return query, first[query] + position


def element_mask(address: np.ndarray, size: np.ndarray) -> np.ndarray:
    """One bit for each memory element that `size` bytes at `address` touch."""
    base = element(SRAM_START)
    return (2 << (element(address + size - 1) - base)) - (1 << (element(address) - base))


def union_by_tile(tile: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The union of the masks of each logical tile."""
    union = np.zeros(TILES, np.int64)
    np.bitwise_or.at(union, tile, masks)
    return union
