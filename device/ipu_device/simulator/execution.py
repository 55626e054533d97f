"""One inference: supervisors run until they call, wait or stop, and the tiles then do that thing together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ipu_device.simulator import fabric
from ipu_device.simulator.calls import Calls, fault_at, stopped_at
from ipu_device.simulator.chip import Chip
from ipu_device.simulator.code_map import CodeMap, Place
from ipu_device.simulator.faults import Deadlock
from ipu_device.simulator.recorder import Recorder
from ipu_device.simulator.tile import Status
from ipu_target import isa, supervisor
from ipu_target.cost_model import CostModel
from ipu_target.exchange import instructions
from ipu_target.memory import FETCH_AHEAD_BYTES, INTERLEAVED_START, SRAM_START, element

MAX_STEPS = 1_000_000
STEP_CYCLES = 100
"""The instructions that lead into a barrier are part of a phase's fixed cycles, up to this many.

That is a little more than the exchange step of osmarks/ipu-stack takes, with which those cycles were measured.
"""
_CALL = isa.FORMS["call"]


def _some(tiles: np.ndarray) -> str:
    names = ", ".join(map(str, tiles[:4].tolist())) + (f" and {len(tiles) - 4} more" if len(tiles) > 4 else "")
    return f"tile{'s' * (len(tiles) > 1)} {names}"


@dataclass
class Watchers:
    """`progress` takes the cycles so far. `barrier` is called before each fires."""

    recorder: Recorder | None
    trap: Callable[[Place], None]
    progress: Callable[[int], None]
    barrier: Callable[[], None] = lambda: None


class Execution:
    """Runs the program's tiles from where they stand, with their clocks at 0, until all halt or reach `finish`."""

    def __init__(self, chip: Chip, code: CodeMap, costs: CostModel, watchers: Watchers, finish: int = 0):
        self.chip, self.code, self.costs, self.watchers, self.finish = chip, code, costs, watchers, finish
        self.calls = Calls(chip, code, costs, watchers.recorder)
        self.exchange_cycles = self._released = 0

    @property
    def cycles(self) -> int:
        return int(self.chip.clock.max())

    @property
    def estimated_share(self) -> float:
        return int(self.calls.estimated[self.chip.clock.argmax()]) / max(self.cycles, 1)

    def run(self) -> None:
        chip, status = self.chip, self.chip.status
        for _ in range(MAX_STEPS):
            chip.machine.advance(np.flatnonzero(status == Status.RUNNING))
            if (stuck := np.flatnonzero(status >= Status.SENDING)).size:
                raise stopped_at(chip, self.code, int(stuck[0]))
            self.watchers.progress(self.cycles)
            status[chip.pc == self.finish] = Status.HALTED
            if (status == Status.HALTED).all():
                return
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
            f"{_some(np.array(tiles))} at {self.code.symbol_at(tiles[0], int(chip.pc[tiles[0]]))}"
            + (f" in op '{op}'" if op else "")
            for op, tiles in list(groups.items())[:3]
        ]
        absent = _some(np.flatnonzero(chip.agreed < barrier))
        return Deadlock(f"deadlock: barrier {barrier} is awaited by {'; '.join(waits)}, but {absent} halted before it")

    def _trap(self, tiles: np.ndarray) -> None:
        """A supervisor's trap, outside any kernel, is a checkpoint."""
        chip = self.chip
        if (stray := ~chip.machine.stopped_by_supervisor(tiles)).any():
            raise stopped_at(chip, self.code, int(tiles[stray][0]))
        self.watchers.trap(self.calls.place(tiles))
        chip.machine.resume(tiles)

    def _words_at(self, tiles: np.ndarray, addresses: np.ndarray) -> np.ndarray:
        """Zero where no code can run, which leaves the fault to the interpreter."""
        inside = (addresses >= SRAM_START) & (addresses < INTERLEAVED_START)
        return self.chip.load(tiles, np.where(inside, addresses, SRAM_START)) * inside

    def _enter_rows(self, tiles: np.ndarray) -> np.ndarray:
        """Moves on the tiles that a row follows, directly or by a call, to its first word. Returns those tiles."""
        chip, following = self.chip, self.chip.pc[tiles].astype(np.int64)
        words = self._words_at(tiles, following)
        calls = words & (_CALL.mask | isa.BUNDLED) == _CALL.value
        links, targets = (operand.extract(words) for operand in _CALL.operands)
        rows = np.where(calls, targets, following)
        active = instructions.decode(self._words_at(tiles, rows)).op < instructions.RETURN
        calls &= active & (links <= supervisor.STACK)
        chip.registers[tiles[calls], links[calls]] = chip.state["link"][tiles[calls]] = following[calls] + 4
        chip.pc[tiles[active]] = rows[active]
        return tiles[active]

    def _exchange(self, tiles: np.ndarray) -> fabric.Phase:
        chip = self.chip
        bases = chip.csr[tiles, supervisor.INCOMING_BASE], chip.csr[tiles, supervisor.OUTGOING_BASE]
        try:
            phase = fabric.decode(chip.memory, tiles, chip.pc[tiles], *bases)
        except fabric.FabricFault as fault:
            tile = min(fault.tile, len(chip.tiles) - 1)
            raise fault_at(chip, self.code, tile, f"exchange: {fault.reason}") from None
        returns = chip.registers[tiles, supervisor.LINK].astype(np.int64)
        fetched = element(np.clip([returns - 4, returns + FETCH_AHEAD_BYTES - 1], 0, INTERLEAVED_START - 1))
        if (clashing := tiles[(phase.elements.astype(np.int64) >> fetched & 1).any(axis=0)]).size:
            cause = "memory conflict: data is exchanged in the element of the calling code"
            raise fault_at(chip, self.code, int(clashing[0]), cause)
        phase.deliver(chip.memory)
        chip.clock[tiles] += phase.horizons
        chip.pc[tiles] = returns
        return phase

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
        active = self._enter_rows(taking_part)
        phase = self._exchange(active) if len(active) else None
        self.exchange_cycles += self._released - arrival + (int(phase.horizons.max()) if phase else 0)
        if self.watchers.recorder:
            self.watchers.recorder.exchange(place, arrival, chip.clock, phase)
