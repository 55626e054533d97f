"""The patterns that turn each op of a placed low program into a target op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ipu_device.kernels.copy_tables import encode_tables, table_costs
from ipu_dialects import low, target
from ipu_dialects.table import Table
from ipu_passes.cost.steps import calls_of
from ipu_passes.manager import Conversion, PassContext, analysis, linear
from ipu_passes.memory.code import callee_of
from ipu_passes.target.declarations import Declarations
from ipu_passes.target.row_sharing import StoredRows
from ipu_target.memory import element
from ipu_target.memory_map import Buffer
from ipu_target.topology import WORKERS

if TYPE_CHECKING:
    from ipu_target.exchange.scheduler import Schedule


@dataclass(frozen=True)
class Phase:
    """An exchange's schedule, how its rows are stored, and the stride of each tile's base register."""

    schedule: Schedule
    stored: StoredRows
    base_strides: np.ndarray


@dataclass(frozen=True)
class Decisions:
    """All that was decided about a low program before its ops are converted."""

    buffers: Mapping[low.BufferOp, Buffer]
    phases: Mapping[low.ExchangeOp, Phase]


@analysis("copy-tables", linear(rows=1, row_bytes=2500, keeps=0.25), local=True, ignores=("origin",))
def tables_of(op: low.CopyOp, context: PassContext, apart: bool) -> tuple[Table, Table]:
    """The words of a copy's descriptors, and for each tile that has any, their number and their cycles."""
    context.visit(len(op.table))
    tiles, calls = np.unique(op.table["tile"], return_inverse=True)
    boxes = op.table.columns[1:].T, op.itemsize.value.data, calls, len(tiles), apart
    owners, words, descriptors = encode_tables(*boxes)
    totals = Table.of(tile=tiles, descriptors=descriptors, cycles=table_costs(*boxes)[0])
    return Table.of(tile=tiles[owners], word=words), totals


@dataclass
class _Encode(RewritePattern):
    decisions: Decisions
    declared: Declarations
    context: PassContext

    def address(self, value: SSAValue) -> int:
        return self.decisions.buffers[low.root(value)].address

    def call(
        self,
        op: low.CallOp | low.CopyOp | low.FillOp,
        columns: Mapping[str, Any],
        words: target.WordsOp | None = None,
    ) -> target.CallOp:
        """`columns` has the tiles, the registers and the cycles. A call is estimated exactly if it has no code."""
        kernel = self.declared.kernel(callee_of(op))
        table = Table.of({**columns, "estimated": int(not kernel.units)})
        self.context.visit(len(table))
        stepped = [
            (2 + i, low.size_of(value)) for i, value in enumerate(op.operands) if isinstance(value.owner, low.StepOp)
        ]
        moving = Table.from_rows(("register", "stride"), stepped)
        return target.CallOp(
            op.origin.data, kernel, table.take(np.argsort(table["tile"], kind="stable")), words, moving
        )


