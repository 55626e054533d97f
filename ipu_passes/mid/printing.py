"""Passes that print the mid analyses as comments, and change nothing."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ipu_dialects import mid
from ipu_dialects.mid.attributes import layout_text
from ipu_passes.manager import ALL, Pass, PassContext, linear
from ipu_passes.mid.buffers import buffer_plan, slot_layouts
from ipu_passes.mid.outlines import kernel_outlines
from ipu_passes.mid.schedule import schedule


def _op_text(op: Operation) -> str:
    return f'{op.name} "{op.label.data}"' if isinstance(op, mid.MidOp) else op.name


def _value_text(value: SSAValue) -> str:
    owner = value.owner
    return f"%{value.name_hint}" if value.name_hint else _op_text(owner) if isinstance(owner, Operation) else "argument"


@dataclass(frozen=True)
class _PrintPass(Pass):
    stage = "mid"
    contract = linear(visits=1, analyses=0.01, workspace=256, retained=64)
    preserves = ALL

    @abstractmethod
    def lines(self, module: ModuleOp, context: PassContext) -> Iterable[str]: ...

    def run(self, module: ModuleOp, context: PassContext) -> None:
        for line in self.lines(module, context):
            context.visit()
            context.print(f"// {line}")


@dataclass(frozen=True)
class PrintSchedulePass(_PrintPass):
    """Prints the work items, with the ops fused into each."""

    name = "mid-print-schedule"

    def lines(self, module: ModuleOp, context: PassContext) -> Iterable[str]:
        for index, item in enumerate(context.analysis(schedule, module).items):
            yield f"item {index}: {_op_text(item.root)}" + "".join(f" fusing {_op_text(op)}" for op in item.fused)


@dataclass(frozen=True)
class PrintBuffersPass(_PrintPass):
    """Prints each slot's role and values, and the values that fusion elides."""

    name = "mid-print-buffers"

    def lines(self, module: ModuleOp, context: PassContext) -> Iterable[str]:
        plan = context.analysis(buffer_plan, module)
        for index, slot in enumerate(plan.slots):
            entry = "" if slot.stack is None else f" entry of slot {slot.stack}"
            yield f"slot {index}: {slot.role}{entry} holds {', '.join(map(_value_text, slot.values))}"
        yield from (f"elided: {_value_text(value)}" for value in plan.elided)


@dataclass(frozen=True)
class PrintLayoutsPass(_PrintPass):
    """Prints each slot's memory class, size and layout."""

    name = "mid-print-layouts"

    def lines(self, module: ModuleOp, context: PassContext) -> Iterable[str]:
        for index, layout in enumerate(context.analysis(slot_layouts, module).layouts):
            size = f"{layout.nbytes} bytes on {layout.tile_count} tiles"
            yield f"slot {index}: {layout.memory}, {size}, {layout_text(layout)}"


@dataclass(frozen=True)
class PrintOutlinesPass(_PrintPass):
    """Prints the kernel outlines."""

    name = "mid-print-outlines"

    def lines(self, module: ModuleOp, context: PassContext) -> Iterable[str]:
        for outline in context.analysis(kernel_outlines, module).outlines:
            slots = f"inputs {list(outline.inputs)} outputs {list(outline.outputs)}"
            yield f"outline {outline.name}: {outline.kind} {slots} elements {outline.elements} ops {outline.ops}"
