"""Schedules and encodes a placed program, and places it again if its code turns out larger than the room left."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block

from ipu_dialects import low, target
from ipu_dialects.base import error_at
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.memory.demands import Demands, gather_demands
from ipu_passes.memory.image import Image
from ipu_passes.memory.placement import allowed_spans, budget_of, place_around
from ipu_passes.memory.usage import tile_bytes
from ipu_passes.target.encoding import Encoder
from ipu_passes.target.linker import measure
from ipu_passes.target.row_sharing import Sharing
from ipu_passes.target.scheduling import schedule_phases, transfers_of
from ipu_target.memory_map import OutOfMemoryError

ROUND = linear(name="encode-program", rows=1, row_bytes=200, tile_bytes=200, keeps=0.4)
# New addresses change the rows a little, so some room is added to what they needed last time.
SLACK_BYTES = (1024, 128)


@dataclass(frozen=True)
class Fitted:
    """The body of the target program, and the addresses that it uses."""

    body: Block
    addresses: dict[low.BufferOp, int]
    max_tile_bytes: int


def _keeps_clear(demands: Demands, addresses: list[int], image: Image) -> bool:
    return image.is_possible and all(
        any(start <= address <= end - request.size for start, end in allowed_spans(request, image))
        for request, address in zip(demands.requests, addresses, strict=True)
    )


def _enlarged(image: Image, earlier: Image, slack: int) -> Image:
    code, tables = np.maximum(image.code + slack, earlier.code), np.maximum(image.tables + slack // 8, earlier.tables)
    return dataclasses.replace(image, code=code, tables=tables)


def fit(function: FuncOp, demands: Demands, addresses: list[int], context: PassContext) -> Fitted:
    """Encodes a low program without changing it. Rows are shared only if it does not fit otherwise."""
    phases = [op for op in function.walk() if isinstance(op, low.ExchangeOp)]
    steps = [op for op in function.walk() if isinstance(op, low.Step)]
    budget, sharing, reserved = budget_of(context), Sharing.NEVER, None
    while True:
        placed, entries = dict(zip(demands.buffers, addresses, strict=True)), demands.entries(addresses)
        schedules = dict(zip(phases, schedule_phases(phases, placed, context), strict=True))
        context.admit(ROUND, ops=len(steps) + len(entries), rows=(rows := sum(len(op.table) for op in steps)))
        context.visit(rows + len(steps))
        body = Encoder(placed, schedules, sharing, context).program(function, entries)
        image = measure(body, context.settings)
        if _keeps_clear(demands, addresses, image) and (used := int(tile_bytes(image, entries).max())) <= budget:
            return Fitted(body, placed, used)
        # What is reserved grows with every round, so the rounds come to an end.
        images = [_enlarged(image, reserved or image, slack) for slack in SLACK_BYTES]
        try:
            addresses, reserved = place_around(demands, images, context).addresses, images[-1]
        except OutOfMemoryError:
            if sharing == max(Sharing):
                raise
            sharing, reserved = Sharing(sharing + 1), None


def _address(buffer: low.BufferOp) -> int:
    if buffer.address is None:
        raise error_at(buffer, f"buffer '{buffer.label.data}' has no address; run low-place first")
    return buffer.address.value.data


@dataclass(frozen=True)
class EncodePass(Pass):
    """Schedules every exchange phase, and turns a placed low program into target ops.

    If the rows need more room than placement left, buffers are placed again. `snapshot` names a file for the
    transfers of every phase at their final addresses.
    """

    name = "low-encode"
    stage = "low"
    produces = "target"
    contract = linear(4, analyses=2, workspace=3072, tile_bytes=32, models=("snapshot",))
    snapshot: str | None = None

    def run(self, module: ModuleOp, context: PassContext) -> None:
        function = low.main_function(module)
        demands = gather_demands(function, context)
        fitted = fit(function, demands, [_address(buffer) for buffer in demands.buffers], context)
        if self.snapshot and not context.is_trial:
            from ipu_target.exchange.snapshot import write_snapshot

            phases = [transfers_of(op, fitted.addresses) for op in function.walk() if isinstance(op, low.ExchangeOp)]
            write_snapshot(self.snapshot, phases, context.settings.tiles)
        function.body.erase_block(function.body.block)
        function.body.add_block(fitted.body)
        function.attributes["version"] = IntegerAttr(target.VERSION, i64)
