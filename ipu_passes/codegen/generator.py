"""Runs a specialisation through the generator: its outline, the passes, and the stub that calls the result."""

import hashlib
import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from ipu_device.kernels import Body, Specialisation, Unit
from ipu_device.kernels.kernel import Extents
from ipu_dialects.tile.machine import Program
from ipu_passes.codegen import launch
from ipu_passes.codegen.kernels import write_outline
from ipu_passes.codegen.outlines.builder import Trace
from ipu_passes.codegen.outlines.to_ir import outline_op
from ipu_passes.codegen.outlines.vectors import NoCode
from ipu_passes.codegen.outlines.walks import Outliner
from ipu_passes.codegen.passes.allocate import allocate
from ipu_passes.codegen.passes.bundle import bundle
from ipu_passes.codegen.passes.emit import WorkerCode, assembly, emit
from ipu_passes.codegen.passes.order import order
from ipu_passes.codegen.passes.pipeline import pipeline
from ipu_passes.codegen.passes.split import split_workers
from ipu_passes.codegen.selection import select
from ipu_target import jit
from ipu_target.errors import IpuError

ON_INSTRUCTIONS: tuple[Callable[[Program], None], ...] = (order, pipeline, allocate, bundle)
"""The passes between selection and emission, in order."""


@dataclass(frozen=True, eq=False)
class Generated:
    """The workers' code, which every specialisation with the same trace shares. `program` has only its data left."""

    name: str
    program: Program
    code: WorkerCode


@dataclass(frozen=True)
class Bound:
    """Generated code, with the sizes of one variant."""

    generated: Generated
    sizes: tuple[int, ...]

    @property
    def record(self) -> list[int]:
        timing, words = self.generated.code.timing, [size.value(self.sizes) for size in self.generated.program.record]
        return [*words, timing.total(self.sizes)[1]] if timing.has_barriers else words

    def cycles(self, spec: Specialisation) -> int:
        return launch.call_cycles(spec, *self.generated.code.timing.total(self.sizes))


def traced(spec: Specialisation, used: Extents) -> Outliner:
    """The outline of a variant. Raises NoCode."""
    write_outline(builder := Outliner(spec, used))
    if not builder.trace.steps:
        raise NoCode("it declares no outline and no body")
    return builder


def name_of(kernel_name: str, trace: Trace) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]', '_', kernel_name)}_loop_{hashlib.sha256(repr(trace).encode()).hexdigest()[:8]}"


def _compile(name: str, trace: Trace) -> Generated | NoCode:
    kernel = outline_op(trace, name)
    split_workers(kernel)
    program = select(kernel)
    try:
        for step in ON_INSTRUCTIONS:
            step(program)
    except NoCode as error:
        return error
    return Generated(name, replace(program, code=[]), emit(program))


@lru_cache(maxsize=1 << 11)
def _generate(kernel_name: str, trace: Trace) -> Generated | NoCode:
    """Generating takes most of a small compile, and models share most of their loops, so they are kept on disk."""
    name = name_of(kernel_name, trace)
    return pickle.loads(jit.kept(__name__, (name, trace), lambda: pickle.dumps(_compile(name, trace))))


def bind(spec: Specialisation, used: Extents) -> Bound:
    """Raises NoCode."""
    builder = traced(spec, used)
    if isinstance(generated := _generate(spec.kernel, builder.trace), NoCode):
        raise NoCode(str(generated))
    return Bound(generated, tuple(builder.sizes))


@lru_cache(maxsize=1 << 10)
def _unit(generated: Generated) -> Unit:
    return Unit(generated.name, assembly(generated.name, generated.code, generated.program.pool))


def body(spec: Specialisation, variants: list[Bound]) -> Body:
    generated = variants[0].generated
    if any(bound.generated.name != generated.name for bound in variants):
        raise IpuError(f"the outline of '{spec.kernel}' differs between variants; pass what varies through k.size")
    records, barriers = [bound.record for bound in variants], generated.code.timing.has_barriers
    return Unit(spec.symbol, launch.stub(spec, generated.name, records, generated.program.scratch, barriers)), _unit(
        generated
    )
