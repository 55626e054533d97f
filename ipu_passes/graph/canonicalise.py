"""Local simplifications, which also give the recovery passes one spelling to look for."""

import math
from dataclasses import dataclass
from operator import or_

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import FLOATS, ConstantOp, Shape, dtype_of, shape_of
from ipu_dialects.graph.types import broadcast_shapes
from ipu_passes.graph.pins import computed_in
from ipu_passes.graph.quantised_tables import look_up_before_widening
from ipu_passes.graph.rounding import wraps
from ipu_passes.graph.rules import Emitter, made_by, replaces, splat_of
from ipu_passes.manager import Pass, PassContext, linear

MAX_FOLDED_ELEMENTS = 4096
_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "div": 1, "pow": 1, "and": True, "or": False}
_IDENTITIES |= {"max": -math.inf, "min": math.inf}


@replaces(graph.PointwiseOp | graph.ViewOp | graph.ConcatOp | graph.ReduceOp)
def fold_constants(op: graph.GraphOp, emit: Emitter) -> SSAValue | None:
    """Evaluates an op on splats, or on small constants."""
    constants = [value.owner for value in op.operands if isinstance(value.owner, ConstantOp)]
    if len(constants) < len(op.operands):
        return None
    splats = all(constant.splat is not None for constant in constants)
    if splats and isinstance(op, graph.ViewOp) and not isinstance(op, graph.PadOp):
        return emit(ConstantOp(constants[0].elements, op.dtype, op.shape))
    if splats and isinstance(op, graph.PointwiseOp):
        arrays = [constant.evaluate().flat[:1] for constant in constants]
    elif max(map(graph.size_of, (*op.operands, op.result))) <= MAX_FOLDED_ELEMENTS:
        arrays = [constant.evaluate() for constant in constants]
    else:
        return None
    with np.errstate(all="ignore"):
        if wraps(op, arrays):
            return None  # Left to the run, which warns of it.
        return emit(ConstantOp(op.evaluate(*arrays), op.dtype, op.shape))


@replaces(graph.ViewOp | graph.ConcatOp | graph.CastOp)
def drop_identity_view(op: graph.GraphOp, emit: Emitter) -> SSAValue | None:
    moves = isinstance(op, graph.ViewOp) and op.view().steps
    return op.operands[0] if op.operands[0].type == op.result.type and not moves else None


@replaces(graph.ReshapeOp)
def merge_reshapes(op: graph.ReshapeOp, emit: Emitter) -> SSAValue | None:
    inner = made_by(op.input, graph.ReshapeOp)
    return None if inner is None else emit.reshape(inner.input, op.shape)


@replaces(graph.TransposeOp)
def merge_transposes(op: graph.TransposeOp, emit: Emitter) -> SSAValue | None:
    if (inner := made_by(op.input, graph.TransposeOp)) is None:
        return None
    return emit(graph.TransposeOp(inner.input, permutation=[inner.permutation[axis] for axis in op.permutation]))


def _merged_axes(fine: Shape, coarse: Shape) -> list[list[int]] | None:
    """For each axis of `coarse`, the neighbouring axes of `fine` that it is the product of."""
    groups: list[list[int]] = []
    axis = 0
    for size in coarse:
        start = axis
        while axis < len(fine) and (axis == start or math.prod(fine[start:axis]) < size):
            axis += 1
        if axis == start or math.prod(fine[start:axis]) != size:
            return None
        groups.append(list(range(start, axis)))
    return groups if axis == len(fine) else None


@replaces(graph.TransposeOp)
def transpose_before_merging(op: graph.TransposeOp, emit: Emitter) -> SSAValue | None:
    """transpose(reshape(x)) -> reshape(transpose(x)) if the reshape only merges axes, so that pairs of each meet."""
    inner = made_by(op.input, graph.ReshapeOp)
    if inner is None or (groups := _merged_axes(shape_of(inner.input), inner.shape)) is None:
        return None
    permutation = [axis for group in op.permutation for axis in groups[group]]
    return emit.reshape(emit(graph.TransposeOp(inner.input, permutation=permutation)), op.shape)


@replaces(graph.ReshapeOp)
def reshape_before_linear(op: graph.ReshapeOp, emit: Emitter) -> SSAValue | None:
    """reshape(x @ w + b) -> reshape(x) @ w + b if rows stay whole. It undoes the flattening around ONNX's Gemm."""
    add = made_by(op.input, graph.AddOp)
    product = op.input if add is None else add.operands[0]
    gemm = made_by(product, graph.GemmOp)
    if (
        gemm is None
        or gemm.transpose_lhs
        or len(gemm.shape) != 2
        or len(op.shape) < 3
        or op.shape[-1] != gemm.shape[-1]
    ):
        return None
    if not (op.input.has_one_use() and product.has_one_use()) or gemm.plan or (add and add.plan):
        return None
    if add is not None and shape_of(add.operands[1]) != gemm.shape[-1:]:
        return None
    result = emit.again(gemm, emit.reshape(gemm.lhs, (*op.shape[:-1], gemm.inner)), gemm.rhs)
    return result if add is None else emit.again(add, result, add.operands[1])


