"""A direct call of a declared kernel."""

import pkgutil
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from ipu_dialects.graph.op import GraphOp, defined_value, graph_op
from ipu_dialects.graph.params import ints_param, string_param, strings_param
from ipu_dialects.graph.types import Array, describe, require

NUMERICS = "ipu_device.kernels.whole:evaluate_whole"
"""Only a kernel's declaration says what it computes. It is found by name, so the dialect loads without the kernels."""


@graph_op
class KernelCallOp(GraphOp):
    """Calls a kernel by name on whole tensors. It reads its operands and writes its results.

    `aliases` gives, for each result, the operand whose memory it overwrites, or -1. `params` specialise the kernel.

    %y = graph.kernel_call "axpy", reads(%x, %z), aliases = [1], params = {a = "2"} : tensor<64xf16>
    """

    name = "graph.kernel_call"
    kernel = string_param(leading=True)
    aliases = ints_param(())
    params = strings_param()

    def __init__(self, kernel: str, reads: Sequence[SSAValue], writes: Sequence[Attribute], **parameters: Any):
        super().__init__(*reads, types=writes, kernel=kernel, **parameters)

    def infer_types(self) -> Sequence[Attribute]:
        require(self.results, "expected at least one result")
        count = len(self.results)
        require(len(self.aliases) in (0, count), f"expected {count} aliases, one a result, got {len(self.aliases)}")
        for result, index in zip(self.results, self.aliases, strict=False):
            require(-1 <= index < len(self.operands), f"alias {index} is not an operand")
            if index >= 0:
                require(self.aliases.count(index) == 1, f"two results overwrite operand {index}")
                require(self.operands[index].type == result.type, f"operand {index} and its alias differ in type")
        return self.result_types

    def evaluate(self, *arrays: Array) -> tuple[Array, ...]:
        results, inputs = ([describe(type) for type in side] for side in (self.result_types, self.operand_types))
        return pkgutil.resolve_name(NUMERICS)(self.kernel, self.params or {}, results, inputs, arrays)

    def print_operands(self, printer: Printer) -> None:
        printer.print_string("reads")
        printer.print_operands(self.operands)

    @classmethod
    def parse_operands(cls, parser: Parser) -> list[SSAValue]:
        if not parser.parse_optional_keyword("reads"):
            return []
        return [defined_value(parser, name) for name in parser.parse_op_args_list()]
