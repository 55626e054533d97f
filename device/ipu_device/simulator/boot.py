"""Plays the loader: starts every tile from reset, and makes the package's host calls through its pages."""

from collections.abc import Callable

import numpy as np

from ipu_device import runtime
from ipu_device.simulator.calls import fault_at, stopped_at
from ipu_device.simulator.chip import Chip
from ipu_device.simulator.code_map import CodeMap
from ipu_device.simulator.faults import Deadlock, some_tiles
from ipu_device.simulator.packets import Link, PacketFault
from ipu_device.simulator.rows import run_rows
from ipu_device.simulator.tile import Status
from ipu_target import isa
from ipu_target.errors import IpuError
from ipu_target.memory import INTERLEAVED_START, SRAM_START

PHASE_CYCLES_LIMIT, MAX_ROUNDS, MAX_PAGE_BYTES = 10_000_000, 10_000, 1 << 28
"""Tiles that take more cycles, or stop more often, between two host barriers are taken to loop for ever."""
_SYNC_HOST, _SYNC_REQUEST = isa.encode("sync", 7), isa.encode("sync", 15)
_NOWHERE = 1
"""As the address that tiles run until, it keeps them from stopping at any callee."""

Program = tuple[np.ndarray, Callable[[np.ndarray], None]]
"""Where a program starts on each of its tiles, and what runs it from there up to the given addresses."""


def _batches(slices: np.ndarray, ends: list[int]) -> list[list[tuple[int, ...]]]:
    rows = slices[["page", "page_offset", "file_offset", "size"]].tolist()
    return [rows[start:end] for start, end in zip([0, *ends], ends, strict=False)]


