"""The low dialect: buffers, and steps of the whole chip with a table row for each tile. No addresses are chosen yet.

A program is one `func.func @main`. Its attributes `flops` and `plans` (graph op label to plan text) go into the
package. Tiles are logical, and offsets and strides are in bytes.
"""

from xdsl.ir import Dialect

from ipu_dialects.low.buffers import (
    BindOp,
    Buffer,
    BufferOp,
    BufferType,
    CheckpointOp,
    MemoryClass,
    MemoryClassAttr,
    ProgramOp,
    RepeatOp,
    Role,
    RoleAttr,
    StepOp,
    root,
    size_of,
)
from ipu_dialects.low.program import (
    describe_program,
    main_function,
    name_seeded_weights,
    program_flops,
    program_ops,
    program_plans,
    weight_name,
)
from ipu_dialects.low.steps import (
    COPY_COLUMNS,
    COPY_DIMENSIONS,
    EXCHANGE_COLUMNS,
    FILL_COLUMNS,
    CallOp,
    CopyOp,
    ExchangeOp,
    FillOp,
    Step,
)
from ipu_dialects.table import RecordAttr, TableAttr, TilesAttr

DIALECT = Dialect(
    "low",
    [BufferOp, BindOp, CallOp, CopyOp, FillOp, ExchangeOp, RepeatOp, StepOp, CheckpointOp, ProgramOp],
    [BufferType, MemoryClassAttr, RoleAttr, TableAttr, TilesAttr, RecordAttr],
)

__all__ = [
    "COPY_COLUMNS",
    "COPY_DIMENSIONS",
    "DIALECT",
    "EXCHANGE_COLUMNS",
    "FILL_COLUMNS",
    "BindOp",
    "Buffer",
    "BufferOp",
    "BufferType",
    "CallOp",
    "CheckpointOp",
    "CopyOp",
    "ExchangeOp",
    "FillOp",
    "MemoryClass",
    "ProgramOp",
    "RepeatOp",
    "Role",
    "Step",
    "StepOp",
    "describe_program",
    "main_function",
    "name_seeded_weights",
    "program_flops",
    "program_ops",
    "program_plans",
    "root",
    "size_of",
    "weight_name",
]
