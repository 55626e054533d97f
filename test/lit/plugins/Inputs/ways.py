"""Three ops: one with a decomposition, one with a pattern, and one with no way to be lowered."""

from xdsl.pattern_rewriter import RewritePattern

from ipu import plugin
from ipu.plugin import graph, mid


class Doubling(graph.GraphOp):
    def shape_rule(self):
        return graph.shape_of(self.operands[0]), graph.dtype_of(self.operands[0])

    def evaluate(self, x):
        return 2 * x


Decomposed, Matched, Lost = (
    plugin.register_op(type(name, (Doubling,), {"name": f"ways.{name}"})) for name in ("decomposed", "matched", "lost")
)
plugin.register_decomposition(Decomposed)(lambda g, op, x: x + x)


@plugin.register_pattern("graph-lower")
class MatchedToMid(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, Matched):
            layout = plugin.Layout.of(op.dtype, op.shape)
            x = plugin.distributed(rewriter, op.operands[0], layout)
            step = mid.ComputeOp(op.label, "pointwise", [x], [layout], {"expression": f"mul.{op.dtype}($0, 2.0)"})
            plugin.replace_converted(rewriter, op, rewriter.insert(step).results)
