"""Lays a target program's kernels, code, rows and tables out in memory."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block

from ipu_device import runtime
from ipu_device.kernels import Unit
from ipu_device.kernels.body import WORKER_AREA_BYTES
from ipu_dialects import target
from ipu_dialects.base import error_at, located
from ipu_dialects.settings import Settings
from ipu_dialects.table import TableAttr, TilesAttr
from ipu_passes.cost.patching import patch_routines
from ipu_passes.memory.code import ROUTINES, join_units, stand_in
from ipu_passes.memory.image import LOW_CODE, Image
from ipu_passes.target import released
from ipu_passes.target.assembler import Assembler, Runtime
from ipu_passes.target.frames import frame_bytes
from ipu_passes.target.sections import Section
from ipu_target import isa, supervisor
from ipu_target.errors import IpuError
from ipu_target.package import EXECUTE, READ, WRITE, Segment
from ipu_target.topology import WORKERS


@dataclass(frozen=True)
class Linked:
    """`segments` are those that all tiles share. `symbols` has the address of each kernel, routine and section."""

    image: Image
    assembler: Assembler
    segments: list[Segment]
    symbols: dict[str, int]


def kernels_of(body: Block) -> list[target.KernelOp]:
    return [op for op in body.walk() if isinstance(op, target.KernelOp)]


def check_program(function: FuncOp, tiles: int) -> None:
    """Refuses a program that is not all target ops of its version, or that names a tile beyond the module's."""
    has_code = target.version_of(function) > 1
    for op in function.body.walk():
        if not op.name.startswith("target.") and not isinstance(op, ReturnOp):
            raise error_at(op, f"'{op.name}' cannot be part of a target program; run low-to-target first")
        if isinstance(op, target.KernelOp) and (op.size is None) != has_code:
            raise error_at(op, "expected a size in bytes exactly if the function has no 'version' above 1")
        for attribute in op.properties.values():
            named = attribute.array if isinstance(attribute, TilesAttr) else ()
            if isinstance(attribute, TableAttr) and attribute.data.names[0] == "tile":
                named = attribute.data["tile"]
            if (last := np.max(named, initial=0)) >= tiles:
                raise error_at(op, f"tile {last} is beyond the module's {tiles} tiles")


def _assemble(body: Block, conventions: Runtime, *starts: np.ndarray) -> Assembler:
    code, rows, tables = map(Section, starts)
    assembler = Assembler(code, rows, tables, conventions)
    assembler.program(body)
    return assembler


def _sizes(body: Block, tiles: int, workers: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The largest frame, and the bytes on each tile of the steps, of the steps with their rows, and of the tables."""
    # No instruction's length depends on an address, so assembling from address 0 gives the true sizes.
    symbols = [*(routine.symbol for routine in ROUTINES), *(op.symbol.data for op in kernels_of(body))]
    zero = np.zeros(tiles, np.int64)
    draft = _assemble(body, Runtime(dict.fromkeys(symbols, 0), 0, [0] * workers, patch_routines), zero, zero, zero)
    frame = max((frame_bytes(op.body.block) for op in body.ops if isinstance(op, target.RepeatOp)), default=0)
    steps = (draft.code.end + 7) & -8
    return frame, steps, steps + draft.rows.end, draft.tables.end


def _joined(body: Block, flags: isa.AmpFlags) -> isa.Linker:
    kernels = kernels_of(body)
    units = [Unit(op.label.data, op.source.data) for op in body.walk() if isinstance(op, target.UnitOp)]
    units += [stand_in(op.symbol.data) for op in kernels if not op.units]
    return join_units(units, [op.symbol.data for op in kernels], flags)


def measure(body: Block, settings: Settings) -> Image:
    """The image that linking would give, even if it is too large to link."""
    frame, _, code, tables = _sizes(body, settings.tiles, WORKERS)
    return Image.of(frame, _joined(body, settings.target.amp_flags).sections, code, tables)


def _segments(image: Image, chunks: list[isa.Chunk]) -> list[Segment]:
    def segment(start: int, end: int, flags: int) -> Segment:
        data = bytearray(end - start)
        for address, part, _ in chunks:
            if start <= address < end:
                data[address - start : address - start + len(part)] = part
        return Segment(start, end - start, bytes(data), flags)

    entry = np.array(supervisor.jump(image.code_start), "<u4").tobytes()
    return [
        Segment(runtime.ENTRY_POINT, len(entry), entry, READ | EXECUTE),
        segment(LOW_CODE, image.low_end, READ | EXECUTE),
        segment(runtime.COMPLETION_WORD, runtime.STATUS_END, READ | WRITE),
        segment(runtime.STATUS_END, image.code_start, READ | EXECUTE),
        segment(image.stack_top, image.tables_start, READ | WRITE),
    ]


def _symbols(code: isa.Image) -> dict[str, int]:
    """The global names of code, and a local one for each section that starts with none."""
    chunks = [chunk for chunk in code.chunks if chunk.section.executable]
    inside = {at for chunk in chunks for at in range(chunk.address, chunk.address + len(chunk.data), 4)}
    symbols = {name: at for name, at in code.symbols.items() if at in inside}
    unnamed = {chunk.address for chunk in chunks} - set(symbols.values())
    return {name: at for at, name in code.labels if at in unnamed} | symbols


def _check_possible(function: FuncOp, image: Image) -> None:
    if not image.is_possible:
        size = image.code_end - runtime.STATUS_END
        raise error_at(function, f"{size:,} bytes of kernels, code and rows do not fit in executable memory")


def _finish(body: Block, image: Image, steps: np.ndarray, conventions: Runtime) -> Assembler:
    start = np.full(len(steps), image.code_start)
    return _assemble(body, conventions, start, start + steps, np.full(len(steps), image.tables_start))


def _link_released(function: FuncOp, tiles: int) -> Linked:
    body = function.body.block
    (frame, steps, code, tables), kernels = _sizes(body, tiles, 0), kernels_of(body)
    image = released.ReleasedImage.around(frame, [op.size.value.data for op in kernels if op.size], code, tables)
    _check_possible(function, image)
    symbols = released.ROUTINE_ADDRESSES | {op.symbol.data: at for op, at in zip(kernels, image.places, strict=True)}
    assembler = _finish(body, image, steps, Runtime(symbols, image.stack_top, [], released.patch_routines))
    return Linked(image, assembler, image.segments(), symbols)


def _check_entries(body: Block, symbols: Mapping[str, int]) -> None:
    for op in kernels_of(body):
        if op.symbol.data not in symbols:
            raise error_at(op, f"'{op.symbol.data}' is not an instruction in a section of code")


def link(function: FuncOp, settings: Settings) -> Linked:
    check_program(function, settings.tiles)
    if target.version_of(function) == 1:
        return _link_released(function, settings.tiles)
    body = function.body.block
    frame, steps, own, tables = _sizes(body, settings.tiles, WORKERS)
    try:
        linker = _joined(body, settings.target.amp_flags)
        _check_possible(function, image := Image.of(frame, linker.sections, own, tables))
        places = zip(linker.sections, image.places, strict=True)
        code = linker.place([at if section.executable else image.data_start + at for section, at in places])
    except IpuError as error:
        raise located(function, error) from None
    _check_entries(body, symbols := _symbols(code))
    areas = [image.data_start + worker * WORKER_AREA_BYTES for worker in range(WORKERS)]
    assembler = _finish(body, image, steps, Runtime(symbols, image.stack_top, areas, patch_routines))
    return Linked(image, assembler, _segments(image, code.chunks), symbols)
