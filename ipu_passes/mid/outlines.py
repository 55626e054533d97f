"""The kernels of a mid program, each with the slots that it reads and writes."""

import math
from collections import Counter
from collections.abc import Iterable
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


def _kind(item: WorkItem) -> str:
    return item.call.declaration.kind if item.call else "iterate" if isinstance(item.root, mid.RepeatOp) else "shape"


def outline_names(items: Iterable[WorkItem]) -> dict[Operation, str]:
    """The name of each step that does work. The buffers that it makes are called so too."""
    names, counts = {}, Counter[str]()
    for item in items:
        op = item.root
        if isinstance(op, mid.ComputeOp | mid.RepeatOp) or (isinstance(op, mid.MoveOp) and not op.move.is_alias):
            names[op] = f"{op.label.data}.{_kind(item)}.{counts[op.label.data]}"
            counts[op.label.data] += 1
    return names


def _outline(item: WorkItem, plan: BufferPlan, name: str) -> Outline:
    op = item.root
    reads, writes = (tuple(plan.slot_of[value] for value in side) for side in (item.inputs, op.results))
    elements = sum(math.prod(mid.layout_of(result).logical_shape) for result in op.results)
    ops = len(op.body.block.ops) if isinstance(op, mid.RepeatOp) else 1 + len(item.fused)
    call = (writes + reads, *item.call.on_tiles()) if item.call else ((), None, None)
    return Outline(_kind(item), name, op, tuple(dict.fromkeys(reads)), writes, elements, ops, *call)


@analysis("kernel-outlines", linear(visits=1, analyses=0.01, workspace=1536, retained=1024, tile_bytes=96, keeps=0.25))
def kernel_outlines(module: ModuleOp, context: PassContext) -> Outlines:
    items, plan = context.analysis(schedule, module).items, context.analysis(buffer_plan, module)
    context.visit(len(items))
    names = outline_names(items)
    return Outlines(tuple(_outline(item, plan, names[item.root]) for item in items if item.root in names))
