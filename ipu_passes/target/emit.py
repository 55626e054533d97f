"""Turns a target module into a package."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from ipu_device import kernels, runtime
from ipu_device.kernels.fused import Fused, parts_of
from ipu_dialects import low, target
from ipu_dialects.base import error_at
from ipu_dialects.settings import Settings, settings
from ipu_dialects.weights import Weights
from ipu_passes.cost.prices import cost_model_of
from ipu_passes.memory.image import HOST_CODE, HOST_WINDOW, LOW_CODE, Image
from ipu_passes.memory.usage import tile_bytes
from ipu_passes.target.assembler import Span
from ipu_passes.target.bindings import Progress, host_layout, make_bindings
from ipu_passes.target.host import make_bootable
from ipu_passes.target.linker import Linked, kernels_of, link
from ipu_passes.target.prediction import predict_block, predict_ops
from ipu_passes.target.programs import ports_of, programs_of
from ipu_target import package, topology
from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_BYTES
from ipu_target.memory_map import Buffer
from ipu_target.package import EXECUTE, READ, Segment


def _images(linked: Linked) -> list[package.TileImage]:
    image, assembler = linked.image, linked.assembler
    sections = ((assembler.code, READ | EXECUTE), (assembler.rows, READ | EXECUTE), (assembler.tables, READ))
    own = [
        [
            Segment(start, len(data), data, flags)
            for start, data in zip(part.start.tolist(), part.contents(), strict=True)
        ]
        for part, flags in sections
    ]
    physical = topology.physical(np.arange(len(image.code))).tolist()
    return [
        package.TileImage(tile, [segment for segment in (*linked.segments, *segments) if segment.memory_size])
        for tile, *segments in zip(physical, *own, strict=True)
    ]


def _symbols(linked: Linked) -> list[package.DebugSymbol]:
    addresses = linked.symbols | {"_start": runtime.ENTRY_POINT, "main": linked.image.code_start}
    return [package.DebugSymbol(*entry) for entry in sorted(addresses.items(), key=lambda entry: entry[1])]


def _regions(image: Image) -> list[package.DebugRegion]:
    spans = [(name, max(start, runtime.ENTRY_POINT), end) for name, _, start, end in image.parts()]
    spans += [("program", image.code_start, image.code_end), ("tables", image.tables_start, image.end)]
    return [package.DebugRegion(name, start, end - start) for name, start, end in spans if start < end]


def _specialisation(op: target.KernelOp) -> kernels.Specialisation | None:
    try:
        return kernels.Specialisation.from_json(op.specialisation.data) if op.specialisation else None
    except IpuError as error:
        raise error_at(op, str(error)) from None


def _step(span: Span, plans: dict[str, str], version: int) -> package.ProgramStep:
    step = package.ProgramStep("control", "", span.name, span.starts, span.ends)
    match span.op:
        case target.CallOp():
            step.kind, step.op = "compute", span.op.origin.data
            if version > 1:
                table = span.op.rows.data
                step.cycles = np.bincount(table["tile"], table["cycles"], len(span.starts)).astype(np.int32)
        case target.ExchangeOp():
            step.kind, step.op = "exchange", span.op.origin.data
            step.horizon, step.lower_bound = span.op.horizon, span.op.bound.value.data
        case target.CheckpointOp():
            step.kind, step.op = "checkpoint", span.op.label.data
    step.plan = plans.get(step.op, "")
    return step


def _barriers(span: Span) -> int:
    """How many barriers a step passes in one run."""
    if not isinstance(span.op, target.ExchangeOp):
        return 0
    return loop.count.value.data if isinstance(loop := span.op.parent_op(), target.RepeatOp) else 1


def _checkpoints(spans: list[Span]) -> list[package.Checkpoint]:
    return [
        package.Checkpoint(index, op.label.data, host_layout(op).to_json(), op.address.value.data, op.tiles.array)
        for index, span in enumerate(spans)
        if isinstance(op := span.op, target.CheckpointOp)
    ]


def _programs(
    body: Block, spans: list[Span], bindings: dict[low.Role, list[package.Binding]], chosen: Settings
) -> list[package.Program]:
    steps, programs = {span.op: index for index, span in enumerate(spans)}, []
    for op, ops in programs_of(body).items():
        inputs, outputs = (ports_of(op, [b.name for b in bindings[role]]) for role in (low.Role.INPUT, low.Role.OUTPUT))
        prediction = predict_ops(ops, chosen, target.VERSION)
        programs.append(package.Program(op.label.data, steps[op], inputs, outputs, prediction.cycles))
    return programs


def _check_clear(op: target.BufferOp, image: Image) -> None:
    entry = op.entry()
    if entry.address < image.end and not HOST_WINDOW[0] <= entry.address <= HOST_WINDOW[1] - entry.size:
        raise error_at(op, f"the buffer overlaps the code and tables, which end at {image.end:#x}")


def _check_inside(binds: list[target.BindOp], entries: list[Buffer]) -> None:
    """A slice longer than its buffer would overwrite a neighbour."""
    room = {entry.address: entry.size for entry in sorted(entries, key=lambda entry: entry.size)}
    for op in binds:
        if (size := host_layout(op).shard_bytes) > room.get(op.address.value.data, size):
            raise error_at(op, f"the layout has slices of {size} bytes, which is more than their buffer holds")


def emit(
    module: ModuleOp, weights: Weights | None = None, progress: Progress = lambda items, description: items
) -> package.Package:
    """The package of a target module. By default, named weights come from the file that the module names."""
    function, chosen = low.main_function(module), settings(module)
    linked, body = link(function, chosen), function.body.block
    image, spans, version = linked.image, linked.assembler.spans, target.version_of(function)
    buffers = [op for op in body.ops if isinstance(op, target.BufferOp)]
    for op in buffers:
        _check_clear(op, image)
    entries = [op.entry() for op in buffers]
    specs = [(op, spec) for op in kernels_of(body) if (spec := _specialisation(op))]
    prediction = predict_block(body, chosen, version)
    summary = package.Summary(
        target=chosen.target.name,
        clock_hz=chosen.target.clock_hz,
        precision=chosen.precision,
        flops=low.program_flops(function),
        cycles=prediction.cycles,
        compute_cycles=prediction.compute_cycles,
        exchange_cycles=prediction.exchange_cycles,
        estimated_share=prediction.estimated_share,
        max_tile_bytes=int(tile_bytes(image, entries).max()),
        cost_model=cost_model_of(chosen).to_json() if chosen.cost_model else "",
        memory_budget=min(chosen.memory_budget or 0, SRAM_BYTES),
        plugins=sorted({name for _, spec in specs if (name := _plugin_kernel(spec))}),
    )
    binds = [op for op in body.ops if isinstance(op, target.BindOp)]
    _check_inside(binds, entries)
    stored = [op for op in binds if op.role.data == low.Role.WEIGHT]
    bindings, plans = (
        make_bindings(binds, weights or Weights(path=chosen.weights), progress),
        low.program_plans(function),
    )
    made = package.Package(
        _images(linked),
        inputs=bindings[low.Role.INPUT],
        outputs=bindings[low.Role.OUTPUT],
        weights=bindings[low.Role.WEIGHT],
        debug_symbols=_symbols(linked),
        debug_regions=_regions(image),
        summary=summary,
        kernels=[
            package.KernelEntry(linked.symbols[op.symbol.data], spec.symbol, spec.to_json(), bool(op.units))
            for op, spec in specs
        ],
        steps=[_step(span, plans, version) for span in spans],
        buffers=image.entries(len(spans) - 1) + entries,
        checkpoints=_checkpoints(spans),
        ops=low.program_ops(function),
        programs=_programs(body, spans, bindings, chosen),
        state=[each.name for op, each in zip(stored, bindings[low.Role.WEIGHT], strict=True) if op.state],
        amp_flags=list(chosen.target.amp_flags) if version > 1 else [],
        format_version=version,
    )
    if version > 1:
        make_bootable(made, HOST_CODE, LOW_CODE, [_barriers(span) for span in spans])
    return made


def _plugin_kernel(spec: kernels.Specialisation) -> str | None:
    if spec.kernel == Fused.name:
        return _plugin_kernel(parts_of(spec).inner)
    is_built_in = type(kernels.kernels().get(spec.kernel)).__module__.startswith(f"{kernels.__name__}.")
    return None if is_built_in else spec.kernel
