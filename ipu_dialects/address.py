"""Writes an address in hex: `custom<Address>($address)` in an op's assembly format."""

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer


@irdl_custom_directive
class Address(CustomDirective):
    address: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.address.set(state, IntegerAttr(parser.parse_integer(allow_boolean=False), i64))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        address = self.address.get(op)
        assert isinstance(address, IntegerAttr)
        state.print_whitespace(printer)
        printer.print_string(f"{address.value.data:#x}")

    def is_present(self, op: IRDLOperation) -> bool:
        return self.address.get(op) is not None

    def is_anchorable(self) -> bool:
        return True
