"""Serves the calls at which supervisors have stopped, by running their code or their models."""

import numpy as np

from ipu_device import kernels, runtime
from ipu_device.kernels import Executed, KernelFault
from ipu_device.simulator import overflow
from ipu_device.simulator.chip import Chip
from ipu_device.simulator.code_map import NO_STEP, Callee, CodeMap, Place
from ipu_device.simulator.faults import Fault, NonFinite
from ipu_device.simulator.recorder import ESTIMATED, EXECUTED, MEASURED, Recorder
from ipu_device.simulator.routines import run_routine
from ipu_device.simulator.tile import POISON, Status
from ipu_device.simulator.tile.diagnosis import diagnose
from ipu_device.simulator.tile.semantics.control import PIPELINE_CYCLES
from ipu_device.simulator.wrapping import will_wrap
from ipu_target import supervisor
from ipu_target.cost_model import CostModel
from ipu_target.exchange import instructions
from ipu_target.memory import SRAM_START


def fault_at(chip: Chip, code: CodeMap, tile: int, cause: str, pc: int | None = None) -> Fault:
    """Kernels, routines and rows belong to no step, so their op is that of the code that called them."""
    state, pc = chip.machine.state[tile], int(chip.machine.pc[tile]) if pc is None else pc
    op = code.op_at(tile, pc) or code.op_at(
        tile, int(state["link"] if state["until"] < SRAM_START else state["until"]) - 4
    )
    return Fault(tile, pc, code.symbol_at(tile, pc), op, cause)


def stopped_at(chip: Chip, code: CodeMap, tile: int) -> Fault:
    """The fault for whatever stopped the tile's interpreter."""
    worker, pc, cause = diagnose(chip.machine, tile)
    if chip.machine.status[tile] in (Status.BAD_INSTRUCTION, Status.SENDING):
        word = chip.machine.word_at(tile, pc)
        if word != POISON and instructions.begins_row(word):
            cause += ": an exchange row must start straight after a barrier"
    return fault_at(chip, code, tile, cause if worker is None else f"worker {worker}: {cause}", pc)


