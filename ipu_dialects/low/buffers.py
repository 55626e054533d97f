"""Buffers, their ties to the host, and the loop that steps through them."""

from collections.abc import Iterable
from enum import auto
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import (
    Attribute,
    Block,
    Operation,
    ParametrizedAttribute,
    Region,
    SpacedOpaqueSyntaxAttribute,
    SSAValue,
    TypeAttribute,
)
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, NoTerminator, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from ipu_dialects.address import Address
from ipu_dialects.base import BeginsProgram, Op
from ipu_dialects.table import RecordAttr, TilesAttr
from ipu_target.memory import SRAM_END, SRAM_START
from ipu_target.topology import TILES

MAX_REPEAT_COUNT = (1 << 20) - 1
MAX_BUFFER_BYTES = (1 << 31) - 1

Buffer = SSAValue | Operation
"""What the constructors take for a buffer: a `low.buffer` or `low.step`, or its result."""


class MemoryClass(StrEnum):
    """Where a buffer goes. `standard` is a preference that may spill; `interleaved` is a must."""

    ANY = auto()
    STANDARD = auto()
    INTERLEAVED = auto()


class Role(StrEnum):
    INPUT = auto()
    WEIGHT = auto()
    OUTPUT = auto()


@irdl_attr_definition
class MemoryClassAttr(EnumAttribute[MemoryClass], SpacedOpaqueSyntaxAttribute):
    name = "low.memory"


@irdl_attr_definition
class RoleAttr(EnumAttribute[Role], SpacedOpaqueSyntaxAttribute):
    name = "low.role"


@irdl_attr_definition
class BufferType(ParametrizedAttribute, TypeAttribute):
    """Bytes on a set of tiles. The defining op says which and how many."""

    name = "low.ref"


def verify_tiles(tiles: NDArray[np.int32]) -> None:
    if not len(tiles):
        raise VerifyException("expected at least one tile")
    if tiles.min() < 0 or tiles.max() >= TILES:
        bad = tiles.min() if tiles.min() < 0 else tiles.max()
        raise VerifyException(f"expected tiles from 0 to {TILES - 1}, got {bad}")
    if (counts := np.bincount(tiles)).max() > 1:
        raise VerifyException(f"tile {counts.argmax()} is listed twice")


@lru_cache(maxsize=1024)
def _mask(tiles: TilesAttr) -> NDArray[np.bool_]:
    verify_tiles(tiles.array)
    held = np.bincount(tiles.array, minlength=TILES) > 0
    held.flags.writeable = False
    return held


def verify_in_memory(address: int, size: int) -> None:
    if not SRAM_START <= address <= SRAM_END - size:
        raise VerifyException(f"{size} bytes at {address:#x} lie outside tile memory")


