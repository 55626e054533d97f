"""Encoded rows, and what can be read off their words without running them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ipu_target.exchange import instructions as isa
from ipu_target.exchange.columns import following, previous
from ipu_target.exchange.instructions import Instruction
from ipu_target.runs import offsets, spread

_SEND_ADDRESS = isa.ADDRESS_FIELD << isa.SEND_ADDRESS_SHIFT


class Listing(NamedTuple):
    """The instructions of some rows, with each one's row, index in `Rows.words` and the clock when it issues."""

    instructions: Instruction
    row: np.ndarray
    word: np.ndarray
    clock: np.ndarray


@dataclass(frozen=True, eq=False)
class Rows:
    """Row `i` is `words[first[i]:first[i + 1]]`, with its closing `br m10`. A tile that takes no part has none."""

    words: np.ndarray
    first: np.ndarray

    @staticmethod
    def of(rows: list[list[int]]) -> "Rows":
        words = np.array([word for row in rows for word in row], np.uint32)
        return Rows(words, offsets(np.array([len(row) for row in rows], np.int64)))

    def row(self, index: int) -> np.ndarray:
        return self.words[self.first[index] : self.first[index + 1]]

    @cached_property
    def row_bytes(self) -> np.ndarray:
        return 4 * np.diff(self.first)

    @property
    def max_row_bytes(self) -> int:
        return int(self.row_bytes.max(initial=0))

    def listing(self) -> Listing:
        """Decodes every row. The second word of a `sendpicp` is never taken for an instruction."""
        row, position = spread(np.diff(self.first))
        looks_double = self.words >> 28 == 15
        # A second word can look like a first only with a mux value that does not exist.
        word = np.flatnonzero(~previous(looks_double, 0) | (position == 0))
        instructions = isa.decode(self.words[word], following(self.words, 0)[word])
        elapsed = offsets(instructions.duration)
        row = row[word]
        return Listing(instructions, row, word, elapsed[:-1] - elapsed[np.searchsorted(word, self.first)][row])

    def address_masks(self) -> np.ndarray:
        """For each word, the bits that hold an address. Timing does not depend on them."""
        (op, _, _, sctl, _, pic), _, word, _ = self.listing()
        masks = np.zeros(len(self.words), np.uint32)
        masks[word[(op == isa.SEND) | (op == isa.SENDPICP) & (sctl != 0)]] = _SEND_ADDRESS
        pointer = (pic != isa.NONE) & (pic < isa.FORMAT)
        masks[(word + (op == isa.SENDPICP))[pointer]] = isa.ADDRESS_FIELD
        return masks
