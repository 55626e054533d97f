"""What each tile is doing when, while a schedule is being built: finds where a message fits, and books it.

A tile's receives are only ever appended, so that its next pointer is known. Its sends may fill recent gaps.
These functions run for every candidate message, so they are compiled, and allocate nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from ipu_target.exchange.messages import CAUTIOUS_GAP, FORMAT_LEAD, WRITE_MARGIN, Messages
from ipu_target.jit import compiled
from ipu_target.runs import offsets
from ipu_target.topology import TILES

_GAPS_SEARCHED = 48  # How many of a tile's latest sends a new one may go before.

# Reference counting of the array arguments would cost more than these functions' own work.
kernel = compiled(_nrt=False, forceinline=True, error_model="numpy")


def records(count: int, **fields: type) -> np.ndarray:
    return np.zeros(count, np.dtype(list(fields.items()), align=True))


class Timeline(NamedTuple):
    """Arrays of records. Ends are exclusive."""

    messages: Any
    receivers: Any
    tiles: Any
    sends: Any  # Booked spans of reads, by tile and then by time.
    receives: Any  # Booked spans of writes, likewise, with the events of their controls.
    gap: int


def new_timeline(messages: Messages, one_control: np.ndarray, gapless: bool) -> Timeline:
    transfers, short, long = messages.transfers, np.int32, np.int64
    table = records(len(transfers), source=short, items=short, wide=short, elements=short, first=short, end=short)
    table["source"], table["items"], table["wide"] = transfers.source, messages.items, messages.wide
    table["elements"], table["first"], table["end"] = (
        transfers.source_elements,
        transfers.first[:-1],
        transfers.first[1:],
    )

    receivers = records(len(transfers.tile), address=short, elements=short, tile=short, skew=np.int16, latency=np.int16)
    receivers["tile"], receivers["skew"], receivers["latency"] = transfers.tile, messages.skew, messages.latency
    receivers["address"], receivers["elements"] = transfers.address, transfers.destination_elements

    tiles = records(
        TILES,
        mux_free=long,  # The first event at which a 32-bit receive may open the mux.
        quiet=long,  # The first event with no receive in flight.
        pointer=short,  # Where the next word would be written, or 0 if that is not to be relied on.
        shared_elements=short,
        one_control=short,
        first_send=short,
        end_send=short,
        first_receive=short,
        end_receive=short,
    )
    tiles["mux_free"] = tiles["quiet"] = 1
    tiles["shared_elements"], tiles["one_control"] = transfers.shared_elements, one_control
    senders = messages.senders[1]
    tiles["first_send"] = tiles["end_send"] = offsets(np.bincount(senders, minlength=TILES))[:-1]
    tiles["first_receive"] = tiles["end_receive"] = offsets(np.bincount(transfers.tile, minlength=TILES))[:-1]

    sends = records(len(senders), start=long, end=long, elements=short)
    receives = records(len(receivers), start=long, end=long, open=long, pointer=long, elements=short, wide=short)
    return Timeline(table, receivers, tiles, sends, receives, 0 if gapless else CAUTIOUS_GAP)


@kernel
def _first_ending_after(spans: Any, first: int, end: int, event: int) -> int:
    """Searches from the back, where the answer nearly always is."""
    step = 1
    while end - step >= first and spans[end - step].end > event:
        end -= step
        step *= 2
    first = max(first, end - step + 1)
    while first < end:
        middle = (first + end) // 2
        if spans[middle].end > event:
            end = middle
        else:
            first = middle + 1
    return end


@kernel
def wire_free(sends: Any, tile: Any, start: int, items: int) -> int:
    """The first event from `start` on at which a tile's outgoing wire is free for this long."""
    index, oldest = tile.end_send, max(tile.first_send, tile.end_send - _GAPS_SEARCHED)
    while index > oldest and sends[index - 1].end > start:
        index -= 1
    if index > tile.first_send:
        start = max(start, sends[index - 1].end)
    while index < tile.end_send and sends[index].start < start + items:
        start = sends[index].end
        index += 1
    return start


@kernel
def stranded(timeline: Timeline, message: Any, start: int) -> int:
    """The idle events before this start on the sender's wire that are too few for another message like it."""
    tile, sends = timeline.tiles[message.source], timeline.sends
    index = _first_ending_after(sends, tile.first_send, tile.end_send, start)
    return (start - sends[index - 1].end) % message.items if index > tile.first_send else 0


@kernel
def muxes_free(timeline: Timeline, message: Any) -> int:
    """The first start event at which all of a message's receivers can listen."""
    start = timeline.tiles[message.source ^ 1].quiet if message.wide else 1
    for index in range(message.first, message.end):
        receiver = timeline.receivers[index]
        tile = timeline.tiles[receiver.tile]
        start = max(start, (tile.quiet if message.wide else tile.mux_free) - receiver.skew)
    return start


