"""What each row does on its own: the streams it sends, and when it sets its controls."""

from typing import NamedTuple

import numpy as np

from ipu_device.simulator.fabric.faults import fault_if
from ipu_target.exchange import instructions as isa
from ipu_target.exchange.columns import by_tile, changes, following, latest, previous
from ipu_target.exchange.rows import Listing, Rows
from ipu_target.runs import offsets
from ipu_target.topology import TILES


class Streams(NamedTuple):
    """Unbroken runs of sent items, by tile and time. Each reads from `offset` bytes past the address in `word`."""

    tile: np.ndarray
    start: np.ndarray
    items: np.ndarray
    sctl: np.ndarray
    word: np.ndarray
    address_unit: np.ndarray
    offset: np.ndarray

    @property
    def item_bytes(self) -> np.ndarray:
        return _item_bytes(self.sctl)


class Settings(NamedTuple):
    """The values that one control register takes, by tile and time."""

    tile: np.ndarray
    event: np.ndarray
    value: np.ndarray

    def index_at(self, tile: np.ndarray, event: np.ndarray) -> np.ndarray:
        """The setting in force on these tiles at these events, or -1."""
        index = np.searchsorted(by_tile(self.tile, self.event), by_tile(tile, event), "right") - 1
        return np.where(np.append(self.tile, -1)[index] == tile, index, -1)

    def value_at(self, tile: np.ndarray, event: np.ndarray, initial: int) -> np.ndarray:
        return np.append(self.value, initial)[self.index_at(tile, event)]


class Timelines(NamedTuple):
    horizons: np.ndarray  # For every logical tile.
    streams: Streams
    mux: Settings
    pair_mux: Settings
    pointer: Settings  # In bytes from INCOMING_BASE.
    format: Settings


def read_timelines(rows: Rows, tiles: np.ndarray, row_addresses: np.ndarray) -> Timelines:
    """`tiles`, in ascending order, run one of `rows` each."""
    listing = rows.listing()
    (op, duration, address, _, xpic, pic), row, word, clock = listing
    tile, position = tiles[row], word - rows.first[row]
    where = row_addresses[row] + 4 * position
    unknown = (op == isa.UNKNOWN) | (op == isa.SYNC) & (position > 0)
    fault_if(unknown, tile, "the word {:#010x} at {:#x} is not an exchange instruction", rows.words[word], where)
    fault_if((op == isa.SENDPICP) & (where % 8 != 0), tile, "the sendpicp at {:#x} is not 8-byte aligned", where)
    fault_if(
        (op == isa.SENDOFF) & (address != 0), tile, "the sendoff at {:#x} has a delta, which is not modelled", where
    )

    event = clock + np.where((op == isa.DELAYPIC) | (op == isa.DELAYXPIC), duration, 1)

    def settings(operand: np.ndarray, selector: int, chosen: int, unit: int = 1) -> Settings:
        used = np.flatnonzero((operand != isa.NONE) & (operand & selector == chosen))
        return Settings(tile[used], event[used], unit * (operand[used] - chosen))

    mux, pair_mux = settings(xpic, isa.PAIR_MUX, 0), settings(xpic, isa.PAIR_MUX, isa.PAIR_MUX)
    formats = settings(pic, isa.FORMAT, isa.FORMAT)
    _check_register("mux", mux, isa.NEUTRAL, TILES)
    _check_register("pair mux", pair_mux, isa.NEUTRAL, TILES)
    _check_register("format", formats, 0, 3)
    crowded = np.flatnonzero((op == isa.SENDPICP) & (xpic >= isa.PAIR_MUX))
    paired = (pic[crowded] >= isa.FORMAT) | (formats.value_at(tile[crowded], event[crowded], 0) != 0)
    fault_if(paired, tile[crowded], "two controls of a paired receive share event {}", event[crowded])

    horizons = np.zeros(TILES, np.int64)
    horizons[tile[op == isa.RETURN]] = clock[op == isa.RETURN]
    return Timelines(horizons, _streams(listing, tile, where), mux, pair_mux, settings(pic, isa.FORMAT, 0, 4), formats)


def _check_register(name: str, settings: Settings, rest: int, limit: int) -> None:
    tile, event, value = settings
    fault_if(
        (value >= limit) & (value != rest), tile, f"{name} value {{:#x}} at event {{}} does not exist", value, event
    )
    unrestored = (following(tile) != tile) & (value != rest)
    fault_if(unrestored, tile, f"the {name} is still {{:#x}} at the end of the row, not {rest:#x}", value)


def _item_bytes(sctl: np.ndarray) -> np.ndarray:
    return 4 + (sctl & isa.WIDE)


def _streams(listing: Listing, tile: np.ndarray, where: np.ndarray) -> Streams:
    sending = np.flatnonzero((listing.instructions.op >= isa.SEND) & (listing.instructions.op <= isa.SENDPICP))
    op, items, _, sctl, _, _ = (column[sending] for column in listing.instructions)
    tile, start, word = tile[sending], listing.clock[sending] + 1, listing.word[sending]
    opens = (op == isa.SEND) | (op == isa.SENDPICP)
    fault_if(
        changes(tile) & ~opens, tile, "the instruction at {:#x} continues a stream, but none is open", where[sending]
    )

    opener, sctl = latest(opens), sctl[latest(op != isa.SENDPIC)]
    sent = offsets(items * _item_bytes(sctl))[:-1]
    heads = np.flatnonzero(opens | changes(sctl) | (start != previous(start + items)))
    lengths = np.diff(offsets(items)[np.append(heads, len(items))])
    driven = sctl[heads] & isa.BOTH_DIRECTIONS != 0
    heads, opener = heads[driven], opener[heads[driven]]
    unit, offset = _item_bytes(sctl[opener]), sent[heads] - sent[opener]
    return Streams(tile[heads], start[heads], lengths[driven], sctl[heads], word[opener], unit, offset)
