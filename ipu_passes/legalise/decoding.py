"""The fused ops of a decoder in terms of plain ops, for targets and types that have no kernels for them."""

import numpy as np
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import shape_of
from ipu_passes.legalise.parts import Parts
from ipu_target.numbers import F16_MAX


def _narrow(emit: Parts, value: SSAValue, axis: int, start: int, size: int) -> SSAValue:
    starts, sizes = [0] * len(shape_of(value)), list(shape_of(value))
    starts[axis], sizes[axis] = start, size
    return emit(graph.SliceOp, value, starts=starts, sizes=sizes)


def _activate(emit: Parts, name: str, x: SSAValue) -> SSAValue:
    if name == "silu":
        return emit(graph.MulOp, x, emit(graph.SigmoidOp, x))
    if name.startswith("gelu"):
        return emit(graph.GeluOp, x, exact=name == "gelu_erf")
    return emit(graph.ReluOp, x) if name else x


def project(op: graph.ProjectOp, emit: Parts) -> SSAValue:
    x, (scale, bias, residual), columns = op.input, op.optional(op.operands), op.shape[1]
    if scale is not None:
        x = emit(graph.RmsNormOp, x, scale, epsilon=op.epsilon)
    rows = columns * (1 + op.gated)
    y = emit(graph.GemmOp, x, emit.reshape(op.weight, rows, shape_of(x)[1]), transpose_rhs=True)
    y = y if bias is None else emit(graph.AddOp, y, emit.reshape(bias, rows))
    if op.gated:
        gate, up = (_narrow(emit, y, 1, start, columns) for start in (0, columns))
        y = emit(graph.MulOp, _activate(emit, op.activation, gate), up)
    else:
        y = _activate(emit, op.activation, y)
    return y if residual is None else emit(graph.AddOp, y, residual)


def _rotate(emit: Parts, x: SSAValue, rotation: SSAValue) -> SSAValue:
    tokens, _, size = shape_of(x)
    (first, second), (cos, sin) = (
        [_narrow(emit, value, 2, start, size // 2) for start in (0, size // 2)]
        for value in (x, emit.reshape(rotation, tokens, 1, size))
    )
    low = emit(graph.SubOp, emit(graph.MulOp, first, cos), emit(graph.MulOp, second, sin))
    high = emit(graph.AddOp, emit(graph.MulOp, second, cos), emit(graph.MulOp, first, sin))
    return emit(graph.ConcatOp, low, high, axis=2)


def cached_attention(op: graph.CachedAttentionOp, emit: Parts) -> tuple[SSAValue, SSAValue]:
    (tokens, heads, size), context = op.shape, shape_of(op.cache)[2]
    q, k = (x if op.rotation is None else _rotate(emit, x, op.rotation) for x in (op.query, op.key))

    def by_head(x: SSAValue) -> SSAValue:
        return emit.reshape(emit(graph.TransposeOp, x, permutation=[1, 0, 2]), 1, shape_of(x)[1], tokens, size)

    places = emit(graph.AddOp, op.position, emit.add(graph.ConstantOp(np.arange(tokens), "i32")))
    cache = emit(graph.ScatterOp, op.cache, places, emit(graph.ConcatOp, by_head(k), by_head(op.value), axis=0), axis=2)
    entries = emit.add(graph.ConstantOp(np.arange(context), "i32"))
    seen = emit(graph.CompareOp, emit.reshape(places, tokens, 1), entries, predicate="ge")
    hidden = -F16_MAX if op.dtype == "f16" else -np.inf
    mask = emit(graph.SelectOp, seen, *(emit.add(graph.ConstantOp(fill, op.dtype)) for fill in (0, hidden)))
    keys, values = (_narrow(emit, cache, 0, half, 1) for half in (0, 1))
    mixed = emit(graph.AttentionOp, by_head(q), keys, values, mask, scale=op.scale)
    return emit(graph.TransposeOp, emit.reshape(mixed, heads, tokens, size), permutation=[1, 0, 2]), cache
