"""Calls linked code on one tile, for `ipu exec` and for tests of kernels."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ipu_device.simulator.tile.diagnosis import Stop, describe_conditions, diagnose, group_text
from ipu_device.simulator.tile.machine import Machine
from ipu_device.simulator.tile.semantics.control import PIPELINE_CYCLES
from ipu_device.simulator.tile.state import CODE_WORDS, SUPERVISOR, TRACE, Condition, Status
from ipu_target.errors import IpuError
from ipu_target.isa import AmpFlags, Image
from ipu_target.isa.registers import SUPERVISOR_CSRS
from ipu_target.memory import INTERLEAVED_START, SRAM_END, SRAM_START
from ipu_target.topology import WORKERS

WORKER_AREAS, WORKER_AREA_BYTES, STACK_TOP = 0xE0000, 0x800, 0xE7000
CYCLE_LIMIT = 100_000_000
_RETURN_ADDRESS = INTERLEAVED_START - 4
_LINK, _STACK = 10, 11


class TileFault(IpuError):
    """The code did what would fault a card, raced, or did not return."""

    def __init__(self, stop: Stop, place: str):
        context = "the supervisor" if stop.worker is None else f"worker {stop.worker}"
        super().__init__(f"{context} faulted at {place}: {stop.cause}")
        self.worker, self.pc, self.cause = stop


@dataclass(frozen=True)
class Call:
    """`cycles` are simulated, from the issue of the `call` to that of the instruction after it.

    `conditions` holds all that any worker raised.
    """

    cycles: int
    instructions: int
    conditions: Condition
    _counts: np.ndarray

    @property
    def flags(self) -> list[str]:
        """Which of `invalid`, `divide by zero` and `overflow` were raised."""
        return describe_conditions(self.conditions)

    @cached_property
    def counts(self) -> dict[int, int]:
        """How many times the group at each address issued, in all contexts together."""
        return {SRAM_START + 4 * word: int(self._counts[word]) for word in np.flatnonzero(self._counts).tolist()}


class Tile:
    """One tile with `image` loaded. All else is poison, but for the workers' bases and the stack pointer.

    With `races`, two workers may not write one word, nor may a result depend on which of them runs first. `trace` is
    the number of issue groups of each call to keep. Memory and registers last from call to call.
    """

    def __init__(self, image: Image, *, races: bool = False, trace: int = 0, amp_flags: AmpFlags = AmpFlags()):  # noqa: B008
        self.image, self.machine = image, Machine(1, amp_flags)
        self.memory, self.registers = self.machine.memory[0], self.machine.registers[0, :16]
        self.workers = self.machine.state[0]["contexts"][:WORKERS]
        """`workers["m"][w]` and `workers["a"][w]` are the registers of worker `w`."""
        self._trace, self._initial = np.zeros(trace, TRACE), np.zeros(0)
        for chunk in image.chunks:
            self.write(chunk.address, chunk.data)
        first = SUPERVISOR_CSRS["WORKER0_BASE"]
        self.machine.csr[0, first : first + WORKERS] = WORKER_AREAS + WORKER_AREA_BYTES * np.arange(WORKERS)
        if races:
            self.machine.check_races()

    def _span(self, address: int, size: int) -> np.ndarray:
        if not SRAM_START <= address <= address + size <= SRAM_END:
            raise IpuError(f"{size:,} bytes at {address:#x} are not inside tile memory, {SRAM_START:#x}..{SRAM_END:#x}")
        return self.memory[address - SRAM_START :][:size]

    def write(self, address: int, data: ArrayLike | bytes) -> None:
        raw = np.frombuffer(data if isinstance(data, bytes | bytearray) else np.asarray(data).tobytes(), np.uint8)
        self._span(address, len(raw))[:] = raw

    def read(self, address: int, dtype: DTypeLike, count: int) -> np.ndarray:
        return self._span(address, count * np.dtype(dtype).itemsize).copy().view(dtype)

    def name(self, address: int) -> str:
        index = bisect_right(self.image.labels, address, key=lambda label: label[0])
        if not index or not any(0 <= address - chunk.address <= len(chunk.data) for chunk in self.image.chunks):
            return f"{address:#x}"
        start, name = self.image.labels[index - 1]
        return f"{name}+{address - start:#x}" if address > start else name

    def _advance(self) -> None:
        machine = self.machine
        machine.advance(machine.tiles)
        if machine.status[0] != Status.RETURNED:
            stop = diagnose(machine, 0)
            place = self.name(stop.pc)
            raise TileFault(stop, place if place == f"{stop.pc:#x}" else f"{place} (pc {stop.pc:#x})")

    def _check_order(self, state: np.ndarray, words: np.ndarray) -> None:
        """Workers read each other's words, so the call is run again from `state` with their order reversed."""
        machine = self.machine
        kept, settings = (machine.state.copy(), machine.words.copy()), machine.run.copy()
        machine.state[:], machine.words[:], machine.run["counts"], machine.run["backwards"] = state, words, 0, True
        try:
            self._advance()
            changed = np.flatnonzero(machine.words != kept[1])
        finally:
            machine.state[:], machine.words[:] = kept
            machine.run["counts"], machine.run["backwards"] = settings["counts"], False
        if changed.size:
            shared, result = int(machine.state["overlap"][0]), SRAM_START + 4 * int(changed[0])
            cause = f"a worker reads what another writes, first at {shared:#x}, and {result:#x} depends on their order"
            pc = int(state["contexts"]["pc"][0, SUPERVISOR])
            raise TileFault(Stop(None, pc, f"race: {cause}"), self.name(pc))

    def call(self, entry: str | int, *, phase: int = 0, limit: int = CYCLE_LIMIT, **registers: int) -> Call:
        """Calls a symbol or an address on the supervisor, with a link in m10 and arguments such as `m2=0x90000`.

        The `call` issues at cycle `phase`, which modulo 6 decides how long the first launch waits.
        """
        machine, state, run = self.machine, self.machine.state[0], self.machine.run
        self.registers[_LINK], self.registers[_STACK] = _RETURN_ADDRESS, STACK_TOP
        for name, value in registers.items():
            self.registers[int(name.removeprefix("m"))] = value & 0xFFFFFFFF
        machine.restart_clocks(machine.tiles)
        machine.pc[0] = self.image.symbols[entry] if isinstance(entry, str) else entry
        machine.clock[0], state["until"] = phase + PIPELINE_CYCLES, self.registers[_LINK]
        state["conditions"] = state["overlap"] = 0
        counts = np.zeros(CODE_WORDS, np.int64)
        run["limit"], run["counts"], run["trace"] = limit, counts.ctypes.data, self._trace.ctypes.data
        run["trace_end"] = self._trace.ctypes.data + self._trace.nbytes
        self._initial = np.hstack([state["contexts"][file][:, : TRACE[file].shape[0]] for file in "ma"])
        before = (machine.state.copy(), machine.words.copy()) if run["accesses"] else None
        self._advance()
        if before and state["overlap"]:
            self._check_order(*before)
        cycles = int(machine.clock[0]) - phase
        return Call(cycles, machine.issued(machine.tiles)[1], Condition(int(state["conditions"])), counts)

    def trace(self) -> Iterator[str]:
        """The last call's groups in the order of time, even if it faulted, each with the registers that it changed."""
        entries = self._trace[: (int(self.machine.run["trace"]) - self._trace.ctypes.data) // TRACE.itemsize]
        previous = self._initial.tolist()
        names = [f"{file}{number}" for file in "ma" for number in range(TRACE[file].shape[0])]
        for cycle, context, pc, m, a in entries[np.argsort(entries["cycle"], kind="stable")].tolist():
            values = [*m.tolist(), *a.tolist()]
            olds, previous[context] = previous[context], values
            changes = " ".join(
                f"{name}={new:#x}" for name, old, new in zip(names, olds, values, strict=True) if old != new
            )
            who, text = "s" if context == SUPERVISOR else f"w{context}", group_text(self.machine.words[0], pc)
            yield f"{cycle:>7} {who:<2} {self.name(pc):<20} {text:<44} {changes}".rstrip()
