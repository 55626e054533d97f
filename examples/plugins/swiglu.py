"""SwiGLU with a kernel and a lowering of its own."""

import numpy as np

from ipu import plugin
from ipu.plugin import graph


@plugin.register_op
class SwigluOp(graph.GraphOp):
    """gate * sigmoid(gate) * up."""

    name = "example.swiglu"

    def shape_rule(self):
        gate, up = map(graph.shape_of, self.operands)
        graph.require(gate == up, f"expected operands of one shape, got {list(gate)} and {list(up)}")
        return gate, graph.common_dtype(self.operands, graph.FLOATS)

    def evaluate(self, gate, up):
        return gate / (1 + np.exp(-gate)) * up


@plugin.register_kernel
class SwigluKernel(plugin.Kernel):
    """One loop over both operands, in any element order that they share."""

    name = "swiglu"
    kind = "elementwise"
    law = "counted from its generated loop"

    def outline(self, k):
        # `k.elementwise` would widen to f32. In f16 a tile takes twice the lanes, and has a fast tanh.
        for at in k.elements(8):
            half = at.load(1) * 0.5
            at.store(0, (half * np.tanh(half) + half) * at.load(2))

    def rules(self, spec):
        return plugin.Rules(super().rules(spec).operands, in_place=plugin.same_storage(spec))

    def compute(self, call):
        gate, up = call.inputs
        return [gate * (0.5 + 0.5 * np.tanh(gate / 2)) * up]


@plugin.register_lowering
class SwigluLowering(plugin.Lowering):
    """Runs where one operand already is, or on a fresh spread of both."""

    op = SwigluOp
    keys = ("layout",)
    contract = plugin.linear(visits=0, rows=1, row_bytes=4096, name="price-swiglu")

    def candidates(self, op, site):
        return plugin.layout_candidates(op, site)

    def emit(self, op, plan, b, operands):
        layout, values, back = plugin.align(b, plan, operands, op.shape)
        inputs = [b.move(value, layout.like(op.dtype)) for value in values]
        (result,) = b.compute("swiglu", inputs, [layout.like(op.dtype)])
        return [result.value.viewed(back)]
