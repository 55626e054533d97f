"""The order that a list of transfers imposes on those that touch the same words."""

from typing import NamedTuple

import numpy as np

from ipu_target.errors import IpuError
from ipu_target.exchange.columns import by_tile
from ipu_target.exchange.messages import WRITE_MARGIN, Messages
from ipu_target.exchange.transfers import Transfers
from ipu_target.jit import compiled
from ipu_target.runs import offsets
from ipu_target.topology import TILES

MAX_OVERLAPS = 1 << 24


class Dependencies(NamedTuple):
    """Message `after[k]` may start no sooner than `lag[k]` events after message `before[k]` starts.

    The edges from message `i` are `first[i]:first[i + 1]`, and all lead to later messages.
    """

    first: np.ndarray
    before: np.ndarray
    after: np.ndarray
    lag: np.ndarray


def entangled_tiles(transfers: Transfers) -> np.ndarray:
    """Which tiles have a word that is written twice, or both read and written."""
    entangled = np.zeros(TILES, bool)
    place = by_tile(transfers.tile, transfers.address)
    # Starts and ends can be sorted apart: spans are disjoint exactly when the two then alternate.
    starts, ends = np.sort(place), np.sort(place + 4 * transfers.words[transfers.owner])
    tile = np.repeat(np.arange(TILES), np.bincount(transfers.tile, minlength=TILES))
    entangled[tile[1:][starts[1:] < ends[:-1]]] = True
    _, source, addresses, words = _reads(transfers, transfers.shared_elements != 0)
    low = by_tile(source, addresses)
    entangled[source[np.searchsorted(starts, low + 4 * words) > np.searchsorted(ends, low, "right")]] = True
    return entangled


def _reads(transfers: Transfers, tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The transfer, tile, address and words of every span that the marked tiles read in some iteration."""
    read = np.repeat(transfers.moving[:, None], transfers.iterations, axis=1)
    read[:, 0] = True
    read[~tiles[transfers.source]] = False
    which = np.nonzero(read)[0]
    return which, transfers.source[which], transfers.source_addresses[read], transfers.words[which]


def find_dependencies(messages: Messages) -> Dependencies:
    transfers = messages.transfers
    entangled = entangled_tiles(transfers)
    if not entangled.any():
        return Dependencies(np.zeros(len(transfers) + 1, np.int64), *np.zeros((3, 0), np.int64))
    reader, source, source_address, _ = _reads(transfers, entangled)
    message, tile = np.concatenate((reader, transfers.owner)), np.concatenate((source, transfers.tile))
    accesses = np.flatnonzero(entangled[tile])
    accesses = accesses[np.argsort(message[accesses], kind="stable")]
    message, writes = message[accesses], accesses >= len(reader)
    low = by_tile(tile, np.concatenate((source_address, transfers.address)))[accesses]
    latency = np.concatenate((np.zeros_like(reader), messages.latency))[accesses]

    # Words that no access tells apart are tracked as one cell.
    bounds, cells = np.unique(np.concatenate((low, low + 4 * transfers.words[message])), return_inverse=True)
    low, high = cells.reshape(2, -1)
    if (high - low).sum() > MAX_OVERLAPS:
        raise IpuError(f"transfers overlap in more than the limit of {MAX_OVERLAPS:,} places; use several phases")
    earlier, later = _last_writers(low, high, writes, len(bounds))
    backwards = low[::-1].copy(), high[::-1].copy(), writes[::-1].copy()
    overwriter, read = (len(low) - 1 - column for column in _last_writers(*backwards, len(bounds)))
    earlier = np.concatenate((earlier, read[~writes[read]]))
    later = np.concatenate((later, overwriter[~writes[read]]))

    # The later access begins once the earlier one is over. A word may be overwritten as it is read.
    gap = np.where(writes[later], writes[earlier], WRITE_MARGIN + 1)
    lag = latency[earlier] + messages.items[message[earlier]] - 1 + gap - latency[later]
    order = np.argsort(message[earlier], kind="stable")
    before = message[earlier][order]
    return Dependencies(
        offsets(np.bincount(before, minlength=len(transfers))), before, message[later][order], lag[order]
    )


@compiled(nogil=True)
def _last_writers(low: np.ndarray, high: np.ndarray, writes: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs each access, second, with every write that was the last before it to one of its cells."""
    writer = np.full(cells, -1)
    earlier, later = [0][:0], [0][:0]
    for access in range(len(low)):
        seen = -1
        for cell in range(low[access], high[access]):
            if writer[cell] not in (seen, -1):
                seen = writer[cell]
                earlier.append(seen)
                later.append(access)
            if writes[access]:
                writer[cell] = access
    return np.array(earlier), np.array(later)
