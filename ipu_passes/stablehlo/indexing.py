"""Patterns for ops that take indices: dynamic slices, gather and scatter.

StableHLO clamps a start so that the slice fits, and skips an update that does not. So no `graph.gather` made here can
be given an index out of range.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Region

from ipu_dialects.graph import FLOATS
from ipu_dialects.graph.builder import Tensor
from ipu_dialects.stablehlo import HloOp
from ipu_passes.graph.rules import splat_of
from ipu_passes.stablehlo.converter import Converter, declared_shape, pattern
from ipu_passes.stablehlo.reductions import formula, identity_of, reduce_by, reduction_kind
from ipu_target.errors import IpuError

MAX_MASKED_SUM = 1 << 20
"""Past this many elements, updates are added by a GEMM."""


def _clamped(g: Converter, index: Tensor, highest: int) -> Tensor:
    return g.minimum(g.maximum(index, 0), highest)


def _fixed(start: Tensor, highest: int) -> int | None:
    """Where a slice begins, if that is known."""
    value = splat_of(start.value) if highest else 0
    return None if value is None else int(np.clip(value, 0, highest))


def slice_at(g: Converter, x: Tensor, starts: Sequence[Tensor], sizes: Sequence[int]) -> Tensor:
    slack = [whole - size for whole, size in zip(x.shape, sizes, strict=True)]
    fixed = [_fixed(start, highest) for start, highest in zip(starts, slack, strict=True)]
    kept = [whole if start is None else size for start, whole, size in zip(fixed, x.shape, sizes, strict=True)]
    x = g.slice(x, [start or 0 for start in fixed], kept)
    for axis in reversed([axis for axis, start in enumerate(fixed) if start is None]):
        start = _clamped(g, starts[axis], slack[axis])
        x = g.gather(x, start if sizes[axis] == 1 else start + np.arange(sizes[axis]), axis)
    return g.reshape(x, sizes)


def update_at(g: Converter, x: Tensor, update: Tensor, starts: Sequence[Tensor]) -> Tensor:
    inside = None
    for axis, (start, whole, size) in enumerate(zip(starts, x.shape, update.shape, strict=True)):
        if size < whole and (first := _fixed(start, whole - size)) is not None:
            middle = update_at(g, g.section(x, axis, first, size), update, starts)
            before = [g.section(x, axis, 0, first)] if first else []
            after = [g.section(x, axis, first + size, whole - first - size)] if first + size < whole else []
            return g.concat([*before, middle, *after], axis)
    for axis, (start, whole, size) in enumerate(zip(starts, x.shape, update.shape, strict=True)):
        if size < whole:
            offsets = g.iota([whole], 0) - _clamped(g, start, whole - size)
            update = update if size == 1 else g.gather(update, _clamped(g, offsets, size - 1), axis)
            hit = g.reshape((offsets >= 0) & (offsets < size), [whole, *[1] * (x.rank - axis - 1)])
            inside = hit if inside is None else inside & hit
    return update if inside is None else g.select(inside, update, x)


@pattern("dynamic_slice")
def dynamic_slice(g: Converter, op: HloOp, x: Tensor, *starts: Tensor) -> Tensor:
    return slice_at(g, x, starts, op.integers("slice_sizes"))


@pattern("dynamic_update_slice")
def dynamic_update_slice(g: Converter, op: HloOp, x: Tensor, update: Tensor | None, *starts: Tensor) -> Tensor:
    return x if update is None else update_at(g, x, update, starts)


def _starts(g: Converter, op: HloOp, indices: Any, key: str, *names: str) -> tuple[dict[int, Tensor], list[int]]:
    """Where the slices start on each indexed axis of the operand, and the shape of the batch of slices."""
    indexed, operand_batch, index_batch, vectors = op.fields(key, *names, "index_vector_dim")
    vector = vectors[0] if vectors else 0
    shape = declared_shape(op.operand_types[1])
    batch = [size for axis, size in enumerate(shape) if axis != vector]
    starts = {
        axis: indices if vector == len(shape) else g.reshape(g.section(indices, vector, place, 1), batch)
        for place, axis in enumerate(indexed)
    }
    for axis, place in zip(operand_batch, index_batch, strict=True):
        starts[axis] = g.iota(batch, place - (place > vector))
    return dict(sorted(starts.items())), batch


def _rows(g: Converter, starts: Mapping[int, Tensor], shape: Sequence[int], sizes: Sequence[int]) -> Tensor:
    """[*batch, *slice]: the row-major position of each element of each slice among the indexed axes."""
    if math.prod(shape[axis] for axis in starts) >= 2**31:
        raise IpuError("the table is too large to index with 32 bits")
    rows = None
    for place, (axis, start) in enumerate(starts.items()):
        index = g.arrange(start, [*range(start.rank), *[None] * len(starts)])
        if sizes[axis] > 1:
            index = index + np.arange(sizes[axis]).reshape(-1, *[1] * (len(starts) - place - 1))
        rows = index if rows is None else rows * shape[axis] + index
    assert rows is not None
    return rows


def _interleaved(windows: Sequence[int], rank: int) -> list[int]:
    """The axes of a gather's result or a scatter's updates: first those of the batch, then those of a slice."""
    return [*(axis for axis in range(rank) if axis not in windows), *windows]


@pattern("gather")
def gather(g: Converter, op: HloOp, x: Tensor, indices: Tensor | None) -> Tensor:
    key, sizes, shape = "dimension_numbers", op.integers("slice_sizes"), declared_shape(op.result_types[0])
    names = ("start_index_map", "operand_batching_dims", "start_indices_batching_dims")
    starts, batch = _starts(g, op, indices, key, *names)
    x = g.slice(x, [0] * x.rank, [x.shape[axis] if axis in starts else size for axis, size in enumerate(sizes)])
    if starts:
        starts = {axis: _clamped(g, start, x.shape[axis] - sizes[axis]) for axis, start in starts.items()}
        before, after = list(range(min(starts))), [axis for axis in range(min(starts), x.rank) if axis not in starts]
        table = g.merged(x, *([axis] for axis in before), list(starts), *([axis] for axis in after))
        rows = _rows(g, starts, x.shape, sizes)
        x = g.gather(table, g.reshape(rows, [size for size in rows.shape if size > 1]), len(before))
        order = [*(len(batch) + axis for axis in before), *range(len(batch))]
        order += [len(batch) + axis for axis in (*starts, *after)]
        whole = [*batch, *sizes]
        x = g.arrange(g.reshape(x, [whole[axis] for axis in order]), np.argsort(order).tolist())
    order = _interleaved(op.fields(key, "offset_dims")[0], len(shape))
    x = g.reshape(g.broadcast(x, [*batch, *sizes]), [shape[axis] for axis in order])
    return g.arrange(x, np.argsort(order).tolist())


def _scatter_rows(g: Converter, region: Region, x: Tensor, rows: Tensor, updates: Tensor, unique: bool) -> Tensor:
    """Combines each row of `updates` into the row of `x` that `rows` names, if any."""
    count, kind = updates.shape[0], reduction_kind(region, x.dtype)
    hit = g.compare("eq", np.arange(x.shape[0])[:, None], rows)
    if count == 1:
        return g.select(hit, g.convert(region, [x, updates])[0], x)
    if unique or formula(region) == "b":
        last = g.reduce("max", g.select(hit, g.iota([count], 0), -1), [1])
        (combined,) = g.convert(region, [x, g.gather(updates, g.maximum(last, 0))])
        return g.select(g.reshape(last >= 0, [-1, 1]), combined, x)
    if kind is None:
        raise IpuError("indices that may repeat need a region that sets, adds, multiplies, or takes the min or max")
    if kind == "sum" and x.dtype in FLOATS and count * math.prod(x.shape) > MAX_MASKED_SUM:
        return x + g.gemm(g.cast(hit, x.dtype), updates)
    terms = g.select(g.arrange(hit, [0, 1, None]), updates, g.constant(identity_of(kind, x.dtype), x.dtype))
    return g.convert(region, [x, reduce_by(g, region, kind, terms, [1])])[0]


@pattern("scatter")
def scatter(g: Converter, op: HloOp, x: Tensor, *others: Any) -> Tensor:
    if len(others) != 2:
        raise IpuError("several operands are not supported")
    (indices, updates), key, region = others, "scatter_dimension_numbers", op.regions[0]
    if updates is None:
        return x
    names = ("scatter_dims_to_operand_dims", "input_batching_dims", "scatter_indices_batching_dims")
    starts, batch = _starts(g, op, indices, key, *names)
    windows, inserted, batched = op.fields(key, "update_window_dims", "inserted_window_dims", names[1])
    window_sizes = (updates.shape[axis] for axis in windows)
    sizes = [1 if axis in inserted + batched else next(window_sizes) for axis in range(x.rank)]
    updates = g.reshape(g.arrange(updates, _interleaved(windows, updates.rank)), [*batch, *sizes])
    fits = g.constant(True, "i1", batch)
    for axis, start in starts.items():
        fits = fits & (start >= 0) & (start <= x.shape[axis] - sizes[axis])
    if math.prod(batch) == 1:
        corner = [g.reshape(starts[axis], ()) if axis in starts else g.constant(0) for axis in range(x.rank)]
        (combined,) = g.convert(region, [slice_at(g, x, corner, sizes), g.reshape(updates, sizes)])
        return g.select(g.reshape(fits, ()), update_at(g, x, g.broadcast(combined, sizes), corner), x)
    zeros = {axis: g.constant(0, "i32", batch) for axis in range(x.rank) if sizes[axis] < x.shape[axis] or not starts}
    starts = dict(sorted((zeros | starts).items()))
    rest, count = [axis for axis in range(x.rank) if axis not in starts], len(batch)
    rows = g.select(g.reshape(fits, [*batch, *[1] * len(starts)]), _rows(g, starts, x.shape, sizes), -1)
    updates = g.merged(updates, [*range(count), *(count + axis for axis in starts)], [count + axis for axis in rest])
    unique = bool(op.integer("unique_indices", 0))
    table = _scatter_rows(g, region, g.merged(x, list(starts), rest), g.reshape(rows, [-1]), updates, unique)
    order = [*starts, *rest]
    return g.arrange(g.reshape(table, [x.shape[axis] for axis in order]), np.argsort(order).tolist())
