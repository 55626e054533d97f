"""Schedules and encodes a placed program, and places it again if its code turns out larger than the room left."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block

from ipu_dialects import low, target
from ipu_passes.cost.loads import base_strides, load_of, strides_of
from ipu_passes.cost.prices import prices_of
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.memory.demands import Demands, gather_demands
from ipu_passes.memory.given import given_addresses, keeps_clear, keeps_rules
from ipu_passes.memory.image import Image
from ipu_passes.memory.placement import budget_of, place, place_around
from ipu_passes.memory.usage import tile_bytes
from ipu_passes.target.encoding import Decisions, Phase, apply_added_patterns, encode
from ipu_passes.target.linker import measure
from ipu_passes.target.row_sharing import Sharing, own_rows, share_rows
from ipu_passes.target.scheduling import schedule_phases, transfers_of
from ipu_target.memory_map import Buffer, OutOfMemoryError

ROUND = linear(16, name="encode-program", analyses=1, workspace=8192, rows=2, row_bytes=200, tile_bytes=200, keeps=0.4)
# New addresses change the rows a little, so some room is added to what they needed last time.
SLACK_BYTES = (1024, 128)


@dataclass(frozen=True)
class Fitted:
    """The body of the target program, and the addresses that it uses."""

    body: Block
    addresses: dict[low.BufferOp, int]
    max_tile_bytes: int


def _enlarged(image: Image, earlier: Image, slack: int) -> Image:
    code, tables = np.maximum(image.code + slack, earlier.code), np.maximum(image.tables + slack // 8, earlier.tables)
    return dataclasses.replace(image, code=code, tables=tables)


def _exchanges(function: FuncOp) -> list[low.ExchangeOp]:
    return [op for op in function.walk() if isinstance(op, low.ExchangeOp)]


def _phases(
    function: FuncOp, addresses: dict[low.BufferOp, int], sharing: Sharing, context: PassContext
) -> list[Phase]:
    exchanges, stepping = _exchanges(function), prices_of(context).stepping
    schedules = schedule_phases(exchanges, addresses, context)
    bases = [base_strides(context.analysis(load_of, op).messages, strides_of(op), stepping) for op in exchanges]
    own = [own_rows(schedule, strides != 0) for schedule, strides in zip(schedules, bases, strict=True)]
    return list(map(Phase, schedules, share_rows(schedules, own, sharing), bases))


def _draft(function: FuncOp, entries: list[Buffer], phases: list[Phase], context: PassContext) -> Block:
    """The body of an encoded copy of the function."""
    ops = list(function.walk())
    context.admit(ROUND, ops=len(ops), rows=sum(len(op.table) for op in ops if isinstance(op, low.Step)))
    copy, module = function.clone(), function.parent_op()
    buffers = [op for op in copy.walk() if isinstance(op, low.BufferOp)]
    decisions = Decisions(dict(zip(buffers, entries, strict=True)), dict(zip(_exchanges(copy), phases, strict=True)))
    encode(ModuleOp([copy], dict(module.attributes) if module else None), decisions, context)
    return copy.body.detach_block(0)


def fit(function: FuncOp, demands: Demands, addresses: list[int], context: PassContext) -> Fitted:
    """Encodes a low program without changing it. Rows are shared only if it does not fit otherwise."""
    budget, sharing, reserved = budget_of(context), Sharing.NEVER, None
    while True:
        placed, entries = dict(zip(demands.buffers, addresses, strict=True)), demands.entries(addresses)
        body = _draft(function, entries, _phases(function, placed, sharing, context), context)
        image = measure(body, context.settings)
        if keeps_clear(demands, addresses, image) and (used := int(tile_bytes(image, entries).max())) <= budget:
            return Fitted(body, placed, used)
        # What is reserved grows with every round, so the rounds come to an end.
        images = [_enlarged(image, reserved or image, slack) for slack in SLACK_BYTES]
        try:
            addresses, reserved = place_around(demands, images, context).addresses, images[-1]
        except OutOfMemoryError:
            if sharing == max(Sharing):
                raise
            sharing, reserved = Sharing(sharing + 1), None


@dataclass(frozen=True)
class EncodePass(Pass):
    """Schedules every exchange phase, and turns a placed low program into target ops, with one pattern for each op.

    Live buffers that overlap are refused. If the addresses break a kernel's rules, or leave the code too little room,
    buffers are placed again. `snapshot` names a file for the transfers of every phase at their final addresses.
    """

    name = "low-encode"
    stage = "low"
    produces = "target"
    takes_patterns = True
    contract = linear(4, analyses=2, workspace=3072, tile_bytes=32, models=("snapshot",))
    snapshot: str | None = None

    def run(self, module: ModuleOp, context: PassContext) -> None:
        apply_added_patterns(module, context)
        function = low.main_function(module)
        demands = gather_demands(function, context)
        if not keeps_rules(demands, addresses := given_addresses(demands)):
            addresses = place(function, context).addresses
        fitted = fit(function, demands, addresses, context)
        if self.snapshot and not context.is_trial:
            from ipu_target.exchange.snapshot import write_snapshot

            phases = [transfers_of(op, fitted.addresses) for op in _exchanges(function)]
            write_snapshot(self.snapshot, phases, context.settings.tiles)
        function.body.erase_block(function.body.block)
        function.body.add_block(fitted.body)
        function.attributes["version"] = IntegerAttr(target.VERSION, i64)
