"""Keeps the old value of a state for those who read it after it is assigned."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ipu_dialects import mid
from ipu_passes.manager import Pass, PassContext, linear


def _readers(value: SSAValue) -> Iterator[Operation]:
    """The ops that read a value's buffer, through any moves that need no work."""
    for use in value.uses:
        if isinstance(op := use.operation, mid.MoveOp) and op.move.is_alias:
            yield from _readers(op.result)
        elif not isinstance(op, mid.AssignOp) or use.index:
            yield op


@dataclass(frozen=True)
class SnapshotStatePass(Pass):
    """Copies a state aside if its old value is an output, or is read after the assignment that overwrites it."""

    name = "mid-snapshot-state"
    stage = "mid"
    contract = linear(1)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        places = {op: place for place, op in enumerate(context.walk(module))}
        for assign in [op for op in places if isinstance(op, mid.AssignOp)]:
            state = assign.state
            if any(isinstance(op, mid.OutputOp) or places.get(op, 0) > places[assign] for op in _readers(state)):
                copy, owner = mid.SnapshotOp(assign.label.data, state), state.owner
                copy.location = assign.location
                at = InsertPoint.after(owner) if isinstance(owner, Operation) else InsertPoint.at_start(owner)
                Rewriter.insert_op(copy, at)
                for use in list(state.uses):
                    if use.operation is not copy and (use.index or not isinstance(use.operation, mid.AssignOp)):
                        use.operation.operands[use.index] = copy.result
