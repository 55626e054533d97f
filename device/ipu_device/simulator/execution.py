"""One inference: supervisors run until they call, wait or stop, and the tiles then do that thing together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ipu_device.simulator.calls import Calls, fault_at, stopped_at
from ipu_device.simulator.chip import Chip
from ipu_device.simulator.code_map import CodeMap, Place
from ipu_device.simulator.faults import Deadlock, some_tiles
from ipu_device.simulator.recorder import Recorder
from ipu_device.simulator.rows import run_rows
from ipu_device.simulator.tile import Status
from ipu_target.cost_model import CostModel

MAX_STEPS = 1_000_000
STEP_CYCLES = 100
"""The instructions that lead into a barrier are part of a phase's fixed cycles, up to this many.

That is a little more than the exchange step of osmarks/ipu-stack takes, with which those cycles were measured.
"""


@dataclass
class Watchers:
    """`progress` takes the cycles so far. `barrier` is called before each fires."""

    recorder: Recorder | None
    trap: Callable[[Place], None]
    progress: Callable[[int], None]
    barrier: Callable[[], None] = lambda: None


class Execution:
    """Runs the program's tiles from where they stand, with their clocks at 0, until all halt or reach `finish`."""

    def __init__(self, chip: Chip, code: CodeMap, costs: CostModel, watchers: Watchers, finish: np.ndarray | int = 0):
        self.chip, self.code, self.costs, self.watchers, self.finish = chip, code, costs, watchers, finish
        self.calls = Calls(chip, code, costs, watchers.recorder)
        self.cycles = self.exchange_cycles = self.instructions = self.groups = self._released = 0
        self.estimated_share = 0.0

    def _count(self) -> None:
        self.estimated_share = int(self.calls.estimated[self.chip.clock.argmax()]) / max(self.cycles, 1)
        self.groups, self.instructions = self.chip.machine.issued(self.chip.tiles)

    def run(self) -> None:
        chip, status = self.chip, self.chip.status
        for _ in range(MAX_STEPS):
            chip.machine.advance(np.flatnonzero(status == Status.RUNNING))
            if (stuck := np.flatnonzero(status >= Status.SENDING)).size:
                raise stopped_at(chip, self.code, int(stuck[0]))
            self.cycles = int(chip.clock.max())
            self.watchers.progress(self.cycles)
            status[chip.pc == self.finish] = Status.HALTED
            if (status == Status.HALTED).all():
                return self._count()
            if (callers := np.flatnonzero(status == Status.AT_CALLEE)).size:
                self.calls.serve(callers)
            elif (trapped := np.flatnonzero(status == Status.AT_TRAP)).size:
                self._trap(trapped)
            elif chip.agreed.min() > chip.machine.run["fired"]:
                self._barrier()
            else:
                raise self._deadlock()
        cause = f"the program ran more than the limit of {MAX_STEPS:,} steps, so it may never stop"
        raise fault_at(chip, self.code, 0, cause)

    def _deadlock(self) -> Deadlock:
        chip, barrier, groups = self.chip, int(self.chip.machine.run["fired"]) + 1, dict[str, list[int]]()
        for tile in np.flatnonzero(chip.status != Status.HALTED).tolist():
            groups.setdefault(self.code.op_at(tile, int(chip.pc[tile])), []).append(tile)
        waits = [
            f"{some_tiles(np.array(tiles))} at {self.code.symbol_at(tiles[0], int(chip.pc[tiles[0]]))}"
            + (f" in op '{op}'" if op else "")
            for op, tiles in list(groups.items())[:3]
        ]
        absent = some_tiles(np.flatnonzero(chip.agreed < barrier))
        return Deadlock(f"deadlock: barrier {barrier} is awaited by {'; '.join(waits)}, but {absent} halted before it")

    def _trap(self, tiles: np.ndarray) -> None:
        """A supervisor's trap, outside any kernel, is a checkpoint."""
        chip = self.chip
        if (stray := ~chip.machine.stopped_by_supervisor(tiles)).any():
            raise stopped_at(chip, self.code, int(tiles[stray][0]))
        self.watchers.trap(self.calls.place(tiles))
        chip.machine.resume(tiles)

    def _arrivals(self) -> np.ndarray:
        """When each tile began its exchange step: its first write to an exchange register, or else its barrier."""
        agreed, began = self.chip.state["arrival"], self.chip.state["step_began"]
        return np.where(began < 0, agreed, np.clip(began, agreed - STEP_CYCLES, agreed))

    def _barrier(self) -> None:
        """Fires the next barrier, and runs the rows that follow it."""
        chip, calls, arrivals = self.chip, self.calls, self._arrivals()
        self.watchers.barrier()
        tiles = chip.machine.fire_barrier(chip.tiles)
        arrival = max(int(arrivals.max()), self._released)
        self._released = max(arrival + self.costs.phase_cycles, int(chip.state["arrival"].max()))
        calls.laps[:], calls.estimated[:] = 0, calls.estimated[arrivals.argmax()]
        place, taking_part = calls.place(tiles), tiles[chip.status[tiles] == Status.AT_BARRIER]
        chip.clock[tiles] = np.maximum(chip.clock[tiles], self._released)
        chip.machine.resume(tiles)
        phase = run_rows(chip, self.code, taking_part)
        self.exchange_cycles += self._released - arrival + (int(phase.horizons.max()) if phase else 0)
        if self.watchers.recorder:
            self.watchers.recorder.exchange(place, arrival, chip.clock, phase)
