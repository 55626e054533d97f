"""Runs the exchange rows that follow a barrier."""

import numpy as np

from ipu_device.simulator import fabric
from ipu_device.simulator.calls import fault_at
from ipu_device.simulator.chip import Chip
from ipu_device.simulator.code_map import CodeMap
from ipu_target import isa, supervisor
from ipu_target.exchange import instructions
from ipu_target.memory import FETCH_AHEAD_BYTES, INTERLEAVED_START, SRAM_START, element

_CALL = isa.FORMS["call"]


def _words_at(chip: Chip, tiles: np.ndarray, addresses: np.ndarray) -> np.ndarray:
    """Zero where no code can run, which leaves the fault to the interpreter."""
    inside = (addresses >= SRAM_START) & (addresses < INTERLEAVED_START)
    return chip.load(tiles, np.where(inside, addresses, SRAM_START)) * inside


def _enter_rows(chip: Chip, tiles: np.ndarray) -> np.ndarray:
    """Moves on the tiles that a row follows, directly or by a call, to its first word. Returns those tiles."""
    machine = chip.machine
    following = machine.pc[tiles].astype(np.int64)
    words = _words_at(chip, tiles, following)
    calls = words & (_CALL.mask | isa.BUNDLED) == _CALL.value
    links, targets = (operand.extract(words) for operand in _CALL.operands)
    rows = np.where(calls, targets, following)
    active = instructions.begins_row(_words_at(chip, tiles, rows))
    calls &= active & (links <= supervisor.STACK)
    machine.registers[tiles[calls], links[calls]] = machine.state["link"][tiles[calls]] = following[calls] + 4
    machine.pc[tiles[active]] = rows[active]
    return tiles[active]


def run_rows(chip: Chip, code: CodeMap, released: np.ndarray) -> fabric.Phase | None:
    """The `released` tiles have just passed a barrier. Those with a row run it, and resume at their own horizons."""
    if not len(tiles := _enter_rows(chip, released)):
        return None
    machine = chip.machine
    bases = machine.csr[tiles, supervisor.INCOMING_BASE], machine.csr[tiles, supervisor.OUTGOING_BASE]
    try:
        phase = fabric.decode(machine.memory, tiles, machine.pc[tiles], *bases)
    except fabric.FabricFault as fault:
        raise fault_at(chip, code, min(fault.tile, len(machine.tiles) - 1), f"exchange: {fault.reason}") from None
    returns = machine.registers[tiles, supervisor.LINK].astype(np.int64)
    fetched = element(np.clip([returns - 4, returns + FETCH_AHEAD_BYTES - 1], 0, INTERLEAVED_START - 1))
    if (clashing := tiles[(phase.elements.astype(np.int64) >> fetched & 1).any(axis=0)]).size:
        cause = "memory conflict: data is exchanged in the element of the calling code"
        raise fault_at(chip, code, int(clashing[0]), cause)
    phase.deliver(machine.memory)
    machine.clock[tiles] += phase.horizons
    machine.pc[tiles] = returns
    return phase
