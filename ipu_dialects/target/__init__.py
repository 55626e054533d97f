"""The target dialect: addresses, exchange rows and calls, with nothing left to decide.

It is to a package what assembly is to an executable: only kernels, rows and tables still wait for the linker, which
lays them end to end. Tiles are logical. Tables and the other bulk attributes are those of the low dialect.
"""

from xdsl.ir import Dialect

from ipu_dialects.target.code import VERSION, KernelOp, KernelType, UnitOp, UnitType, version_of
from ipu_dialects.target.memory import BindOp, BufferOp, CheckpointOp, ProgramOp
from ipu_dialects.target.steps import (
    PATCH_COLUMNS,
    CallOp,
    ExchangeOp,
    RepeatOp,
    WordsOp,
    WordsType,
)

DIALECT = Dialect(
    "target",
    [BufferOp, BindOp, UnitOp, KernelOp, WordsOp, CallOp, ExchangeOp, RepeatOp, CheckpointOp, ProgramOp],
    [UnitType, KernelType, WordsType],
)

__all__ = [
    "DIALECT",
    "PATCH_COLUMNS",
    "VERSION",
    "BindOp",
    "BufferOp",
    "CallOp",
    "CheckpointOp",
    "ExchangeOp",
    "KernelOp",
    "ProgramOp",
    "RepeatOp",
    "UnitOp",
    "WordsOp",
    "version_of",
]
