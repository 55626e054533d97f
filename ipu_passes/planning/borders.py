"""For a pass or pattern that lowers one graph op to mid, and leaves its neighbours to the planner."""

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from ipu_dialects import mid
from ipu_dialects.layout import Layout
from ipu_passes.manager import converted


def distributed(rewriter: PatternRewriter, value: SSAValue, layout: Layout) -> SSAValue:
    """A graph value as a distributed tensor. It inserts a cast, which the planner turns into a move if need be."""
    return converted(rewriter, value, mid.TensorType(layout))
