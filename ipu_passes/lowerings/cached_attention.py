"""Attention over a cache that is split over tiles. Each part attends alone, and a tree merges them by their maxima."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ipu_device.kernels.decoding import RECORD, UNIT
from ipu_dialects import graph
from ipu_dialects.layout import REPLICA, Layout
from ipu_passes.cost.decoding import attention_cycles
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.hubs import fan_ins, hub_count
from ipu_passes.lowerings.lowering import Lowering, Plan, Site, by, plan_counts, register_lowering
from ipu_passes.lowerings.spreading import useful_parts
from ipu_passes.lowerings.values import Value, concatenate

FAN_INS = (8, 16, 32)


def _merged(b: Builder, records: Value, widest: int, free: int) -> Value:
    """The last level is on the hubs. The others take the tiles from `free` on, if they fit there."""
    for groups in fan_ins(records.shape[0], widest):
        parts, tokens, units, _ = records.shape
        room = hub_count(b.tiles) if groups == 1 else max(b.tiles - free, b.tiles // 2) // groups
        cuts = [(0, groups), (2, useful_parts(units, room))]
        gathered = Layout.of("f32", (parts, tokens, units, RECORD), cuts)
        base = 0 if groups == 1 else min(free, b.tiles - gathered.tile_count)
        dtype, width = ("f16", UNIT) if groups == 1 else ("f32", RECORD)
        result = replace(Layout.of(dtype, (groups, tokens, units, width), cuts), base=base)
        records = b.compute("merge_parts", [b.move(records, replace(gathered, base=base))], [result])[0].value
    return records


@register_lowering
class CachedAttentionLowering(Lowering):
    """`grid` cuts the key heads and the cache's length. `merge` is the most parts that one tile merges."""

    op = graph.CachedAttentionOp
    keys = ("grid", "merge")

    def candidates(self, op: graph.CachedAttentionOp, site: Site) -> Iterable[Plan]:
        _, all_groups, context, _ = graph.shape_of(op.cache)
        room = max(1, site.tiles - hub_count(site.tiles))
        groups = useful_parts(all_groups, room)
        splits = {useful_parts(context, most) for most in range(1, room // groups + 1)}
        ways = ((attention_cycles(op, groups, [n, *fan_ins(n, wide)]), n, wide) for n in splits for wide in FAN_INS)
        _, best, widest = min(ways)
        return [{"grid": by(groups, best), "merge": str(widest)}]

    def emit(self, op: graph.CachedAttentionOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        (groups, splits), (widest,) = plan_counts(plan, "grid", 2), plan_counts(plan, "merge", 1)
        (q, k, v, cache, position, *rotation), (tokens, heads, size) = operands, op.shape
        _, all_groups, context, _ = cache.shape
        queries, base = heads // all_groups, max(0, min(hub_count(b.tiles), b.tiles - groups * splits))
        units = queries * size // UNIT

        def spread(dtype: str, shape: Sequence[int], group: int = REPLICA, split: int = REPLICA) -> Layout:
            return replace(Layout.of(dtype, shape, [(group, groups), (split, splits)]), base=base)

        new = concatenate([x.reshape(tokens, all_groups, x.shape[1] // all_groups, size) for x in (q, k, v)], 2)
        kept, place = spread("f16", cache.shape, 1, 2), b.move(position, spread("i32", (1,)))
        inputs = [b.move(cache, kept), b.move(new, spread("f16", new.shape, 1)), place]
        inputs += [b.move(value, spread("f16", value.shape)) for value in rotation]
        results = [kept, spread("f16", (all_groups, tokens, queries, size), 0)]
        written, turned = b.compute("cache_write", inputs, results, {"size": context})
        shape = (all_groups, tokens, queries, context)
        (scores,) = b.compute("scores", [turned, written], [spread("f32", shape, 0, 3)])
        records = replace(spread("f32", (splits, tokens, all_groups * units, RECORD), 2, 0), grains=(1, 1, units, 1))
        results = [records, spread("f16", (*shape, 2), 0, 3)]
        partial, _ = b.compute("attend", [scores, written, place], results, {"scale": op.scale})
        return [_merged(b, partial.value, max(widest, 2), kept.end).reshape(*op.shape), written.value]
