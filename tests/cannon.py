"""Cannon's algorithm as a plug-in: a square grid that multiplies, and shifts both operands by a tile, in turn."""

import dataclasses

from ipu import plugin
from ipu.plugin import Layout, concatenate, graph, left_order, right_order


def rolled(value, axis, amount):
    size = value.shape[axis]
    if amount % size == 0:
        return value
    return concatenate([value.narrow(axis, amount, size - amount), value.narrow(axis, 0, amount)], axis)


def in_blocks(value, side):
    """[side, side, rows, columns]. Each tile's product is then one of a batch, so its shards correspond."""
    rows, columns = (size // side for size in value.shape)
    return value.reshape(side, rows, side, columns).transpose(0, 2, 1, 3)


def skewed(value, across, side):
    """Band i of blocks along `across` is rolled by i blocks along the other axis."""
    return concatenate([rolled(value.narrow(across, i, 1), 1 - across, i) for i in range(side)], across)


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

        left, right = (skewed(in_blocks(value, side), axis, side) for axis, value in enumerate(operands))
        layouts = blocks(left.shape, left_order(4, 16)), blocks(right.shape, right_order(4, 16))
        out, total = blocks((*left.shape[:3], right.shape[3]), left_order(4, 16), memory="interleaved"), None
        for _ in range(side):
            held = [b.move(left, layouts[0]), b.move(right, layouts[1])]
            (term,) = b.compute("gemm", held, [out])
            total = (
                b.compute("pointwise", [total, term], [out], {"expression": "add.f16($0, $1)"})[0] if total else term
            )
            left, right = (rolled(t.value, axis, 1) for t, axis in zip(held, (1, 0), strict=True))
        return [total.value.transpose(0, 2, 1, 3).reshape(*op.shape)]
