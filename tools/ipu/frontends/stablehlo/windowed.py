"""The reference for the StableHLO ops that work on windows of their operand.

Each takes the op, a function that runs its region, the shape of its result, and its operands.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipu_dialects.graph import Array, Shape
from ipu_dialects.stablehlo import HloOp

Body = Callable[..., list[Array]]


def _padded(x: Array, fill: Any, low: Sequence[int], high: Sequence[int], steps: Sequence[int]) -> Array:
    """Element i of an axis goes to `low + i * step`, if that is inside the result."""
    axes = list(zip(x.shape, low, high, steps, strict=True))
    result = np.full([max((size - 1) * step + 1, 0) + a + b for size, a, b, step in axes], fill, x.dtype)
    places = [first + step * np.arange(size) for size, first, _, step in axes]
    inside = [(place >= 0) & (place < size) for place, size in zip(places, result.shape, strict=True)]
    result[np.ix_(*(place[kept] for place, kept in zip(places, inside, strict=True)))] = x[np.ix_(*inside)]
    return result


def pad(op: HloOp, body: Body, shape: Shape, x: Array, fill: Array) -> Array:
    low, high, gaps = map(op.integers, ("edge_padding_low", "edge_padding_high", "interior_padding"))
    return _padded(x, fill, low, high, [gap + 1 for gap in gaps])


def reduce(op: HloOp, body: Body, shape: Shape, *operands: Array) -> list[Array]:
    count, axes = len(operands) // 2, op.integers("dimensions")
    length = math.prod(operands[0].shape[axis] for axis in axes)
    rows = [np.moveaxis(x, axes, range(len(axes))).reshape(length, *shape) for x in operands[:count]]
    rows = [np.concatenate([np.full((1, *shape), init), x]) for x, init in zip(rows, operands[count:], strict=True)]
    while (half := len(rows[0]) // 2) > 0:
        joined = body(*(x[: 2 * half : 2] for x in rows), *(x[1::2] for x in rows))
        rows = [np.concatenate([new, x[2 * half :]]) for new, x in zip(joined, rows, strict=True)]
    return [x[0] for x in rows]


def _taps(offsets: Sequence[int], dilations: Sequence[int], strides: Sequence[int], counts: Shape) -> list[slice]:
    """One element of every window."""
    axes = zip(offsets, dilations, strides, counts, strict=True)
    return [slice(at * gap, at * gap + (count - 1) * stride + 1, stride) for at, gap, stride, count in axes]


def reduce_window(op: HloOp, body: Body, shape: Shape, *operands: Array) -> list[Array]:
    inputs, inits, ones = operands[: len(operands) // 2], operands[len(operands) // 2 :], [1] * len(shape)
    keys = ("base_dilations", "window_dilations", "window_strides")
    steps, dilations, strides = (op.integers(key, ones) for key in keys)
    wide = [_padded(x, init, *op.padding(len(shape)), steps) for x, init in zip(inputs, inits, strict=True)]
    totals = [np.full(shape, init) for init in inits]
    for offsets in np.ndindex(*op.integers("window_dimensions")):
        totals = body(*totals, *(x[tuple(_taps(offsets, dilations, strides, shape))] for x in wide))
    return totals


def convolution(op: HloOp, body: Body, shape: Shape, x: Array, kernel: Array) -> Array:
    of_input, of_kernel, of_result = op.convolution_axes()
    ones, groups = [1] * (x.ndim - 2), op.integer("feature_group_count", 1)
    low, high = op.padding(len(ones))
    x = _padded(x.transpose(of_input), 0, [0, 0, *low], [0, 0, *high], [1, 1, *op.integers("lhs_dilation", ones)])
    flips = tuple(2 + axis for axis, flipped in enumerate(op.integers("window_reversal", ())) if flipped)
    kernel = np.flip(kernel.transpose(of_kernel), flips)
    batch, features, *counts = (shape[axis] for axis in of_result)
    total: Any = 0
    for offsets in np.ndindex(kernel.shape[2:]):
        taps = _taps(offsets, op.integers("rhs_dilation", ones), op.integers("window_strides", ones), tuple(counts))
        patch = x[(..., *taps)].reshape(batch, groups, kernel.shape[1], -1)
        total = total + kernel[(..., *offsets)].reshape(groups, features // groups, -1) @ patch
    return total.reshape(batch, features, *counts).transpose(np.argsort(of_result))


def _places(fields: Sequence[list[int]], rank: int, indices: Array, shape: Shape) -> tuple[list[Any], list[Any]]:
    """For each element of a gather's result or a scatter's updates, and each axis of the operand, where its slice
    starts and its offset in that slice."""
    windows, dropped, batched, index_batched, mapped, (vector, *_) = *fields[:5], [*fields[5], 0]
    grid = np.indices(shape, sparse=True)
    batch = [grid[axis] for axis in range(len(shape)) if axis not in windows]
    vectors = np.moveaxis(indices[..., None] if vector == indices.ndim else indices, vector, -1).astype(np.int64)
    starts = {axis: vectors[(*batch, place)] for place, axis in enumerate(mapped)}
    starts |= {axis: batch[place - (place > vector)] for axis, place in zip(batched, index_batched, strict=True)}
    kept = [axis for axis in range(rank) if axis not in dropped + batched]
    offsets = {axis: grid[window] for axis, window in zip(kept, windows, strict=True)}
    return [starts.get(axis, 0) for axis in range(rank)], [offsets.get(axis, 0) for axis in range(rank)]


def gather(op: HloOp, body: Body, shape: Shape, x: Array, indices: Array) -> Array:
    names = "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims start_index_map"
    fields = op.fields("dimension_numbers", *names.split(), "index_vector_dim")
    axes = zip(*_places(fields, x.ndim, indices, shape), x.shape, op.integers("slice_sizes"), strict=True)
    return np.broadcast_to(x[tuple(np.clip(start, 0, whole - size) + at for start, at, whole, size in axes)], shape)


def scatter(op: HloOp, body: Body, shape: Shape, x: Array, indices: Array, updates: Array) -> Array:
    """Updates go in order, as many at once as hit different elements. A slice that does not fit is skipped whole."""
    names = "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims"
    fields = op.fields("scatter_dimension_numbers", *names.split(), "scatter_dims_to_operand_dims", "index_vector_dim")
    fits, places = np.ones(updates.shape, bool), np.zeros(updates.shape, np.int64)
    for start, offset, whole in zip(*_places(fields, x.ndim, indices, updates.shape), shape, strict=True):
        fits, places = fits & (start >= 0) & (start + np.max(offset) < whole), places * whole + start + offset
    flat, places, values = x.flatten(), places[fits], updates[fits]
    while places.size:
        targets, first = np.unique(places, return_index=True)
        flat[targets] = body(flat[targets], values[first])[0]
        places, values = np.delete(places, first), np.delete(values, first)
    return flat.reshape(shape)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (pad, reduce, reduce_window, convolution, gather, scatter)
}
