"""One inference: supervisors run until they call, wait or stop, and the tiles then do that thing together."""

from collections.abc import Callable

import numpy as np

from ipu_device import kernels, runtime
from ipu_device.kernels import KernelFault, Outcome
from ipu_device.simulator import fabric, interpreter
from ipu_device.simulator.chip import MAX_INSTRUCTIONS, POISON, Chip
from ipu_device.simulator.code_map import NO_STEP, CodeMap
from ipu_device.simulator.faults import Deadlock, Fault, NonFinite
from ipu_device.simulator.interpreter import AT_BARRIER, AT_BUILT_IN, AT_TRAP, HALTED, RUNNING, WAITING
from ipu_device.simulator.recorder import Recorder
from ipu_device.simulator.routines import run_routine
from ipu_target import supervisor
from ipu_target.cost_model import CostModel
from ipu_target.exchange import instructions
from ipu_target.memory import FETCH_AHEAD_BYTES, INTERLEAVED_START, SRAM_START, element

MAX_STEPS = 1_000_000
_CALL = supervisor.FORMS["call"]
_CAUSES = {
    interpreter.BAD_PC: "bad PC: no code can run there",
    interpreter.BAD_ADDRESS: "bad address: `{text}` leaves tile memory or is not aligned",
    interpreter.BAD_SYNC: "`{text}` waits for something that never comes",
    interpreter.BAD_INSTRUCTION: "bad instruction {word:#010x}",
    interpreter.STEP_LIMIT: f"it ran more than the limit of {MAX_INSTRUCTIONS:,} instructions, so it may never stop",
}


def _starts_row(words: np.ndarray) -> np.ndarray:
    return instructions.decode(words).op < instructions.RETURN


def _some(tiles: np.ndarray) -> str:
    names = ", ".join(map(str, tiles[:4].tolist())) + (f" and {len(tiles) - 4} more" if len(tiles) > 4 else "")
    return f"tile{'s' * (len(tiles) > 1)} {names}"


