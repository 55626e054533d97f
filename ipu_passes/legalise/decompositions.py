"""Each fused op in terms of its parts. Sums, statistics and cubes are taken in f32, where f16 would overflow."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ipu_device.kernels.decoding import UNIT
from ipu_device.kernels.dequantise import GROUPS
from ipu_dialects import graph
from ipu_dialects.graph import GraphOp, dtype_of, shape_of
from ipu_dialects.graph.dequantise import WORD_BITS
from ipu_passes.legalise import decoding
from ipu_passes.legalise.parts import Parts


def _gelu(op: graph.GeluOp, emit: Parts) -> SSAValue:
    x = emit.cast(op.operands[0], "f32")
    if op.exact:
        sign = emit(graph.ErfOp, emit(graph.MulOp, x, math.sqrt(0.5)))
    else:
        slope = math.sqrt(2 / math.pi)
        factor = emit(graph.AddOp, emit(graph.MulOp, emit(graph.MulOp, x, x), 0.044715 * slope), slope)
        sign = emit(graph.TanhOp, emit(graph.MulOp, x, factor))
    return emit(graph.MulOp, emit(graph.MulOp, x, 0.5), emit(graph.AddOp, sign, 1.0))


def _norm(op: graph.NormOp, emit: Parts) -> SSAValue:
    x, axis = emit.cast(op.input, "f32"), len(op.shape) - 1
    if isinstance(op, graph.LayerNormOp):
        x = emit(graph.SubOp, x, emit.reduce("mean", x, axis))
    variance = emit.reduce("mean", emit(graph.MulOp, x, x), axis)
    x = emit(graph.MulOp, x, emit(graph.RsqrtOp, emit(graph.AddOp, variance, op.epsilon)))
    x = emit(graph.MulOp, x, emit.cast(op.scale, "f32"))
    return x if op.bias is None else emit(graph.AddOp, x, emit.cast(op.bias, "f32"))


def _softmax(op: graph.SoftmaxOp, emit: Parts) -> SSAValue:
    """The peak is kept finite and the total at least 1, which changes only rows that are all -inf: they give zeros."""
    x = emit.cast(op.input, "f32")
    peak = emit(graph.MaxOp, emit.reduce("max", x, op.axis), float(np.finfo(np.float32).min))
    weights = emit(graph.ExpOp, emit(graph.SubOp, x, peak))
    return emit(graph.DivOp, weights, emit(graph.MaxOp, emit.reduce("sum", weights, op.axis), 1.0))


def _hide_future(scores: SSAValue, emit: Parts) -> SSAValue:
    queries, keys = shape_of(scores)[2:]
    query = emit.add(graph.ConstantOp(np.arange(queries).reshape(queries, 1), "i32"))
    seen = emit(graph.CompareOp, query, emit.add(graph.ConstantOp(np.arange(keys), "i32")), predicate="ge")
    return emit(graph.SelectOp, seen, scores, emit.add(graph.ConstantOp(-np.inf, dtype_of(scores))))


def _attention(op: graph.AttentionOp, emit: Parts) -> SSAValue:
    """The query heads that share a key head are stacked as the rows of one product."""
    (batch, heads, queries, size), (_, groups, keys, _) = shape_of(op.query), shape_of(op.key)
    rows = heads // groups * queries
    query = emit.cast(emit(graph.MulOp, emit.cast(op.query, "f32"), op.scale), op.dtype)
    scores = emit(graph.GemmOp, emit.reshape(query, batch, groups, rows, size), op.key, transpose_rhs=True)
    scores = emit.reshape(scores, batch, heads, queries, keys)
    if op.mask is not None:  # It may hold minus infinity, of which f16 arithmetic would make NaN.
        scores = emit(graph.AddOp, emit.cast(scores, "f32"), emit.cast(op.mask, "f32"))
    weights = emit.cast(emit(graph.SoftmaxOp, _hide_future(scores, emit) if op.causal else scores, axis=3), op.dtype)
    # 240 * 2^-7 is the smallest f8 range that holds a probability.
    scales = {} if op.value_scale is None else {"lhs_scale": -7, "rhs_scale": op.value_scale}
    mixed = emit(graph.GemmOp, emit.reshape(weights, batch, groups, rows, keys), op.value, **scales)
    return emit.reshape(mixed, *op.shape)


def _dequantise(op: graph.DequantiseOp, emit: Parts) -> SSAValue:
    """Each word is repeated for its codes, which a shift and a mask pick out."""
    shifts = emit.add(graph.ConstantOp(np.arange(0, WORD_BITS, op.bits), "i32"))
    shifted = emit(graph.ShrOp, emit.reshape(op.words, *shape_of(op.words), 1), shifts)
    codes = emit(graph.BitAndOp, shifted, emit.add(graph.ConstantOp((1 << op.bits) - 1, "i32")))
    grouped = emit.reshape(emit.cast(codes, op.dtype), *op.shape[:-1], op.groups, op.shape[-1] // op.groups)
    scale, zero = (emit.reshape(value, *shape_of(value), 1) for value in (op.scale, op.zero))
    return emit.reshape(emit(graph.MulOp, emit(graph.SubOp, grouped, zero), scale), *op.shape)


def halve_sum(op: graph.GemmOp, emit: Parts) -> SSAValue:
    """Two products over half of K each, added in f32."""

    def piece(value: SSAValue, axis: int, start: int, stop: int) -> SSAValue:
        starts, sizes = [0] * len(shape_of(value)), list(shape_of(value))
        starts[axis], sizes[axis] = start, stop - start
        return emit(graph.SliceOp, value, starts=starts, sizes=sizes)

    def product(start: int, stop: int) -> SSAValue:
        lhs = piece(op.lhs, -2 if op.transpose_lhs else -1, start, stop)
        rhs = piece(op.rhs, -1 if op.transpose_rhs else -2, start, stop)
        kept = {name: getattr(op, name) for name in ("transpose_lhs", "transpose_rhs", "lhs_scale", "rhs_scale")}
        return emit.cast(emit(graph.GemmOp, lhs, rhs, **kept), "f32")

    return emit(graph.AddOp, product(0, op.inner // 2), product(op.inner // 2, op.inner))


DECOMPOSITIONS: dict[type[GraphOp], Callable[[Any, Parts], SSAValue | tuple[SSAValue, ...]]] = {
    graph.ProjectOp: decoding.project,
    graph.CachedAttentionOp: decoding.cached_attention,
    graph.GeluOp: _gelu,
    graph.LayerNormOp: _norm,
    graph.RmsNormOp: _norm,
    graph.SoftmaxOp: _softmax,
    graph.AttentionOp: _attention,
    graph.GemmOp: halve_sum,
    graph.DequantiseOp: _dequantise,
}


def lacks_kernel(op: GraphOp) -> bool:
    """Whether the op has a type or a size that its own kernels do not take, on any target."""
    match op:
        case graph.DequantiseOp():
            return op.dtype != "f16" or op.shape[-1] // op.groups % min(GROUPS) != 0
        case graph.CachedAttentionOp():
            return op.dtype != "f16" or op.shape[-1] % UNIT != 0 or op.scale <= 0
    return isinstance(op, graph.ProjectOp) and dtype_of(op.input) != "f16"


def decompose(op: GraphOp) -> tuple[list[GraphOp], list[SSAValue]]:
    """Ops that compute what `op` does, and its results among theirs. The last op keeps the label."""
    emit = Parts()
    made = DECOMPOSITIONS[type(op)](op, emit)
    results = [emit.cast(value, op.dtype) for value in (made if isinstance(made, tuple) else [made])]
    if op.label:
        for index, part in enumerate(emit.ops, 1):
            part.label = op.label if part is emit.ops[-1] else f"{op.label}.part{index}"
    return emit.ops, results
