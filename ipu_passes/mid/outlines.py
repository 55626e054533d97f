"""The kernels of a mid program, each with the slots that it reads and writes."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ipu_device.kernels import Specialisation
from ipu_dialects import mid
from ipu_passes.manager import PassContext, analysis, linear
from ipu_passes.mid.buffers import BufferPlan, buffer_plan
from ipu_passes.mid.schedule import WorkItem, schedule


@dataclass(frozen=True)
class Outline:
    """`kind` is elementwise, shape, dot_general, reduction, scan, row_pipeline, flash_attention, iterate or
    kernel_call. `name` stays the same from one compile of a program to the next."""

    kind: str
    name: str
    root: Operation
    inputs: tuple[int, ...]
    """Slots, without repeats."""
    outputs: tuple[int, ...]
    elements: int
    ops: int
    arguments: tuple[int, ...] = ()
    """For a kernel call, the slot behind each of its address registers."""
    specialisation: Specialisation | None = None
    scalars: np.ndarray | None = None
    """For a kernel call, a row for each tile: the tile, then its scalar arguments."""


@dataclass(frozen=True)
class Outlines:
    outlines: tuple[Outline, ...]


def _outline(item: WorkItem, op: mid.MidOp, plan: BufferPlan, number: int) -> Outline:
    reads, writes = (tuple(plan.slot_of[value] for value in side) for side in (item.inputs, op.results))
    loop = isinstance(op, mid.RepeatOp)
    kind = item.call.declaration.kind if item.call else "iterate" if loop else "shape"
    elements = sum(math.prod(mid.layout_of(result).logical_shape) for result in op.results)
    ops = len(op.body.block.ops) if isinstance(op, mid.RepeatOp) else 1 + len(item.fused)
    call = (writes + reads, *item.call.on_tiles()) if item.call else ((), None, None)
    return Outline(
        kind, f"{op.label.data}.{kind}.{number}", op, tuple(dict.fromkeys(reads)), writes, elements, ops, *call
    )


@analysis("kernel-outlines", linear(visits=1, analyses=0.01, workspace=1536, retained=1024, tile_bytes=96, keeps=0.25))
def kernel_outlines(module: ModuleOp, context: PassContext) -> Outlines:
    items, plan = context.analysis(schedule, module).items, context.analysis(buffer_plan, module)
    context.visit(len(items))
    outlines, counts = [], {}
    for item in items:
        op = item.root
        if isinstance(op, mid.ComputeOp | mid.RepeatOp) or (isinstance(op, mid.MoveOp) and not op.move.is_alias):
            counts[op.label.data] = counts.get(op.label.data, -1) + 1
            outlines.append(_outline(item, op, plan, counts[op.label.data]))
    return Outlines(tuple(outlines))
