"""The delivery rule: which sent items each tile writes, when and where. None of it depends on send addresses.

An item sent at event `t` is written by every tile that it is driven towards and whose mux selects the sender when the
item passes, a fixed route time later. It goes to the tile's pointer, which then advances.
"""

from typing import NamedTuple

import numpy as np

from ipu_device.simulator.fabric.faults import fault_if, limit_spans
from ipu_device.simulator.fabric.timelines import Settings, Streams, Timelines
from ipu_target import topology
from ipu_target.exchange import instructions as isa
from ipu_target.exchange.columns import by_tile, changes, following, latest, overlaps, previous
from ipu_target.exchange.messages import FORMAT_LEAD, WRITE_MARGIN
from ipu_target.memory import SRAM_END, SRAM_START
from ipu_target.runs import offsets, spread
from ipu_target.topology import POINTER_DELAY, logical_route


class Arrivals(NamedTuple):
    """Runs of items that a tile writes from event `start` on: those of `stream`, less the first `skipped`."""

    tile: np.ndarray
    start: np.ndarray
    items: np.ndarray
    stream: np.ndarray
    skipped: np.ndarray

    def take(self, which: np.ndarray) -> "Arrivals":
        return Arrivals(*(column[which] for column in self))


def route(timelines: Timelines, incoming_base: np.ndarray) -> tuple[Arrivals, np.ndarray]:
    """The runs written, by tile and time, and the address of each. `incoming_base` is for every logical tile."""
    streams = timelines.streams
    narrow, wide = _listen(timelines.mux, streams, paired=False), _listen(timelines.pair_mux, streams, paired=True)
    _check_pair_muxes(timelines.pair_mux)
    partner = wide._replace(tile=wide.tile ^ 1)
    arrivals = Arrivals(*(np.concatenate(columns) for columns in zip(narrow, wide, partner, strict=True)))
    arrivals = arrivals.take(np.argsort(by_tile(arrivals.tile, arrivals.start), kind="stable"))
    tile, start, end = arrivals.tile, arrivals.start, arrivals.start + arrivals.items
    fault_if(~changes(tile) & (start < previous(end)), tile, "two items arrive at event {}", start)
    horizon = timelines.horizons[tile]
    reason = f"the row ends at event {{}}, less than {WRITE_MARGIN} after the write at event {{}}"
    fault_if(horizon < end - 1 + WRITE_MARGIN, tile, reason, horizon, end - 1)
    _check_formats(timelines.format, streams, arrivals)
    _check_partners(timelines, arrivals)
    arrivals = _cut_at(timelines.pointer, arrivals)
    return arrivals, _addresses(timelines.pointer, streams, arrivals, incoming_base)


def _listen(mux: Settings, streams: Streams, *, paired: bool) -> Arrivals:
    """What passes each mux while it selects a tile."""
    selecting = np.flatnonzero(mux.value != isa.NEUTRAL)
    tile, opens, closes = mux.tile[selecting], mux.event[selecting], mux.event[selecting + 1]
    sender = topology.logical(mux.value[selecting]) ^ (tile & 1) * paired
    fault_if(sender >> paired == tile >> paired, tile, "the mux selects this tile's own wire at event {}", opens)
    skew, direction = logical_route(sender, tile)
    if paired:
        late = skew > logical_route(sender, tile ^ 1)[0]
        fault_if(late, tile, "the pair mux set at event {} must be driven by the partner, which is nearer", opens)

    # Clamping keeps an event before the barrier from reading as the previous tile's.
    low, high = np.maximum(opens - skew, 0), np.maximum(closes - skew, 0)
    starts = by_tile(streams.tile, streams.start)
    window = starts, starts + streams.items, by_tile(sender, low), by_tile(sender, high)
    limit_spans(np.searchsorted(starts, window[3]) - np.searchsorted(window[1], window[2], "right"), tile)
    listener, stream = overlaps(*window)
    heard = streams.sctl[stream] & direction[listener] != 0
    listener, stream = listener[heard], stream[heard]
    tile, sent = tile[listener], streams.start[stream]
    first, end = np.maximum(low[listener], sent), np.minimum(high[listener], sent + streams.items[stream])
    start = first + skew[listener] + POINTER_DELAY[tile] + paired
    reason = (
        f"a {32 if paired else 64}-bit item from tile {{}} comes through the {64 if paired else 32}-bit mux at {{}}"
    )
    fault_if((streams.sctl[stream] >= isa.WIDE) != paired, tile, reason, streams.tile[stream], first + skew[listener])
    return Arrivals(tile, start, end - first, stream, first - sent)


