"""The two things the chip does: compute on shards where they are, and move them."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from xdsl.dialects.builtin import I64, ArrayAttr, DictionaryAttr, IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from ipu_dialects.base import CostlyToKeep
from ipu_dialects.graph.types import require
from ipu_dialects.layout import SHARE, Layout
from ipu_dialects.mid.attributes import TensorType, ViewAttr, layout_of, parse_integers
from ipu_dialects.mid.op import MidOp, parse_layouts, parse_tensor, parse_viewed, print_viewed, verifying
from ipu_dialects.moves import Move, Take
from ipu_target.view import View


@irdl_op_definition
class ComputeOp(MidOp):
    """Runs a kernel on every tile of its results, on the shards that are there.

    `absorbs` lists the operands whose producers the plan fuses into this kernel.

    %y = mid.compute "act" "pointwise"(%x) {expression = "gelu_tanh.f16($0)"} absorbs [0] : !mid.tensor<64xf16>
    """

    name = "mid.compute"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    kernel = prop_def(StringAttr)
    params = prop_def(DictionaryAttr)
    absorbs = prop_def(ArrayAttr[IntegerAttr[I64]])
    traits = traits_def(Pure(), CostlyToKeep())

    def __init__(
        self,
        label: str | None,
        kernel: str,
        inputs: Sequence[SSAValue],
        results: Sequence[Layout],
        params: Mapping[str, object] | None = None,
        absorbs: Sequence[int] = (),
    ):
        properties = {
            "label": StringAttr(label or kernel),
            "kernel": StringAttr(kernel),
            "params": DictionaryAttr({key: StringAttr(str(value)) for key, value in sorted((params or {}).items())}),
            "absorbs": ArrayAttr([IntegerAttr(index, i64) for index in absorbs]),
        }
        super().__init__(operands=[inputs], result_types=[list(map(TensorType, results))], properties=properties)

    @property
    def param_values(self) -> tuple[tuple[str, str], ...]:
        return tuple(
            sorted((key, value.data) for key, value in self.params.data.items() if isinstance(value, StringAttr))
        )

    @property
    def absorbed(self) -> list[int]:
        return [index.value.data for index in self.absorbs]

    def verify_(self) -> None:
        require(self.results, "expected at least one result")
        require(len(self.param_values) == len(self.params.data), "expected every param to be a string")
        require(set(self.absorbed) <= set(range(len(self.operands))), "absorbs an operand that it does not have")
        layouts = [layout_of(value) for value in (*self.results, *self.operands)]
        for index, layout in enumerate(layouts):
            what = f"result {index}" if index < len(self.results) else f"operand {index - len(self.results)}"
            together = np.isin(self.layout.tiles, layout.tiles).all()
            together &= index >= len(self.results) or layout.tile_count == self.layout.tile_count
            require(together, f"{what} is not on the tiles of the first result")
            require(layout.parts(SHARE) == 1, f"{what} is cut into shares, which a move must gather first")

    def print(self, printer: Printer) -> None:
        self.print_label(printer)
        printer.print_attribute(self.kernel)
        printer.print_operands(self.operands)
        printer.print_op_attributes(self.params.data)
        if self.absorbed:
            printer.print_string(f" absorbs {self.absorbed}")
        self.print_types(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label, kernel = parser.parse_str_literal(), parser.parse_str_literal()
        inputs = parser.parse_comma_separated_list(Parser.Delimiter.PAREN, lambda: parse_tensor(parser))
        params = parser.parse_optional_attr_dict()
        absorbs = parse_integers(parser) if parser.parse_optional_keyword("absorbs") else ()
        op = cls(label, kernel, inputs, parse_layouts(parser), {}, absorbs)
        op.params = DictionaryAttr(params)
        return op


@irdl_op_definition
class MoveOp(MidOp):
    """Gives views of its operands a new layout. Where one view has holes another fills them, or they are zero.

    From a tensor of partial sums, `partials N` takes each tile's Nth on: its own is 0, and the others follow in
    ascending or `rotated` order. A result that is a stack takes as many as it has entries.

    %t = mid.move "turn" %x<transpose [1, 0]> : !mid.tensor<8x4xf16, grid [d0 2]>
    """

    name = "mid.move"
    inputs = var_operand_def(TensorType)
    result = result_def(TensorType)
    views = prop_def(ArrayAttr[ViewAttr])
    partials = opt_prop_def(IntegerAttr[I64])
    rotated = opt_prop_def(UnitAttr)
    traits = traits_def(Pure(), CostlyToKeep())

    def __init__(
        self,
        label: str | None,
        sources: SSAValue | Sequence[tuple[SSAValue, View]],
        layout: Layout,
        take: Take | None = None,
    ):
        """`sources` is one tensor, or several with a view of each."""
        if isinstance(sources, SSAValue):
            sources = [(sources, View(layout_of(sources).logical_shape))]
        properties = {
            "label": StringAttr(label or "move"),
            "views": ArrayAttr([ViewAttr(view) for _, view in sources]),
            "partials": IntegerAttr(take.first, i64) if take else None,
            "rotated": UnitAttr() if take and take.rotated else None,
        }
        operands = [value for value, _ in sources]
        super().__init__(operands=[operands], result_types=[TensorType(layout)], properties=properties)

    @property
    def sources(self) -> list[tuple[SSAValue, View]]:
        return [(value, view.data) for value, view in zip(self.operands, self.views, strict=True)]

    @property
    def take(self) -> Take | None:
        return None if self.partials is None else Take(self.partials.value.data, self.rotated is not None)

    @property
    def move(self) -> Move:
        return Move(tuple((layout_of(value), view) for value, view in self.sources), self.layout, self.take)

    def verify_(self) -> None:
        require(len(self.views) == len(self.operands) > 0, "expected at least one operand, and a view for each")
        with verifying():
            self.move.check()

    def print(self, printer: Printer) -> None:
        self.print_label(printer)
        printer.print_list(self.sources, lambda source: print_viewed(printer, *source))
        if take := self.take:
            printer.print_string(f" partials {take.first}{' rotated' * take.rotated}")
        self.print_types(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label = parser.parse_str_literal()
        sources = parser.parse_comma_separated_list(Parser.Delimiter.NONE, lambda: parse_viewed(parser))
        take = None
        if parser.parse_optional_keyword("partials"):
            take = Take(parser.parse_integer(), parser.parse_optional_keyword("rotated") is not None)
        return cls(label, sources, parse_layouts(parser)[0], take)
