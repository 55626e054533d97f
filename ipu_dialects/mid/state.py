"""Distributed tensors that last between calls, and the marker between programs."""

from typing import Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import BlockArgument, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ipu_dialects.base import BeginsProgram
from ipu_dialects.graph.types import require
from ipu_dialects.layout import PARTIAL, SHARE, Layout
from ipu_dialects.mid.attributes import TensorType, layout_of
from ipu_dialects.mid.op import MidOp, parse_layouts, parse_tensor
from ipu_dialects.mid.repeat import RepeatOp


@irdl_op_definition
class StateOp(MidOp):
    """The state of this name as the program finds it. Every program sees it in one layout, at one place.

    %cache = mid.state "keys" : !mid.tensor<128x64xf16, grid [d0 8]>
    """

    name = "mid.state"
    result = result_def(TensorType)

    def __init__(self, name: str, layout: Layout):
        super().__init__(result_types=[TensorType(layout)], properties={"label": StringAttr(name)})

    def verify_(self) -> None:
        require(not isinstance(self.parent_op(), RepeatOp), "a loop takes its state as a stack")
        require(self.layout.parts(PARTIAL) == self.layout.parts(SHARE) == 1, "state is whole shards")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_attribute(self.label)
        self.print_types(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_str_literal(), parse_layouts(parser)[0])


def is_state(value: SSAValue) -> bool:
    """Whether a value is that of a `mid.state`, or a loop's entry of one."""
    if isinstance(value, BlockArgument) and isinstance(loop := value.block.parent_op(), RepeatOp):
        return isinstance(dict(loop.bindings[2]).get(value, value).owner, StateOp)
    return isinstance(value.owner, StateOp)


@irdl_op_definition
class AssignOp(MidOp):
    """Leaves a value in a state, or in a loop's entry of one: `mid.assign "keys" %cache = %longer`.

    The old value can still be read afterwards, at the cost of a copy.
    """

    name = "mid.assign"
    state = operand_def(TensorType)
    input = operand_def(TensorType)

    def __init__(self, label: str, state: SSAValue, value: SSAValue):
        super().__init__(operands=[state, value], properties={"label": StringAttr(label)})

    def verify_(self) -> None:
        require(is_state(self.state), "expected a mid.state, or a loop's entry of one")
        require(layout_of(self.input).serves_as(layout_of(self.state)), "expected a value in the state's layout")

    def print(self, printer: Printer) -> None:
        self.print_label(printer)
        printer.print_list(self.operands, printer.print_operand, " = ")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label, state = parser.parse_str_literal(), parse_tensor(parser)
        parser.parse_punctuation("=")
        return cls(label, state, parse_tensor(parser))


@irdl_op_definition
class SnapshotOp(MidOp):
    """A copy in a buffer of its own, which outlasts an assignment: `%old = mid.snapshot "keys" %cache`."""

    name = "mid.snapshot"
    input = operand_def(TensorType)
    result = result_def(TensorType)

    def __init__(self, label: str, value: SSAValue):
        super().__init__(operands=[value], result_types=[value.type], properties={"label": StringAttr(label)})

    def print(self, printer: Printer) -> None:
        self.print_label(printer)
        printer.print_operand(self.input)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_str_literal(), parse_tensor(parser))


@irdl_op_definition
class ProgramOp(MidOp):
    """Begins one of several programs: `mid.program "decode"`. Only parameters are used across it."""

    name = "mid.program"
    traits = traits_def(BeginsProgram())
    assembly_format = "$label attr-dict"

    def __init__(self, name: str):
        super().__init__(properties={"label": StringAttr(name)})
