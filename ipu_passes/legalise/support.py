"""The two questions for a target: does it run this class of fused op, and does this one op fit?"""

from collections.abc import Sequence

from xdsl.ir import Operation

from ipu_dialects import graph
from ipu_target.description import Target

OP_CLASSES: dict[type[graph.GraphOp], str] = {
    graph.GeluOp: "gelu",
    graph.LayerNormOp: "norm",
    graph.RmsNormOp: "norm",
    graph.SoftmaxOp: "softmax",
    graph.AttentionOp: "flash_attention",
    graph.ProjectOp: "norm_projection",
    graph.CachedAttentionOp: "decode_attention",
}
"""The fused ops of the graph dialect. The other classes are groups of ops that run as one kernel."""

_ACTIVATIONS = (graph.GeluOp, graph.SigmoidOp, graph.ReluOp)
_SCALINGS = (graph.MulOp, graph.DivOp)


def classes_of(op: graph.GraphOp) -> list[str]:
    """The classes that a target must all have in order to run `op` whole."""
    classes = [OP_CLASSES[type(op)]] if type(op) in OP_CLASSES else []
    if isinstance(op, graph.ProjectOp) and op.gated:
        classes.append("gated_activation")
    if isinstance(op, graph.CachedAttentionOp) and op.rotation is not None:
        classes.append("rope_cache_write")
    return classes


def matrix_format(op: graph.ProductOp, target: Target) -> str | None:
    """The format in which the target would multiply for `op`, if it has one."""
    if isinstance(op, graph.GemmOp) and op.lhs_scale is not None:
        wanted = ["f8"]
    else:
        wanted = ["f32", "tf32"] if op.dtype == "f32" else [target.activation]
    return next((format for format in wanted if format in target.formats), None)


def sum_length(op: graph.ProductOp) -> int:
    if isinstance(op, graph.AttentionOp):
        return max(graph.shape_of(op.key)[2:])
    return op.inner if isinstance(op, graph.GemmOp | graph.ConvOp) else 1


def _view_misfit(ops: Sequence[Operation], target: Target) -> str | None:
    owners = [value.owner for op in ops for value in op.operands]
    views = [owner for owner in owners if isinstance(owner, graph.ViewOp) and not isinstance(owner, graph.ReshapeOp)]
    return f"a fused op cannot read through '{views[0].name}'" if views and not target.reads_views else None


def _product_misfit(op: graph.ProductOp, target: Target) -> str | None:
    format = matrix_format(op, target)
    scaled = any(getattr(op, name, None) is not None for name in ("lhs_scale", "value_scale"))
    if scaled and "f8" not in target.formats:
        return "its matrix unit cannot read f8 operands"
    if format is None:
        return f"its matrix unit has no format for {op.dtype}"
    if (length := sum_length(op)) > (longest := target.longest_sum(format)):
        return f"its {target.accumulator(format)} accumulator holds a sum of {longest:,} products, not {length:,}"
    return None


def misfit(op: Operation, target: Target) -> str | None:
    """Why `op` does not fit the target as it stands, or None if it does. A plain op may have a view copied first."""
    reason = _product_misfit(op, target) if isinstance(op, graph.ProductOp) else None
    return reason or (_view_misfit([op], target) if type(op) in OP_CLASSES else None)


def group_classes(ops: Sequence[Operation]) -> set[str]:
    """The classes of fused op that running `ops` as one kernel would amount to."""

    members = set(ops)

    def feeds(first: type | tuple[type, ...], second: type | tuple[type, ...]) -> list[Operation]:
        pairs = ((value.owner, op) for op in ops if isinstance(op, second) for value in op.operands)
        return [
            owner
            for owner, _ in pairs
            if isinstance(owner, Operation) and isinstance(owner, first) and owner in members
        ]

    found = {
        "pointwise_region": sum(isinstance(op, graph.PointwiseOp) for op in ops) > 1,
        "add_norm": feeds(graph.AddOp, graph.NormOp),
        "bias_gelu": feeds(graph.AddOp, graph.GeluOp),
        "merged_qkv": sum(isinstance(op, graph.GemmOp) for op in ops) > 1,
        "gated_activation": feeds(_ACTIVATIONS, graph.MulOp),
        "soft_cap": feeds(_SCALINGS, graph.TanhOp) and feeds(graph.TanhOp, graph.MulOp),
    }
    return {name for name, present in found.items() if present}


def group_misfit(ops: Sequence[Operation], target: Target) -> str | None:
    """Why the target cannot run `ops`, whose root comes last, as one kernel; or None if it can."""
    classes = group_classes(ops)
    for name in sorted(classes):
        if not (support := target.support(name)).native:
            return f"it does not run {name} whole" + (f": {support.reason}" if support.reason else "")
    members = set(ops)
    for op in ops[:-1] if "pointwise_region" in classes and isinstance(ops[-1], graph.PointwiseOp) else ():
        readers = {use.operation for result in op.results for use in result.uses}
        if len(readers) != 1 or not readers <= members:
            return f"the result of '{op.name}' must be read once, inside the region"
    return _view_misfit(ops, target) if len(ops) > 1 else None
