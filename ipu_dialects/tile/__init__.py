"""The `tile` dialect: the program of one tile's workers, from vector loops down to words."""

from xdsl.ir import Dialect

from ipu_dialects.tile import machine, outline
from ipu_dialects.tile.instructions import Instruction, Register
from ipu_dialects.tile.machine import IssueOp, KernelOp, LoopOp, WordOp, read_program, write_program
from ipu_dialects.tile.outline import (
    AccumulateOp,
    ArgumentOp,
    BarrierOp,
    CheckOp,
    ClampOp,
    CompareOp,
    ConvertOp,
    DrainOp,
    FrameOp,
    LanesBelowOp,
    LoadOp,
    PackOp,
    ScaleOp,
    SelectOp,
    SigmoidOp,
    SizeOp,
    StoreOp,
    TableOp,
    WorkerOp,
)
from ipu_dialects.tile.sizes import Size, SizeAttr

DIALECT = Dialect("tile", [*machine.OPS, *outline.OPS], [SizeAttr])

__all__ = [
    "DIALECT",
    "AccumulateOp",
    "ArgumentOp",
    "BarrierOp",
    "CheckOp",
    "ClampOp",
    "CompareOp",
    "ConvertOp",
    "DrainOp",
    "FrameOp",
    "Instruction",
    "IssueOp",
    "KernelOp",
    "LanesBelowOp",
    "LoadOp",
    "LoopOp",
    "PackOp",
    "Register",
    "ScaleOp",
    "SelectOp",
    "SigmoidOp",
    "Size",
    "SizeAttr",
    "SizeOp",
    "StoreOp",
    "TableOp",
    "WordOp",
    "WorkerOp",
    "read_program",
    "write_program",
]
