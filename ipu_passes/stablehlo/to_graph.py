"""The pass that converts StableHLO, and `scf.for`, to graph ops."""

from dataclasses import dataclass

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.base import error_at
from ipu_dialects.graph import GraphOp
from ipu_dialects.graph.builder import Tensor
from ipu_passes.functions import inline_calls
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.stablehlo import control, indexing, pointwise, products, reductions, views
from ipu_passes.stablehlo.converter import Converter, graph_type, is_foreign
from ipu_target.errors import IpuError

PATTERN_MODULES = (pointwise, views, products, reductions, indexing, control)
"""Importing each registers its patterns."""


def _converted(function: FuncOp) -> Block:
    try:
        block = Block(arg_types=map(graph_type, function.function_type.inputs))
        for type in function.function_type.outputs:
            graph_type(type)
    except (IpuError, VerifyException) as error:
        raise error_at(function, f"an argument or result of @{function.sym_name.data} is refused: {error}") from None
    for new, old in zip(block.args, function.body.block.args, strict=True):
        new.name_hint = old.name_hint
    g = Converter(block)
    results = g.convert(function.body, [Tensor(g, argument) for argument in block.args])
    if error := g.error():
        raise error
    block.add_op(end := ReturnOp(*(result.value for result in results)))
    end.location = function.location
    for op in reversed(list(block.walk())):
        if isinstance(op, GraphOp) and not op.is_root and not any(result.first_use for result in op.results):
            Rewriter.erase_op(op)
    return block


@dataclass(frozen=True)
class StablehloToGraphPass(Pass):
    """Converts StableHLO, and scf.for with its index arithmetic, to graph ops. One error lists all that it cannot."""

    name = "stablehlo-to-graph"
    stage = "graph"
    contract = linear(1, workspace=1 << 16, retained=1 << 14, copies=8)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if not any(map(is_foreign, context.walk(module))):
            return
        inline_calls(module)
        functions = [op for op in module.ops if isinstance(op, FuncOp) and any(map(is_foreign, op.walk()))]
        for function, block in [(function, _converted(function)) for function in functions]:
            assert block.last_op is not None
            function.body.erase_block(0, safe_erase=False)
            function.body.add_block(block)
            function.function_type = FunctionType.from_lists(block.arg_types, block.last_op.operand_types)
        for op in [op for op in module.ops if op.name == "sdy.mesh"]:
            Rewriter.erase_op(op)