class Calls:
    """`estimated` has, for each tile, the cycles on the critical path to its present moment that are not to be trusted:
    under the code engine those of every model, and otherwise those of estimated laws."""

    def __init__(self, chip: Chip, code: CodeMap, costs: CostModel, recorder: Recorder | None):
        self.chip, self.code, self.costs, self.recorder = chip, code, costs, recorder
        self.first_nonfinite: NonFinite | None = None
        self.estimated = np.zeros(len(chip.tiles), np.int64)
        self.laps = np.zeros(len(chip.tiles), np.int64)
        """How often each tile has gone round a loop since the last barrier."""
        self._visits = np.zeros((len(code.package.steps) + 1, len(chip.tiles)), np.int32)
        self._last_step, self._last_site = np.full(len(chip.tiles), NO_STEP - 1), np.zeros(len(chip.tiles), np.int64)

    def _visit(self, tiles: np.ndarray, sites: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Notes that tiles reached these addresses. Returns how often each had been through its step before, and
        whether it is only now entering it."""
        entering = (self._last_step[tiles] != steps) | (sites <= self._last_site[tiles])
        self._visits[steps, tiles] += entering
        self._last_step[tiles], self._last_site[tiles] = steps, sites
        return self._visits[steps, tiles] - 1, entering

    def place(self, tiles: np.ndarray) -> Place:
        """Where these tiles have stopped."""
        if not len(tiles):
            return Place(NO_STEP, 0)
        sites = self.chip.pc[tiles].astype(np.int64)
        steps = self.code.steps_at(tiles, sites)
        return Place(int(steps.max()), int(self._visit(tiles, sites, steps)[0][steps.argmax()]))

    def serve(self, callers: np.ndarray) -> None:
        """Serves only the calls of the earliest step. Tiles that are ahead wait, which makes batches large."""
        chip = self.chip
        addresses, groups = np.unique(chip.pc[callers], return_inverse=True)
        callees = [self.code.callees[address] for address in addresses.tolist()]
        sites = chip.registers[callers, np.array([callee.link for callee in callees])[groups]].astype(np.int64) - 4
        steps = self.code.steps_at(callers, sites)
        laps = self.laps[callers] + (sites <= self._last_site[callers])
        order = (laps << 32) + steps
        now = np.flatnonzero(order == order.min())
        self.laps[callers[now]] = laps[now]
        iterations, entering = self._visit(callers[now], sites[now], steps[now])
        keys = iterations * len(callees) + groups[now]
        for key in sorted(set(keys.tolist())):
            (iteration, group), members = divmod(key, len(callees)), keys == key
            tiles, place = callers[now[members]], Place(int(steps[now[0]]), iteration)
            chip.state["until"][tiles] = sites[now[members]] + 4
            self._call(callees[group], tiles, place, self.code.predicted(place.step, tiles, entering[members]))
            chip.state["until"][tiles], chip.status[tiles] = 0, Status.RUNNING

    def _call(self, callee: Callee, tiles: np.ndarray, place: Place, predicted: np.ndarray | None) -> None:
        chip = self.chip
        if (absent := tiles[chip.lacks_code(tiles, callee.address)]).size:
            cause = "bad instruction: its code is not on this tile, or was overwritten"
            raise fault_at(chip, self.code, int(absent[0]), cause)
        if self.first_nonfinite is None and isinstance(spec := callee.declared, kernels.Specialisation):
            self._note(callee, tiles[will_wrap(spec, chip.memory, tiles, chip.arguments(tiles))], place, wrapped=True)
        began = chip.clock[tiles] - (0 if chip.untimed else PIPELINE_CYCLES)
        outcome = self._run_model(callee, tiles, predicted) if callee.modelled else self._run_code(callee, tiles, place)
        self._note(callee, tiles[outcome.nonfinite], place)
        if self.recorder and (outcome.cycles.any() or predicted is not None):
            evidence = np.where(outcome.estimated, ESTIMATED, MEASURED if callee.modelled else EXECUTED)
            law = outcome.cycles if predicted is None else predicted
            self.recorder.calls(place, callee.name, callee.symbol, tiles, began, chip.clock[tiles], law, evidence)

    def _note(self, callee: Callee, at_fault: np.ndarray, place: Place, wrapped: bool = False) -> None:
        if self.first_nonfinite is None and at_fault.size:
            op = self.code.package.steps[place.step].op if place.step != NO_STEP else ""
            self.first_nonfinite = NonFinite(op, callee.symbol, int(at_fault[0]), place.iteration, wrapped)

    def _run_code(self, callee: Callee, tiles: np.ndarray, place: Place) -> Executed:
        chip = self.chip
        arguments, began = chip.arguments(tiles), chip.clock[tiles] - PIPELINE_CYCLES
        chip.state["conditions"][tiles] = 0
        counter = self.recorder and self.recorder.counter
        chip.machine.advance(counter.run_one(chip, place.step, callee.symbol, tiles) if counter else tiles)
        if (stuck := tiles[chip.status[tiles] != Status.RETURNED]).size:
            raise stopped_at(chip, self.code, int(stuck[0]))
        nonfinite = estimated = np.zeros(len(tiles), bool)
        if self.first_nonfinite is None and isinstance(spec := callee.declared, kernels.Specialisation):
            nonfinite = overflow.confirmed(spec, chip.memory, tiles, arguments, chip.state["conditions"][tiles])
        return Executed(chip.clock[tiles] - began, estimated, nonfinite)

    def _run_model(self, callee: Callee, tiles: np.ndarray, predicted: np.ndarray | None) -> Executed:
        chip, declared = self.chip, callee.declared
        try:
            if isinstance(declared, runtime.Routine):
                flags = np.zeros(len(tiles), bool)
                outcome = Executed(run_routine(declared, chip, tiles), flags | declared.estimated, flags)
            else:
                outcome = kernels.execute(declared, chip.memory, tiles, chip.arguments(tiles))
        except KernelFault as fault:
            raise fault_at(chip, self.code, fault.tile, fault.message) from None
        if predicted is not None:
            outcome = outcome._replace(cycles=predicted)
        if callee.has_code or self.code.engine == "code":  # The law of a kernel with code is derived from that code.
            outcome.estimated[:] = not callee.has_code
        cycles = self.costs.kernel_cycles(callee.name, outcome.cycles)
        # A law counts from the issue of the call, and a timed supervisor has already gone past that.
        chip.clock[tiles] += cycles if chip.untimed else cycles - PIPELINE_CYCLES
        self.estimated[tiles] += cycles * outcome.estimated
        chip.registers[tiles, : supervisor.LINK + (callee.link == supervisor.LINK)] = POISON
        chip.pc[tiles] = chip.state["until"][tiles]
        return outcome
