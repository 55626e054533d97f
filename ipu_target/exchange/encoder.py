"""Packs each tile's messages and controls into a row of instructions."""

from typing import Any, NamedTuple

import numpy as np

from ipu_target.exchange import instructions as isa
from ipu_target.exchange.columns import by_tile
from ipu_target.exchange.controls import Controls
from ipu_target.exchange.instructions import (
    DELAY,
    DELAYPIC,
    DELAYXPIC,
    NONE,
    RETURN,
    SEND,
    SENDOFF,
    SENDPIC,
    SENDPICP,
    Instruction,
)
from ipu_target.exchange.messages import Messages, Timing
from ipu_target.exchange.rows import Rows
from ipu_target.exchange.timeline import kernel, records
from ipu_target.runs import offsets
from ipu_target.topology import TILES

_NEVER = 1 << 60


class Patches(NamedTuple):
    """Before iteration `i`, word `word[k]` of the row of `tile[k]` must hold `values[k, i]`. In order of tiles."""

    tile: np.ndarray
    word: np.ndarray
    values: np.ndarray


class CrowdedRowsError(Exception):
    """On these tiles, controls are so dense that a `sendpicp` cannot be aligned."""

    def __init__(self, tiles: np.ndarray):
        self.tiles = tiles


class _Events(NamedTuple):
    """What the rows must do, by tile and then by time."""

    first_send: np.ndarray
    message: np.ndarray
    start: np.ndarray
    items: np.ndarray
    first_control: np.ndarray
    event: np.ndarray
    xpic: np.ndarray
    pic: np.ndarray
    horizon: np.ndarray


def encode_rows(messages: Messages, timing: Timing, controls: Controls) -> tuple[Rows, Patches]:
    """The rows of the first iteration, for an 8-byte-aligned start and base registers of 0, and their patches."""
    transfers = messages.transfers
    order = np.argsort(by_tile(transfers.source, timing.start))
    first_send, first_control = (
        offsets(np.bincount(tile, minlength=TILES)) for tile in (transfers.source, controls.tile)
    )
    horizons = timing.horizons(messages)
    sends = order, timing.start[order], messages.items[order]
    events = _Events(first_send, *sends, first_control, *controls[1:], horizons)

    most = 3 * (len(order) + len(controls.tile) + TILES) + int(horizons.sum()) // isa.LONGEST_DELAY
    short = np.int32
    pieces = records(most, op=short, duration=short, xpic=short, pic=short, message=short, sent=short)
    rows = records(TILES, first=np.int64, end=np.int64, clock=np.int64, words=np.int64, crowded=np.int64)
    _cut_rows(events, pieces, rows)
    if rows["crowded"].any():
        raise CrowdedRowsError(rows["crowded"] != 0)

    pieces = pieces[: rows["end"][-1]]
    op, duration, xpic, pic, message, sent = (pieces[name].astype(np.int64) for name in pieces.dtype.names or ())
    # A piece that sends nothing has message NONE, which picks the zero at the end of these columns.
    fields = transfers.source_addresses >> 2 + messages.wide[:, None]
    address, sctl = np.append(fields[:, 0], 0)[message] + sent, np.append(messages.sctl, 0)[message]
    encoded = Rows(isa.assemble(Instruction(op, duration, address, sctl, xpic, pic)), offsets(rows["words"]))

    patched = np.flatnonzero(np.append(transfers.moving, False)[message] & ((op == SEND) | (op == SENDPICP)))
    word, moved = offsets(1 + (op == SENDPICP))[patched], fields[message[patched]]
    values = encoded.words[word][:, None] + (moved - moved[:, :1] << isa.SEND_ADDRESS_SHIFT)
    tile = transfers.source[message[patched]]
    return encoded, Patches(tile, word - encoded.first[tile], values.astype(np.uint32))


@kernel
def _emit(pieces: Any, row: Any, op: int, duration: int, xpic: int, pic: int, message: int, sent: int) -> None:
    piece = pieces[row.end]
    piece.op, piece.duration, piece.xpic, piece.pic, piece.message, piece.sent = op, duration, xpic, pic, message, sent
    row.end += 1
    row.clock += duration
    row.words += 1 + (op == SENDPICP)


@kernel
def _align(pieces: Any, row: Any) -> None:
    """Makes the row's length even, by cutting in two the last piece that lasts more than one event."""
    if row.words % 2 == 0:
        return
    index = row.end - 1
    while pieces[index].duration == 1:
        if index == row.first or pieces[index].op == SENDPICP:
            row.crowded = 1
            return
        index -= 1
    for later in range(row.end, index, -1):
        pieces[later] = pieces[later - 1]
    row.end += 1
    row.words += 1
    head, rest = pieces[index], pieces[index + 1]
    if head.op == DELAYPIC or head.op == DELAYXPIC:  # These act at their last event, the others at their first.
        head.op = DELAY
    else:
        rest.op = DELAY if head.message == NONE else SENDOFF
    rest.duration = head.duration - 1 if head.op == SEND or head.op == SENDOFF else 1
    head.duration -= rest.duration


@kernel
def _cut_row(events: _Events, tile: int, pieces: Any, row: Any) -> None:
    """Emits one instruction each time round, for whatever comes next on the tile's clock."""
    send, control = events.first_send[tile], events.first_control[tile]
    end_send, end_control, horizon = events.first_send[tile + 1], events.first_control[tile + 1], events.horizon[tile]
    while row.clock < horizon:
        now = row.clock + 1
        start = events.start[send] if send < end_send else horizon + 1
        event = events.event[control] if control < end_control else _NEVER
        count = 2 if control + 1 < end_control and events.event[control + 1] == event else 1
        sending = now >= start
        stop = start + events.items[send] if sending else start
        xpic, pic = (events.xpic[control], events.pic[control + count - 1]) if event < stop else (NONE, NONE)

        if event == now and (sending or count == 2):
            control += count
            op, longest = SENDPIC, isa.LONGEST_SEND
            stop = min(stop, events.event[control]) if control < end_control else stop
            if count == 2:
                op = SENDPICP
                _align(pieces, row)
        elif sending:
            op, longest = (SEND, isa.LONGEST_SEND) if now == start else (SENDOFF, isa.LONGEST_SENDOFF)
            stop = min(stop, event)
        elif event < stop and count == 1:
            op, longest = (DELAYPIC, isa.LONGEST_DELAYPIC) if xpic == NONE else (DELAYXPIC, isa.LONGEST_DELAYXPIC)
            stop = event + 1
            if stop - now > longest:
                op, longest, stop = DELAY, isa.LONGEST_DELAY, stop - longest
            else:
                control += 1
        else:
            op, longest, stop = DELAY, isa.LONGEST_DELAY, min(stop, event)

        message, sent = (events.message[send], now - start) if sending else (NONE, 0)
        _emit(pieces, row, op, min(stop - now, longest), xpic, pic, message, sent)
        if sending and row.clock == start + events.items[send] - 1:
            send += 1


@kernel
def _cut_rows(events: _Events, pieces: Any, rows: Any) -> None:
    end = 0
    for tile in range(len(rows)):
        row = rows[tile]
        row.first = row.end = end
        if events.horizon[tile]:
            _cut_row(events, tile, pieces, row)
            pieces[row.end].op, pieces[row.end].message = RETURN, NONE
            row.end += 1
            row.words += 1
        end = row.end
