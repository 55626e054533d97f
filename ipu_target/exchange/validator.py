"""Checks a timing against the rules of the fabric, by other means than those that chose it."""

from collections.abc import Iterator

import numpy as np

from ipu_target.exchange import instructions as isa
from ipu_target.exchange.columns import by_tile, changes, overlaps, previous
from ipu_target.exchange.controls import Controls
from ipu_target.exchange.dependencies import Dependencies
from ipu_target.exchange.messages import (
    CAUTIOUS_GAP,
    LONGEST_MESSAGE,
    SHORTEST_PAIRED_MESSAGE,
    WRITE_MARGIN,
    Messages,
    Timing,
)

# A rule, and the tiles and events at which it is broken.
_Breaches = Iterator[tuple[str, np.ndarray, np.ndarray]]


def find_violation(
    messages: Messages, dependencies: Dependencies, timing: Timing, controls: Controls, *, gapless: bool
) -> str | None:
    """The first rule that is broken, with its tile and event."""
    start = timing.start
    for checks in (
        _check_messages(messages, dependencies, start),
        _check_endpoints(messages, start, gapless),
        _check_controls(messages, timing, controls),
    ):
        for rule, tiles, events in checks:
            if len(tiles):
                return f"tile {tiles[0]}, event {events[0]}: {rule}"
    return None


def _check_messages(messages: Messages, dependencies: Dependencies, start: np.ndarray) -> _Breaches:
    source, items = messages.transfers.source, messages.items
    bad = (items > LONGEST_MESSAGE) | messages.wide & (items < SHORTEST_PAIRED_MESSAGE)
    yield "a message is too long or too short", source[bad], start[bad]
    yield "a message starts before the barrier", source[start < 1], start[start < 1]
    bad = dependencies.after[start[dependencies.after] < start[dependencies.before] + dependencies.lag]
    yield "a message overtakes one that is listed before it and touches the same words", source[bad], start[bad]


def _check_endpoints(messages: Messages, start: np.ndarray, gapless: bool) -> _Breaches:
    transfers, items = messages.transfers, messages.items
    message, sender = messages.senders
    order = np.argsort(by_tile(sender, start[message]))
    message, sender = message[order], sender[order]
    sent, sent_end = start[message], (start + items)[message]
    bad = ~changes(sender) & (sent < previous(sent_end))
    yield "two messages are on the outgoing wire at once", sender[bad], sent[bad]

    order = np.argsort(by_tile(transfers.tile, start[transfers.owner] + messages.skew))
    tile, owner = transfers.tile[order], transfers.owner[order]
    opens, writes = start[owner] + messages.skew[order], start[owner] + messages.latency[order]
    length, wide, follows = items[owner], messages.wide[owner], ~changes(tile)
    yield "the mux opens before the barrier", tile[opens < 1], opens[opens < 1]
    bad = follows & (opens < previous(opens + length) + (0 if gapless else CAUTIOUS_GAP))
    yield "the mux opens too soon after the last receive", tile[bad], opens[bad]
    bad = follows & (wide | previous(wide)) & (opens < previous(writes + length))
    yield "a paired receive overlaps another", tile[bad], opens[bad]

    lent = sender != transfers.source[message]
    low, high = by_tile(sender, sent), by_tile(sender, sent_end)
    _, bad = overlaps(by_tile(tile, opens), by_tile(tile, writes + length), low[lent], high[lent])
    yield "a tile receives while its partner borrows its wire", tile[bad], opens[bad]

    duplex = ~lent & (transfers.shared_elements[sender] != 0)
    margin = by_tile(tile, writes + 1), by_tile(tile, writes + length + WRITE_MARGIN)
    send, receive = overlaps(*margin, low[duplex], high[duplex])
    send = message[duplex][send]
    bad = send[transfers.source_elements[send] & transfers.destination_elements[order[receive]] != 0]
    yield "a send reads a memory element that is being written", transfers.source[bad], start[bad]


def _check_controls(messages: Messages, timing: Timing, controls: Controls) -> _Breaches:
    tile, event = controls.tile, controls.event
    moment, is_pic = by_tile(tile, event), controls.pic != isa.NONE
    bad = ~changes(2 * moment + is_pic)
    yield "two controls of one kind share an event", tile[bad], event[bad]
    paired = (controls.xpic >= isa.PAIR_MUX) | (controls.pic >= isa.FORMAT)
    bad = ~changes(moment) & (timing.one_control[tile] | paired | previous(paired))
    yield "two controls share an event where no sendpicp may be used", tile[bad], event[bad]
    sends = np.sort(by_tile(messages.transfers.source, timing.start))
    _, bad = overlaps(moment, moment + 1, sends - 1, sends + 1)
    yield "a control falls on the start of a send", tile[bad], event[bad]
