"""The work items of a mid program, with fused producers folded into the kernels that absorb them."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp
from xdsl.ir import Operation, SSAValue

from ipu_dialects import mid
from ipu_dialects.base import error_at
from ipu_passes.cost.calls import KernelCall, call_of, fuse_calls
from ipu_passes.manager import PassContext, analysis, linear


@dataclass(frozen=True)
class WorkItem:
    """One op, and for a kernel the ops fused into it. A loop is its `mid.repeat`, its body and its `mid.yield`.

    A cast is an item too: it stands for low ops that a plug-in has already made.
    """

    root: Operation
    inputs: tuple[SSAValue, ...]
    fused: tuple[Operation, ...] = ()
    call: KernelCall | None = None


@dataclass(frozen=True)
class Schedule:
    items: tuple[WorkItem, ...]


def kernel_item(op: mid.ComputeOp, items: dict[Operation, WorkItem]) -> WorkItem:
    """Takes the producers it absorbs out of `items`. One that would pass a limit stays a kernel of its own."""
    call, inputs, fused = call_of(op), list(op.operands), []
    for index in sorted(set(op.absorbed), reverse=True):
        owner = inputs[index].owner
        item = items.get(owner) if isinstance(owner, Operation) and inputs[index].has_one_use() else None
        if item and item.call and (merged := fuse_calls(call, index, item.call)):
            call, inputs[index : index + 1], fused = merged, item.inputs, [*item.fused, item.root, *fused]
            del items[item.root]
    return WorkItem(op, tuple(inputs), tuple(fused), call)


@analysis("schedule", linear(visits=1, workspace=640, retained=512))
def schedule(module: ModuleOp, context: PassContext) -> Schedule:
    items: dict[Operation, WorkItem] = {}
    for op in context.walk(module):
        if isinstance(op, mid.LoadOp | mid.StoreOp):
            raise error_at(op, "the module is already bufferized, and this analysis needs the mid IR from before that")
        if isinstance(op, mid.MidOp | mid.YieldOp | UnrealizedConversionCastOp):
            items[op] = kernel_item(op, items) if isinstance(op, mid.ComputeOp) else WorkItem(op, tuple(op.operands))
    return Schedule(tuple(items.values()))
