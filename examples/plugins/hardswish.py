"""An operator that a pass lowers straight to mid. The planner takes those ops as given, and plans the rest."""

from dataclasses import dataclass

import numpy as np
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ipu import plugin
from ipu.plugin import graph, mid


@plugin.register_op
class HardSwishOp(graph.GraphOp):
    """x * clip(x / 6 + 0.5, 0, 1)."""

    name = "example.hardswish"

    def shape_rule(self):
        return graph.shape_of(self.operands[0]), graph.common_dtype(self.operands, graph.FLOATS)

    def evaluate(self, x):
        return x * np.clip(x / 6 + 0.5, 0, 1)


@dataclass
class HardSwishToMid(RewritePattern):
    tiles: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: HardSwishOp, rewriter: PatternRewriter):
        layout, t = plugin.in_rows(op.dtype, op.shape, self.tiles), op.dtype
        x = plugin.distributed(rewriter, op.operands[0], layout)
        expression = f"mul.{t}($0, min.{t}(max.{t}(add.{t}(mul.{t}($0, {1 / 6}), 0.5), 0.0), 1.0))"
        step = mid.ComputeOp(op.label or op.name, "pointwise", [x], [layout], {"expression": expression})
        plugin.replace_converted(rewriter, op, rewriter.insert(step).results)


@plugin.register_pass(before="graph-plan")
@dataclass(frozen=True)
class LowerHardSwishPass(plugin.Pass):
    """Lowers example.hardswish to one pointwise kernel, with its rows spread over the tiles."""

    name = "lower-hardswish"
    stage = "graph"
    contract = plugin.linear()

    def run(self, module, context):
        context.rewrite(module, [HardSwishToMid(context.settings.tiles)])