@replaces(graph.ReshapeOp)
def keep_reduced_axes(op: graph.ReshapeOp, emit: Emitter) -> SSAValue | None:
    """reshape(reduce(x)) -> reduce(x) with keepdims, if the reshape only puts the reduced axes back."""
    inner = made_by(op.input, graph.ReduceOp)
    if inner is None or not op.input.has_one_use():
        return None
    kept = tuple(1 if axis in inner.axes else size for axis, size in enumerate(shape_of(inner.input)))
    return emit.again(inner, inner.input, keepdims=True) if kept == op.shape else None


@replaces(graph.DivOp)
def use_mean(op: graph.DivOp, emit: Emitter) -> SSAValue | None:
    total = made_by(op.operands[0], graph.ReduceOp)
    if total is None or total.kind != "sum" or op.dtype not in FLOATS or total.shape != op.shape or total.plan:
        return None
    if splat_of(op.operands[1]) != graph.size_of(total.input) // graph.size_of(op.result):
        return None
    return emit(graph.ReduceOp(total.input, kind="mean", axes=total.axes, keepdims=total.keepdims))


@replaces(graph.GatherOp)
def slice_for_gather(op: graph.GatherOp, emit: Emitter) -> SSAValue | None:
    """A look-up of evenly spaced constant indices is a slice. This also refuses constant indices out of range."""
    if (constant := made_by(op.indices, ConstantOp)) is None:
        return None
    shape = shape_of(op.data)
    op.check_indices(constant.elements)
    indices = constant.elements.astype(np.int64) % shape[op.axis]
    step = int(indices[1] - indices[0]) if indices.size > 1 else 1
    if step == 0 or indices.size != graph.size_of(op.indices) or (np.diff(indices) != step).any():
        return None
    starts, sizes, steps = [0] * len(shape), list(shape), [1] * len(shape)
    starts[op.axis], sizes[op.axis], steps[op.axis] = indices[0], indices.size, step
    return emit.reshape(emit(graph.SliceOp(op.data, starts, sizes, steps)), op.shape)


@replaces(graph.PointwiseOp)
def drop_identity_element(op: graph.PointwiseOp, emit: Emitter) -> SSAValue | None:
    """x + 0, x * 1, x and true, and the like, are x. So is a select of x by a splat."""
    kept = None
    if isinstance(op, graph.SelectOp) and (condition := splat_of(op.operands[0])) is not None:
        kept = op.operands[1 if condition else 2]
    elif op.name.startswith("graph.") and (identity := _IDENTITIES.get(op.function)) is not None:
        if splat_of(op.operands[1]) == identity:
            kept = op.operands[0]
        elif splat_of(op.operands[0]) == identity and op.function in ("add", "mul", "and", "or", "max", "min"):
            kept = op.operands[1]
    return kept if kept is None or shape_of(kept) == op.shape else emit(graph.BroadcastOp(kept, op.shape))


@replaces(graph.PointwiseOp)
def broadcast_last(op: graph.PointwiseOp, emit: Emitter) -> SSAValue | None:
    """f(broadcast(x)) -> broadcast(f(x)), which computes each element once."""
    operands = [value.owner.input if isinstance(value.owner, graph.BroadcastOp) else value for value in op.operands]
    if operands == list(op.operands) or op.plan:
        return None
    if isinstance(op, graph.CastOp):
        result = emit(graph.CastOp(operands[0], op.dtype), op)
    else:
        result = emit.again(op, *operands)
    whole = broadcast_shapes(*map(shape_of, operands)) == op.shape
    return result if whole else emit(graph.BroadcastOp(result, op.shape))


@replaces(graph.PointwiseOp)
def stay_channels_last(op: graph.PointwiseOp, emit: Emitter) -> SSAValue | None:
    """Moves the transpose that follows a convolution below pointwise ops, to meet its inverse before the next one."""
    rank = len(op.shape)
    forward, back = (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)
    moved = [isinstance(value.owner, graph.TransposeOp) and value.owner.permutation == forward for value in op.operands]
    free = [isinstance(value.owner, ConstantOp | graph.ParameterOp) for value in op.operands]
    if rank < 4 or op.plan or isinstance(op, graph.CastOp) or not any(moved) or not all(map(or_, moved, free)):
        return None
    whole = [emit.reshape(value, ((1,) * rank + shape_of(value))[-rank:]) for value in op.operands]
    result = emit.again(op, *(emit(graph.TransposeOp(value, permutation=back)) for value in whole))
    return emit(graph.TransposeOp(result, permutation=forward))


