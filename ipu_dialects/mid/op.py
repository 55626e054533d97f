"""What mid ops share."""

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.base import Op
from ipu_dialects.graph.op import defined_value
from ipu_dialects.layout import Layout
from ipu_dialects.mid.attributes import TensorType, layout_of, parse_steps, steps_text
from ipu_target.view import View


class MidOp(Op):
    """`label` is the graph op that the op came from, or the name of an input or output."""

    label = prop_def(StringAttr)

    @property
    def layout(self) -> Layout:
        return layout_of(self.results[0])

    def print_label(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.label)
        printer.print_string(" ")

    def print_types(self, printer: Printer) -> None:
        printer.print_string(" : ")
        printer.print_list(self.result_types, printer.print_attribute)


@contextmanager
def verifying() -> Iterator[None]:
    """Reports a broken rule of the layout algebra as a verifier failure."""
    try:
        yield
    except ValueError as error:
        raise VerifyException(str(error)) from None


def parse_tensor(parser: Parser) -> SSAValue:
    """A distributed tensor that is already defined, so that its long type need not be repeated."""
    operand = parser.parse_unresolved_operand()
    message = "expected a distributed tensor that is defined above"
    if not isinstance((value := defined_value(parser, operand, message)).type, TensorType):
        parser.raise_error(message, operand.span)
    return value


def parse_layouts(parser: Parser) -> list[Layout]:
    parser.parse_punctuation(":")
    start = parser.pos
    types = parser.parse_comma_separated_list(Parser.Delimiter.NONE, parser.parse_type)
    layouts = [found.data for found in types if isinstance(found, TensorType)]
    if len(layouts) < len(types):
        parser.raise_error("expected !mid.tensor types", start)
    return layouts


def parse_viewed(parser: Parser) -> tuple[SSAValue, View]:
    """`%x`, or `%x<transpose [1, 0]>`."""
    value = parse_tensor(parser)
    view = View(layout_of(value).logical_shape)
    if parser.parse_optional_punctuation("<"):
        view = parse_steps(parser, view.source)
        parser.parse_punctuation(">")
    return value, view


def print_viewed(printer: Printer, value: SSAValue, view: View) -> None:
    printer.print_operand(value)
    if view.steps:
        printer.print_string(f"<{steps_text(view)}>")
