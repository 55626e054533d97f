"""The machine code that tiles call: units of assembly or ELF, and the kernels that they define."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import I64, BytesAttr, IntegerAttr, StringAttr, i64
from xdsl.ir import Operation, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.base import Op, error_at
from ipu_dialects.table import RecordAttr
from ipu_target.memory import SRAM_BYTES

VERSION = 2
"""Of target IR. Version 1 has no `version` attribute on its function, and only room for its kernels' code."""


def version_of(function: Operation) -> int:
    version = function.attributes.get("version")
    if version is None:
        return 1
    if not isinstance(version, IntegerAttr) or not 1 <= version.value.data <= VERSION:
        shown = version.value.data if isinstance(version, IntegerAttr) else version
        raise error_at(function, f"the target IR has version {shown}, and this release reads 1 to {VERSION}")
    return version.value.data


@irdl_attr_definition
class UnitType(ParametrizedAttribute, TypeAttribute):
    """Sections of code and data, and the symbols that they define."""

    name = "target.object"


@irdl_attr_definition
class KernelType(ParametrizedAttribute, TypeAttribute):
    """The entry address of a kernel."""

    name = "target.entry"


@irdl_op_definition
class UnitOp(Op):
    """Assembly, as a list of lines, or after `elf` an object file in hexadecimal. The first unit is the runtime.

    The linker keeps only the sections that some kernel needs.
    """

    name = "target.unit"
    label = prop_def(StringAttr)
    source = prop_def(StringAttr | BytesAttr)
    result = result_def(UnitType)

    def __init__(self, label: str, source: str | bytes):
        attribute = StringAttr(source) if isinstance(source, str) else BytesAttr(source)
        super().__init__(result_types=[UnitType()], properties={"label": StringAttr(label), "source": attribute})

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_string_literal(self.label.data)
        if isinstance(self.source, BytesAttr):
            printer.print_string(f' elf "{self.source.data.hex()}"')
        else:
            printer.print_string(" [")
            with printer.indented():
                printer.print_string("\n")
                printer.print_list(self.source.data.split("\n"), printer.print_string_literal, ",\n")
            printer.print_string("]")
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label = parser.parse_str_literal()
        if parser.parse_optional_keyword("elf"):
            start = parser.pos
            try:
                op = cls(label, bytes.fromhex(parser.parse_str_literal()))
            except ValueError:
                parser.raise_error("expected an object file in hexadecimal", start)
        else:
            lines = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_str_literal)
            op = cls(label, "\n".join(lines))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op


@irdl_custom_directive
class Room(CustomDirective):
    """`N bytes`, or nothing."""

    size: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if (size := parser.parse_optional_integer(allow_boolean=False)) is not None:
            self.size.set(state, IntegerAttr(size, i64))
            parser.parse_keyword("bytes")

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        if isinstance(size := self.size.get(op), IntegerAttr):
            printer.print_string(f" {size.value.data} bytes")


@irdl_op_definition
class KernelOp(Op):
    """Code at one address on every tile: a specialised kernel, or else a routine of the runtime.

    The `units` define its symbol. A kernel with none has no code, and only a simulator can run it, as its model.
    In version 1 no kernel has code, and `size` is the room that it is given.
    """

    name = "target.kernel"
    units = var_operand_def(UnitType)
    symbol = prop_def(StringAttr)
    size = opt_prop_def(IntegerAttr[I64])
    specialisation = opt_prop_def(RecordAttr)
    result = result_def(KernelType)
    custom_directives = (Room,)
    assembly_format = "$symbol custom<Room>($size) (`in` $units^)? (`for` $specialisation^)? attr-dict"

    def __init__(self, symbol: str, units: Sequence[UnitOp], specialisation: Any = None):
        properties = {"symbol": StringAttr(symbol), "specialisation": specialisation and RecordAttr.of(specialisation)}
        super().__init__(operands=[units], result_types=[KernelType()], properties=properties)

    def verify_(self) -> None:
        if self.size is None:
            if not self.units and self.specialisation is None:
                raise VerifyException("expected units of code, or a specialisation whose model can stand in for them")
        elif self.units:
            raise VerifyException("expected either units of code or a size, and not both")
        elif not 0 < (size := self.size.value.data) <= SRAM_BYTES:
            raise VerifyException(f"expected from 1 to {SRAM_BYTES} bytes of code, got {size}")