class Allocates(MemoryEffect):
    """The op's result is new memory: two such ops are never the same, but one that nothing uses may go."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, op.results[0])}


@irdl_op_definition
class BufferOp(Op):
    """`size` bytes on each of `tiles`, at one address on all of them. Placement adds `at ADDRESS`.

    A buffer holds nothing until a step writes it or the host fills it. Several steps may each write a part.
    """

    name = "low.buffer"
    label = prop_def(StringAttr)
    size = prop_def(IntegerAttr[I64])
    tiles = prop_def(TilesAttr)
    memory = prop_def(MemoryClassAttr)
    address = opt_prop_def(IntegerAttr[I64])
    result = result_def(BufferType)
    traits = traits_def(Allocates())
    assembly_format = "$label $size `bytes` `on` $tiles $memory (`at` custom<Address>($address)^)? attr-dict"
    custom_directives = (Address,)

    def __init__(self, label: str, tiles: ArrayLike, size: int, memory: str = "any"):
        properties = {
            "label": StringAttr(label),
            "size": IntegerAttr(int(size), i64),
            "tiles": TilesAttr.of(tiles),
            "memory": MemoryClassAttr(MemoryClass(memory)),
        }
        super().__init__(result_types=[BufferType()], properties=properties)

    def mask(self) -> NDArray[np.bool_]:
        """Whether each tile of the chip holds this buffer."""
        return _mask(self.tiles)

    def verify_(self) -> None:
        _mask(self.tiles)
        if not 0 < (size := self.size.value.data) <= MAX_BUFFER_BYTES:
            raise VerifyException(f"expected a size from 1 to {MAX_BUFFER_BYTES} bytes, got {size}")
        if self.address is not None:
            verify_in_memory(self.address.value.data, size)


class Loop(Op):
    """A counted loop, as both low and target have it."""

    count = prop_def(IntegerAttr[I64])
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def __init__(self, count: int, body: Iterable[Operation] = ()):
        super().__init__(properties={"count": IntegerAttr(int(count), i64)}, regions=[Region(Block(list(body)))])

    def verify_(self) -> None:
        if not 1 <= (count := self.count.value.data) <= MAX_REPEAT_COUNT:
            raise VerifyException(f"expected a count from 1 to {MAX_REPEAT_COUNT}, got {count}")
        if isinstance(self.parent_op(), Loop):
            raise VerifyException("repeats do not nest")


@irdl_op_definition
class RepeatOp(Loop):
    """Runs its body `count` times, as one loop in tile code. Outer buffers that the body uses live through the loop."""

    name = "low.repeat"
    assembly_format = "$count $body attr-dict"


@irdl_op_definition
class StepOp(Op):
    """In iteration `i` of a repeat, the `stride` bytes of a stacked buffer from `i * stride`."""

    name = "low.step"
    stacked = operand_def(BufferType)
    stride = prop_def(IntegerAttr[I64])
    result = result_def(BufferType)
    traits = traits_def(Pure())
    assembly_format = "$stacked `stride` $stride attr-dict"

    def __init__(self, stacked: Buffer, stride: int):
        properties = {"stride": IntegerAttr(int(stride), i64)}
        super().__init__(operands=[stacked], result_types=[BufferType()], properties=properties)

    def verify_(self) -> None:
        if not isinstance(loop := self.parent_op(), RepeatOp):
            raise VerifyException("expected to be inside a low.repeat")
        if not isinstance(stacked := self.stacked.owner, BufferOp) or stacked.parent_op() is loop:
            raise VerifyException("expected a low.buffer declared outside the repeat")
        stride, count = self.stride.value.data, loop.count.value.data
        if stride <= 0 or stride % 4:
            raise VerifyException(f"expected a stride that is a positive multiple of 4, got {stride}")
        if stride * count > stacked.size.value.data:
            raise VerifyException(f"{count} slices of {stride} bytes overrun a buffer of {stacked.size.value.data}")


def root(value: SSAValue) -> BufferOp:
    """The buffer that a value is, or is a slice of."""
    owner = value.owner.stacked.owner if isinstance(value.owner, StepOp) else value.owner
    if not isinstance(owner, BufferOp):
        raise VerifyException("expected the result of a low.buffer or a low.step")
    return owner


def size_of(value: SSAValue) -> int:
    """The bytes that a step may address through this value on each tile."""
    return (value.owner.stride if isinstance(value.owner, StepOp) else root(value).size).value.data


def verify_held(value: SSAValue, tiles: NDArray[np.int32]) -> None:
    buffer = root(value)
    if (absent := ~buffer.mask().take(tiles, mode="clip") | (tiles < 0) | (tiles >= TILES)).any():
        raise VerifyException(f"tile {tiles[absent.argmax()]} does not hold buffer '{buffer.label.data}'")


@irdl_op_definition
class BindOp(Op):
    """Ties a buffer to a tensor of the host, which sees one slice on each of `tiles`, in that order.

    Weights live for ever, inputs from the start and outputs to the end. `layout` is a host layout, and `source`
    says what a weight holds. One input may be bound to several buffers. `state` marks a weight that steps write.
    """

    name = "low.bind"
    buffer = operand_def(BufferType)
    role = prop_def(RoleAttr)
    label = prop_def(StringAttr)
    tiles = prop_def(TilesAttr)
    layout = prop_def(RecordAttr)
    source = opt_prop_def(Attribute)
    state = opt_prop_def(UnitAttr)
    assembly_format = (
        "$buffer $role $label (`state` $state^)? `on` $tiles `layout` $layout (`from` $source^)? attr-dict"
    )

    def __init__(
        self, buffer: Buffer, role: str, label: str, layout: Any, tiles: ArrayLike, source: Attribute | None = None
    ):
        properties = {
            "role": RoleAttr(Role(role)),
            "label": StringAttr(label),
            "tiles": TilesAttr.of(tiles),
            "layout": RecordAttr.of(layout),
            "source": source,
        }
        super().__init__(operands=[buffer], properties=properties)

    def verify_(self) -> None:
        if isinstance(self.parent_op(), RepeatOp):
            raise VerifyException("the host cannot reach into a repeat")
        if (self.source is None) == (self.role.data == Role.WEIGHT):
            raise VerifyException("expected a source on a weight, and on nothing else")
        if self.state and self.role.data != Role.WEIGHT:
            raise VerifyException("only a weight can be state")
        verify_tiles(self.tiles.array)
        verify_held(self.buffer, self.tiles.array)


@irdl_op_definition
class CheckpointOp(Op):
    """Stops the chip so that the host can read the value of the graph op `label` from a buffer."""

    name = "low.checkpoint"
    buffer = operand_def(BufferType)
    label = prop_def(StringAttr)
    tiles = prop_def(TilesAttr)
    layout = prop_def(RecordAttr)
    assembly_format = "$buffer $label `on` $tiles `layout` $layout attr-dict"

    def __init__(self, buffer: Buffer, label: str, layout: Any, tiles: ArrayLike):
        properties = {"label": StringAttr(label), "tiles": TilesAttr.of(tiles), "layout": RecordAttr.of(layout)}
        super().__init__(operands=[buffer], properties=properties)

    def verify_(self) -> None:
        if isinstance(self.buffer.owner, StepOp):
            raise VerifyException("expected a whole buffer, not a slice that moves")
        verify_tiles(self.tiles.array)
        verify_held(self.buffer, self.tiles.array)


class Marker(Op):
    """Where a program begins, as both low and target have it."""

    label = prop_def(StringAttr)
    traits = traits_def(BeginsProgram())

    def __init__(self, name: str):
        super().__init__(properties={"label": StringAttr(name)})


@irdl_op_definition
class ProgramOp(Marker):
    """Begins one of several programs, which runs up to the next. Its inputs and outputs are called `NAME/port`."""

    name = "low.program"
    assembly_format = "$label attr-dict"
