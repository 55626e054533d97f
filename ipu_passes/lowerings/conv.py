"""Convolutions and pools: each tile gets a block of pixels with its halo, and slides the windows over it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ipu_dialects import graph
from ipu_dialects.layout import PARTIAL, REPLICA, Layout
from ipu_passes.cost.convolutions import Channels, row_depths, with_whole_rows
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.conv_grids import conv_plans, pool_plans
from ipu_passes.lowerings.elementwise import elementwise, function_applied
from ipu_passes.lowerings.halos import Blocks, panel_order, product_order, scattered_sum, shortest_run, weight_order
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, by, plan_counts, plan_word, register_lowering, rule
from ipu_passes.lowerings.values import Tensor, Value
from ipu_target.block import PANEL_COLUMNS, panel_depth
from ipu_target.view import View


def _block_diagonal(weights: Value, channels: Channels) -> Value:
    """The weights with each feature's channels among those of all the groups that are merged with its own."""
    (features, *kernel, inputs), merged, groups = weights.shape, channels.merged, channels.groups
    if merged == 1:
        return weights
    whole, zeros = groups * channels.outputs, [0] * (len(kernel) + 1)
    view = View(weights.shape).pad([0, *zeros], [whole - features, *zeros])
    rows = channels.outputs // merged * math.prod(kernel)
    view = view.reshape((groups, merged, rows, 1, inputs))
    # Lines of one element and `merged` zeros, read as lines of `merged`, have their elements on the diagonal.
    view = view.transpose([0, 2, 1, 3, 4]).pad([0] * 5, [0, 0, 0, merged, 0])
    view = view.reshape((groups, rows, merged + 1, merged, inputs)).narrow(2, 0, merged).transpose([0, 2, 1, 3, 4])
    return weights.viewed(view.reshape((whole, *kernel, channels.inputs)).narrow(0, 0, features))


def _filters(b: Builder, weights: Value, layout: Layout, storage: str) -> Tensor:
    """The AMP loads f16 faster from interleaved memory, which is too small to keep copies in."""
    if storage == "copied":
        return b.keep(weights, layout)
    layout = replace(layout, memory="interleaved" if layout.dtype == "f16" else "any")
    return b.move(weights, layout, "standard" if layout.parts(REPLICA) > 1 else None)


@register_lowering
class ConvLowering(Lowering):
    """`pixels` cuts the batch and the spatial axes, and `channels` the groups and each group's outputs and inputs."""

    op = graph.ConvOp
    keys = ("pixels", "channels", "depth", "neighbours", "filters")

    def candidates(self, op: graph.ConvOp, site: Site) -> Iterable[Plan]:
        return conv_plans(op, site)

    def emit(self, op: graph.ConvOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        rule(not op.transposed, "graph-expand-windows must first make plain convolutions of a transposed one")
        dtype, rank, channels = op.dtype, len(op.shape), Channels.of(op)
        depth = int(plan_word(plan, "depth", *map(str, row_depths(op))))
        blocks = Blocks.of(with_whole_rows(op, depth), plan_counts(plan, "pixels", rank - 1), shortest_run(dtype))
        groups, outputs, inputs = plan_counts(plan, "channels", 3)
        one_each = channels.can_cut_groups(groups)
        even = channels.outputs % (PANEL_COLUMNS * outputs) == 0 and channels.inputs % (depth * inputs) == 0
        cuts_well = outputs * inputs == 1 or (one_each and (even or groups == 1))
        rule(cuts_well and groups <= channels.groups, "a group can only be cut evenly, on tiles that hold no other")
        in_grain, grain = (depth, PANEL_COLUMNS) if one_each else (channels.inputs, channels.outputs)
        features_adjacent = plan_word(plan, "neighbours", "features", "pixels") == "features"

        def cuts(pixels: Sequence[tuple[int, int]], *roles: int) -> list[tuple[int, int]]:
            """Takes the roles that the parts of the groups, the inputs and the outputs have for one operand."""
            across = list(zip(roles, (groups, inputs, outputs), strict=True))
            return [*pixels, *across] if features_adjacent else [*across, *pixels]

        last, halo_last = rank - 1, 2 * rank - 3
        x = blocks.gather(b, operands[0], cuts(blocks.cuts, halo_last, halo_last, REPLICA), depth, in_grain)
        weights = _block_diagonal(operands[1], channels)
        weight_cuts = cuts([(REPLICA, math.prod(blocks.parts))], 0, last, 0)
        grains = grain, *[1] * (rank - 3), panel_depth(dtype) // depth, depth
        layout = Layout.of(dtype, weights.shape, weight_cuts, weight_order(rank, dtype, depth), grains)
        filters = _filters(b, weights, replace(layout, zeroed=True), plan_word(plan, "filters", "shared", "copied"))
        out = blocks.result(dtype, op.shape, cuts(blocks.cuts, last, PARTIAL, last), product_order(rank, dtype), grain)
        # Only the channels' padding comes out as zeros.
        out = replace(out, zeroed=max(out.grains[:-1]) == 1, memory="interleaved")
        params = {**blocks.params, "depth": depth, **({} if one_each else {"group": channels.outputs})}
        (partials,) = b.compute("conv", [x, filters], [out], params)
        total = scattered_sum(b, partials)
        if op.bias is not None:
            b.fusable = {total}
            total = elementwise(b, function_applied("add", dtype, 2), [total.value, operands[2]], total.layout)
        return [total.value]


@register_lowering
class PoolLowering(Lowering):
    """`pixels` cuts the batch and the spatial axes, and `channels` the channels."""

    op = graph.PoolOp
    keys = ("pixels", "channels")

    def candidates(self, op: graph.PoolOp, site: Site) -> Iterable[Plan]:
        return pool_plans(op, site)

    def emit(self, op: graph.PoolOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        rank, depth, (parts,) = len(op.shape), panel_depth(op.dtype), plan_counts(plan, "channels", 1)
        blocks = Blocks.of(op.axes, plan_counts(plan, "pixels", rank - 1))
        x = blocks.gather(b, operands[0], [*blocks.cuts, (2 * rank - 3, parts)], depth, depth)
        # Zeros serve as well for what cannot be negative, if every window has some of it.
        zeros_serve = isinstance(op.input.owner, graph.ReluOp) and all(axis.elements(False).all() for axis in op.axes)
        if op.kind == "max" and any(axis.low or axis.overhang for axis in op.axes) and not zeros_serve:
            x = blocks.lowest_beyond_border(b, x)
        out = blocks.result(op.dtype, op.shape, [*blocks.cuts, (rank - 1, parts)], panel_order(rank, depth), depth)
        params = {**blocks.params, "sizes": by(*op.sizes), "function": "max" if op.kind == "max" else "sum"}
        if op.kind == "mean":
            params["factor"] = 1 / math.prod(op.sizes)
        return [b.compute("pool", [x], [out], params)[0].value]
