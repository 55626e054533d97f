"""A pointwise op. It needs no lowering of its own, and it fuses with its neighbours."""

import numpy as np

from ipu.plugin import graph, register_function, register_onnx, register_op


@register_op
class SoftplusOp(graph.PointwiseOp):
    """log(1 + exp(x))."""

    name = "example.softplus"

    def evaluate(self, x):
        return np.logaddexp(0, x)


def on_a_tile(x):
    """Written so that the exponential cannot overflow f16."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


# For 4 elements: 2 issues for the exponential, 6 for the logarithm, and one each for abs, max and two adds.
register_function("softplus", 1, on_a_tile, bundles=12)


@register_onnx("example.Softplus")
def import_softplus(g, node):
    return g.apply(SoftplusOp, node[0])
