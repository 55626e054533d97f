"""Counts how often each instruction of a kernel issues, for a profile.

One tile stands for each step: the one that the package expects to take longest. Counting on all would be slow.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ipu_device.simulator.chip import Chip
from ipu_device.simulator.code_map import NO_STEP
from ipu_device.simulator.tile.semantics.control import PIPELINE_CYCLES
from ipu_device.simulator.tile.state import CODE_WORDS
from ipu_target.memory import SRAM_START
from ipu_target.package import ProgramStep
from ipu_target.profile.model import CodeCounts


@dataclass
class _Tally:
    tile: int
    calls: int = 0
    cycles: int = 0
    counts: Counter[int] = field(default_factory=Counter[int])
    words: dict[int, list[int]] = field(default_factory=dict)


class CodeCounter:
    def __init__(self, steps: list[ProgramStep]):
        self._steps, self._tallies = steps, dict[tuple[int, str], _Tally]()
        self._counts = np.zeros(CODE_WORDS, np.int64)

    def _tally(self, step: int, symbol: str, tiles: np.ndarray) -> _Tally:
        if (step, symbol) not in self._tallies:
            predicted = self._steps[step].cycles
            self._tallies[step, symbol] = _Tally(int(predicted.argmax() if len(predicted) else tiles[0]))
        return self._tallies[step, symbol]

    def run_one(self, chip: Chip, step: int, symbol: str, tiles: np.ndarray) -> np.ndarray:
        """Of `tiles`, which are about to enter `symbol`, runs the one that stands for the step. Returns the others."""
        if step == NO_STEP or (tally := self._tally(step, symbol, tiles)).tile not in tiles:
            return tiles
        tile, began = tally.tile, int(chip.clock[tally.tile]) - PIPELINE_CYCLES
        chip.machine.run["counts"] = self._counts.ctypes.data
        chip.machine.advance(np.array([tile]))
        chip.machine.run["counts"] = 0
        tally.calls, tally.cycles = tally.calls + 1, tally.cycles + int(chip.clock[tile]) - began
        issued = np.flatnonzero(self._counts)
        tally.counts.update(dict(zip(issued.tolist(), self._counts[issued].tolist(), strict=True)))
        tally.words.update(zip(issued.tolist(), chip.words[tile][issued[:, None] + [0, 1]].tolist(), strict=True))
        self._counts[issued] = 0
        return tiles[tiles != tile]

    def finish(self) -> list[CodeCounts]:
        found: list[CodeCounts] = []
        for (step, symbol), tally in self._tallies.items():
            if issued := sorted(tally.counts):
                addresses, counts = SRAM_START + 4 * np.array(issued), np.array([tally.counts[at] for at in issued])
                words = np.array([tally.words[at] for at in issued], np.uint32).ravel().view(np.int32)
                found.append(CodeCounts(step, symbol, tally.tile, tally.calls, tally.cycles, addresses, counts, words))
        return found
