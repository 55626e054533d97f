"""The four things tiles do: call a kernel, copy, fill and exchange."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
)
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.base import Op
from ipu_dialects.low.buffers import (
    Buffer,
    BufferType,
    StepOp,
    root,
    size_of,
    verify_held,
    verify_tiles,
)
from ipu_dialects.table import RecordAttr, Table, TableAttr
from ipu_target.topology import TILES

CALL_REGISTERS = 8
COPY_DIMENSIONS = 4
COPY_COLUMNS = (
    "tile",
    "src",
    "dst",
    *(f"{field}{axis}" for axis in range(COPY_DIMENSIONS) for field in ("count", "src_stride", "dst_stride")),
)
FILL_COLUMNS = ("tile", "offset", "bytes")
EXCHANGE_COLUMNS = ("transfer", "source", "source_buffer", "source_offset", "tile", "buffer", "offset", "words")


def refuse_rows(bad: NDArray[np.bool_], rule: str) -> None:
    if bad.any():
        raise VerifyException(f"row {bad.argmax()}: {rule}")


def verify_columns(table: Table, names: Sequence[str]) -> None:
    if table.names != tuple(names):
        raise VerifyException(f"expected the columns ({', '.join(names)}), got ({', '.join(table.names)})")
    if not len(table):
        raise VerifyException("expected at least one row")


def _verify_writable(values: Sequence[SSAValue]) -> None:
    if any(isinstance(value.owner, StepOp) for value in values):
        raise VerifyException("only a call or a copy can write a low.step slice")


def _box_span(table: Table, side: str, itemsize: int) -> tuple[np.ndarray, np.ndarray]:
    """The first byte and the end of each box of a copy table, on its `src` or `dst` side."""
    reach = (table.columns[3::3] - 1.0) * table.columns[4 + (side == "dst") :: 3]  # In floats, which cannot wrap.
    return table[side] + np.minimum(reach, 0).sum(0), table[side] + np.maximum(reach, 0).sum(0) + itemsize


class Step(Op):
    """Work for the tiles that its table names. `origin` is the label of the graph op it came from."""

    origin = prop_def(StringAttr)
    rows = prop_def(TableAttr)

    @property
    def table(self) -> Table:
        return self.rows.data

    def reads(self) -> Sequence[SSAValue]:
        raise NotImplementedError

    def writes(self) -> Sequence[SSAValue]:
        """The buffers of which the step changes a part, or all."""
        raise NotImplementedError


def _properties(origin: str, table: Table) -> dict[str, Any]:
    return {"origin": StringAttr(origin), "rows": TableAttr(table)}


@irdl_op_definition
class CallOp(Step):
    """Calls one kernel on each tile of the table, whose other columns are the scalar arguments in order.

    A buffer that is both a result and an input is updated in place. The kernel's declaration gives the rules for
    alignment, over-read and memory elements. A column `inputN` of `starts` gives, for each row, the byte of its buffer
    at which that input begins.
    """

    name = "low.call"
    outputs = var_operand_def(BufferType)
    inputs = var_operand_def(BufferType)
    kernel = prop_def(RecordAttr)
    starts = opt_prop_def(TableAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = "$origin $outputs `=` $kernel `(` $inputs `)` $rows (`starts` $starts^)? attr-dict"

    def __init__(self, origin: str, kernel: Any, buffers: Sequence[Buffer], table: Table, results: int = 1):
        """`kernel` is a specialisation, and `buffers` lists `results` results and then the inputs."""
        properties = _properties(origin, table) | {"kernel": RecordAttr.of(kernel)}
        super().__init__(operands=[buffers[:results], buffers[results:]], properties=properties)

    def reads(self) -> Sequence[SSAValue]:
        return self.inputs

    def writes(self) -> Sequence[SSAValue]:
        return self.outputs

    def start_of(self, operand: int) -> NDArray[np.integer]:
        """For each row, the byte at which an operand begins. Results are numbered first."""
        name = f"input{operand - len(self.outputs)}"
        return (
            self.starts.data[name] if self.starts and name in self.starts.data.names else np.zeros(len(self.table), int)
        )

    def _verify_starts(self, starts: Table) -> None:
        movable = {f"input{index}" for index, value in enumerate(self.inputs) if value not in self.outputs}
        if not set(starts.names) <= movable or len(starts) != len(self.table):
            raise VerifyException("expected starts for each row, and only for inputs that are not also results")
        refuse_rows(starts.columns.min(0) < 0, "expected no negative start")

    def verify_(self) -> None:
        if self.table.names[0] != "tile":
            raise VerifyException(f"expected 'tile' as the first column, got '{self.table.names[0]}'")
        if not self.outputs:
            raise VerifyException("expected at least one result buffer")
        if (count := len(self.operands) + len(self.table.names) - 1) > CALL_REGISTERS:
            raise VerifyException(f"a call takes at most {CALL_REGISTERS} addresses and scalars, got {count}")
        verify_tiles(self.table["tile"])
        for value in self.operands:
            verify_held(value, self.table["tile"])
        if self.starts:
            self._verify_starts(self.starts.data)


@irdl_op_definition
class CopyOp(Step):
    """Copies boxes of `itemsize`-byte items within each tile, in one call of the table-driven copy kernel.

    A row is a box: its first bytes `src` and `dst`, then a count and two strides for each of four axes, innermost
    first.
    """

    name = "low.copy"
    dst = operand_def(BufferType)
    src = operand_def(BufferType)
    itemsize = prop_def(IntegerAttr[I64])
    assembly_format = "$origin $dst `=` $src `itemsize` $itemsize $rows attr-dict"

    def __init__(self, origin: str, dst: Buffer, src: Buffer, itemsize: int, table: Table):
        properties = _properties(origin, table) | {"itemsize": IntegerAttr(int(itemsize), i64)}
        super().__init__(operands=[dst, src], properties=properties)

    def reads(self) -> Sequence[SSAValue]:
        return (self.src,)

    def writes(self) -> Sequence[SSAValue]:
        return (self.dst,)

    def verify_(self) -> None:
        table, itemsize = self.table, self.itemsize.value.data
        verify_columns(table, COPY_COLUMNS)
        if itemsize not in (1, 2, 4):
            raise VerifyException(f"expected an item size of 1, 2 or 4, got {itemsize}")
        refuse_rows(table.columns[3::3].min(0) < 1, "expected counts of at least 1")
        for side, value in (("src", self.src), ("dst", self.dst)):
            verify_held(value, table["tile"])
            first, end = _box_span(table, side, itemsize)
            refuse_rows((first < 0) | (end > size_of(value)), f"the box leaves the {size_of(value)} bytes of {side}")


@irdl_op_definition
class FillOp(Step):
    """Zeroes a run of bytes for each row, in whole 8-byte items."""

    name = "low.fill"
    dst = operand_def(BufferType)
    assembly_format = "$origin $dst $rows attr-dict"

    def __init__(self, origin: str, dst: Buffer, table: Table):
        super().__init__(operands=[dst], properties=_properties(origin, table))

    def reads(self) -> Sequence[SSAValue]:
        return ()

    def writes(self) -> Sequence[SSAValue]:
        return (self.dst,)

    def verify_(self) -> None:
        verify_columns(self.table, FILL_COLUMNS)
        _verify_writable([self.dst])
        verify_held(self.dst, self.table["tile"])
        offset, size, room = self.table["offset"].astype(np.int64), self.table["bytes"], size_of(self.dst)
        refuse_rows((offset | size) % 8 != 0, "expected an offset and a size that are multiples of 8")
        refuse_rows((offset < 0) | (size < 1) | (offset + size > room), f"expected a run within {room} bytes")


@irdl_op_definition
class ExchangeOp(Step):
    """One exchange phase. Memory ends as if the transfers ran in order.

    A row is one receiver of `words` 4-byte words; `source_buffer` and `buffer` index the operands. Consecutive rows
    with one `transfer` number are a multicast.
    """

    name = "low.exchange"
    buffers = var_operand_def(BufferType)
    assembly_format = "$origin `(` $buffers `)` $rows attr-dict"

    def __init__(self, origin: str, buffers: Sequence[Buffer], table: Table):
        super().__init__(operands=[buffers], properties=_properties(origin, table))

    def _named(self, column: str) -> Sequence[SSAValue]:
        return [self.buffers[index] for index in np.flatnonzero(np.bincount(self.table[column])).tolist()]

    def reads(self) -> Sequence[SSAValue]:
        return self._named("source_buffer")

    def writes(self) -> Sequence[SSAValue]:
        return self._named("buffer")

    def first_rows(self) -> NDArray[np.intp]:
        """The first row of each transfer."""
        transfer = self.table["transfer"]
        return np.flatnonzero(np.append(True, transfer[1:] != transfer[:-1]))

    def verify_(self) -> None:
        table = self.table
        verify_columns(table, EXCHANGE_COLUMNS)
        refuse_rows(table["words"] < 1, "expected at least one word")
        self._verify_end("source", "source_buffer", "source_offset")
        self._verify_end("tile", "buffer", "offset")
        _verify_writable(self.writes())
        refuse_rows(table["source"] == table["tile"], "a tile cannot send to itself; use a low.copy")
        continues = table["transfer"][1:] == table["transfer"][:-1]
        for column in ("source", "source_buffer", "source_offset", "words"):
            differs = continues & (table[column][1:] != table[column][:-1])
            refuse_rows(np.append(False, differs), f"the rows of a multicast must agree on '{column}'")
        if continues.any():
            receivers = np.sort(np.cumsum(np.append(False, ~continues)) * TILES + table["tile"], kind="stable")
            refuse_rows(np.append(False, receivers[1:] == receivers[:-1]), "a multicast names a receiver twice")

    def _verify_end(self, tile_column: str, buffer_column: str, offset_column: str) -> None:
        tile, index, offset = (self.table[name] for name in (tile_column, buffer_column, offset_column))
        count = len(self.buffers)
        refuse_rows((index < 0) | (index >= count), f"'{buffer_column}' is not one of the {count} operands")
        refuse_rows((tile < 0) | (tile >= TILES), f"'{tile_column}' is not a tile of the chip")
        held = np.array([root(value).mask() for value in self.buffers])
        refuse_rows(~held[index, tile], f"'{tile_column}' does not hold the buffer")
        refuse_rows(offset & 3 != 0, f"'{offset_column}' is not a multiple of 4")
        room = np.array([size_of(value) for value in self.buffers])[index] - offset
        refuse_rows(
            (offset < 0) | (self.table["words"] > room >> 2), f"the words at '{offset_column}' leave the buffer"
        )
