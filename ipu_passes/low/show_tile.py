"""Prints what one tile does in a low or target program."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ipu_dialects import low, target
from ipu_dialects.base import error_at
from ipu_dialects.low.buffers import Loop
from ipu_dialects.stages import stage_of
from ipu_dialects.table import Table
from ipu_passes.cost.steps import calls_of, check_calls, specialisation
from ipu_passes.manager import ALL, Pass, PassContext, linear
from ipu_target.errors import UsageError

LISTED_RECEIVERS = 8


def _rows(table: Table, tile: int) -> list[list[int]]:
    return table.take(table["tile"] == tile).columns[1:].T.tolist()


def _name(value: SSAValue) -> str:
    return low.root(value).label.data + ("[iteration]" if isinstance(value.owner, low.StepOp) else "")


def _low_exchange(op: low.ExchangeOp, tile: int) -> Iterator[str]:
    table, first = op.table, op.first_rows()
    ends = np.append(first[1:], len(table))
    for transfer in np.flatnonzero(table["source"][first] == tile).tolist():
        _, _, buffer, offset, *_, words = table.columns[:, first[transfer]].tolist()
        tiles = table["tile"][first[transfer] : ends[transfer]].tolist()
        more = f" and {len(tiles) - LISTED_RECEIVERS} more" if len(tiles) > LISTED_RECEIVERS else ""
        receivers = ", ".join(map(str, tiles[:LISTED_RECEIVERS])) + more
        yield f"send {words} words from {_name(op.buffers[buffer])}+{offset} to tile {receivers}"
    for _, source, _, _, _, buffer, offset, words in table.take(table["tile"] == tile).columns.T.tolist():
        yield f"receive {words} words into {_name(op.buffers[buffer])}+{offset} from tile {source}"


def _low_local(op: low.CallOp | low.CopyOp | low.FillOp, tile: int) -> Iterator[str]:
    for row in _rows(op.table, tile):
        if isinstance(op, low.CallOp):
            starts = [op.start_of(index)[op.table["tile"] == tile][0] for index in range(len(op.operands))]
            names = [_name(value) + f"+{at}" * bool(at) for value, at in zip(op.operands, starts, strict=True)]
            results, inputs = ", ".join(names[: len(op.outputs)]), ", ".join(names[len(op.outputs) :])
            scalars = "".join(f", {name}={value}" for name, value in zip(op.table.names[1:], row, strict=True))
            yield f"{results} = {specialisation(op).kernel}({inputs}{scalars})"
        elif isinstance(op, low.CopyOp):
            shape = " x ".join(str(count) for count in [*row[-3:1:-3], op.itemsize.value.data] if count > 1)
            yield f"copy {shape or 1} bytes from {_name(op.src)}+{row[0]} to {_name(op.dst)}+{row[1]}"
        else:
            yield f"zero {row[1]} bytes of {_name(op.dst)}+{row[0]}"


def _target_call(op: target.CallOp, tile: int) -> Iterator[str]:
    for *values, cycles, estimated in _rows(op.rows.data, tile):
        arguments = [
            f"{name}={value:#x}" + (f"+{op.strides()[register]}*iteration" if register in op.strides() else "")
            for register, (name, value) in enumerate(zip(op.arguments, values, strict=True), 2)
        ]
        price = f"{cycles} cycles, estimated" if estimated else f"{cycles} cycles"
        yield f"{op.origin.data}: call {op.callee.symbol.data}({', '.join(arguments)}), {price}"


def _target_exchange(op: target.ExchangeOp, tile: int) -> Iterator[str]:
    for horizon, stride in (own := _rows(op.rows.data, tile)):
        yield f"{op.origin.data}: exchange, {horizon} of {op.horizon} cycles"
        if stride:
            yield f"  outgoing base = {stride}*iteration"
        for index, word, step in _rows(op.patches.data, tile) if op.patches else ():
            yield f"  patch word {index} = {word & 0xFFFFFFFF:#010x}" + (f"+{step}*iteration" if step else "")
        assert isinstance(op.words.owner, target.WordsOp)
        yield "  row " + " ".join(f"{word & 0xFFFFFFFF:08x}" for (word,) in _rows(op.words.owner.rows.data, tile))
    if not own:
        yield f"{op.origin.data}: wait at the barrier"


def _describe(op: Operation, tile: int, context: PassContext) -> Iterator[str]:
    match op:
        case Loop():
            yield f"repeat {op.count.value.data} times:"
            yield from (f"  {line}" for line in _lines(op.body.block, tile, context))
        case low.BufferOp() | target.BufferOp() if tile in op.tiles.array:
            place = f" at {op.address.value.data:#x}" if op.address is not None else ""
            yield f"buffer {op.label.data}: {op.size.value.data} bytes{place}"
        case low.BindOp() | target.BindOp() if tile in op.tiles.array:
            place = f"in {_name(op.buffer)}" if isinstance(op, low.BindOp) else f"at {op.address.value.data:#x}"
            yield f"{op.role.data} {op.label.data}: slice {op.tiles.array.tolist().index(tile)} {place}"
        case low.CheckpointOp() | target.CheckpointOp():
            yield f"{op.label.data}: checkpoint"
        case low.ExchangeOp():
            lines = list(_low_exchange(op, tile))
            yield f"{op.origin.data}: " + ("exchange" if lines else "wait at the barrier")
            yield from (f"  {line}" for line in lines)
        case low.CallOp() | low.CopyOp() | low.FillOp() if tile in op.table["tile"]:
            calls = context.analysis(calls_of, op)
            yield f"{op.origin.data}: compute, {calls.cycles[calls.tiles == tile].sum()} cycles"
            yield from (f"  {line}" for line in _low_local(op, tile))
        case target.CallOp():
            yield from _target_call(op, tile)
        case target.ExchangeOp():
            yield from _target_exchange(op, tile)


def _lines(body: Block, tile: int, context: PassContext) -> list[str]:
    return [line for op in body.ops for line in _describe(op, tile, context)]


@dataclass(frozen=True)
class PrintTilePass(Pass):
    """Prints what one logical tile holds and does, in a low or target program. Cycles are those of the laws."""

    name = "print-tile"
    contract = linear(analyses=1, row_bytes=40, keeps=0, models=("tile",))
    preserves = ALL
    tile: int = 0

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if (stage := stage_of(module)) not in ("low", "target"):
            raise error_at(module, f"pass '{self.name}' works on low or target IR, but this is {stage} IR")
        if not 0 <= self.tile < context.settings.tiles:
            raise UsageError(f"{self.name}: tile must be from 0 to {context.settings.tiles - 1}, got {self.tile}")
        function = low.main_function(module)
        check_calls(function, context)
        lines = _lines(function.body.block, self.tile, context)
        context.print("\n".join(f"// {line}" for line in [f"tile {self.tile}", *lines]))