class EncodeCall(_Encode):
    """low.call -> target.call, with the operands' addresses and then the scalars in registers."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.CallOp, rewriter: PatternRewriter) -> None:
        tiles, cycles, _ = self.context.analysis(calls_of, op)
        addresses = [self.address(value) + op.start_of(index) for index, value in enumerate(op.operands)]
        values = [*addresses, *op.table.columns[1:]]
        registers = {f"m{2 + index}": value for index, value in enumerate(values)}
        rewriter.replace(op, self.call(op, {"tile": tiles, **registers, "cycles": cycles}))


class EncodeCopy(_Encode):
    """low.copy -> target.call of the copy kernel. Its descriptors depend on whether the operands share a bank."""

    def elements(self, value: SSAValue) -> set[int]:
        buffer = self.decisions.buffers[low.root(value)]
        return set(range(element(buffer.address), element(buffer.address + buffer.size - 1) + 1))

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.CopyOp, rewriter: PatternRewriter) -> None:
        words, totals = self.context.analysis(tables_of, op, not self.elements(op.src) & self.elements(op.dst))
        tiles, descriptors, cycles = totals.columns
        registers = {"m2": self.address(op.dst), "m3": self.address(op.src), "table": 0, "m5": descriptors - 1}
        rewriter.replace(op, self.call(op, {"tile": tiles, **registers, "cycles": cycles}, self.declared.words(words)))


class EncodeFill(_Encode):
    """low.fill -> target.call of the runtime's routine, with the items shared between the workers."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.FillOp, rewriter: PatternRewriter) -> None:
        tiles, cycles, _ = self.context.analysis(calls_of, op)
        each, rest = np.divmod(op.table["bytes"] // 8, WORKERS)
        registers = {"m2": self.address(op.dst) + op.table["offset"], "m3": each, "m4": rest}
        rewriter.replace(op, self.call(op, {"tile": tiles, **registers, "cycles": cycles}))


class EncodeExchange(_Encode):
    """low.exchange -> target.exchange of its scheduled rows."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.ExchangeOp, rewriter: PatternRewriter) -> None:
        phase = self.decisions.phases[op]
        schedule, words = phase.schedule, self.declared.words(phase.stored.words)
        active = np.flatnonzero(np.diff(schedule.first))
        self.context.visit(len(active))
        table = Table.of(tile=active, horizon=schedule.tile_horizons[active], base_stride=phase.base_strides[active])
        rewriter.replace(
            op, target.ExchangeOp(op.origin.data, words, schedule.lower_bound, table, phase.stored.patches)
        )


class EncodeRepeat(_Encode):
    """low.repeat -> target.repeat of the same body."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.RepeatOp, rewriter: PatternRewriter) -> None:
        body = [op.body.block.detach_op(inner) for inner in list(op.body.ops)]
        rewriter.replace(op, target.RepeatOp(op.count.value.data, body))


class EncodeBind(_Encode):
    """low.bind -> target.bind at the buffer's address."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.BindOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, target.BindOp(op, self.address(op.buffer)))


class EncodeCheckpoint(_Encode):
    """low.checkpoint -> target.checkpoint at the buffer's address."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.CheckpointOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, target.CheckpointOp(op, self.address(op.buffer)))


class EncodeProgram(_Encode):
    """low.program -> target.program, which keeps its place among the steps."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.ProgramOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, target.ProgramOp(op.label.data))


class EncodeStep(_Encode):
    """low.step -> nothing: its users have taken its stride."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.StepOp, rewriter: PatternRewriter) -> None:
        rewriter.erase(op)


class EncodeBuffer(_Encode):
    """low.buffer -> target.buffer, an entry of the memory map."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.BufferOp, rewriter: PatternRewriter) -> None:
        rewriter.insert(target.BufferOp(self.decisions.buffers[op]))
        rewriter.erase(op)


# A target op has no value that could stand for a buffer, so buffers are converted after all that use them.
ROUNDS: tuple[dict[type[Operation], type[_Encode]], ...] = (
    {
        low.CallOp: EncodeCall,
        low.CopyOp: EncodeCopy,
        low.FillOp: EncodeFill,
        low.ExchangeOp: EncodeExchange,
        low.RepeatOp: EncodeRepeat,
        low.BindOp: EncodeBind,
        low.CheckpointOp: EncodeCheckpoint,
        low.ProgramOp: EncodeProgram,
    },
    {low.StepOp: EncodeStep},
    {low.BufferOp: EncodeBuffer},
)


@dataclass(frozen=True)
class _Round(Conversion):
    name = "low-encode"
    by_op: Mapping[type[Operation], RewritePattern]

    def is_illegal(self, op: Operation) -> bool:
        return type(op) in self.by_op

    def patterns(self, module: ModuleOp, context: PassContext) -> Sequence[RewritePattern]:
        return list(self.by_op.values())

    def apply_added_patterns(self, module: ModuleOp, context: PassContext) -> None:
        """They have had their turn, before addresses and schedules were decided."""


class _AddedPatterns(Conversion):
    name = "low-encode"

    def is_illegal(self, op: Operation) -> bool:
        return op.dialect_name() == "low"

    def patterns(self, module: ModuleOp, context: PassContext) -> Sequence[RewritePattern]:
        return []


def apply_added_patterns(module: ModuleOp, context: PassContext) -> None:
    """Lets plug-ins' patterns for low-encode replace low ops by others."""
    _AddedPatterns().apply_added_patterns(module, context)


def _hoist(body: Block, declared: Declarations) -> None:
    """Puts the memory map, the bindings and the declarations ahead of the steps."""
    ahead = [op for kind in (target.BufferOp, target.BindOp) for op in body.walk() if isinstance(op, kind)]
    for op in ahead:
        op.detach()
    assert body.first_op
    body.insert_ops_before([*ahead, *declared.ops()], body.first_op)


def encode(module: ModuleOp, decisions: Decisions, context: PassContext) -> None:
    declared = Declarations()
    for patterns in ROUNDS:
        _Round({kind: pattern(decisions, declared, context) for kind, pattern in patterns.items()}).run(module, context)
    _hoist(low.main_function(module).body.block, declared)