def _check_pair_muxes(pair_mux: Settings) -> None:
    """The two members of a pair have one pair mux between them."""
    selecting = np.flatnonzero(pair_mux.value != isa.NEUTRAL)
    tile, opens = pair_mux.tile[selecting], pair_mux.event[selecting]
    taken = pair_mux.value_at(tile ^ 1, opens, isa.NEUTRAL) != isa.NEUTRAL
    fault_if(taken, tile, "the pair mux is set at event {} while the partner is using it", opens)


def _check_formats(formats: Settings, streams: Streams, arrivals: Arrivals) -> None:
    tile, start, items, stream, _ = arrivals
    sender = streams.tile[stream]
    needed = logical_route(sender, tile)[1] * (streams.sctl[stream] >= isa.WIDE)
    formats = Settings(*(column[changes(by_tile(formats.tile, formats.value))] for column in formats))
    first, last = formats.index_at(tile, start - FORMAT_LEAD), formats.index_at(tile, start + items - 1 - FORMAT_LEAD)
    wrong = (first != last) | (np.append(formats.value, 0)[first] != needed)
    fault_if(
        wrong, tile, "the items from tile {} written from event {} on need format {} throughout", sender, start, needed
    )


def _check_partners(timelines: Timelines, arrivals: Arrivals) -> None:
    """A 64-bit send borrows the partner's wire, so the partner must wait in its row and send nothing."""
    streams = timelines.streams
    wide = streams.sctl >= isa.WIDE
    partner, start, end = streams.tile[wide] ^ 1, streams.start[wide], (streams.start + streams.items)[wide]
    fault_if(timelines.horizons[partner] < end - 1, partner, "its partner borrows its wire until event {}", end - 1)
    for doing, spans in ("sends", streams), ("receives", arrivals):
        starts = by_tile(spans.tile, spans.start)
        busy, _ = overlaps(starts, starts + spans.items, by_tile(partner, start), by_tile(partner, end))
        reason = f"it {doing} while its partner borrows its wire, from event {{}}"
        fault_if(busy >= 0, partner[busy], reason, start[busy])


def _cut_at(pointer: Settings, arrivals: Arrivals) -> Arrivals:
    """Divides each run during which the pointer is set."""
    controls, starts = by_tile(pointer.tile, pointer.event), by_tile(arrivals.tile, arrivals.start)
    first = np.searchsorted(controls, starts, "right")
    run, piece = spread(1 + np.searchsorted(controls, starts + arrivals.items) - first)
    tile, start, items, stream, skipped = arrivals.take(run)
    cut = np.where(piece > 0, np.append(pointer.event, 0)[first[run] + piece - 1], start)
    end = np.where(following(piece, 0) > 0, following(cut), start + items)
    return Arrivals(tile, cut, end - cut, stream, skipped + cut - start)


def _addresses(pointer: Settings, streams: Streams, arrivals: Arrivals, incoming_base: np.ndarray) -> np.ndarray:
    tile, start = arrivals.tile, arrivals.start
    control = pointer.index_at(tile, start)
    sender, item_bytes = streams.tile[arrivals.stream], streams.item_bytes[arrivals.stream]
    fault_if(control < 0, tile, "a word from tile {} arrives at event {}, before the pointer is set", sender, start)
    written = offsets(arrivals.items * item_bytes)[:-1]
    address = incoming_base[tile] + pointer.value[control] + written - written[latest(changes(control))]
    check_addresses("write", tile, start, address, arrivals.items, item_bytes)
    return address


def check_addresses(
    access: str, tile: np.ndarray, start: np.ndarray, address: np.ndarray, items: np.ndarray, item_bytes: np.ndarray
) -> None:
    size = items * item_bytes
    outside = (address < SRAM_START) | (address + size > SRAM_END)
    fault_if(
        outside, tile, f"the {access} of {{}} bytes at {{:#x}}, event {{}}, is outside memory", size, address, start
    )
    fault_if(address % item_bytes != 0, tile, f"the {access} at {{:#x}}, event {{}}, is misaligned", address, start)