class Loader:
    """It knows what a loader for a card would: the images, the pages and the calls. Making one starts the tiles."""

    def __init__(self, chip: Chip, code: CodeMap):
        self._chip, self._code, self._machine, self._protocol = chip, code, chip.machine, code.package.host_exchange
        sizes = {page.index: page.size for page in self._protocol.pages}
        if sum(sizes.values()) > MAX_PAGE_BYTES:
            raise IpuError(f"the package's host pages exceed the limit of {MAX_PAGE_BYTES:,} bytes")
        order = [*self._protocol.attach_order, *(sizes.keys() - set(self._protocol.attach_order))]
        starts = np.cumsum([0, *(sizes[index] for index in order)]).tolist()
        self._pages, self._starts = np.full(starts[-1], 0xFF, np.uint8), dict(zip(order, starts, strict=False))
        self._link = Link(self._machine, self._pages[: starts[len(self._protocol.attach_order)]])
        self._padding = self._machine.tiles[len(chip.tiles) :]
        self._program: Program | None = None
        self._machine.reset()
        self._machine.pc[:], self._machine.state["until"] = chip.entry_points, _NOWHERE
        self._release()

    def _page(self, index: int, offset: int, size: int) -> np.ndarray:
        return self._pages[self._starts[index] + offset :][:size]

    def _advance(self, tiles: np.ndarray) -> None:
        machine = self._machine
        machine.advance(tiles[machine.status[tiles] == Status.RUNNING])
        status = machine.status[tiles]
        if (stuck := tiles[(status >= Status.BAD_PC) | np.isin(status, (Status.AT_TRAP, Status.HALTED))]).size:
            raise stopped_at(self._chip, self._code, int(stuck[0]))

    def _require_agreement(self, tiles: np.ndarray) -> None:
        if (absent := tiles[self._machine.state["agreed"][tiles] <= self._machine.run["fired"]]).size:
            place = self._code.symbol_at(int(absent[0]), int(self._machine.pc[absent[0]]))
            barrier = int(self._machine.run["fired"]) + 1
            raise Deadlock(f"deadlock: barrier {barrier} never fires, because {some_tiles(absent)} stopped at {place}")

    def keep_padding_in_step(self) -> None:
        """The tiles outside the program must agree to each of its barriers too."""
        self._machine.resume(self._machine.released(self._padding))
        self._advance(self._padding)
        self._require_agreement(self._padding)

    def _run_program(self, run: Callable[[np.ndarray], None]) -> None:
        chip, machine = self._chip, self._machine
        finish = chip.load(chip.tiles, runtime.RESUME_WORD)
        stops = (finish[(finish >= SRAM_START) & (finish < INTERLEAVED_START)] - SRAM_START) // 4
        machine.restart_clocks(machine.tiles)
        chip.state["until"], chip.status[:], machine.callees[stops] = 0, Status.RUNNING, True
        try:
            run(finish)
        finally:
            machine.callees[stops] = False
        chip.state["until"], chip.status[:], self._program = _NOWHERE, Status.RUNNING, None
        machine.restart_clocks(machine.tiles)
        machine.resume(machine.released(self._padding))

    def _next_barrier(self) -> tuple[np.ndarray, np.ndarray]:
        """The tiles that take part in it, and the `sync` of each."""
        machine = self._machine
        next_one = machine.state["agreed"] == machine.run["fired"] + 1
        tiles = machine.tiles[(machine.status == Status.AT_BARRIER) & next_one]
        return tiles, self._chip.load(tiles, machine.pc[tiles])

    def _fire(self) -> None:
        machine = self._machine
        machine.resume(machine.fire_barrier(machine.tiles))
        machine.restart_clocks(machine.tiles)

    def _settle(self) -> None:
        """Runs the tiles until they all wait for the host to release a barrier."""
        machine, status = self._machine, self._machine.status
        for _ in range(MAX_ROUNDS):
            machine.run["limit"] = PHASE_CYCLES_LIMIT
            self._advance(machine.tiles)
            if (talking := np.flatnonzero(status >= Status.SENDING)).size:
                for tile, sending in zip(talking.tolist(), (status[talking] == Status.SENDING).tolist(), strict=True):
                    self._link.send(tile) if sending else self._link.complete(tile)
                machine.resume(talking)
            elif self._program and (self._chip.status == Status.RETURNED).all():
                self._run_program(self._program[1])
            else:
                self._require_agreement(machine.tiles)
                taking_part, words = self._next_barrier()
                if np.isin(words, (_SYNC_HOST, _SYNC_REQUEST)).any():
                    return
                self._fire()
                run_rows(self._chip, self._code, taking_part)
        raise Deadlock(f"the tiles stopped {MAX_ROUNDS:,} times without reaching a host barrier, and may never do so")

    def _release(self, fire: bool = True) -> None:
        """Releases one host barrier, or only waits until the tiles have reached it."""
        try:
            self._settle()
            if fire:
                tiles, words = self._next_barrier()
                self._link.next_phase(tiles[words == _SYNC_REQUEST])
                self._fire()
        except PacketFault as fault:
            raise fault_at(self._chip, self._code, fault.tile, f"host exchange: {fault.reason}") from None

    def call(
        self, name: str, sent: list[np.ndarray], sizes: list[int], program: Program | None = None
    ) -> list[np.ndarray]:
        """Sends the bytes of each input binding, and returns those of outputs of these sizes, or else poison."""
        if not (call := next((call for call in self._protocol.calls if call.name == name), None)):
            raise IpuError(f"the package has no host call named '{name}'")
        given = np.concatenate([np.zeros(0, np.uint8), *(data.ravel() for data in sent)])
        result = np.full(sum(sizes), 0xFF, np.uint8)
        for slices, buffer in (call.inputs, given), (call.outputs, result):
            if (slices["file_offset"].astype(float) + slices["size"] > len(buffer)).any():
                raise IpuError(f"the host call '{call.name}' moves more bytes than its bindings have")
        inputs, outputs = _batches(call.inputs, call.input_batch_ends), _batches(call.outputs, call.output_batch_ends)

        def save(batch: list[tuple[int, ...]]) -> None:
            for page, offset, start, size in batch:
                result[start : start + size] = self._page(page, offset, size)

        self._program = program
        self._chip.state["until"] = program[0] if program else _NOWHERE
        self._page(self._protocol.command_page, self._protocol.command_offset, 4).view("<u4")[0] = call.command
        for barrier in range(call.phases):
            batch = barrier // 2
            if barrier % 2 == 0 and batch < len(inputs):
                for page, offset, start, size in inputs[batch]:
                    self._page(page, offset, size)[:] = given[start : start + size]
            elif barrier % 2 == 0 and 0 < batch - len(inputs) <= len(outputs):
                save(outputs[batch - len(inputs) - 1])
            self._release()
        self._release(fire=False)
        save(outputs[-1] if outputs else [])
        if self._program:
            raise IpuError(f"the host call '{call.name}' ended before the tiles had run their program")
        return np.split(result, np.cumsum(sizes))[:-1] if sizes else []
