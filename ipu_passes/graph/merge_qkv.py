"""Merges the projections that make queries, keys and values from one input, so that it is distributed once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import GemmOp, shape_of
from ipu_passes.cost.prices import prices_of
from ipu_passes.cost.products import Limits, product_cycles
from ipu_passes.graph.cleanup import erase_dead
from ipu_passes.graph.rules import Emitter, Statics, only_user
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.options import pinned_labels

MAX_STEPS = 8
PRICING = linear(0, name="price-merged-gemm", tile_bytes=768, keeps=0.02)


def _projections(attention: graph.AttentionOp) -> list[GemmOp]:
    """The nearest GEMMs behind q, k and v. Rotary embeddings and norms may lie between."""
    found: list[GemmOp] = []
    level: Sequence[object] = [value.owner for value in attention.operands[:3]]
    for _ in range(MAX_STEPS):
        found += [op for op in level if isinstance(op, GemmOp)]
        between = [
            op for op in level if isinstance(op, graph.ViewOp | graph.PointwiseOp | graph.ConcatOp | graph.NormOp)
        ]
        level = list(dict.fromkeys(value.owner for op in between for value in op.operands))
    return list(dict.fromkeys(found))


@dataclass
class _Merger:
    order: dict[Operation, int]
    statics: Statics
    pinned: set[str]

    def is_free(self, op: graph.GraphOp) -> bool:
        return not op.plan and op.label not in self.pinned

    def can_merge(self, op: GemmOp) -> bool:
        plain = not op.transpose_lhs and op.lhs_scale is None and len(shape_of(op.rhs)) == 2
        return plain and op in self.order and op.rhs in self.statics and self.is_free(op)

    def bias_add(self, gemm: GemmOp) -> tuple[graph.AddOp, SSAValue] | None:
        if isinstance(add := only_user(gemm.result), graph.AddOp) and self.is_free(add):
            bias = add.operands[add.operands[0] is gemm.result]
            if bias in self.statics and shape_of(bias) == gemm.shape[-1:]:
                return add, bias
        return None

    def hoisted(self, value: SSAValue, anchor: Operation) -> SSAValue:
        """The static `value`, moved above `anchor` if it came later."""
        if isinstance(op := value.owner, Operation) and self.order.get(op, -1) > self.order[anchor]:
            for source in op.operands:
                self.hoisted(source, anchor)
            op.detach()
            assert anchor.parent is not None
            anchor.parent.insert_op_before(op, anchor)
            self.order[op] = self.order[anchor]
        return value

    def merge(self, gemms: list[GemmOp]) -> None:
        first = gemms[0]
        emit = Emitter(first)
        weights = [self.hoisted(gemm.rhs, first) for gemm in gemms]
        weights = [emit.swap_last_axes(w) if gemm.transpose_rhs else w for gemm, w in zip(gemms, weights, strict=True)]
        merged = GemmOp(first.lhs, emit(graph.ConcatOp(*weights, axis=1)), label=_joined(gemms))
        if any(gemm.model_flops for gemm in gemms):
            merged.model_flops = sum(gemm.flops for gemm in gemms)
        result, ends = emit(merged), list[graph.GraphOp](gemms)
        if len(adds := [found for gemm in gemms if (found := self.bias_add(gemm))]) == len(gemms):
            ends = [add for add, _ in adds]
            biases = emit(graph.ConcatOp(*(self.hoisted(bias, first) for _, bias in adds), axis=0))
            result = emit(graph.AddOp(result, biases, label=_joined(ends)))
        start = [0] * len(first.shape)
        for end in ends:
            end.result.replace_all_uses_with(emit(graph.SliceOp(result, start, end.shape)))
            start[-1] += end.shape[-1]


def _pays(gemms: Sequence[GemmOp], context: PassContext) -> bool:
    """By the planner's formulas. A merged GEMM can lose where its larger result no longer fits in one turn."""
    if (settings := context.settings).target.backend == "none":
        return True
    context.admit(PRICING, ops=len(gemms) + 1)
    rows, widths = math.prod(gemms[0].shape[:-1]), [gemm.shape[-1] for gemm in gemms]
    limits = Limits(settings.tiles, (settings.memory_budget or settings.target.tile_bytes) // 2, prices_of(context))
    merged, *apart = (product_cycles(rows, gemms[0].inner, n, limits) for n in (sum(widths), *widths))
    return merged <= sum(apart)


def _joined(ops: Sequence[graph.GraphOp]) -> str | None:
    return "+".join(op.label for op in ops if op.label) or None


@dataclass(frozen=True)
class MergeQkvPass(Pass):
    """Makes one GEMM of an attention's projections that share an input, if that is native and cheaper."""

    name = "graph-merge-qkv"
    stage = "graph"
    contract = linear(3, workspace=2560, retained=1536)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        settings = context.settings
        if not (settings.fuse and settings.target.support("merged_qkv").native):
            return
        ops = context.walk(module)
        merger = _Merger({op: index for index, op in enumerate(ops)}, Statics(), pinned_labels(settings))
        for attention in (op for op in ops if isinstance(op, graph.AttentionOp)):
            groups: dict[SSAValue, list[GemmOp]] = {}
            for gemm in sorted(filter(merger.can_merge, _projections(attention)), key=merger.order.__getitem__):
                groups.setdefault(gemm.lhs, []).append(gemm)
            for gemms in groups.values():
                if len(gemms) > 1 and _pays(gemms, context):
                    merger.merge(gemms)
        erase_dead(module, context)
