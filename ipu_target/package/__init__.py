"""The .ipuexe file: its contents as dataclasses, its rules, and its wire format."""

from ipu_target.package.codec import decode_package, encode_package, read_package, write_package
from ipu_target.package.model import (
    ALL_TILES,
    EXECUTE,
    READ,
    SLICE,
    WRITE,
    Binding,
    Checkpoint,
    DebugRegion,
    DebugSymbol,
    KernelEntry,
    Package,
    ProgramStep,
    Segment,
    Summary,
    TileImage,
    shard_slices,
)
from ipu_target.package.rules import validate

__all__ = [
    "ALL_TILES",
    "EXECUTE",
    "READ",
    "SLICE",
    "WRITE",
    "Binding",
    "Checkpoint",
    "DebugRegion",
    "DebugSymbol",
    "KernelEntry",
    "Package",
    "ProgramStep",
    "Segment",
    "Summary",
    "TileImage",
    "decode_package",
    "encode_package",
    "read_package",
    "shard_slices",
    "validate",
    "write_package",
]
