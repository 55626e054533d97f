"""Writes what the analyses of a mid program decided as four stage records."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ipu_device import kernels
from ipu_dialects import mid
from ipu_dialects.base import error_at
from ipu_dialects.mid.attributes import layout_text
from ipu_dialects.settings import Settings
from ipu_dialects.source import describe
from ipu_passes.codegen import body_of
from ipu_passes.manager import ALL, Pass, PassContext, linear
from ipu_passes.mid.buffers import BufferPlan, Slot, SlotLayouts, buffer_plan, slot_layouts
from ipu_passes.mid.outlines import Outline, Outlines, kernel_outlines
from ipu_passes.mid.schedule import Schedule, WorkItem, schedule
from ipu_target.errors import UsageError
from ipu_target.records import model, write_records

COVERAGE: dict[type, tuple[type, dict[str, str]]] = {
    Schedule: (model.Dispatch, {"items": "items"}),
    WorkItem: (model.WorkItem, {"root": "root", "inputs": "inputs", "fused": "fused", "call": "kernel"}),
    BufferPlan: (model.Memory, {"slots": "slots", "slot_of": "slot_of_value", "elided": "elided"}),
    Slot: (model.Slot, {"role": "role", "values": "values", "stack": "stack"}),
    SlotLayouts: (model.Slot, {"layouts": "layout"}),
    Outlines: (model.Kernels, {"outlines": "outlines"}),
    Outline: (model.Outline, {name: name for name in model.Outline.__dataclass_fields__}),
}
"""For each part of a plan, the part of a record that stores it, and the field there for each of its own."""
DERIVED: dict[type, dict[str, str]] = {
    Outline: {"scalars": "each tile's variant and origins follow from the specialisation and the slots' layouts"},
}
"""The fields that no record stores, and what they follow from."""


class _Numbering:
    def __init__(self, module: ModuleOp, context: PassContext):
        ops = [op for op in context.walk(module) if isinstance(op, mid.MidOp | mid.YieldOp)]
        values = [value for op in ops for value in (*op.results, *(op.regions[0].block.args if op.regions else ()))]
        self.ops: dict[Operation, int] = {op: index for index, op in enumerate(ops)}
        self.values: dict[SSAValue, int] = {value: index for index, value in enumerate(values)}

    def of(self, values: tuple[SSAValue, ...]) -> list[int]:
        return [self.values[value] for value in values]


def _dispatch(plan: Schedule, number: _Numbering) -> model.Dispatch:
    items = [
        model.WorkItem(
            number.ops[item.root],
            number.of(item.inputs),
            [number.ops[op] for op in item.fused],
            item.call.declaration.name if item.call else "",
        )
        for item in plan.items
    ]
    item_of = {op: index for index, item in enumerate(plan.items) for op in (item.root, *item.fused)}
    ops = [model.Op(op.name, op.label.data if isinstance(op, mid.MidOp) else "") for op in number.ops]
    return model.Dispatch(ops, items, [item_of.get(op, model.NONE) for op in number.ops])


def _binding(op: Operation, plan: BufferPlan) -> model.Binding | None:
    match op:
        case mid.InputOp():
            return model.Binding("input", op.label.data, plan.slot_of[op.result])
        case mid.ParameterOp():
            return model.Binding("weight", describe(op.source.data), plan.slot_of[op.result])
        case mid.OutputOp():
            return model.Binding("output", op.label.data, plan.slot_of[op.input])
    return None


def _memory(plan: BufferPlan, layouts: SlotLayouts, number: _Numbering) -> model.Memory:
    slots = [
        model.Slot(
            slot.role,
            number.of(slot.values),
            model.NONE if slot.stack is None else slot.stack,
            layout.memory,
            layout_text(layout),
            layout.nbytes,
        )
        for slot, layout in zip(plan.slots, layouts.layouts, strict=True)
    ]
    bindings = [binding for op in number.ops if (binding := _binding(op, plan))]
    slot_of = [plan.slot_of.get(value, model.NONE) for value in number.values]
    return model.Memory(slots, slot_of, number.of(plan.elided), bindings)


def _outline(outline: Outline, specs: dict[kernels.Specialisation, int], number: _Numbering) -> model.Outline:
    return model.Outline(
        outline.kind,
        outline.name,
        number.ops[outline.root],
        list(outline.inputs),
        list(outline.outputs),
        outline.elements,
        outline.ops,
        list(outline.arguments),
        specs[outline.specialisation] if outline.specialisation else model.NONE,
    )


def _programs(specs: list[kernels.Specialisation]) -> tuple[list[model.Specialisation], list[model.Unit]]:
    """Each specialisation with the units of its code, which are listed once."""
    numbers: dict[kernels.Unit, int] = {}
    bodies = [[numbers.setdefault(unit, len(numbers)) for unit in body_of(spec) or ()] for spec in specs]
    units = [
        model.Unit(name, "assembly", source) if isinstance(source, str) else model.Unit(name, "elf", source.hex())
        for name, source in numbers
    ]
    listed = [model.Specialisation(spec.symbol, spec.to_json(), body) for spec, body in zip(specs, bodies, strict=True)]
    return listed, units


def _interface(spec: kernels.Specialisation) -> model.KernelInterface:
    kernel = kernels.declaration(spec)
    rules, arguments = kernel.rules(spec).operands, []
    for index, (block, rule) in enumerate(zip(spec.operands, rules, strict=True)):
        role, shape = "result" if index < len(spec.results) else "input", [*block.extents, block.dtype]
        arguments.append(
            model.Argument(f"m{2 + index}", role, "x".join(map(str, shape)), rule.alignment, rule.over_read)
        )
    for role in ["variant", *(f"origin of operand {operand} on d{axis}" for operand, axis in kernel.origins(spec))]:
        arguments.append(model.Argument(f"m{2 + len(arguments)}", role, "i32"))
    features = {block.dtype for block in spec.operands} | {f"function {name}" for name in kernel.needs(spec)}
    features |= {"interleaved memory" for rule in rules if rule.interleaved}
    features |= {"matrix unit"} if kernel.kind == "dot_general" else set()
    return model.KernelInterface(spec.symbol, arguments, sorted(features))


def _target(settings: Settings, specs: list[kernels.Specialisation]) -> model.Target:
    target = settings.target
    switches = {"gapless switch": target.gapless_switch, "paired transfers": target.paired_transfers}
    features = [*target.formats, f"multicast {target.multicast}", *(name for name, on in switches.items() if on)]
    numerics = model.Numerics(
        settings.precision,
        target.activation,
        list(target.formats),
        list(target.accumulators),
        target.fused_tolerance,
        target.min_cosine(settings.precision),
    )
    profile = model.Profile(target.name, settings.tiles, target.tile_bytes, target.clock_hz, features)
    return model.Target(profile, numerics, [_interface(spec) for spec in specs])


def make_records(module: ModuleOp, context: PassContext) -> list[model.Record]:
    number, buffers = _Numbering(module, context), context.analysis(buffer_plan, module)
    outlines = context.analysis(kernel_outlines, module).outlines
    called = dict.fromkeys(outline.specialisation for outline in outlines if outline.specialisation)
    specs, counts = {spec: index for index, spec in enumerate(called)}, (len(number.ops), len(number.values))
    listed, units = _programs(list(specs))
    kernel = model.Kernels([_outline(o, specs, number) for o in outlines], listed, len(buffers.slots), units)
    return [
        model.Record(*counts, dispatch=_dispatch(context.analysis(schedule, module), number)),
        model.Record(*counts, memory=_memory(buffers, context.analysis(slot_layouts, module), number)),
        model.Record(*counts, kernel=kernel),
        model.Record(*counts, target=_target(context.settings, list(specs))),
    ]


@dataclass(frozen=True)
class WriteRecordsPass(Pass):
    """Writes the dispatch, memory, kernel and target records of a mid program into the folder `to`."""

    name = "mid-write-records"
    stage = "mid"
    contract = linear(analyses=0.01, workspace=4096, retained=512, models=("to",))
    preserves = ALL
    in_trials = False
    to: str | None = None

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if not self.to:
            raise UsageError(f"{self.name} needs a folder, as in {self.name}{{to=records}}")
        context.require_contracts()
        for op in module.walk():
            if op.dialect_name() not in ("mid", "func") and not isinstance(op, ModuleOp):
                raise error_at(op, f"records describe a program that is wholly in mid, and this one has '{op.name}'")
        write_records(make_records(module, context), self.to)
