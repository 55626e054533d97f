"""Chooses instructions for a kernel's outline, with a pattern for each op."""

from xdsl.utils.exceptions import VerifyException

from ipu_dialects import tile
from ipu_dialects.base import located
from ipu_dialects.tile.instructions import A_ZERO, FRAME, ZERO
from ipu_dialects.tile.machine import Program
from ipu_passes.codegen.passes.flow import without_copies, without_dead_code
from ipu_passes.codegen.selection import floats, integers, loops, masks, memory
from ipu_passes.codegen.selection.selector import PATTERNS, Selector, pattern
from ipu_target.isa.registers import UPPER_CSRS

__all__ = ["PATTERNS", "floats", "integers", "loops", "masks", "memory", "pattern", "select"]

_CLEAR_ACCUMULATORS = 1 << 3


def select(kernel: tile.KernelOp) -> Program:
    s = Selector()
    s.emit("ld32", s.record_address, FRAME, ZERO, 0)
    s.emit("setzi", s.pool_address, "pool")
    if any(isinstance(op, tile.DrainOp) for op in kernel.walk()):
        bits = s.new("a")
        s.emit("or", bits, A_ZERO, _CLEAR_ACCUMULATORS)
        s.emit("uput", UPPER_CSRS["FP_CLR"], bits)
    try:
        s.block(kernel.body.block)
    except VerifyException as error:
        raise located(s.op or kernel, error) from None
    return s.finish(without_copies(without_dead_code(s.code)), kernel.scratch_bytes)
