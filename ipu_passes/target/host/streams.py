"""Cuts the bindings of one side of a call into batches, for the host and for the tiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ipu_passes.target.host.routines import BATCH_BYTES
from ipu_target import topology
from ipu_target.exchange.columns import spread
from ipu_target.package import HOST_SLICE, SLICE, Binding

DATA_PAGE = 1
# A longer gap could leave a batch with no slice, which the format cannot say.
LONGEST_GAP = BATCH_BYTES - 8


@dataclass(frozen=True)
class Stream:
    """For the host, `slices` in the order of their batches, which end at `batch_ends`.

    For the tiles, the pieces of memory that each moves in turn, as `[logical tile, piece]`. Unused pieces have 0 words.
    """

    slices: np.ndarray
    batch_ends: list[int]
    addresses: np.ndarray
    words: np.ndarray


def _columns(bindings: Sequence[Binding]) -> list[np.ndarray]:
    """The logical tile, address, offset in the call's buffer and size of every slice, by tile and address."""
    slices = np.concatenate([np.zeros(0, SLICE), *(binding.slices for binding in bindings)])
    tile, address, offset, size = (slices[name].astype(np.int64) for name in SLICE.names or ())
    starts = np.cumsum([0, *(binding.size for binding in bindings)])[:-1]
    offset += np.repeat(starts, [len(binding.slices) for binding in bindings]) if bindings else 0
    order = np.lexsort((address, tile := topology.logical(tile)))
    return [column[order[size[order] > 0]] for column in (tile, address, offset, size)]


def _since_first(tile: np.ndarray, running: np.ndarray) -> np.ndarray:
    """A running total that starts again from 0 with each tile."""
    return running - running[np.searchsorted(tile, tile)]


def _pieces(tile: np.ndarray, address: np.ndarray, length: np.ndarray, tiles: int) -> tuple[np.ndarray, np.ndarray]:
    """Slices that follow one another in memory become one piece."""
    begins = np.ones(len(tile), bool)
    begins[1:] = (tile[1:] != tile[:-1]) | (address[1:] != (address + length)[:-1])
    piece = _since_first(tile, np.cumsum(begins))
    addresses, words = np.zeros((2, tiles, piece.max(initial=-1) + 1), np.int64)
    addresses[tile[begins], piece[begins]] = address[begins]
    np.add.at(words, (tile, piece), length // 4)
    return addresses, words


def stream(bindings: Sequence[Binding], slots: np.ndarray, gap: int) -> Stream:
    """`slots` has the offset in the data page of each logical tile's slot.

    Up to `gap` bytes between two slices are moved along with them, which makes for fewer pieces.
    """
    tile, address, offset, size = _columns(bindings)
    length = size + -size % 4
    between = np.diff(address) - length[:-1]
    length[:-1] += np.where((np.diff(tile) == 0) & (between > 0) & (between <= gap), between, 0)
    start = _since_first(tile, np.cumsum(length) - length)
    owner, step = spread((start + size - 1) // BATCH_BYTES - start // BATCH_BYTES + 1)
    batch = start[owner] // BATCH_BYTES + step
    first = np.maximum(start[owner], batch * BATCH_BYTES)
    slices = np.zeros(len(owner), HOST_SLICE)
    slices["page"], slices["page_offset"] = DATA_PAGE, slots[tile[owner]] + first % BATCH_BYTES
    slices["file_offset"] = offset[owner] + first - start[owner]
    slices["size"] = np.minimum((start + size)[owner], (batch + 1) * BATCH_BYTES) - first
    ends = np.cumsum(np.bincount(batch)).tolist()
    return Stream(slices[np.argsort(batch, kind="stable")], ends, *_pieces(tile, address, length, len(slots)))
