"""The pass that converts StableHLO, and `scf.for`, to graph ops."""

from dataclasses import dataclass

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.base import error_at
from ipu_dialects.graph import GraphOp
from ipu_dialects.graph.builder import Tensor
from ipu_passes.functions import inline_calls
from ipu_passes.manager import Conversion, PassContext, linear
from ipu_passes.manager.snapshot import take_census
from ipu_passes.stablehlo import control, indexing, pointwise, products, reductions, views
from ipu_passes.stablehlo.converter import PATTERNS, Converter, graph_type, is_foreign
from ipu_target.errors import IpuError

PATTERN_MODULES = (pointwise, views, products, reductions, indexing, control)
"""Importing each registers its patterns."""
CONSTANTS = linear(0, copies=8, name="converted-constants")


def _converted(function: FuncOp, context: PassContext) -> Block:
    try:
        block = Block(arg_types=map(graph_type, function.function_type.inputs))
        for type in function.function_type.outputs:
            graph_type(type)
    except (IpuError, VerifyException) as error:
        raise error_at(function, f"an argument or result of @{function.sym_name.data} is refused: {error}") from None
    for new, old in zip(block.args, function.body.block.args, strict=True):
        new.name_hint = old.name_hint
    g = Converter(block, context)
    results = g.convert(function.body, [Tensor(g, argument) for argument in block.args])
    if error := g.error():
        raise error
    block.add_op(end := ReturnOp(*(result.value for result in results)))
    end.location = function.location
    for op in reversed(list(block.walk())):
        if isinstance(op, GraphOp) and not op.is_root and not any(result.first_use for result in op.results):
            Rewriter.erase_op(op)
    return block


@dataclass
class ConvertFunction(RewritePattern):
    """Converts a function whole, so that a loop's body can be converted many times, or ahead of the loop."""

    context: PassContext

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: FuncOp, rewriter: PatternRewriter) -> None:
        block = _converted(op, self.context)
        assert block.last_op is not None
        function = op.clone_without_regions()
        function.body.add_block(block)
        function.function_type = FunctionType.from_lists(block.arg_types, block.last_op.operand_types)
        rewriter.replace(op, function)


class DropMesh(RewritePattern):
    """JAX declares a mesh of devices even when there is only one."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.name == "sdy.mesh":
            rewriter.erase(op)


@dataclass(frozen=True)
class StablehloToGraphPass(Conversion):
    """Converts StableHLO, and scf.for with its index arithmetic, to graph ops. One error lists all that it cannot."""

    name = "stablehlo-to-graph"
    stage = "graph"
    contract = linear(2, workspace=256, retained=0)

    def is_illegal(self, op: Operation) -> bool:
        return any(map(is_foreign, op.walk())) if isinstance(op, FuncOp) else is_foreign(op)

    def has_pattern(self, op: Operation) -> bool:
        return op.name in PATTERNS

    def patterns(self, module: ModuleOp, context: PassContext) -> list[RewritePattern]:
        inline_calls(module, context)
        context.admit(CONSTANTS, bytes=take_census(module, context.settings.tiles).bytes)
        return [ConvertFunction(context), DropMesh()]
