"""Builds the target ops of a low program whose addresses and schedules are known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ipu_device import runtime
from ipu_device.kernels import Specialisation, Unit
from ipu_device.kernels.body import WORKERS
from ipu_device.kernels.copy_tables import encode_tables, table_costs
from ipu_dialects import low, target
from ipu_dialects.table import Table
from ipu_passes.cost.loads import base_strides, load_of, strides_of
from ipu_passes.cost.steps import Calls, calls_of
from ipu_passes.manager import PassContext
from ipu_passes.memory.code import Callee, body_for, callee_of
from ipu_passes.target.row_sharing import Sharing, own_rows, share_rows
from ipu_passes.target.scheduling import Addresses
from ipu_target.memory import element
from ipu_target.memory_map import Buffer

if TYPE_CHECKING:
    from ipu_target.exchange.scheduler import Schedule


class Encoder:
    """Makes one target op of each low step. Kernels and words are declared once, ahead of the steps."""

    def __init__(
        self, addresses: Addresses, schedules: dict[low.ExchangeOp, Schedule], sharing: Sharing, context: PassContext
    ):
        self.addresses, self.schedules, self.context = addresses, schedules, context
        self.bases = {op: base_strides(context.analysis(load_of, op).messages, strides_of(op)) for op in schedules}
        stored = [own_rows(schedule, self.bases[op] != 0) for op, schedule in schedules.items()]
        self.stored = dict(zip(schedules, share_rows(list(schedules.values()), stored, sharing), strict=True))
        self.units: dict[Unit, target.UnitOp] = {}
        self.kernels: dict[Callee, target.KernelOp] = {}
        self.words: dict[Table, target.WordsOp] = {}

    def program(self, function: FuncOp, memory_map: Sequence[Buffer]) -> Block:
        self.unit(runtime.UNIT)
        binds, steps = [], []
        for op in self.block(function.body.block):
            (binds if isinstance(op, target.BindOp) else steps).append(op)
        buffers = [target.BufferOp(entry) for entry in memory_map]
        declared = [*self.units.values(), *self.kernels.values(), *self.words.values()]
        return Block([*buffers, *binds, *declared, *steps, ReturnOp()])

    def block(self, body: Block) -> list[Operation]:
        encoded = []
        for op in body.ops:
            if (new := self.op(op)) is not None:
                new.location = op.location
                encoded.append(new)
        return encoded

    def op(self, op: Operation) -> Operation | None:
        match op:
            case low.BindOp():
                return target.BindOp(op, self.address(op.buffer))
            case low.CheckpointOp():
                return target.CheckpointOp(op, self.address(op.buffer))
            case low.RepeatOp():
                return target.RepeatOp(op.count.value.data, self.block(op.body.block))
            case low.CallOp():
                return self.kernel_call(op)
            case low.CopyOp():
                return self.copy(op)
            case low.FillOp():
                return self.fill(op)
            case low.ExchangeOp():
                return self.exchange(op)
        return None

    def address(self, value: SSAValue) -> int:
        return self.addresses[low.root(value)]

    def store(self, words: Table) -> target.WordsOp:
        """Equal tables are stored once."""
        if words not in self.words:
            self.words[words] = target.WordsOp(words)
        return self.words[words]

    def unit(self, unit: Unit) -> target.UnitOp:
        if unit not in self.units:
            self.units[unit] = target.UnitOp(*unit)
        return self.units[unit]

    def kernel(self, callee: Callee) -> target.KernelOp:
        if callee not in self.kernels:
            units = [self.unit(unit) for unit in body_for(callee) or ()]
            self.kernels[callee] = target.KernelOp(
                callee.symbol, units, callee if isinstance(callee, Specialisation) else None
            )
        return self.kernels[callee]

    def call(
        self,
        op: low.CallOp | low.CopyOp | low.FillOp,
        calls: Calls,
        registers: dict,
        words: target.WordsOp | None = None,
    ) -> target.CallOp:
        """A call is estimated exactly if it has no code."""
        kernel = self.kernel(callee_of(op))
        table = Table.of({"tile": calls.tiles, **registers, "cycles": calls.cycles, "estimated": int(not kernel.units)})
        stepped = [
            (2 + i, low.size_of(value)) for i, value in enumerate(op.operands) if isinstance(value.owner, low.StepOp)
        ]
        moving = Table.from_rows(("register", "stride"), stepped)
        return target.CallOp(op.origin.data, kernel, table.take(np.argsort(calls.tiles, kind="stable")), words, moving)

    def kernel_call(self, op: low.CallOp) -> target.CallOp:
        values = [*map(self.address, op.operands), *op.table.columns[1:]]
        registers = {f"m{2 + index}": value for index, value in enumerate(values)}
        return self.call(op, self.context.analysis(calls_of, op), registers)

    def elements(self, value: SSAValue) -> set[int]:
        start = self.address(value)
        return set(range(element(start), element(start + low.root(value).size.value.data - 1) + 1))

    def copy(self, op: low.CopyOp) -> target.CallOp:
        calls, apart = self.context.analysis(calls_of, op), not self.elements(op.src) & self.elements(op.dst)
        call = np.searchsorted(calls.tiles, op.table["tile"])
        boxes = op.table.columns[1:].T, op.itemsize.value.data, call, len(calls.tiles), apart
        owners, words, descriptors = encode_tables(*boxes)
        if not apart:
            calls = calls._replace(cycles=table_costs(*boxes)[0])
        registers = {"m2": self.address(op.dst), "m3": self.address(op.src), "table": 0, "m5": descriptors - 1}
        return self.call(op, calls, registers, self.store(Table.of(tile=calls.tiles[owners], word=words)))

    def fill(self, op: low.FillOp) -> target.CallOp:
        each, rest = np.divmod(op.table["bytes"] // 8, WORKERS)
        registers = {"m2": self.address(op.dst) + op.table["offset"], "m3": each, "m4": rest}
        return self.call(op, self.context.analysis(calls_of, op), registers)

    def exchange(self, op: low.ExchangeOp) -> target.ExchangeOp:
        schedule, stored = self.schedules[op], self.stored[op]
        active = np.flatnonzero(np.diff(schedule.first))
        table = Table.of(tile=active, horizon=schedule.tile_horizons[active], base_stride=self.bases[op][active])
        return target.ExchangeOp(op.origin.data, self.store(stored.words), schedule.lower_bound, table, stored.patches)
