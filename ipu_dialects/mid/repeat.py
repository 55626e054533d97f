"""The loop of the mid dialect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, region_def, traits_def, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator

from ipu_dialects.base import Op
from ipu_dialects.graph.repeat import MAX_REPEAT_COUNT
from ipu_dialects.graph.types import require
from ipu_dialects.mid.attributes import TensorType, layout_of
from ipu_dialects.mid.op import MidOp, parse_tensor

_GROUPS = ("carried", "invariant", "stacked")


def _entry_type(stack: SSAValue) -> TensorType:
    return TensorType(replace(layout_of(stack), stack=0))


@irdl_op_definition
class RepeatOp(MidOp):
    """Runs its body `count` times. Carried values keep one layout, and iteration i sees entry i of each stack.

    %y = mid.repeat "layers" 27 carried(%h = %x) stacked(%w = %weights) { ... mid.yield %next }
    """

    name = "mid.repeat"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    count = prop_def(IntegerAttr[I64])
    invariants = prop_def(IntegerAttr[I64])
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())

    def __init__(self, label: str, count: int, groups: Sequence[Sequence[SSAValue]], body: Region | None = None):
        """`groups` holds the carried, invariant and stacked operands. Without a body, the caller fills an empty one."""
        carried, invariant, stacked = groups
        types = [value.type for value in (*carried, *invariant)] + [_entry_type(value) for value in stacked]
        super().__init__(
            operands=[[*carried, *invariant, *stacked]],
            result_types=[types[: len(carried)]],
            properties={
                "label": StringAttr(label),
                "count": IntegerAttr(count, i64),
                "invariants": IntegerAttr(len(invariant), i64),
            },
            regions=[body or Region(Block(arg_types=types))],
        )

    @property
    def bindings(self) -> list[list[tuple[SSAValue, SSAValue]]]:
        """The body's argument and the operand of each carried, invariant and stacked value."""
        pairs: list[tuple[SSAValue, SSAValue]] = list(zip(self.body.block.args, self.operands, strict=True))
        first, second = len(self.results), len(self.results) + self.invariants.value.data
        return [pairs[:first], pairs[first:second], pairs[second:]]

    @property
    def yielded(self) -> Sequence[SSAValue]:
        terminator = self.body.block.last_op
        return terminator.operands if isinstance(terminator, YieldOp) else ()

    def _add_operand(self, index: int, operand: SSAValue, type: Attribute) -> SSAValue:
        operands = list(self.operands)
        self.operands = [*operands[:index], operand, *operands[index:]]
        argument = self.body.block.insert_arg(type, index)
        argument.name_hint = operand.name_hint
        return argument

    def pass_in(self, value: SSAValue) -> SSAValue:
        """`value` as the body sees it. One from outside becomes an invariant operand, if it is not one yet."""
        if self.body.block in (value.owner, value.owner.parent):
            return value
        if known := [argument for argument, operand in self.bindings[1] if operand is value]:
            return known[0]
        argument = self._add_operand(len(self.results) + self.invariants.value.data, value, value.type)
        self.invariants = IntegerAttr(self.invariants.value.data + 1, i64)
        return argument

    def step_through(self, stack: SSAValue) -> SSAValue:
        """Adds a stacked operand, and gives the argument that is its current entry."""
        return self._add_operand(len(self.operands), stack, _entry_type(stack))

    def verify_(self) -> None:
        count = self.count.value.data
        require(1 <= count <= MAX_REPEAT_COUNT, f"expected a count from 1 to {MAX_REPEAT_COUNT}, got {count}")
        require(not isinstance(self.parent_op(), RepeatOp), "loops cannot be nested")
        require(len(self.body.block.args) == len(self.operands), "expected an argument for each operand")
        carried, invariant, stacked = self.bindings
        require(
            all(argument.type == value.type for argument, value in carried + invariant), "an argument's type differs"
        )
        for argument, value in stacked:
            is_stack = layout_of(value).stack == count and argument.type == _entry_type(value)
            require(is_stack, f"expected a stack of {count} for each stacked value")
        types = [argument.type for argument, _ in carried]
        keeps_layouts = list(self.result_types) == [value.type for value in self.yielded] == types
        require(keeps_layouts, "expected the body to yield each carried value in the layout it came in")

    def print(self, printer: Printer) -> None:
        def print_binding(binding: tuple[SSAValue, SSAValue]) -> None:
            printer.print_list(binding, printer.print_ssa_value, " = ")

        self.print_label(printer)
        printer.print_string(f"{self.count.value.data} ")
        for keyword, group in zip(_GROUPS, self.bindings, strict=True):
            if group:
                printer.print_string(keyword)
                with printer.in_parens():
                    printer.print_list(group, print_binding)
                printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        arguments: list[Parser.Argument] = []

        def parse_binding(stacked: bool) -> SSAValue:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            value = parse_tensor(parser)
            arguments.append(argument.resolve(_entry_type(value) if stacked else value.type))
            return value

        def parse_group(keyword: str) -> list[SSAValue]:
            if not parser.parse_optional_keyword(keyword):
                return []
            return parser.parse_comma_separated_list(
                Parser.Delimiter.PAREN, lambda: parse_binding(keyword == "stacked")
            )

        label, count = parser.parse_str_literal(), parser.parse_integer()
        return cls(label, count, list(map(parse_group, _GROUPS)), parser.parse_region(arguments))


@irdl_op_definition
class YieldOp(Op):
    """Ends the body of a `mid.repeat` with the values carried into the next iteration."""

    name = "mid.yield"
    inputs = var_operand_def(TensorType)
    traits = traits_def(IsTerminator(), HasParent(RepeatOp))

    def __init__(self, values: Sequence[SSAValue]):
        super().__init__(operands=[values])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_comma_separated_list(Parser.Delimiter.NONE, lambda: parse_tensor(parser)))
