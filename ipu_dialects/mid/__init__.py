"""Whole-chip steps on distributed tensors."""

from xdsl.ir import Dialect

from ipu_dialects.mid.attributes import TensorType, ViewAttr, layout_of
from ipu_dialects.mid.boundary import CheckpointOp, InputOp, OutputOp, ParameterOp
from ipu_dialects.mid.bufferized import LoadOp, StoreOp, buffers_of, is_bufferized
from ipu_dialects.mid.op import MidOp
from ipu_dialects.mid.repeat import RepeatOp, YieldOp
from ipu_dialects.mid.steps import ComputeOp, MoveOp
from ipu_dialects.source import SourceAttr

DIALECT = Dialect(
    "mid",
    [InputOp, ParameterOp, OutputOp, CheckpointOp, ComputeOp, MoveOp, RepeatOp, YieldOp, LoadOp, StoreOp],
    [TensorType, ViewAttr, SourceAttr],
)

__all__ = [
    "DIALECT",
    "CheckpointOp",
    "ComputeOp",
    "InputOp",
    "LoadOp",
    "MidOp",
    "MoveOp",
    "OutputOp",
    "ParameterOp",
    "RepeatOp",
    "StoreOp",
    "TensorType",
    "ViewAttr",
    "YieldOp",
    "buffers_of",
    "is_bufferized",
    "layout_of",
]
