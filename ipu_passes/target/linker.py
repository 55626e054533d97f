"""Lays a target program's kernels, code, rows and tables out in memory."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, SSAValue

from ipu_device import runtime
from ipu_dialects import target
from ipu_dialects.base import error_at
from ipu_dialects.table import TableAttr, TilesAttr
from ipu_passes.memory.image import ROUTINES, Image
from ipu_passes.target.assembler import Assembler, Section, frame_bytes


@dataclass(frozen=True)
class Linked:
    image: Image
    assembler: Assembler
    kernels: list[target.KernelOp]


def check_program(function: FuncOp, tiles: int) -> None:
    """Refuses a program that is not all target ops, or that names a tile beyond the module's."""
    for op in function.body.walk():
        if not op.name.startswith("target.") and not isinstance(op, ReturnOp):
            raise error_at(op, f"'{op.name}' cannot be part of a target program; run low-to-target first")
        for attribute in op.properties.values():
            named = attribute.array if isinstance(attribute, TilesAttr) else ()
            if isinstance(attribute, TableAttr) and attribute.data.names[0] == "tile":
                named = attribute.data["tile"]
            if (last := np.max(named, initial=0)) >= tiles:
                raise error_at(op, f"tile {last} is beyond the module's {tiles} tiles")


def _routine_addresses() -> dict[str | SSAValue, int]:
    starts = np.cumsum([runtime.ROUTINES_START, *(routine.code_bytes for routine in ROUTINES)]).tolist()
    return {routine.symbol: start for routine, start in zip(ROUTINES, starts, strict=False)}


def _assemble(body: Block, entries: dict[str | SSAValue, int], stack_top: int, *starts: np.ndarray) -> Assembler:
    code, rows, tables = map(Section, starts)
    assembler = Assembler(code, rows, tables, entries, stack_top)
    assembler.program(body)
    return assembler


def _kernels(body: Block) -> list[target.KernelOp]:
    return [op for op in body.walk() if isinstance(op, target.KernelOp)]


def _measure(body: Block, tiles: int) -> tuple[Image, np.ndarray]:
    # No instruction's length depends on an address, so assembling from address 0 gives the true sizes.
    kernels, zero = _kernels(body), np.zeros(tiles, np.int64)
    entries = _routine_addresses() | {kernel.result: 0 for kernel in kernels}
    draft = _assemble(body, entries, 0, zero, zero, zero)
    frame = max((frame_bytes(op.body.block) for op in body.ops if isinstance(op, target.RepeatOp)), default=0)
    calls = (draft.code.end + 7) & -8
    sizes = [kernel.size.value.data for kernel in kernels]
    return Image.of(frame, sizes, calls + draft.rows.end, draft.tables.end), calls


def measure(body: Block, tiles: int) -> Image:
    """The image that linking would give, even if it is too large to link."""
    return _measure(body, tiles)[0]


def link(function: FuncOp, tiles: int) -> Linked:
    check_program(function, tiles)
    body = function.body.block
    (image, calls), kernels = _measure(body, tiles), _kernels(body)
    if not image.is_possible:
        raise error_at(function, f"{image.code.max():,} bytes of code and rows do not fit in executable memory")
    entries = _routine_addresses() | {kernel.result: at for kernel, at in zip(kernels, image.kernels, strict=True)}
    start = np.full(tiles, image.code_start)
    assembler = _assemble(body, entries, image.stack_top, start, start + calls, np.full(tiles, image.code_end))
    return Linked(image, assembler, kernels)
