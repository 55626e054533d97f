"""Cannon's algorithm as a plug-in: a square grid that multiplies, and shifts both operands by a tile, in turn."""

import dataclasses

from ipu import plugin
from ipu.plugin import Layout, concatenate, graph, left_order, right_order


def rolled(value, axis, amount):
    size = value.shape[axis]
    if amount % size == 0:
        return value
    return concatenate([value.narrow(axis, amount, size - amount), value.narrow(axis, 0, amount)], axis)


def skewed(value, across, side):
    """Band i of blocks along `across` is rolled by i blocks along the other axis."""
    band, block = value.shape[across] // side, value.shape[1 - across] // side
    return concatenate(
        [rolled(value.narrow(across, i * band, band), 1 - across, i * block) for i in range(side)], across
    )


@plugin.register_lowering
class Cannon(plugin.Lowering):
    op = graph.GemmOp
    name = "cannon"
    keys = ("side",)

    def candidates(self, op, site):
        return [{"side": str(int(site.tiles**0.5))}]

    def emit(self, op, plan, b, operands):
        (side,) = plugin.plan_counts(plan, "side", 1)
        plugin.rule(all(n % (16 * side) == 0 for n in (*op.shape, op.inner)), "the blocks must be whole panels")

        def blocks(shape, order, **fields):
            return dataclasses.replace(Layout.of("f16", shape, [(0, side), (1, side)], order), **fields)

        layouts = blocks(operands[0].shape, left_order(2, 16)), blocks(operands[1].shape, right_order(2, 16))
        out, total = blocks(op.shape, left_order(2, 16), memory="interleaved"), None
        left, right = skewed(operands[0], 0, side), skewed(operands[1], 1, side)
        for _ in range(side):
            held = [b.move(left, layouts[0]), b.move(right, layouts[1])]
            (term,) = b.compute("gemm", held, [out])
            total = (
                b.compute("pointwise", [total, term], [out], {"expression": "add.f16($0, $1)"})[0] if total else term
            )
            left, right = (rolled(t.value, axis, op.inner // side) for t, axis in zip(held, (1, 0), strict=True))
        return [total.value]
