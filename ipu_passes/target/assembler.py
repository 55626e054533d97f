"""Turns the steps of a target program into supervisor code, for all tiles at once.

The sequences for calls, exchanges and loops are those that the osmarks/ipu-stack project runs on a card.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Block, Operation, SSAValue

from ipu_device import runtime
from ipu_dialects import target
from ipu_dialects.table import Table
from ipu_passes.target.frames import BATCH, frame_bytes, moving_tiles
from ipu_passes.target.sections import Integers, Section
from ipu_target import supervisor as isa
from ipu_target.isa.registers import SUPERVISOR_CSRS

MAX_ADDEND = 32767


@dataclass
class Span:
    """The code of one step on each tile. `op` is None for start-up and completion."""

    op: Operation | None
    name: str
    starts: Integers
    ends: Integers


@dataclass
class Pointer:
    """A word of the loop's frame on `tiles` that begins at `start` and grows by `stride` with each iteration."""

    tiles: Integers
    start: Any
    stride: Any


@dataclass
class Patch:
    """The tables that patch an exchange's rows: each tile's count of words, and where their offsets and values are."""

    counts: Integers
    offsets: Integers
    values: Integers
    moves: NDArray[np.bool_]


def _add_each(register: int, values: Any) -> list[Any]:
    """The words that add each tile's own value to a register."""
    words, rest = [], np.asarray(values, np.int64)
    while rest.any():
        words.append(isa.add(register, register, part := rest.clip(-MAX_ADDEND, MAX_ADDEND)))
        rest = rest - part
    return words


class Runtime(NamedTuple):
    """What a program's own code relies on. `entries` has the address of each routine and kernel by its symbol."""

    entries: Mapping[str, int]
    stack_top: int
    worker_areas: Sequence[int]
    patch_routines: Callable[[Integers], list[tuple[runtime.Routine, NDArray[np.bool_]]]]


