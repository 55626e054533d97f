"""The ops through which the host writes and reads distributed tensors."""

from typing import Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from ipu_dialects.graph.types import require
from ipu_dialects.layout import PARTIAL, Layout
from ipu_dialects.mid.attributes import TensorType, ViewAttr, layout_of
from ipu_dialects.mid.op import MidOp, parse_layouts, parse_viewed, print_viewed
from ipu_dialects.source import Source, SourceAttr, varies
from ipu_target.host_layout import HostLayout
from ipu_target.view import View


def _check_for_host(op: MidOp, layout: Layout, view: View | None = None) -> None:
    require(layout.parts(PARTIAL) == 1, "the host cannot read or write partial sums")
    in_loop = (parent := op.parent_op()) is not None and parent.name == "mid.repeat"
    require(isinstance(op, CheckpointOp) or not in_loop, "the host cannot reach into a loop")
    if view:
        require(view.is_permutation, "the host can only reshape and transpose")
        require(not layout.stack, "the host takes a stack only as a parameter")


@irdl_op_definition
class InputOp(MidOp):
    """An input, which the host writes in this layout before each run, after reshaping and transposing it if asked.

    %x = mid.input "x" <[2, 4, 8] reshape [8, 8]> : !mid.tensor<8x8xf16, grid [d0 8]>
    """

    name = "mid.input"
    result = result_def(TensorType)
    view = prop_def(ViewAttr)

    def __init__(self, name: str, view: View, layout: Layout):
        properties = {"label": StringAttr(name), "view": ViewAttr(view)}
        super().__init__(result_types=[TensorType(layout)], properties=properties)

    @property
    def host_layout(self) -> HostLayout:
        return self.layout.for_host(self.view.data)

    def verify_(self) -> None:
        _check_for_host(self, self.layout, self.view.data)
        require(self.view.data.shape == self.layout.shape, f"the view gives {list(self.view.data.shape)}")

    def print(self, printer: Printer) -> None:
        self.print_label(printer)
        self.view.print_parameter(printer)
        self.print_types(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_str_literal(), ViewAttr.parse_parameter(parser), parse_layouts(parser)[0])


@irdl_op_definition
class ParameterOp(MidOp):
    """Weights or constants, which the host works out, converts and writes in this layout once."""

    name = "mid.parameter"
    result = result_def(TensorType)
    source = prop_def(SourceAttr)
    traits = traits_def(Pure())

    def __init__(self, label: str, source: Source, layout: Layout):
        properties = {"label": StringAttr(label), "source": SourceAttr(source)}
        super().__init__(result_types=[TensorType(layout)], properties=properties)

    def verify_(self) -> None:
        _check_for_host(self, self.layout)
        source = self.source.data
        require(source.shape == self.layout.logical_shape, f"the source has shape {list(source.shape)}")
        require(not varies(source), "a source may read an iteration only inside a stack")

    def print(self, printer: Printer) -> None:
        self.print_label(printer)
        self.source.print_parameter(printer)
        self.print_types(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_str_literal(), SourceAttr.parse_parameter(parser), parse_layouts(parser)[0])


class ReadOp(MidOp):
    """The host reads a tensor, and reshapes and transposes it by the view."""

    input = operand_def(TensorType)
    view = prop_def(ViewAttr)

    def __init__(self, label: str, value: SSAValue, view: View | None = None):
        view = view or View(layout_of(value).shape)
        super().__init__(operands=[value], properties={"label": StringAttr(label), "view": ViewAttr(view)})

    @property
    def host_layout(self) -> HostLayout:
        return layout_of(self.input).for_host(self.view.data.inverse())

    def verify_(self) -> None:
        _check_for_host(self, layout_of(self.input), self.view.data)
        require(self.view.data.source == layout_of(self.input).shape, "the view is of a tensor of another shape")

    def print(self, printer: Printer) -> None:
        self.print_label(printer)
        print_viewed(printer, self.input, self.view.data)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_str_literal(), *parse_viewed(parser))


@irdl_op_definition
class OutputOp(ReadOp):
    """An output, which the host reads after each run: `mid.output "y" %y<reshape [2, 4, 8]>`."""

    name = "mid.output"


@irdl_op_definition
class CheckpointOp(ReadOp):
    """Pauses the program so that the host can read the value of the graph op with this label."""

    name = "mid.checkpoint"

    @staticmethod
    def label_for(label: str, result: int) -> str:
        """The label of the checkpoint of one result of a graph op."""
        return f"{label}#{result}" if result else label
