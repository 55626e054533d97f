"""The mux, pointer and format controls that make each tile receive its messages."""

from typing import NamedTuple

import numpy as np

from ipu_target.exchange import instructions as isa
from ipu_target.exchange.columns import by_tile, changes, following, previous
from ipu_target.exchange.messages import FORMAT_LEAD, Messages, Timing
from ipu_target.topology import PHYSICAL, POINTER_DELAY

_FAR = 1 << 40


class Controls(NamedTuple):
    """Sorted by tile and event. A row is an XPIC control or a PIC control, with `NONE` for the other."""

    tile: np.ndarray
    event: np.ndarray
    xpic: np.ndarray
    pic: np.ndarray


def derive_controls(messages: Messages, timing: Timing, *, trim_mux: bool) -> Controls:
    """Leaves out pointers that are already in place, and with `trim_mux`, mux controls that change nothing heard."""
    transfers = messages.transfers
    opens = timing.start[transfers.owner] + messages.skew
    order = np.argsort(by_tile(transfers.tile, opens))
    tile, message, address, opens = (
        transfers.tile[order],
        transfers.owner[order],
        transfers.address[order],
        opens[order],
    )
    items, wide, source = messages.items[message], messages.wide[message], transfers.source[message]
    closes, writes = opens + items, opens + POINTER_DELAY[tile] + wide
    chained = ~changes(tile) & ~wide & ~previous(wide)

    # Between two 32-bit receives one control is enough if there is no gap, or if either sender is silent during it.
    gap = opens - previous(closes)
    joined = chained & (gap == 0)
    if trim_mux:
        silent_before, silent_after = _silences(messages, timing)
        joined |= chained & (gap <= previous(silent_after[message]))
        early = chained & ~joined & (gap <= silent_before[message])
        opens, joined = opens - early * gap, joined | early
    drives = messages.drives_mux[order]
    selects = drives & ~(joined & (source == previous(source)) & trim_mux)
    deselects = drives & ~following(joined, 0)
    mux = np.where(wide, isa.PAIR_MUX | PHYSICAL[source] ^ PHYSICAL[tile] & 2, PHYSICAL[source])

    points = ~chained | (address != previous(address + 4 * items))
    pointers = writes - (timing.one_control[tile] & ~wide & (writes == closes))
    widens = writes - FORMAT_LEAD

    xpics = [(selects, opens, mux), (deselects, closes, isa.NEUTRAL | isa.PAIR_MUX * wide)]
    pics = [(points, pointers, address >> 2), (wide, widens, isa.FORMAT | messages.direction[order])]
    pics.append((wide, widens + items, np.full(len(tile), isa.FORMAT)))
    tiles, events, values = (
        np.concatenate(column)
        for column in zip(*((tile[used], event[used], value[used]) for used, event, value in xpics + pics), strict=True)
    )
    order = np.argsort(by_tile(tiles, events), kind="stable")
    is_xpic, values = order < selects.sum() + deselects.sum(), values[order]
    return Controls(
        tiles[order], events[order], np.where(is_xpic, values, isa.NONE), np.where(is_xpic, isa.NONE, values)
    )


def _silences(messages: Messages, timing: Timing) -> tuple[np.ndarray, np.ndarray]:
    """For how long each message's wire is idle before it and after it."""
    message, tile = messages.senders
    order = np.argsort(by_tile(tile, timing.start[message]))
    start = timing.start[message[order]]
    idle = np.where(changes(tile[order]), _FAR, start - previous(start + messages.items[message[order]]))
    before, after = np.empty((2, len(order)), np.int64)
    before[order], after[order] = idle, following(idle, _FAR)
    return before[: len(messages.items)], after[: len(messages.items)]
