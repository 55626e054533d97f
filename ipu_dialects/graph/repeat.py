"""The one loop of the graph dialect."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Attribute, Block, BlockArgument, Region, SSAValue
from xdsl.irdl import region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.graph.op import GraphOp, defined_value, graph_op
from ipu_dialects.graph.params import INT, int_param
from ipu_dialects.graph.state import AssignOp
from ipu_dialects.graph.types import Array, dtype_of, require, shape_of, tensor_type

MAX_REPEAT_COUNT = 65536
_GROUPS = ("carried", "invariant", "stacked")


@graph_op
class YieldOp(GraphOp):
    """Ends the body of a `graph.repeat` with the values carried into the next iteration."""

    name = "graph.yield"
    traits = traits_def(IsTerminator())

    def infer_types(self) -> Sequence[Attribute]:
        return []

    def verify_(self) -> None:
        super().verify_()
        require(isinstance(self.parent_op(), RepeatOp), "expected to be inside a graph.repeat")

    def evaluate(self, first: Array, *others: Array) -> tuple[()]:
        return ()


def _element_type(stack: SSAValue) -> Attribute:
    return tensor_type(shape_of(stack)[1:], dtype_of(stack))


@graph_op
class RepeatOp(GraphOp):
    """Runs its body `count` times, and gives the carried values of the last iteration.

    The body sees only its arguments: the carried values, the invariant ones, and row i of each stacked one in
    iteration i. Loops do not nest. The attribute `layers` may name the layer that each iteration stands for.

    %y = graph.repeat 27 carried(%h = %x : tensor<8x64xf16>) stacked(%w = %weights : tensor<64x64xf16>) {
      %next = graph.gemm %h, %w : tensor<8x64xf16>
      graph.yield %next
    }
    """

    name = "graph.repeat"
    count = int_param()
    invariants = int_param(0)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())

    def __init__(
        self,
        count: int,
        carried: Sequence[SSAValue],
        invariant: Sequence[SSAValue] = (),
        stacked: Sequence[SSAValue] = (),
        **parameters: Any,
    ):
        """A loop with an empty body, which the caller fills and ends with a `YieldOp`."""
        types = [value.type for value in (*carried, *invariant)] + [_element_type(value) for value in stacked]
        parameters.update(count=count, invariants=len(invariant))
        body = Region(Block(arg_types=types))
        super().__init__(*carried, *invariant, *stacked, types=types[: len(carried)], regions=[body], **parameters)

    @property
    def layers(self) -> list[str]:
        names = listed.data if isinstance(listed := self.attributes.get("layers"), ArrayAttr) else ()
        return [name.data for name in names if isinstance(name, StringAttr)]

    def _groups(self, values: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
        first, second, values = len(self.results), len(self.results) + self.invariants, tuple(values)
        return values[:first], values[first:second], values[second:]

    @property
    def carried(self) -> Sequence[SSAValue]:
        return self._groups(self.operands)[0]

    @property
    def invariant(self) -> Sequence[SSAValue]:
        return self._groups(self.operands)[1]

    @property
    def stacked(self) -> Sequence[SSAValue]:
        return self._groups(self.operands)[2]

    @property
    def carried_args(self) -> Sequence[BlockArgument]:
        return self._groups(self.body.block.args)[0]

    @property
    def invariant_args(self) -> Sequence[BlockArgument]:
        return self._groups(self.body.block.args)[1]

    @property
    def stacked_args(self) -> Sequence[BlockArgument]:
        return self._groups(self.body.block.args)[2]

    @property
    def yielded(self) -> Sequence[SSAValue]:
        terminator = self.body.block.last_op
        if not isinstance(terminator, YieldOp):
            raise VerifyException("expected the body to end with graph.yield")
        return terminator.operands

    @property
    def is_root(self) -> bool:
        return any(isinstance(op, AssignOp) for op in self.body.ops)

    @property
    def flops(self) -> int:
        return self.count * sum(op.flops for op in self.body.ops if isinstance(op, GraphOp))

    def evaluate(self, first: Array, *others: Array) -> Array:
        raise NotImplementedError("the evaluator runs loops")

    def infer_types(self) -> Sequence[Attribute]:
        require(1 <= self.count <= MAX_REPEAT_COUNT, f"expected a count from 1 to {MAX_REPEAT_COUNT}, got {self.count}")
        require(self.results, "expected at least one carried value")
        require(0 <= self.invariants <= len(self.operands) - len(self.results), "more invariants than operands")
        for shape in map(shape_of, self.stacked):
            require(shape[:1] == (self.count,), f"expected {self.count} stacked rows, got shape {list(shape)}")
        return [value.type for value in self.carried]

    def verify_(self) -> None:
        super().verify_()
        require(not isinstance(self.parent_op(), RepeatOp), "loops cannot be nested")
        whole = [value.type for value in (*self.carried, *self.invariant)]
        _match("body arguments", whole + [_element_type(value) for value in self.stacked], self.body.block.arg_types)
        _match("yielded values", self.result_types, [value.type for value in self.yielded])

    def print(self, printer: Printer) -> None:
        def print_binding(binding: tuple[SSAValue, SSAValue]) -> None:
            printer.print_ssa_value(binding[0])
            printer.print_string(" = ")
            printer.print_ssa_value(binding[1])
            printer.print_string(" : ")
            printer.print_attribute(binding[0].type)

        printer.print_string(f" {self.count}")
        bindings = list(zip(self.body.block.args, self.operands, strict=False))
        for keyword, group in zip(_GROUPS, self._groups(bindings), strict=True):
            if group:
                printer.print_string(f" {keyword}")
                with printer.in_parens(), printer.indented(2):
                    printer.print_string("\n" if len(group) > 2 else "")
                    printer.print_list(group, print_binding, ",\n" if len(group) > 2 else ", ")
        printer.print_op_attributes(dict(sorted(self.attributes.items())), print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_binding() -> tuple[Parser.Argument, SSAValue]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            value = defined_value(parser, parser.parse_unresolved_operand())
            parser.parse_punctuation(":")
            return argument.resolve(parser.parse_type()), value

        count = INT.parse(parser)
        carried, invariant, stacked = (
            parser.parse_comma_separated_list(Parser.Delimiter.PAREN, parse_binding)
            if parser.parse_optional_keyword(keyword)
            else []
            for keyword in _GROUPS
        )
        attributes = parser.parse_optional_attr_dict_with_keyword()
        bindings = carried + invariant + stacked
        op = cls.create(
            operands=[value for _, value in bindings],
            result_types=[value.type for _, value in carried],
            attributes=attributes.data if attributes else {},
            regions=[parser.parse_region([argument for argument, _ in bindings])],
        )
        op.count, op.invariants = count, len(invariant)
        return op


def _match(what: str, expected: Sequence[Attribute], actual: Sequence[Attribute]) -> None:
    if list(expected) != list(actual):
        wanted, got = (", ".join(map(str, types)) for types in (expected, actual))
        raise VerifyException(f"expected {what} of types ({wanted}), got ({got})")