@kernel
def _blocks_send(control: int, start: int) -> bool:
    """A `send` cannot carry a control, and the event before it is kept clear too."""
    return 0 <= start - control <= 1


@kernel
def _any_blocks_send(mux: int, items: int, pointer: int, wide: int, start: int) -> bool:
    if _blocks_send(mux, start) or _blocks_send(mux + items, start) or (pointer and _blocks_send(pointer, start)):
        return True
    widen = pointer - FORMAT_LEAD
    return wide != 0 and (_blocks_send(widen, start) or _blocks_send(widen + items, start))


@kernel
def _sender_ready(timeline: Timeline, message: Any, start: int) -> int:
    """`start`, or a later event worth trying if the sender's own receives are in the way."""
    tile, receives = timeline.tiles[message.source], timeline.receives
    last = start + message.items - 1
    index = _first_ending_after(receives, tile.first_receive, tile.end_receive, start - WRITE_MARGIN)
    reach = last if tile.shared_elements & message.elements else start
    while index < tile.end_receive and receives[index].open <= reach:
        receive = receives[index]
        if receive.elements & message.elements and receive.start < last:
            return receive.end + WRITE_MARGIN
        if _any_blocks_send(receive.open, receive.end - receive.start, receive.pointer, receive.wide, start):
            return start + 1
        index += 1
    return start


@kernel
def _pointer_event(tile: Any, message: Any, receiver: Any, start: int) -> int:
    """When a receiver sets its pointer, or 0 if it is already in place."""
    if message.wide:
        return start + receiver.latency
    if tile.pointer == receiver.address:
        return 0
    meets_own_close = receiver.latency == receiver.skew + message.items
    return start + receiver.latency - (tile.one_control != 0 and meets_own_close)


@kernel
def _receiver_ready(timeline: Timeline, message: Any, receiver: Any, start: int) -> int:
    """`start`, or a later event worth trying if the receiver's sends or other controls are in the way."""
    tile, sends, receives = timeline.tiles[receiver.tile], timeline.sends, timeline.receives
    mux, write, items = start + receiver.skew, start + receiver.latency, message.items
    pointer = _pointer_event(tile, message, receiver, start)
    index = _first_ending_after(sends, tile.first_send, tile.end_send, mux)
    while index < tile.end_send and sends[index].start < write + items + WRITE_MARGIN:
        send = sends[index]
        if send.elements & receiver.elements and send.end - 1 > write:
            return send.end - 1 - receiver.latency
        if _any_blocks_send(mux, items, pointer, message.wide, send.start):
            return start + 1
        index += 1
    if tile.one_control:
        index = tile.end_receive - 1
        while index >= tile.first_receive and receives[index].end > mux:
            if receives[index].pointer in (mux, mux + items) or 0 < pointer < receives[index].end:
                return start + 1
            index -= 1
    return start


@kernel
def earliest(timeline: Timeline, message: Any, start: int, limit: int) -> int:
    """The first legal start from `start` on, which must be past `muxes_free`. Gives up on reaching `limit`."""
    while True:
        start = later = wire_free(timeline.sends, timeline.tiles[message.source], start, message.items)
        if start >= limit:
            return start
        if message.wide:
            later = wire_free(timeline.sends, timeline.tiles[message.source ^ 1], start, message.items)
        if later == start:
            later = _sender_ready(timeline, message, start)
        index = message.first
        while later == start and index < message.end:
            later = _receiver_ready(timeline, message, timeline.receivers[index], start)
            index += 1
        if later == start:
            return start
        start = later


@kernel
def _book_wire(sends: Any, tile: Any, start: int, items: int, elements: int) -> None:
    index = tile.end_send
    while index > tile.first_send and sends[index - 1].start > start:
        sends[index] = sends[index - 1]
        index -= 1
    send = sends[index]
    send.start, send.end, send.elements = start, start + items, elements
    tile.end_send += 1


@kernel
def book(timeline: Timeline, message: Any, start: int) -> None:
    items = message.items
    _book_wire(timeline.sends, timeline.tiles[message.source], start, items, message.elements)
    if message.wide:
        partner = timeline.tiles[message.source ^ 1]
        _book_wire(timeline.sends, partner, start, items, message.elements & 0)
        partner.mux_free = partner.quiet = start + items
    for index in range(message.first, message.end):
        receiver = timeline.receivers[index]
        tile = timeline.tiles[receiver.tile]
        receive = timeline.receives[tile.end_receive]
        receive.open, receive.start = start + receiver.skew, start + receiver.latency
        receive.end, receive.pointer = receive.start + items, _pointer_event(tile, message, receiver, start)
        receive.elements, receive.wide = receiver.elements, message.wide
        tile.end_receive += 1
        tile.quiet = receive.end
        tile.mux_free = receive.end if message.wide else receive.open + items + timeline.gap
        tile.pointer = 0 if message.wide else receiver.address + 4 * items