class Execution:
    """`on_trap` takes a step and an iteration, and `on_progress` the cycles so far. Past `cycle_limit` a run stops."""

    def __init__(
        self,
        chip: Chip,
        code: CodeMap,
        costs: CostModel,
        cycle_limit: float,
        recorder: Recorder | None,
        on_trap: Callable[[int, int], None],
        on_progress: Callable[[int], None],
    ):
        self.chip, self.code, self.costs, self.cycle_limit = chip, code, costs, cycle_limit
        self.recorder, self.on_trap, self.on_progress = recorder, on_trap, on_progress
        self.barriers = self.exchange_cycles = self._released = 0
        self.first_nonfinite: NonFinite | None = None
        # For each tile, the cycles on the critical path to its present moment that rest on estimated laws.
        self._estimated = np.zeros(len(chip.tiles), np.int64)
        self._visits = np.zeros((len(code.package.steps) + 1, len(chip.tiles)), np.int32)
        # How often each tile has gone round a loop since the last barrier.
        self._laps = np.zeros(len(chip.tiles), np.int64)
        self._last_step, self._last_site = np.full(len(chip.tiles), NO_STEP - 1), np.zeros(len(chip.tiles), np.int64)

    @property
    def cycles(self) -> int:
        return int(self.chip.clock.max())

    @property
    def estimated_share(self) -> float:
        return int(self._estimated[self.chip.clock.argmax()]) / max(self.cycles, 1)

    def run(self) -> None:
        chip = self.chip
        chip.reset()
        for _ in range(MAX_STEPS):
            state = chip.words, chip.state, chip.registers, chip.special
            if (tile := interpreter.advance(*state, self.code.is_built_in, self.barriers)) >= 0:
                raise self._supervisor_fault(tile)
            if self.cycles > self.cycle_limit:
                limit = f"the limit of {self.cycle_limit:,} cycles, far beyond what the package predicts"
                raise self._fault(int(chip.clock.argmax()), f"it ran past {limit}, so it may never stop")
            self.on_progress(self.cycles)
            if (chip.status == HALTED).all():
                return
            if (callers := np.flatnonzero(chip.status == AT_BUILT_IN)).size:
                self._call(callers)
            elif (trapped := np.flatnonzero(chip.status == AT_TRAP)).size:
                self._trap(trapped)
            elif chip.agreed.min() > self.barriers:
                self._barrier()
            else:
                raise self._deadlock()
        raise self._fault(0, f"the program ran more than the limit of {MAX_STEPS:,} steps, so it may never stop")

    def _fault(self, tile: int, cause: str) -> Fault:
        """Kernels, routines and rows belong to no step, so their op is that of the code that called them."""
        pc, registers = int(self.chip.pc[tile]), self.chip.registers[tile]
        link = getattr(self.code.built_ins.get(pc), "link", supervisor.LINK)
        op = self.code.op_at(tile, pc) or self.code.op_at(tile, int(registers[link]) - 4)
        return Fault(tile, pc, self.code.symbol_at(tile, pc), op, cause)

    def _supervisor_fault(self, tile: int) -> Fault:
        status, tiles = self.chip.status[tile], np.array([tile])
        word = 0 if status == interpreter.BAD_PC else int(self.chip.load(tiles, self.chip.pc[tiles])[0])
        cause = _CAUSES[status].format(word=word, text=supervisor.disassemble(word))
        if status == interpreter.BAD_INSTRUCTION and word == POISON:
            cause += ": nothing was written there"
        elif status == interpreter.BAD_INSTRUCTION and _starts_row(np.array(word)):
            cause += ": an exchange row must start straight after a barrier"
        return self._fault(tile, cause)

    def _deadlock(self) -> Deadlock:
        chip, barrier, groups = self.chip, self.barriers + 1, dict[str, list[int]]()
        for tile in np.flatnonzero(chip.status != HALTED).tolist():
            groups.setdefault(self.code.op_at(tile, int(chip.pc[tile])), []).append(tile)
        waits = [
            f"{_some(np.array(tiles))} at {self.code.symbol_at(tiles[0], int(chip.pc[tiles[0]]))}"
            + (f" in op '{op}'" if op else "")
            for op, tiles in list(groups.items())[:3]
        ]
        absent = _some(np.flatnonzero(chip.agreed < barrier))
        return Deadlock(f"deadlock: barrier {barrier} is awaited by {'; '.join(waits)}, but {absent} halted before it")

    def _visit(self, tiles: np.ndarray, sites: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Notes that tiles reached these addresses, and returns how often each had been through its step before."""
        entering = (self._last_step[tiles] != steps) | (sites <= self._last_site[tiles])
        self._visits[steps, tiles] += entering
        self._last_step[tiles], self._last_site[tiles] = steps, sites
        return self._visits[steps, tiles] - 1

    def _call(self, callers: np.ndarray) -> None:
        """Serves only the calls of the earliest step. Tiles that are ahead wait, which makes batches large."""
        chip = self.chip
        addresses, groups = np.unique(chip.pc[callers], return_inverse=True)
        links = np.array([getattr(self.code.built_ins[pc], "link", supervisor.LINK) for pc in addresses.tolist()])
        sites = chip.registers[callers, links[groups]] - 4
        steps = self.code.steps_at(callers, sites)
        laps = self._laps[callers] + (sites <= self._last_site[callers])
        order = (laps << 32) + steps
        now = np.flatnonzero(order == order.min())
        self._laps[callers[now]] = laps[now]
        iterations = self._visit(callers[now], sites[now], steps[now])
        keys = iterations * len(addresses) + groups[now]
        for key in np.unique(keys).tolist():
            (iteration, group), members = divmod(key, len(addresses)), now[keys == key]
            tiles = callers[members]
            self._run_built_in(int(addresses[group]), tiles, (int(steps[now[0]]), iteration))
            chip.registers[tiles, : supervisor.LINK + (links[group] == supervisor.LINK)] = POISON
            chip.pc[tiles], chip.status[tiles] = sites[members] + 4, RUNNING

    def _run_built_in(self, address: int, tiles: np.ndarray, place: tuple[int, int]) -> None:
        chip, built_in = self.chip, self.code.built_ins[address]
        if (absent := tiles[chip.lacks_code(tiles, address)]).size:
            raise self._fault(int(absent[0]), "bad instruction: its code is not on this tile, or was overwritten")
        try:
            if isinstance(built_in, runtime.Routine):
                name, flags = built_in.symbol, np.zeros(len(tiles), bool)
                outcome = Outcome(run_routine(built_in, chip, tiles), flags | built_in.estimated, flags)
            else:
                name, registers = built_in.kernel, chip.registers[tiles, 2:10]
                outcome = kernels.execute(built_in, chip.memory, tiles, registers)
        except KernelFault as fault:
            raise self._fault(fault.tile, fault.message) from None
        cycles = self.costs.kernel_cycles(name, outcome.cycles)
        chip.clock[tiles] += cycles
        self._estimated[tiles] += cycles * outcome.estimated
        if self.first_nonfinite is None and outcome.nonfinite.any():
            op = self.code.package.steps[place[0]].op if place[0] != NO_STEP else ""
            self.first_nonfinite = NonFinite(op, built_in.symbol, int(tiles[outcome.nonfinite][0]), place[1])
        if self.recorder and outcome.cycles.any():
            self.recorder.calls(place, name, built_in.symbol, tiles, chip.clock[tiles], outcome)

    def _place(self, tiles: np.ndarray) -> tuple[int, int]:
        """The step and iteration in which these tiles have stopped."""
        sites = self.chip.pc[tiles]
        steps = self.code.steps_at(tiles, sites)
        return int(steps.max()), int(self._visit(tiles, sites, steps)[steps.argmax()])

    def _trap(self, tiles: np.ndarray) -> None:
        self.on_trap(*self._place(tiles))
        self.chip.pc[tiles] += 4
        self.chip.status[tiles] = RUNNING

    def _words_at(self, tiles: np.ndarray, addresses: np.ndarray) -> np.ndarray:
        """Zero where no code can run, which leaves the fault to the interpreter."""
        inside = (addresses >= SRAM_START) & (addresses < INTERLEAVED_START)
        return self.chip.load(tiles, np.where(inside, addresses, SRAM_START)) * inside

    def _enter_rows(self, tiles: np.ndarray) -> np.ndarray:
        """Moves on the tiles that a row follows, directly or by a call, to its first word. Returns those tiles."""
        chip, following = self.chip, self.chip.pc[tiles]
        words = self._words_at(tiles, following)
        calls = words & _CALL.mask == _CALL.value
        rows = np.where(calls, 4 * (words & 0x7FFFF), following)
        active = _starts_row(self._words_at(tiles, rows))
        calls &= active
        chip.registers[tiles[calls], words[calls] >> 20 & 15] = following[calls] + 4
        chip.pc[tiles[active]] = rows[active]
        return tiles[active]

    def _exchange(self, tiles: np.ndarray) -> fabric.Phase:
        chip = self.chip
        bases = chip.special[tiles, supervisor.INCOMING_BASE], chip.special[tiles, supervisor.OUTGOING_BASE]
        try:
            phase = fabric.decode(chip.memory, tiles, chip.pc[tiles], *bases)
        except fabric.FabricFault as fault:
            raise self._fault(min(fault.tile, len(chip.tiles) - 1), f"exchange: {fault.reason}") from None
        returns = chip.registers[tiles, supervisor.LINK]
        fetched = element(np.clip([returns - 4, returns + FETCH_AHEAD_BYTES - 1], 0, INTERLEAVED_START - 1))
        if (clashing := tiles[(phase.elements.astype(np.int64) >> fetched & 1).any(axis=0)]).size:
            raise self._fault(int(clashing[0]), "memory conflict: data is exchanged in the element of the calling code")
        phase.deliver(chip.memory)
        chip.clock[tiles] += phase.horizons
        chip.pc[tiles] = returns
        return phase

    def _barrier(self) -> None:
        """Fires the next barrier, and runs the rows that follow it."""
        chip = self.chip
        self.barriers += 1
        self._laps[:] = 0
        arrival = max(int(chip.arrival.max()), self._released)
        self._released = arrival + self.costs.phase_cycles
        self._estimated[:] = self._estimated[chip.arrival.argmax()]
        tiles = np.flatnonzero(
            ((chip.status == AT_BARRIER) | (chip.status == WAITING)) & (chip.agreed == self.barriers)
        )
        place = self._place(tiles) if len(tiles) else (NO_STEP, 0)
        chip.clock[tiles] = np.maximum(chip.clock[tiles], self._released)
        chip.pc[tiles] += 4
        active = self._enter_rows(tiles[chip.status[tiles] == AT_BARRIER])
        phase = self._exchange(active) if len(active) else None
        chip.status[tiles] = RUNNING
        self.exchange_cycles += self.costs.phase_cycles + (int(phase.horizons.max()) if phase else 0)
        if self.recorder:
            self.recorder.exchange(place, arrival, chip.clock, phase)
