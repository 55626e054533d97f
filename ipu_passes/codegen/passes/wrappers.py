"""The generator's steps as passes on `tile.kernel` ops, for `ipu-opt`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from ipu_device.kernels import Specialisation
from ipu_dialects import low, tile
from ipu_dialects.base import located
from ipu_dialects.tile.machine import Program, replace_body
from ipu_passes.codegen import generator
from ipu_passes.codegen.outlines.to_ir import outline_op
from ipu_passes.codegen.passes import allocate, bundle, emit, order, pipeline, split
from ipu_passes.codegen.selection import select
from ipu_passes.manager import Pass, PassContext, linear
from ipu_target import isa
from ipu_target.errors import IpuError
from ipu_target.memory import INTERLEAVED_START, SRAM_START


@dataclass(frozen=True)
class OutlinePass(Pass):
    """Replaces a low program by the outlines of the kernels that the generator makes for it."""

    name = "tile-outline"
    in_trials = False
    contract = linear(workspace=4096, retained=3328)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        outlines: dict[str, Operation] = {}
        for op in context.walk(module):
            if isinstance(op, low.CallOp):
                spec = Specialisation.from_json(op.kernel.data)
                try:
                    trace = generator.traced(spec, spec.variants[0]).trace
                except generator.NoCode:
                    continue
                name = generator.name_of(spec.kernel, trace)
                outlines[name] = outline_op(trace, name)
        for op in list(module.ops):
            module.body.block.erase_op(op)
        module.attributes.clear()
        module.body.block.add_ops(outlines.values())


@dataclass(frozen=True)
class _KernelPass(Pass):
    contract = linear()

    def change(self, kernel: tile.KernelOp) -> None:
        raise NotImplementedError

    def run(self, module: ModuleOp, context: PassContext) -> None:
        for kernel in [op for op in context.walk(module) if isinstance(op, tile.KernelOp)]:
            try:
                self.change(kernel)
            except IpuError as error:
                raise located(kernel, IpuError(str(error)) if isinstance(error, generator.NoCode) else error) from None


@dataclass(frozen=True)
class _ProgramPass(_KernelPass):
    step: ClassVar[Callable[[Program], None]]

    def change(self, kernel: tile.KernelOp) -> None:
        type(self).step(program := tile.read_program(kernel))
        tile.write_program(kernel, program)


@dataclass(frozen=True)
class SplitWorkersPass(_KernelPass):
    """Gives each worker its own share of every shared loop."""

    name = "tile-split-workers"

    def change(self, kernel: tile.KernelOp) -> None:
        split.split_workers(kernel)


@dataclass(frozen=True)
class SelectPass(_KernelPass):
    """Chooses instructions on virtual registers for an outline, and turns moving addresses into pointers."""

    name = "tile-select"

    def change(self, kernel: tile.KernelOp) -> None:
        tile.write_program(kernel, select(kernel))


@dataclass(frozen=True)
class OrderPass(_ProgramPass):
    """Orders instructions so that few registers are live at once."""

    name = "tile-order"
    step = order.order


@dataclass(frozen=True)
class PipelinePass(_ProgramPass):
    """Puts innermost loops under `rpt`, hoists what they do not change, and overlaps their iterations."""

    name = "tile-pipeline"
    step = pipeline.pipeline


@dataclass(frozen=True)
class AllocatePass(_ProgramPass):
    """Gives every virtual register a physical one, with spills to the worker's area."""

    name = "tile-allocate"
    step = allocate.allocate


@dataclass(frozen=True)
class BundlePass(_ProgramPass):
    """Pairs main instructions with aux ones."""

    name = "tile-bundle"
    step = bundle.bundle


@dataclass(frozen=True)
class EmitPass(_KernelPass):
    """Turns loops into branches and `rpt`, aligns them, and assembles the words."""

    name = "tile-emit"

    def change(self, kernel: tile.KernelOp) -> None:
        program = tile.read_program(kernel)
        source = emit.assembly("kernel", emit.emit(program), program.pool or [0])
        image = isa.link([isa.assemble(source, kernel.sym_name.data)], ["kernel"], SRAM_START, INTERLEAVED_START)
        (code,) = (chunk for chunk in image.chunks if chunk.address == SRAM_START)
        texts = [(f"{word:08x}", str(isa.disassemble(word))) for word in np.frombuffer(code.data, "<u4").tolist()]
        properties = [{"word": StringAttr(word), "text": StringAttr(text)} for word, text in texts]
        replace_body(kernel, [tile.WordOp.create(properties=each) for each in properties])
