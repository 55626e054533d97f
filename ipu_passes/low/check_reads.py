"""Refuses a program that reads a buffer before anything is in it."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ipu_dialects import low
from ipu_dialects.base import error_at
from ipu_passes.cost.loads import load_of
from ipu_passes.manager import ALL, Pass, PassContext, linear
from ipu_target.topology import TILES

Uses = list[tuple[SSAValue, np.ndarray]]


def _uses(op: Operation, context: PassContext) -> tuple[Uses, Uses]:
    """What an op reads and what it writes, each with the tiles where it does."""
    if isinstance(op, low.ExchangeOp):
        load = context.analysis(load_of, op)
        sent, received = (list(zip(op.buffers, words > 0, strict=True)) for words in (load.sent, load.received))
        relayed = {low.root(value): tiles for value, tiles in received}
        return [(value, np.flatnonzero(tiles > relayed[low.root(value)])) for value, tiles in sent], received
    if isinstance(op, low.Step):
        tiles = op.table["tile"]
        return [(value, tiles) for value in op.reads()], [(value, tiles) for value in op.writes()]
    if isinstance(op, low.BindOp | low.CheckpointOp):
        uses: Uses = [(op.buffer, op.tiles.array)]
        return ([], uses) if isinstance(op, low.BindOp) and op.role.data != low.Role.OUTPUT else (uses, [])
    return [], []


def _turn(op: Operation) -> int:
    """The host writes before all steps and reads after them, wherever its bindings stand."""
    return (2 if op.role.data == low.Role.OUTPUT else 0) if isinstance(op, low.BindOp) else 1


@dataclass(frozen=True)
class CheckReadsPass(Pass):
    """Checks that on every tile, each buffer that is read was written by the host or by an earlier step."""

    name = "low-check-reads"
    stage = "low"
    contract = linear(analyses=1, tile_bytes=4, retained=512, keeps=0)
    preserves = ALL
    in_trials = False

    def run(self, module: ModuleOp, context: PassContext) -> None:
        written: dict[low.BufferOp, np.ndarray] = defaultdict(lambda: np.zeros(TILES, bool))
        for op in sorted(context.walk(low.main_function(module)), key=_turn):
            reads, writes = _uses(op, context)
            for value, tiles in reads:
                if (empty := tiles[~written[buffer := low.root(value)][tiles]]).size:
                    problem = f"reads buffer '{buffer.label.data}' on tile {empty[0]}, but nothing has written it"
                    raise error_at(op, f"'{op.name}' {problem}, and it is neither an input nor a weight")
            for value, tiles in writes:
                written[low.root(value)][tiles] = True
