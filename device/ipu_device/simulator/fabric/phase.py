"""One exchange phase, decoded from tile memory, checked for hazards and ready to deliver."""

from collections import OrderedDict
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ipu_device.simulator.fabric.faults import fault_if, limit_spans
from ipu_device.simulator.fabric.routing import check_addresses, route
from ipu_device.simulator.fabric.timelines import read_timelines
from ipu_target.exchange import instructions as isa
from ipu_target.exchange.columns import by_tile, element_mask, overlaps, union_by_tile
from ipu_target.exchange.messages import WRITE_MARGIN
from ipu_target.exchange.rows import Rows
from ipu_target.memory import FETCH_AHEAD_BYTES, INTERLEAVED_START, SRAM_END, SRAM_START, element
from ipu_target.runs import offsets, spread
from ipu_target.topology import TILES

SEND, RECEIVE, PARTNER_BUSY = range(3)

_CACHED_WORDS = 1 << 23
_GRID = np.arange(SRAM_START, SRAM_END + 1, 0x4000)
_ELEMENT_STARTS = _GRID[np.unique(element(_GRID), return_index=True)[1]]


class Spans(NamedTuple):
    """Runs of memory accesses, one item an event from `start`. `staged` is their place among all the words sent."""

    tile: np.ndarray
    start: np.ndarray
    items: np.ndarray
    item_bytes: np.ndarray
    address: np.ndarray
    staged: np.ndarray

    def take(self, which: np.ndarray) -> "Spans":
        return Spans(*(column[which] for column in self))

    @property
    def end_address(self) -> np.ndarray:
        return self.address + self.items * self.item_bytes

    def elements(self) -> np.ndarray:
        return element_mask(self.address, self.items * self.item_bytes)

    def events_within(self, low: np.ndarray | int, high: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """The first and last event of each run that touch addresses `[low, high)`."""
        first = np.maximum(low - self.address, 0) // self.item_bytes
        return self.start + first, self.start + np.minimum((high - self.address) // self.item_bytes, self.items) - 1

    def item_by_item(self) -> "Spans":
        limit_spans(self.items, self.tile)
        run, item = spread(self.items)
        tile, start, _, size, address, staged = self.take(run)
        return Spans(tile, start + item, np.ones_like(item), size, address + item * size, staged + item * size // 4)

    def copies(self, direction: int) -> np.ndarray:
        """Rows for `loops.copy_blocks`."""
        word, words = (self.address - SRAM_START) // 4, self.items * self.item_bytes // 4
        return np.stack((np.full(len(word), direction), self.tile, word, self.staged, words), 1, dtype=np.int32)


class Activities(NamedTuple):
    """What tiles are doing at events `start` up to but not including `end`."""

    tile: np.ndarray
    kind: np.ndarray
    start: np.ndarray
    end: np.ndarray
    paired: np.ndarray


class _Routing:
    """All that rows decide apart from their send addresses, which are what a loop patches."""

    def __init__(self, rows: Rows, tiles: np.ndarray, row_addresses: np.ndarray, incoming_base: np.ndarray):
        timelines = read_timelines(rows, tiles, row_addresses)
        self.horizons, self.streams = timelines.horizons, timelines.streams
        arrivals, address = route(timelines, incoming_base)
        tile, start, items, stream, skipped = arrivals
        self.staged, size = offsets(self.streams.items * self.streams.item_bytes // 4), self.streams.item_bytes[stream]
        fault_if(
            self.staged[1:] >= 1 << 29, self.streams.tile, "the phase sends more than the simulator's limit of 2 GiB"
        )
        self.writes = Spans(tile, start, items, size, address, self.staged[stream] + skipped * size // 4)
        self.senders = self.streams.tile[stream]
        self.written_elements = union_by_tile(tile, self.writes.elements())
        self.write_copies = self.writes.copies(RECEIVE)
        self.words = len(rows.words) + len(tile) + 2 * TILES  # A measure of its size.
        self.last: tuple[bytes, Phase] | None = None

    def reads(self, words: np.ndarray, outgoing_base: np.ndarray) -> Spans:
        streams = self.streams
        field = words[streams.word].astype(np.int64) >> isa.SEND_ADDRESS_SHIFT & isa.ADDRESS_FIELD
        address = outgoing_base[streams.tile] + field * streams.address_unit + streams.offset
        check_addresses("read", streams.tile, streams.start, address, streams.items, streams.item_bytes)
        return Spans(streams.tile, streams.start, streams.items, streams.item_bytes, address, self.staged[:-1])


class Phase:
    """`horizons` and `elements` are for each of `tiles`; bit `e` of `elements` is set if it exchanges with element `e`.

    `senders` has the tile that each of `writes` comes from.
    """

    def __init__(self, routing: _Routing, tiles: np.ndarray, reads: Spans, row_elements: np.ndarray):
        self.tiles, self.horizons = tiles, routing.horizons[tiles]
        self.reads, self.writes, self.senders = reads, routing.writes, routing.senders
        read_elements = union_by_tile(reads.tile, reads.elements())
        touched = (read_elements | routing.written_elements)[tiles]
        fault_if(touched & row_elements != 0, tiles, "data is exchanged in a memory element that holds the row")
        self.elements = touched.astype(np.uint64) << np.uint64(element(SRAM_START))
        self._staged_words = int(routing.staged[-1])

        # Unless some tile reads and writes one element, the order of the copies cannot matter.
        duplex = read_elements & routing.written_elements != 0
        if not duplex.any():
            self._copies = [reads.copies(SEND), routing.write_copies]
            return
        writes, write_copies = self.writes, routing.write_copies
        if _check_duplex(reads.take(duplex[reads.tile]), writes):
            reads, writes = reads.item_by_item(), writes.item_by_item()
            write_copies = writes.copies(RECEIVE)
        order = np.argsort(np.concatenate((2 * reads.start, 2 * writes.start + 1)))
        self._copies = [np.concatenate((reads.copies(SEND), write_copies))[order]]

    def deliver(self, memory: np.ndarray) -> None:
        from ipu_device.simulator.fabric.loops import copy_blocks

        staging = np.empty(self._staged_words, np.uint32)
        for copies in self._copies:
            copy_blocks(memory.view(np.uint32), staging, copies)

    @cached_property
    def activities(self) -> Activities:
        lent = self.reads.take(self.reads.item_bytes == 8)
        kinds = (SEND, self.reads), (RECEIVE, self.writes), (PARTNER_BUSY, lent._replace(tile=lent.tile ^ 1))
        parts = [
            (s.tile, np.full(len(s.tile), kind), s.start, s.start + s.items, s.item_bytes == 8) for kind, s in kinds
        ]
        return Activities(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _check_duplex(reads: Spans, writes: Spans) -> bool:
    """Faults on a read just after a write to its element. Says whether words are sent while their run is written."""
    starts, low = by_tile(writes.tile, writes.start), by_tile(reads.tile, reads.start)
    read, write = overlaps(starts, starts + writes.items + WRITE_MARGIN, low, low + reads.items)
    shared = reads.elements()[read] & writes.take(write).elements()
    reads, writes, shared = reads.take(read[shared != 0]), writes.take(write[shared != 0]), shared[shared != 0]
    for number in range(int(shared.max(initial=0)).bit_length()):
        bounds = _ELEMENT_STARTS[number : number + 2]
        (first_read, last_read), (first_write, last_write) = reads.events_within(*bounds), writes.events_within(*bounds)
        clash = (shared >> number & 1 == 1) & (last_read > first_write) & (first_read <= last_write + WRITE_MARGIN)
        reason = f"the send at event {{}} reads the element at {bounds[0]:#x} within {WRITE_MARGIN} events of a write"
        fault_if(clash, reads.tile, reason, np.maximum(first_read, first_write + 1))
    same_words = (reads.address < writes.end_address) & (writes.address < reads.end_address)
    return bool((same_words & (reads.start + reads.items - 1 > writes.start)).any())


_routings: OrderedDict[bytes, _Routing] = OrderedDict()


def decode(
    memory: np.ndarray, active: ArrayLike, row_addresses: ArrayLike, incoming_base: ArrayLike, outgoing_base: ArrayLike
) -> Phase:
    """The phase in which each `active` tile runs the row at its address. All other tiles are silent.

    `memory` has a row of bytes for each logical tile. Rows seen before, at any send addresses, are not decoded again.
    """
    from ipu_device.simulator.fabric.loops import fetch_rows

    columns = np.array(np.broadcast_arrays(active, row_addresses, incoming_base, outgoing_base), np.int64)
    given, ascending = columns[0], np.argsort(columns[0])
    tiles, addresses, incoming, outgoing = np.ascontiguousarray(columns[:, ascending])
    outside = (addresses < SRAM_START) | (addresses >= INTERLEAVED_START) | (addresses % 4 != 0)
    fault_if(outside, tiles, "no code can run at {:#x}", addresses)
    first, words, blank = fetch_rows(memory.view(np.uint32), tiles, (addresses - SRAM_START) // 4)
    fault_if(np.diff(first) == 0, tiles, "the row at {:#x} has no end", addresses)

    key = b"".join(column.tobytes() for column in (first, tiles, addresses % 8, incoming, blank))
    routing = _routings.pop(key, None) or _Routing(Rows(words, first), tiles, addresses, _for_all(tiles, incoming))
    _routings[key] = routing
    while sum(cached.words for cached in _routings.values()) > _CACHED_WORDS:
        _routings.popitem(last=False)

    key = columns.tobytes() + words[routing.streams.word].tobytes()
    if routing.last is None or routing.last[0] != key:
        row_elements = element_mask(addresses, 4 * np.diff(first) + FETCH_AHEAD_BYTES)[np.argsort(ascending)]
        routing.last = key, Phase(routing, given, routing.reads(words, _for_all(tiles, outgoing)), row_elements)
    return routing.last[1]


def _for_all(tiles: np.ndarray, values: np.ndarray) -> np.ndarray:
    column = np.zeros(TILES, np.int64)
    column[tiles] = values
    return column
