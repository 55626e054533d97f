"""The fabric's two inner loops, compiled. `memory` is in 32-bit words here."""

import numpy as np

from ipu_target.exchange.instructions import ADDRESS_FIELD, RETURN_WORD, SEND_ADDRESS_SHIFT
from ipu_target.jit import compiled
from ipu_target.memory import INTERLEAVED_START, SRAM_START

_CODE_WORDS = (INTERLEAVED_START - SRAM_START) // 4
_SEND_PREFIX, _SENDPICP_PREFIX = 0b01111, 0b1111


@compiled()
def fetch_rows(memory: np.ndarray, tiles: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets and words of the rows, and those words without their send addresses. An endless row is empty."""
    first = np.empty(len(tiles) + 1, np.int64)
    first[0] = 0
    for row in range(len(tiles)):
        end = starts[row]
        while end < _CODE_WORDS and memory[tiles[row], end] != RETURN_WORD:
            end += 2 if memory[tiles[row], end] >> 28 == _SENDPICP_PREFIX else 1
        first[row + 1] = first[row] + (end + 1 - starts[row] if end < _CODE_WORDS else 0)
    words, blank = np.empty(first[-1], np.uint32), np.empty(first[-1], np.uint32)
    for row in range(len(tiles)):
        double = False
        for index in range(first[row], first[row + 1]):
            word = words[index] = memory[tiles[row], starts[row] + index - first[row]]
            second, double = double, not double and word >> 28 == _SENDPICP_PREFIX
            addressed = double or (not second and word >> 27 == _SEND_PREFIX)
            blank[index] = word & ~(addressed * ADDRESS_FIELD << SEND_ADDRESS_SHIFT)
    return first, words, blank


@compiled()
def copy_blocks(memory: np.ndarray, staging: np.ndarray, copies: np.ndarray) -> None:
    """Each row of `copies` is: whether to write to the tile, the tile, the word there, the staged word, the length."""
    for row in range(len(copies)):
        # Unsigned indices need no test for counting from the end, which lets these loops be vectorised.
        tile, word, staged = np.uint64(copies[row, 1]), np.uint64(copies[row, 2]), np.uint64(copies[row, 3])
        if copies[row, 0]:
            for step in range(np.uint64(copies[row, 4])):
                memory[tile, word + np.uint64(step)] = staging[staged + np.uint64(step)]
        else:
            for step in range(np.uint64(copies[row, 4])):
                staging[staged + np.uint64(step)] = memory[tile, word + np.uint64(step)]
