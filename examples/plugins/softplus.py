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
    """Its numerics on arrays, and its machine code too: the generator runs it on a tile's vectors."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


register_function("softplus", 1, on_a_tile)


@register_onnx("example.Softplus")
def import_softplus(g, node):
    return g.apply(SoftplusOp, node[0])
