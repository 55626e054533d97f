"""Transfers as the fabric sees them: each one unbroken stream of items, with the timing of its routes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ipu_target.exchange import instructions as isa
from ipu_target.exchange.transfers import Transfers
from ipu_target.topology import POINTER_DELAY, TILES, logical_route

LONGEST_MESSAGE = 4148  # Items; nothing longer has been seen to work on a card.
SHORTEST_PAIRED_MESSAGE = 64
WRITE_MARGIN = 6  # Events from a write on the pointer's timeline until its memory access is surely over.
FORMAT_LEAD = 2  # A format applies to the writes this many events later.
CAUTIOUS_GAP = 2  # Idle events between two receives on a target that cannot switch source without a gap.


@dataclass(frozen=True, eq=False)
class Messages:
    """Transfers whose receivers are distinct tiles other than the sender. `wide` marks those of 64-bit items."""

    transfers: Transfers
    wide: np.ndarray

    @cached_property
    def items(self) -> np.ndarray:
        return self.transfers.words >> self.wide

    @cached_property
    def sender(self) -> np.ndarray:
        """The source tile of each receiver."""
        return self.transfers.source[self.transfers.owner]

    @cached_property
    def receives_wide(self) -> np.ndarray:
        return self.wide[self.transfers.owner]

    @cached_property
    def _route(self) -> tuple[np.ndarray, np.ndarray]:
        return logical_route(self.sender, self.transfers.tile)

    @property
    def direction(self) -> np.ndarray:
        return self._route[1]

    @cached_property
    def skew(self) -> np.ndarray:
        """For each receiver, the events from a send to its mux. A pair's mux has the skew of its earlier member."""
        skew, wide = self._route[0].copy(), self.receives_wide
        skew[wide] = np.minimum(skew[wide], logical_route(self.sender[wide], self.transfers.tile[wide] ^ 1)[0])
        return skew

    @cached_property
    def drives_mux(self) -> np.ndarray:
        """Which receivers switch a mux: all but the later member of each pair."""
        return self.skew == self._route[0]

    @cached_property
    def latency(self) -> np.ndarray:
        """For each receiver, the events from a send to its write."""
        return self.skew + POINTER_DELAY[self.transfers.tile] + self.receives_wide

    @cached_property
    def sctl(self) -> np.ndarray:
        transfers = self.transfers
        one_way = transfers.fan_out == 1 + self.wide
        return np.where(one_way, self.direction[transfers.first[:-1]], isa.BOTH_DIRECTIONS) | isa.WIDE * self.wide

    @cached_property
    def senders(self) -> tuple[np.ndarray, np.ndarray]:
        """Every (message, tile) whose outgoing wire is used: the sources, then the partners that wide ones borrow."""
        wide, source = np.flatnonzero(self.wide), self.transfers.source
        return np.concatenate((np.arange(len(source)), wide)), np.concatenate((source, source[wide] ^ 1))

    @cached_property
    def loads(self) -> tuple[np.ndarray, np.ndarray]:
        """The items each tile sends and receives. A borrowed partner can do neither, so those count in both."""
        transfers, wide = self.transfers, self.wide
        lent = np.bincount(transfers.source[wide] ^ 1, self.items[wide], TILES)
        sent = np.bincount(transfers.source, self.items, TILES)
        received = np.bincount(transfers.tile, self.items[transfers.owner], TILES)
        return (sent + lent).astype(np.int64), (received + lent).astype(np.int64)

    @cached_property
    def lower_bound(self) -> int:
        """No schedule at these widths has a smaller horizon: the busiest endpoint's items, and its shortest route."""
        sent, received = self.loads
        transfers = self.transfers
        nearest = np.full(TILES, np.iinfo(np.int32).max)
        np.minimum.at(nearest, self.sender, self._route[0] + POINTER_DELAY[transfers.tile])
        receiving = (received + POINTER_DELAY + WRITE_MARGIN)[transfers.tile]
        sending = (sent + nearest + WRITE_MARGIN)[transfers.source]
        return int(max(receiving.max(initial=0), sending.max(initial=0)))


@dataclass(frozen=True, eq=False)
class Timing:
    """When each message's first item leaves.

    `one_control` marks the tiles that never have two controls at one event, and so need no `sendpicp`.
    """

    start: np.ndarray
    one_control: np.ndarray

    def horizons(self, messages: Messages) -> np.ndarray:
        """The event at which each tile's row ends, or 0 if it has none."""
        transfers = messages.transfers
        last = self.start + messages.items - 1
        horizons = np.zeros(TILES, np.int64)
        message, tile = messages.senders
        np.maximum.at(horizons, tile, np.maximum(last[message], WRITE_MARGIN))
        np.maximum.at(horizons, transfers.tile, last[transfers.owner] + messages.latency + WRITE_MARGIN)
        return horizons