@dataclass
class Assembler:
    """Writes a program into three sections."""

    code: Section
    rows: Section
    tables: Section
    conventions: Runtime
    spans: list[Span] = field(default_factory=list)
    stored: dict[SSAValue | Table, Integers] = field(default_factory=dict)
    patches: dict[Operation, Patch] = field(default_factory=dict)
    slots: dict[tuple[Operation, str | int], int] = field(default_factory=dict)
    traps: int = 0

    @property
    def everyone(self) -> Integers:
        return np.arange(len(self.code.end))

    @property
    def entries(self) -> Mapping[str, int]:
        return self.conventions.entries

    def start(self) -> list[int]:
        areas, first = self.conventions.worker_areas, SUPERVISOR_CSRS["WORKER0_BASE"]
        words = [isa.setzi(worker, area) for worker, area in enumerate(areas)]
        words.append(isa.setzi(isa.STACK, self.conventions.stack_top))
        return words + [isa.put(first + worker, worker) for worker in range(len(areas))]

    def program(self, body: Block) -> None:
        self.everywhere(None, "start", self.start())
        self.block(body)
        self.complete()

    def complete(self) -> None:
        self.everywhere(None, "complete", isa.jump(self.entries[runtime.COMPLETE.symbol]))

    def everywhere(self, op: Operation | None, name: str, words: Sequence[Any]) -> None:
        start = self.code.end
        self.code.append(self.everyone, words)
        self.spans.append(Span(op, name, start, self.code.end))

    def block(self, body: Block) -> None:
        for op in body.ops:
            start = self.code.end
            match op:
                case target.CallOp():
                    self.call(op)
                    self.spans.append(Span(op, op.callee.symbol.data, start, self.code.end))
                case target.ExchangeOp():
                    self.exchange(op)
                    self.spans.append(Span(op, "exchange", start, self.code.end))
                case target.CheckpointOp():
                    self.everywhere(op, "checkpoint", [isa.trap(self.traps % 2)])  # The host tells stops apart so.
                    self.traps += 1
                case target.ProgramOp():
                    self.complete()
                    self.everywhere(op, "start", self.start())
                case target.RepeatOp():
                    self.repeat(op)

    def address(self, words: SSAValue, section: Section) -> Integers:
        if words not in self.stored:
            assert isinstance(words.owner, target.WordsOp)
            self.stored[words] = section.store(*words.owner.rows.data.columns)
        return self.stored[words]

    def load(self, register: int, op: Operation, purpose: str | int) -> int:
        return isa.ld32(register, isa.STACK, self.slots[op, purpose])

    def argument(self, op: target.CallOp, register: int) -> Integers:
        table, name = op.rows.data, op.arguments[register - 2]
        if name == "table" and op.words is not None:
            return table[name] + self.address(op.words, self.tables)[table["tile"]]
        return table[name]

    def call(self, op: target.CallOp) -> None:
        words, tiles = [], op.rows.data["tile"]
        for register in range(2, 2 + len(op.arguments)):
            values = self.argument(op, register)
            if (op, register) in self.slots:
                words += [self.load(register, op, register), *_add_each(register, values - values.min())]
            else:
                words += isa.constant(register, values)
        self.code.append(tiles, [*words, isa.call(isa.LINK, self.entries[op.callee.symbol.data])])

    def patch_tables(self, op: target.ExchangeOp, patches: Table) -> Patch:
        if op not in self.patches:
            loop, tile, size = op.parent_op(), patches["tile"], len(self.code.end)
            moves = np.bincount(tile[patches["step"] != 0], minlength=size) > 0
            copies = np.where(moves[tile], loop.count.value.data if isinstance(loop, target.RepeatOp) else 1, 1)
            row = np.repeat(np.arange(len(tile)), copies)
            iteration = np.arange(len(row)) - np.repeat(np.cumsum(copies) - copies, copies)
            order = np.lexsort((iteration, tile[row]))
            values = (patches["word"][row] + iteration * patches["step"][row])[order].astype(np.uint32)
            if (places := Table.of(tile=tile, offset=4 * patches["index"])) not in self.stored:
                self.stored[places] = self.tables.store(*places.columns)  # Phases that share rows share these too.
            offsets = self.stored[places]
            self.patches[op] = Patch(
                np.bincount(tile, minlength=size), offsets, self.tables.store(tile[row], values), moves
            )
        return self.patches[op]

    def patch(self, op: target.ExchangeOp, patch: Patch, row: Integers) -> None:
        tiles, moving = np.flatnonzero(patch.counts), np.flatnonzero(patch.moves)
        still = tiles[~patch.moves[tiles]]
        self.code.append(tiles, [isa.setzi(2, row[tiles]), isa.setzi(3, patch.offsets[tiles])])
        self.code.append(still, [isa.setzi(4, patch.values[still])])
        if moving.size:
            self.code.append(moving, [self.load(4, op, "values")])
        for routine, chosen in self.conventions.patch_routines(patch.counts[tiles]):
            call = isa.call(routine.link, self.entries[routine.symbol])
            self.code.append(tiles[chosen], [isa.setzi(5, patch.counts[tiles[chosen]]), call])

    def exchange(self, op: target.ExchangeOp) -> None:
        active, moves = op.rows.data["tile"], op.rows.data["base_stride"] != 0
        row, barrier = self.address(op.words, self.rows), runtime.WORKER_BARRIER
        if op.patches:
            self.patch(op, self.patch_tables(op, op.patches.data), row)
        if moves.any():
            self.code.append(active[moves], [self.load(8, op, "base")])
        entry = [
            isa.put(isa.OUTGOING_BASE, np.where(moves, 8, isa.ZERO)),
            isa.put(isa.INCOMING_BASE, isa.ZERO),
            isa.call(barrier.link, self.entries[barrier.symbol]),
            isa.setzi(8, 1),
            isa.put(isa.INCOMING_DCOUNT, 8),
            isa.sync(isa.SYNC_CHIP),
            isa.call(isa.LINK, row[active]),
        ]
        self.code.append(active, entry)
        self.code.append(np.delete(self.everyone, active), [isa.sans(0), isa.sync(isa.SYNC_SKIPPED)])

    def pointer(self, op: Operation, purpose: str | int, tiles: Integers) -> Pointer:
        if isinstance(op, target.CallOp):
            return Pointer(tiles, self.argument(op, int(purpose)).min(), op.strides()[int(purpose)])
        assert isinstance(op, target.ExchangeOp)
        if purpose == "base":
            strides = op.rows.data["base_stride"]
            return Pointer(tiles, 0, strides[strides != 0])
        assert op.patches
        patch = self.patch_tables(op, op.patches.data)
        return Pointer(tiles, patch.values[tiles], 4 * patch.counts[tiles])

    def update(self, frame: list[Pointer], *stages: Callable[[int, int, Pointer], list[Any]]) -> None:
        """Takes each word of the frame through the stages, which get a register and a slot, and stores it.

        The count goes last, and stays in m0.
        """
        slots = list(reversed(range(len(frame))))
        for first in range(0, len(slots), BATCH):
            for stage in (*stages, lambda register, slot, _: [isa.st32(register, isa.STACK, slot)]):
                for slot in slots[first : first + BATCH]:
                    self.code.append(frame[slot].tiles, stage(slot % BATCH, slot, frame[slot]))

    def repeat(self, op: target.RepeatOp) -> None:
        body, start = op.body.block, self.code.end
        frame = [Pointer(self.everyone, op.count.value.data, -1)]
        for step in body.ops:
            for purpose, tiles in moving_tiles(step).items():
                self.slots[step, purpose] = len(frame)
                frame.append(self.pointer(step, purpose, tiles))
        self.code.append(self.everyone, [isa.add(isa.STACK, isa.STACK, -frame_bytes(body))])
        self.update(frame, lambda register, _, pointer: isa.constant(register, pointer.start))
        top = self.code.end
        self.spans.append(Span(op, "repeat", start, top))
        self.block(body)
        start = self.code.end
        self.update(
            frame,
            lambda register, slot, _: [isa.ld32(register, isa.STACK, slot)],
            lambda register, _, pointer: _add_each(register, pointer.stride),
        )
        leave = isa.add(isa.STACK, isa.STACK, frame_bytes(body))
        self.code.append(self.everyone, [isa.brz(0, self.code.end + 12), *isa.jump(top), leave])
        self.spans.append(Span(op, "next iteration", start, self.code.end))
