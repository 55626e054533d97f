"""What an exchange phase must move."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ipu_target.errors import IpuError
from ipu_target.exchange.columns import element_mask, union_by_tile
from ipu_target.memory import SRAM_BYTES, SRAM_END, SRAM_START
from ipu_target.runs import offsets, spread
from ipu_target.topology import TILES

Transfer = tuple[int, int | Sequence[int], int, Sequence[tuple[int, int]]]
"""Source tile, its address or one for each loop iteration, words, and the (tile, address) of each receiver."""


@dataclass(frozen=True, eq=False)
class Transfers:
    """Copies of 32-bit words from one tile to one or more others. Memory ends as if they ran in list order.

    `source`, `source_addresses` (a column for each loop iteration) and `words` have a row for each transfer.
    `tile` and `address` have one for each receiver; those of transfer `i` are `first[i]:first[i + 1]`.
    """

    source: np.ndarray
    source_addresses: np.ndarray
    words: np.ndarray
    first: np.ndarray
    tile: np.ndarray
    address: np.ndarray

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, np.asarray(getattr(self, field.name), np.int64))
        if self.source_addresses.ndim == 1:
            object.__setattr__(self, "source_addresses", self.source_addresses[:, None])

    @staticmethod
    def of(transfers: Iterable[Transfer]) -> "Transfers":
        """A transfer with one source address keeps it in every iteration."""
        rows = list(transfers)
        addresses = [[row[1]] if isinstance(row[1], int | np.integer) else list(row[1]) for row in rows]
        iterations = max(map(len, addresses), default=1)
        receivers = np.array([receiver for row in rows for receiver in row[3]], np.int64).reshape(-1, 2)
        return Transfers(
            np.array([row[0] for row in rows]),
            np.array([row * (iterations // len(row)) for row in addresses]).reshape(-1, iterations),
            np.array([row[2] for row in rows]),
            offsets(np.array([len(row[3]) for row in rows], np.int64)),
            receivers[:, 0].copy(),
            receivers[:, 1].copy(),
        )

    def __len__(self) -> int:
        return len(self.source)

    @property
    def iterations(self) -> int:
        return self.source_addresses.shape[1]

    @cached_property
    def fan_out(self) -> np.ndarray:
        return np.diff(self.first)

    @cached_property
    def owner(self) -> np.ndarray:
        """The transfer of each receiver."""
        return np.repeat(np.arange(len(self)), self.fan_out)

    @cached_property
    def moving(self) -> np.ndarray:
        """Which transfers change their source address between iterations."""
        return (self.source_addresses != self.source_addresses[:, :1]).any(axis=1)

    @cached_property
    def source_elements(self) -> np.ndarray:
        """A mask of the memory elements that each transfer reads, in any iteration."""
        return np.bitwise_or.reduce(element_mask(self.source_addresses, 4 * self.words[:, None]), axis=1)

    @cached_property
    def destination_elements(self) -> np.ndarray:
        return element_mask(self.address, 4 * self.words[self.owner])

    @cached_property
    def tile_elements(self) -> tuple[np.ndarray, np.ndarray]:
        """The elements that each tile sends from, and those that it receives into."""
        return union_by_tile(self.source, self.source_elements), union_by_tile(self.tile, self.destination_elements)

    @cached_property
    def shared_elements(self) -> np.ndarray:
        """The elements that each tile both sends from and receives into, which it cannot do at once."""
        return np.bitwise_and(*self.tile_elements)

    def take(self, which: np.ndarray) -> "Transfers":
        """The transfers with these indices, in this order."""
        run, position = spread(self.fan_out[which])
        receivers = self.first[which][run] + position
        return self.rebuild(which, offsets(self.fan_out[which]), receivers)

    def rebuild(self, which: np.ndarray, first: np.ndarray, receivers: np.ndarray) -> "Transfers":
        """The sources of transfers `which`, with the receivers of these indices divided among them by `first`."""
        columns = self.source[which], self.source_addresses[which], self.words[which]
        return Transfers(*columns, first, self.tile[receivers], self.address[receivers])

    def check(self, tiles: int = TILES) -> None:
        """Refuses a transfer that the fabric cannot make, naming it."""
        each = np.arange(len(self))
        _refuse(self.words < 1, each, "it is empty: {} words; leave it out", self.words)
        _refuse(self.words > SRAM_BYTES // 4, each, "{} words are more than a tile's memory holds", self.words)
        _refuse(self.fan_out < 1, each, "it has {} destinations; leave it out", self.fan_out)
        sides = (
            ("source", self.source, self.source_addresses, each),
            ("destination", self.tile, self.address, self.owner),
        )
        for side, tile, addresses, owner in sides:
            _refuse((tile < 0) | (tile >= tiles), owner, f"{side} tile {{}} is not in 0..{tiles - 1}", tile)
            for address in np.atleast_2d(addresses.T):
                outside = (address < SRAM_START) | (address > SRAM_END - 4 * self.words[owner])
                memory = f"tile memory, {SRAM_START:#x}..{SRAM_END:#x}"
                _refuse(outside, owner, f"the {side} at {{:#x}} does not lie within {memory}", address)
                _refuse(address % 4 != 0, owner, f"{side} address {{:#x}} is not a multiple of 4", address)
        others = np.bincount(self.owner[self.tile != self.source[self.owner]], minlength=len(self))
        _refuse(others == 0, each, "tile {} sends only to itself; use a local copy", self.source)


def _refuse(bad: np.ndarray, owner: np.ndarray, message: str, values: np.ndarray) -> None:
    if bad.any():
        row = bad.argmax()
        raise IpuError(f"transfer {owner[row]}: {message.format(int(values[row]))}")
