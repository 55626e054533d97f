"""Refuses a program that reads bytes which nothing wrote."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ipu_dialects import low
from ipu_dialects.base import error_at
from ipu_passes.cost.loads import load_of
from ipu_passes.cost.steps import checked_rules, specialisation
from ipu_passes.low.written import Move, Written, WrittenBytes, WrittenCounts
from ipu_passes.manager import ALL, Pass, PassContext, linear
from ipu_target.block import Block, Shape
from ipu_target.errors import IpuError
from ipu_target.host_layout import HostLayout
from ipu_target.topology import TILES

MAX_FOLLOWED_ROWS, MAX_FOLLOWED_BYTES = 20_000, 1 << 26
FOLLOWING = linear(0, name="follow-bytes", rows=1, row_bytes=512, copies=1, keeps=0)
Uses = list[tuple[SSAValue, np.ndarray]]
Shards = tuple[SSAValue, np.ndarray, Block, Shape, int]
"""A buffer, some tiles, and the block, the used extents and the first byte of the shard that each of them holds."""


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


def _check_buffers(ops: list[Operation], context: PassContext) -> None:
    written: dict[low.BufferOp, np.ndarray] = defaultdict(lambda: np.zeros(TILES, bool))
    for op in ops:
        reads, writes = _uses(op, context)
        for value, tiles in reads:
            if (empty := tiles[~written[buffer := low.root(value)][tiles]]).size:
                problem = f"reads buffer '{buffer.label.data}' on tile {empty[0]}, but nothing has written it"
                raise error_at(op, f"'{op.name}' {problem}, and it is neither an input nor a weight")
        for value, tiles in writes:
            written[low.root(value)][tiles] = True


def _host_shards(op: low.BindOp | low.CheckpointOp) -> Iterator[Shards]:
    try:
        layout = HostLayout.from_json(op.layout.data)
    except IpuError:
        return  # Emitting the package reports a bad layout.
    parts = list(itertools.product(*(np.diff(bounds).tolist() for bounds in layout.bounds)))
    is_plain = not (layout.shares or layout.stack) and layout.block.nbytes <= low.size_of(op.buffer)
    if is_plain and len(parts) * layout.replicas == len(op.tiles.array):
        slices = op.tiles.array.reshape(len(parts), -1)
        for used in dict.fromkeys(parts):
            yield op.buffer, slices[[part == used for part in parts]].ravel(), layout.block, used, 0


def _shards_read(op: Operation) -> Iterator[Shards]:
    """The elements that a kernel or the host takes for real. Padding may hold anything."""
    if isinstance(op, low.CallOp):
        checked_rules(op)
        spec, variants = specialisation(op), op.table.columns[1]
        for index, (value, block) in enumerate(zip(op.inputs, spec.inputs, strict=True), len(spec.results)):
            starts = op.start_of(index)
            for variant, start in sorted(set(zip(variants.tolist(), starts.tolist(), strict=True))):
                tiles = op.table["tile"][(variants == variant) & (starts == start)]
                yield value, tiles, block, spec.variants[variant][index], start
    elif isinstance(op, low.CheckpointOp) or (isinstance(op, low.BindOp) and op.role.data == low.Role.OUTPUT):
        yield from _host_shards(op)


def _check_bytes(ops: list[Operation], written: Written, context: PassContext) -> None:
    for op in ops:
        for value, tiles, block, used, start in _shards_read(op):
            if gap := written.gap(value, tiles, block, used, start):
                raise error_at(op, f"'{op.name}' reads buffer '{low.root(value).label.data}' {gap}")
        if isinstance(op, Move):
            written.move(op)
        else:
            for value, tiles in _uses(op, context)[1]:
                written.write_whole(value, tiles)


@dataclass(frozen=True)
class CheckReadsPass(Pass):
    """Checks that what each kernel and the host read was written, by the host or by an earlier step.

    Every byte is followed in a program of up to 20,000 table rows and 64 MiB. In a larger one they are counted.
    """

    name = "low-check-reads"
    stage = "low"
    contract = linear(analyses=1, tile_bytes=16, row_bytes=32, retained=512, keeps=0, version=2)
    preserves = ALL
    in_trials = False

    def run(self, module: ModuleOp, context: PassContext) -> None:
        ops = sorted(context.walk(low.main_function(module)), key=_turn)
        _check_buffers(ops, context)
        rows = sum(len(op.table) for op in ops if isinstance(op, low.Step))
        sizes = [op.size.value.data * len(op.tiles.array) for op in ops if isinstance(op, low.BufferOp)]
        if rows > MAX_FOLLOWED_ROWS or sum(sizes) > MAX_FOLLOWED_BYTES:
            return _check_bytes(ops, WrittenCounts(), context)
        largest = max((op.size.value.data for op in ops if isinstance(op, low.BufferOp)), default=0)
        context.admit(FOLLOWING, rows=rows, bytes=sum(sizes) + 24 * largest)
        context.visit(rows)
        _check_bytes(ops, WrittenBytes(), context)
