"""Words that differ from tile to tile, laid end to end for all tiles at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.integer]


class Section:
    """A stretch of each tile's memory, filled from its start. `end` is each tile's next free address."""

    def __init__(self, start: Integers):
        self.start, self.end = start.astype(np.int64), start.astype(np.int64)
        self.pieces: list[tuple[Integers, Integers, Any]] = []
        """The tile of each entry, its address, and its words."""

    def append(self, tiles: Integers, words: Sequence[Any]) -> None:
        """Adds `words`, each an integer or an array like `tiles`, once for each entry of `tiles`, which is sorted."""
        if len(tiles):
            counts = np.bincount(tiles, minlength=len(self.end))
            self.pieces.append((tiles, self.end - 4 * len(words) * (np.cumsum(counts) - counts), words))
            self.end = self.end + 4 * len(words) * counts

    def store(self, tiles: Integers, words: Integers) -> Integers:
        """Adds a run of words to each tile that has any, 8-byte aligned, and returns each tile's address for it."""
        address = self.end = self.end + (self.end & 4) * (np.bincount(tiles, minlength=len(self.end)) > 0)
        self.append(tiles, [words])
        return address

    def contents(self) -> list[bytes]:
        lengths = (self.end - self.start) // 4
        first = np.cumsum(lengths) - lengths
        memory = np.zeros(lengths.sum(), "<u4")
        for tiles, origin, words in self.pieces:
            at = (first + (origin - self.start) // 4)[tiles] + len(words) * np.arange(len(tiles))
            for offset, word in enumerate(words):
                memory[at + offset] = word
        return [part.tobytes() for part in np.split(memory, first[1:])]
