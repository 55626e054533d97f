"""The ops that tie distributed tensors to low buffers, from bufferization until every step is in low."""

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect

from ipu_dialects.base import Op
from ipu_dialects.graph.op import defined_value
from ipu_dialects.graph.types import require
from ipu_dialects.layout import Layout
from ipu_dialects.low.buffers import BufferType, size_of, verify_held
from ipu_dialects.mid.attributes import TensorType, layout_of
from ipu_dialects.mid.op import parse_tensor
from ipu_dialects.mid.steps import ComputeOp, MoveOp


def _verify_fits(layout: Layout, buffer: SSAValue) -> None:
    require(layout.nbytes <= size_of(buffer), f"the tensor needs {layout.nbytes} bytes, not {size_of(buffer)}")
    verify_held(buffer, layout.tiles)


@irdl_op_definition
class LoadOp(Op):
    """Names the bytes of a buffer as a distributed tensor. Nothing is copied: a step reads them when it runs.

    %x = mid.load %buffer : !mid.tensor<8x64xf16, grid [d0 4]>
    """

    name = "mid.load"
    buffer = operand_def(BufferType)
    result = result_def(TensorType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$buffer attr-dict `:` type($result)"

    def __init__(self, buffer: SSAValue, layout: Layout):
        super().__init__(operands=[buffer], result_types=[TensorType(layout)])

    def verify_(self) -> None:
        _verify_fits(layout_of(self.result), self.buffer)


@irdl_op_definition
class StoreOp(Op):
    """Says which buffer the step just above it writes a result into: `mid.store %y into %buffer`."""

    name = "mid.store"
    value = operand_def(TensorType)
    buffer = operand_def(BufferType)

    def __init__(self, value: SSAValue, buffer: SSAValue):
        super().__init__(operands=[value, buffer])

    def verify_(self) -> None:
        step = self.prev_op
        while isinstance(step, StoreOp):
            step = step.prev_op
        require(
            step is self.value.owner and isinstance(step, ComputeOp | MoveOp),
            "expected to follow the mid.compute or mid.move whose result it stores",
        )
        require(self.value.has_one_use(), "a stored value can be read only through a mid.load of its buffer")
        _verify_fits(layout_of(self.value), self.buffer)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand, " into ")

    @classmethod
    def parse(cls, parser: Parser) -> "StoreOp":
        value = parse_tensor(parser)
        parser.parse_keyword("into")
        return cls(value, defined_value(parser, parser.parse_unresolved_operand()))


def is_bufferized(op: ComputeOp | MoveOp) -> bool:
    """Whether every operand of a step is loaded, and every result stored."""
    stored = all(isinstance(result.get_user_of_unique_use(), StoreOp) for result in op.results)
    return stored and all(isinstance(value.owner, LoadOp) for value in op.operands)


def buffers_of(op: ComputeOp | MoveOp) -> list[SSAValue]:
    """The buffers of a bufferized step: those of its results, and then those of its operands."""
    ties = [*(result.get_user_of_unique_use() for result in op.results), *(value.owner for value in op.operands)]
    require(is_bufferized(op), "has no buffers yet; run mid-bufferize first")
    return [tie.buffer for tie in ties if isinstance(tie, LoadOp | StoreOp)]
