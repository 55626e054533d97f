"""What tiles run: the words that the linker places, calls, exchanges and loops."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, i64
from xdsl.ir import Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.base import Op
from ipu_dialects.low.buffers import Loop, verify_tiles
from ipu_dialects.low.steps import CALL_REGISTERS, refuse_rows, verify_columns
from ipu_dialects.table import Table, TableAttr
from ipu_dialects.target.code import KernelOp, KernelType
from ipu_target.topology import TILES

PATCH_COLUMNS = ("tile", "index", "word", "step")


def _verify_by_tile(table: Table) -> None:
    tile = table["tile"]
    refuse_rows((tile < 0) | (tile >= TILES), "'tile' is not a tile of the chip")
    refuse_rows(np.append(False, tile[1:] < tile[:-1]), "expected the rows in order of tile")


def _verify_in_loop(op: Operation, moves: NDArray[np.int32]) -> None:
    if moves.any() and not isinstance(op.parent_op(), Loop):
        raise VerifyException("an address can move only inside a target.repeat")


def _optional(table: Table | None) -> TableAttr | None:
    return TableAttr(table) if table else None


@irdl_attr_definition
class WordsType(ParametrizedAttribute, TypeAttribute):
    """The address, on each tile, of that tile's share of some words."""

    name = "target.label"


@irdl_op_definition
class WordsOp(Op):
    """Words that each tile keeps with its code, 8-byte aligned: exchange rows, or a kernel's descriptors."""

    name = "target.words"
    rows = prop_def(TableAttr)
    result = result_def(WordsType)

    def __init__(self, table: Table):
        super().__init__(result_types=[WordsType()], properties={"rows": TableAttr(table)})

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.rows.print_parameter(printer, any(isinstance(use.operation, ExchangeOp) for use in self.result.uses))
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(TableAttr.parse_parameter(parser))
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def counts(self) -> NDArray[np.intp]:
        """How many words each tile of the chip has."""
        return np.diff(np.searchsorted(self.rows.data["tile"], np.arange(TILES + 1, dtype=np.int32)))

    def verify_(self) -> None:
        verify_columns(self.rows.data, ("tile", "word"))
        _verify_by_tile(self.rows.data)


def _words_of(value: SSAValue) -> WordsOp:
    if not isinstance(value.owner, WordsOp):
        raise VerifyException("expected the result of a target.words")
    return value.owner


@irdl_op_definition
class CallOp(Op):
    """One call of a kernel for each row of the table.

    Between `tile` and the predicted `cycles` and `estimated` (0 or 1) come the registers, from m2. The address of
    `words` is added to the one named `table`. `moving` lists registers that grow by a stride with each iteration.
    """

    name = "target.call"
    kernel = operand_def(KernelType)
    words = opt_operand_def(WordsType)
    origin = prop_def(StringAttr)
    rows = prop_def(TableAttr)
    moving = opt_prop_def(TableAttr)
    assembly_format = "$origin $kernel (`with` $words^)? (`moving` $moving^)? $rows attr-dict"

    def __init__(
        self, origin: str, kernel: KernelOp, table: Table, words: WordsOp | None = None, moving: Table | None = None
    ):
        properties = {"origin": StringAttr(origin), "rows": TableAttr(table), "moving": _optional(moving)}
        super().__init__(operands=[kernel, words], properties=properties)

    @property
    def callee(self) -> KernelOp:
        if not isinstance(self.kernel.owner, KernelOp):
            raise VerifyException("expected the result of a target.kernel")
        return self.kernel.owner

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.rows.data.names[1:-2]

    def strides(self) -> dict[int, int]:
        """The stride of each register that moves."""
        return dict(self.moving.data.columns.T.tolist()) if self.moving else {}

    def verify_(self) -> None:
        table = self.rows.data
        verify_columns(table, ("tile", *self.arguments, "cycles", "estimated"))
        _verify_by_tile(table)
        if not 1 <= len(self.arguments) <= CALL_REGISTERS:
            raise VerifyException(f"expected 1 to {CALL_REGISTERS} registers for {self.callee.symbol.data}")
        refuse_rows(table["cycles"] < 0, "expected no negative cycles")
        if self.words is not None:
            if "table" not in self.arguments:
                raise VerifyException("expected a column 'table' to take the address of the words")
            refuse_rows(_words_of(self.words).counts()[table["tile"]] == 0, "the tile has no words")
        if self.moving:
            verify_columns(self.moving.data, ("register", "stride"))
            register, stride = self.moving.data.columns
            refuse_rows((register < 2) | (register >= 2 + len(self.arguments)), "the call has no such register")
            _verify_in_loop(self, stride)


@irdl_op_definition
class ExchangeOp(Op):
    """A barrier, after which each tile of the table runs its row for `horizon` cycles. `bound` is a lower bound.

    In iteration `i`, a tile's outgoing base register is `i * base_stride`, and each row of `patches` first sets word
    `index` of the tile's row to `word + i * step`. Patches also let several phases share one copy of their rows.
    """

    name = "target.exchange"
    words = operand_def(WordsType)
    origin = prop_def(StringAttr)
    bound = prop_def(IntegerAttr[I64])
    rows = prop_def(TableAttr)
    patches = opt_prop_def(TableAttr)
    assembly_format = "$origin $words `bound` $bound $rows (`patch` $patches^)? attr-dict"

    def __init__(self, origin: str, words: WordsOp, bound: int, table: Table, patches: Table | None = None):
        properties = {
            "origin": StringAttr(origin),
            "bound": IntegerAttr(int(bound), i64),
            "rows": TableAttr(table),
            "patches": _optional(patches),
        }
        super().__init__(operands=[words], properties=properties)

    @property
    def horizon(self) -> int:
        return int(self.rows.data["horizon"].max())

    def verify_(self) -> None:
        table, counts = self.rows.data, _words_of(self.words).counts()
        verify_columns(table, ("tile", "horizon", "base_stride"))
        verify_tiles(table["tile"])
        _verify_by_tile(table)
        refuse_rows(counts[table["tile"]] == 0, "the tile has no row")
        refuse_rows(table["horizon"] < 0, "expected no negative horizon")
        if not 0 <= self.bound.value.data < 1 << 31:
            raise VerifyException(f"expected a bound in cycles, got {self.bound.value.data}")
        _verify_in_loop(self, table["base_stride"])
        if self.patches:
            patches = self.patches.data
            verify_columns(patches, PATCH_COLUMNS)
            _verify_by_tile(patches)
            outside = (patches["index"] < 0) | (patches["index"] >= counts[patches["tile"]])
            refuse_rows(outside, "the patch lies outside the tile's row")
            _verify_in_loop(self, patches["step"])


@irdl_op_definition
class RepeatOp(Loop):
    """Runs its body `count` times, with the count and the moving addresses in a stack frame."""

    name = "target.repeat"
    assembly_format = "$count $body attr-dict"
