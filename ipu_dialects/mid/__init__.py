"""Whole-chip steps on distributed tensors."""

from xdsl.ir import Dialect

from ipu_dialects.mid.attributes import TensorType, ViewAttr, layout_of
from ipu_dialects.mid.boundary import CheckpointOp, InputOp, OutputOp, ParameterOp
from ipu_dialects.mid.bufferized import LoadOp, StoreOp, buffers_of, is_bufferized
from ipu_dialects.mid.op import MidOp
from ipu_dialects.mid.repeat import RepeatOp, YieldOp
from ipu_dialects.mid.state import AssignOp, ProgramOp, SnapshotOp, StateOp, is_state
from ipu_dialects.mid.steps import ComputeOp, MoveOp
from ipu_dialects.source import SourceAttr

DIALECT = Dialect(
    "mid",
    [
        InputOp,
        ParameterOp,
        OutputOp,
        CheckpointOp,
        ComputeOp,
        MoveOp,
        RepeatOp,
        YieldOp,
        LoadOp,
        StoreOp,
        StateOp,
        AssignOp,
        SnapshotOp,
        ProgramOp,
    ],
    [TensorType, ViewAttr, SourceAttr],
)

__all__ = [
    "DIALECT",
    "AssignOp",
    "CheckpointOp",
    "ComputeOp",
    "InputOp",
    "LoadOp",
    "MidOp",
    "MoveOp",
    "OutputOp",
    "ParameterOp",
    "ProgramOp",
    "RepeatOp",
    "SnapshotOp",
    "StateOp",
    "StoreOp",
    "TensorType",
    "ViewAttr",
    "YieldOp",
    "buffers_of",
    "is_bufferized",
    "is_state",
    "layout_of",
]