@replaces(graph.AttentionOp)
def narrow_mask(op: graph.AttentionOp, emit: Emitter) -> SSAValue | None:
    """Attention broadcasts its own mask, and needs none of zeros."""
    if op.mask is not None and splat_of(op.mask) == 0:
        return emit.again(op, *op.operands[:3])
    wide = None if op.mask is None else made_by(op.mask, graph.BroadcastOp)
    return None if wide is None else emit.again(op, *op.operands[:3], wide.input)


@replaces(graph.PowOp)
def expand_power(op: graph.PowOp, emit: Emitter) -> SSAValue | None:
    x, exponent = op.operands[0], splat_of(op.operands[1])
    if shape_of(x) != op.shape:
        return None
    if exponent in (2, 3):
        square = emit(graph.MulOp(x, x))
        return square if exponent == 2 else emit(graph.MulOp(square, x))
    kind = {0.5: graph.SqrtOp, -0.5: graph.RsqrtOp, -1: graph.ReciprocalOp}.get(exponent or 0)
    return None if kind is None else emit(kind(x))


@replaces(graph.ReciprocalOp | graph.DivOp)
def use_rsqrt(op: graph.PointwiseOp, emit: Emitter) -> SSAValue | None:
    root = made_by(op.operands[-1], graph.SqrtOp)
    if root is None or root.shape != op.shape or (isinstance(op, graph.DivOp) and splat_of(op.operands[0]) != 1):
        return None
    return emit(graph.RsqrtOp(root.operands[0]))


@replaces(graph.CastOp)
def merge_casts(op: graph.CastOp, emit: Emitter) -> SSAValue | None:
    """Skips a first cast that loses nothing."""
    if (inner := made_by(op.operands[0], graph.CastOp)) is None:
        return None
    source = dtype_of(inner.operands[0])
    return (
        emit(graph.CastOp(inner.operands[0], op.dtype)) if source == "i1" or (source, inner.dtype) == FLOATS else None
    )


@replaces(graph.CastOp)
def drop_rounding(op: graph.CastOp, emit: Emitter) -> SSAValue | None:
    """A cast to f16 and back only rounds. Where f16 is asked for, any value may be rounded or not."""
    inner = made_by(op.operands[0], graph.CastOp)
    if inner is None or (dtype_of(inner.operands[0]), inner.dtype, op.dtype) != ("f32", "f16", "f32"):
        return None
    return inner.operands[0] if computed_in(op) == "f16" else None


@replaces(graph.CastOp)
def cast_on_host(op: graph.CastOp, emit: Emitter) -> SSAValue | None:
    """A float weight is stored in the type it is used in, so the cast climbs through its views and vanishes."""
    source = leaf = op.operands[0].owner
    while isinstance(leaf, graph.ViewOp | graph.ConcatOp):
        leaf = leaf.operands[0].owner
    if not isinstance(leaf, graph.ParameterOp | ConstantOp) or op.dtype not in FLOATS or leaf.dtype not in FLOATS:
        return None
    if op.dtype == "f16" and any(isinstance(use.operation, graph.CastOp) for use in op.result.uses):
        return None  # A weight has no rounding of its own to keep, so a cast to f16 and back would vanish.
    assert isinstance(source, graph.GraphOp)
    if isinstance(source, ConstantOp):
        return emit(ConstantOp(source.elements, op.dtype, op.shape))
    operands = [emit(graph.CastOp(value, op.dtype)) for value in source.operands]
    return emit(source.create(operands=operands, result_types=[op.result.type], properties=source.properties), source)


VIEW_RULES = (drop_identity_view, merge_reshapes, merge_transposes, transpose_before_merging)
RULES = (
    fold_constants,
    *VIEW_RULES,
    reshape_before_linear,
    keep_reduced_axes,
    use_mean,
    slice_for_gather,
    look_up_before_widening,
    drop_identity_element,
    broadcast_last,
    stay_channels_last,
    narrow_mask,
    expand_power,
    use_rsqrt,
    merge_casts,
    drop_rounding,
    cast_on_host,
)


@dataclass(frozen=True)
class CanonicalisePass(Pass):
    """Folds constants, composes views and drops identities in a graph."""

    name = "graph-canonicalise"
    stage = "graph"
    takes_patterns = True
    contract = linear(6, copies=4)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        context.rewrite(module, RULES)
