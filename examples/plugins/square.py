"""A rewrite pass: pow(x, 2) becomes x * x, which is eight times cheaper on a tile."""

from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ipu import plugin
from ipu.plugin import graph


class SquareByProduct(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.PowOp, rewriter: PatternRewriter):
        base, exponent = op.operands
        is_square = isinstance(exponent.owner, graph.ConstantOp) and exponent.owner.splat == 2
        if is_square and base.type == op.result.type:
            rewriter.replace(op, graph.MulOp(base, base, label=op.label))


@plugin.register_pass
@dataclass(frozen=True)
class SquareByProductPass(plugin.Pass):
    """Turns squares into products."""

    name = "square-by-product"
    stage = "graph"
    contract = plugin.linear()

    def run(self, module, context):
        context.rewrite(module, [SquareByProduct()])
