"""Lets a kernel read its input where it lies, in place of a copy of it."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation

from ipu_device.kernels import declaration
from ipu_dialects import low
from ipu_dialects.table import Table, TableAttr
from ipu_passes.cost.steps import checked_rules, specialisation
from ipu_passes.manager import Pass, PassContext, linear
from ipu_target.topology import TILES


def _is_temporary(op: object) -> bool:
    return isinstance(op, low.BufferOp) and all(isinstance(use.operation, low.Step) for use in op.results[0].uses)


def _starts(copy: low.CopyOp) -> np.ndarray | None:
    """For each tile of the chip, how far the copy slides its bytes down, or -1. None if it does more than slide."""
    columns, starts = copy.table.columns, np.full(TILES, -1)
    tiles, distances = columns[0], columns[1] - columns[2]
    starts[tiles] = distances
    keeps_strides = ((columns[3::3] == 1) | (columns[4::3] == columns[5::3])).all()
    return starts if keeps_strides and (starts[tiles] == distances).all() else None


def _reader(copy: low.CopyOp) -> low.CallOp | None:
    """The next call, if it is the next to use the copy and the source is unchanged until then.

    Looking no further keeps the source from living through other kernels.
    """
    op = copy.next_op
    while op is not None and not isinstance(op, low.CallOp | low.RepeatOp):
        if copy.dst in op.operands or (isinstance(op, low.Step) and copy.src in op.writes()):
            return None
        op = op.next_op
    return op if isinstance(op, low.CallOp) and copy.dst in op.inputs and copy.src not in op.operands else None


def _is_only_for(call: low.CallOp, copy: low.CopyOp, places: dict[Operation, int]) -> bool:
    """Whether nothing wrote `dst` before the copy, and nothing but the call sees what the copy wrote."""
    others = {use.operation for use in copy.dst.uses} - {copy, call}
    if copy.dst not in call.outputs:
        return not others
    is_overwritten = not declaration(specialisation(call)).updates and set(copy.table["tile"]) <= set(
        call.table["tile"]
    )
    return is_overwritten and all(op.parent is call.parent and places[op] > places[call] for op in others)


def _forward(copy: low.CopyOp, places: dict[Operation, int]) -> None:
    if not (_is_temporary(source := copy.src.owner) and _is_temporary(copy.dst.owner)):
        return
    if not (call := _reader(copy)) or not _is_only_for(call, copy, places) or (starts := _starts(copy)) is None:
        return
    assert isinstance(source, low.BufferOp)
    starts, rules, blocks = starts[call.table["tile"]], checked_rules(call), specialisation(call).operands
    read = [index for index in range(len(call.outputs), len(blocks)) if call.operands[index] is copy.dst]
    if starts.min() < 0 or any(
        rules.operands[i].interleaved or (starts % rules.operands[i].alignment).any() for i in read
    ):
        return
    columns = {name: call.starts.data[name] for name in call.starts.data.names} if call.starts else {}
    for index in read:
        call.operands[index] = copy.src
        name = f"input{index - len(call.outputs)}"
        columns[name] = columns.get(name, 0) + starts
        # The last shard may be short, and its block is not.
        source.size = IntegerAttr(max(source.size.value.data, int(columns[name].max()) + blocks[index].nbytes), i64)
    call.starts, target = TableAttr(Table.of(columns)), copy.dst
    copy.detach()
    copy.erase()
    if isinstance(unused := target.owner, low.BufferOp) and not target.first_use:
        unused.detach()
        unused.erase()


@dataclass(frozen=True)
class ForwardCopiesPass(Pass):
    """Drops a copy that keeps its strides and only feeds the next call, which then `starts` inside the source.

    Most are a tile's own share of the partial sums that it has just made.
    """

    name = "low-forward-copies"
    stage = "low"
    contract = linear(1, workspace=512, retained=256, row_bytes=64, tile_bytes=32, keeps=0.05)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        places = {op: place for place, op in enumerate(context.walk(low.main_function(module)))}
        for op in places:
            if isinstance(op, low.CopyOp):
                _forward(op, places)
