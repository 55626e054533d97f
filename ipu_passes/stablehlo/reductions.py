"""Patterns for ops that combine elements by a region: reductions, windows and sorts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import BlockArgument, Region, SSAValue

from ipu_dialects.graph import FLOATS
from ipu_dialects.graph.builder import Tensor
from ipu_dialects.graph.windows import channels_first, pool, windows
from ipu_dialects.stablehlo import HloOp, element_of
from ipu_passes.graph.rules import splat_of
from ipu_passes.stablehlo.builder import known
from ipu_passes.stablehlo.converter import Converter, declared_shape, pattern
from ipu_passes.stablehlo.integers import UNSIGNED, unsigned_order, wrapped
from ipu_passes.stablehlo.pointwise import kind_of
from ipu_passes.stablehlo.products import cropped, sliding_axes
from ipu_passes.stablehlo.views import dilated, padded
from ipu_target.errors import IpuError

MAX_SORTED = 2048
"""A sort compares every pair of elements in a row."""

_KINDS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_LOGICAL_KINDS = {"add": "max", "or": "max", "maximum": "max", "multiply": "min", "and": "min", "minimum": "min"}


def _formula(value: SSAValue, depth: int = 6) -> str:
    if isinstance(value, BlockArgument):
        return "abcd"[value.index : value.index + 1]
    if not depth or not isinstance(op := value.owner, HloOp):
        return "?"
    name = op.word("comparison_direction") if kind_of(op) == "compare" else kind_of(op)
    return f"{name}({','.join(_formula(operand, depth - 1) for operand in op.operands)})"


def formula(region: Region) -> str:
    """What a region returns, as text in its arguments a, b, c and d."""
    assert region.block.last_op is not None
    return " ".join(map(_formula, region.block.last_op.operands))


def _arg_extreme_formula(order: str) -> str:
    first = f"or({order}(a,c),NE(a,a))"
    return f"select({first},a,c) select(or({first},and(EQ(a,c),LT(b,d))),b,d)"


_ARG_EXTREMES = {_arg_extreme_formula("GT"): "max", _arg_extreme_formula("LT"): "min"}


def reduction_kind(region: Region, dtype: str) -> str | None:
    """The kind of `graph.reduce` that a region stands for."""
    name, _, arguments = formula(region).partition("(")
    if name in ("maximum", "minimum") and element_of(region.block.arg_types[0]) in UNSIGNED:
        return None
    return (_LOGICAL_KINDS if dtype == "i1" else _KINDS).get(name) if arguments in ("a,b)", "b,a)") else None


def identity_of(kind: str, dtype: str) -> float:
    lowest, highest = {"i1": (0, 1), "i32": (-(2**31), 2**31 - 1)}.get(dtype, (-np.inf, np.inf))
    return {"sum": 0, "prod": 1, "max": lowest, "min": highest}[kind]


def reduce_by(g: Converter, region: Region, kind: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    result = g.cast(g.reduce(kind, g.cast(x, "i32") if x.dtype == "i1" else x, axes), x.dtype)
    return result if kind in ("max", "min") else wrapped(g, result, element_of(region.block.arg_types[0]))


def _arg_extreme(g: Converter, kind: str, x: Tensor, positions: Tensor, axes: Sequence[int]) -> list[Tensor]:
    """The first NaN, or else the first of the largest or smallest."""
    best = g.reduce(kind, x, axes, keepdims=True)
    found = g.compare("eq", x, best)
    if x.dtype in FLOATS:
        has_nan = g.reduce("max", g.cast(g.isnan(x), "i32"), axes, keepdims=True) > 0
        found = g.select(has_nan, g.isnan(x), found)
    first = g.reduce("min", g.select(found, positions, 2**31 - 1), axes)
    return [g.reshape(best, first.shape), first]


def _by_halves(g: Converter, region: Region, inputs: Sequence[Tensor], axes: Sequence[int]) -> list[Tensor]:
    """Any reducer at all: it is applied to the even and the odd elements, until one is left."""
    kept = [[axis] for axis in range(inputs[0].rank) if axis not in axes]
    rows = [g.merged(x, axes, *kept) for x in inputs]
    while (count := rows[0].shape[0]) > 1:
        evens, odds = [x[: count - 1 : 2] for x in rows], [x[1::2] for x in rows]
        pairs = [g.broadcast(x, odds[0].shape) for x in g.convert(region, [*evens, *odds])]
        rows = [g.concat([pair, x[-1:]]) for pair, x in zip(pairs, rows, strict=True)] if count % 2 else pairs
    return [x[0] for x in rows]


def _reduce(g: Converter, region: Region, operands: Sequence[Tensor], axes: Sequence[int]) -> list[Tensor]:
    inputs, inits = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    x, start = inputs[0], splat_of(inits[0].value)
    extreme = _ARG_EXTREMES.get(formula(region))
    if kind := reduction_kind(region, x.dtype):
        results = [reduce_by(g, region, kind, x, axes)]
        if start == identity_of(kind, x.dtype):
            return results
    elif extreme and element_of(region.block.arg_types[0]) not in ("i1", *UNSIGNED) and inputs[1].dtype == "i32":
        results = _arg_extreme(g, extreme, x, inputs[1], axes)
        positions = known(inputs[1].value)
        from_zero = positions is not None and not positions.min(tuple(axes)).any()
        if start == identity_of(extreme, x.dtype) and splat_of(inits[1].value) == 0 and from_zero:
            return results
    else:
        results = _by_halves(g, region, inputs, axes)
    return [g.broadcast(y, results[0].shape) for y in g.convert(region, [*inits, *results])]


@pattern("reduce")
def reduce(g: Converter, op: HloOp, *operands: Any) -> list[Tensor]:
    if operands[0] is None:
        return [g.broadcast(init, declared_shape(op.result_types[0])) for init in operands[len(operands) // 2 :]]
    return _reduce(g, op.regions[0], operands, op.integers("dimensions"))


def _running(g: Converter, region: Region, kind: str, x: Tensor, init: Tensor, axis: int) -> Tensor:
    """Each element combined with all before it. Only sums have an op; the others double their reach at each step."""
    if kind == "sum":
        return wrapped(g, g.cumsum(x, axis), element_of(region.block.arg_types[0]))
    for step in range(math.ceil(math.log2(x.shape[axis]))):
        low = [1 << step if other == axis else 0 for other in range(x.rank)]
        (x,) = g.convert(region, [padded(g, x, low, [-size for size in low], init), x])
    return x


@pattern("reduce_window")
def reduce_window(g: Converter, op: HloOp, *operands: Tensor) -> list[Tensor]:
    region, count, rank = op.regions[0], len(operands) // 2, operands[0].rank
    inits, sizes, ones = operands[count:], op.integers("window_dimensions"), [1] * rank
    gaps = [step - 1 for step in op.integers("base_dilations", ones)]
    inputs = [dilated(g, x, gaps, init) for x, init in zip(operands[:count], inits, strict=True)]
    strides, dilations = op.integers("window_strides", ones), op.integers("window_dilations", ones)
    pads, x = list(zip(*op.padding(rank), strict=True)), inputs[0]
    space = [axis for axis in range(rank) if (sizes[axis], strides[axis], pads[axis]) != (1, 1, (0, 0))] or [0]
    kind = reduction_kind(region, x.dtype)
    if kind and splat_of(inits[0].value) == identity_of(kind, x.dtype) and len(space) == 1:
        (axis,), size = space, x.shape[space[0]]
        if (sizes[axis], strides[axis], dilations[axis], sorted(pads[axis])) == (size, 1, 1, [0, size - 1]):
            flips = space if pads[axis][1] else []
            return [g.flip(_running(g, region, kind, g.flip(x, flips), inits[0], axis), flips)]
    others = [axis for axis in range(rank) if axis not in space]
    groups = [others[:-1], others[-1:], *([axis] for axis in space)]
    sizes, strides, dilations = ([items[axis] for axis in space] for items in (sizes, strides, dilations))
    pads = [pads[axis] for axis in space]
    inputs = [cropped(g, g.merged(y, *groups), pads) for y in inputs]
    axes = sliding_axes(inputs[0], sizes, strides, dilations, pads)
    if kind in ("max", "sum") and x.dtype in FLOATS and splat_of(inits[0].value) == identity_of(kind, x.dtype):
        pooled = [pool(g, kind, inputs[0], axes)]
    else:
        fills = [None if splat_of(init.value) == 0 else init for init in inits]
        patches = [windows(g, y, axes, fill) for y, fill in zip(inputs, fills, strict=True)]
        pooled = _reduce(g, region, [*patches, *inits], range(1 + len(space), 1 + 2 * len(space)))
    shape = [*(x.shape[axis] for axis in others), *(axis.count for axis in axes)]
    return [g.arrange(g.reshape(channels_first(y), shape), np.argsort(others + space).tolist()) for y in pooled]


def _pairs(g: Converter, x: Tensor) -> list[Tensor]:
    """Views of rows [.., n] as [.., n, n], which vary along the last axis and along the one before it."""
    if x.shape[-1] > MAX_SORTED:
        raise IpuError(f"it compares every pair, so rows may have at most {MAX_SORTED:,} elements")
    leading, last = list(range(x.rank - 1)), x.rank - 1
    return [g.arrange(x, [*leading, *axes], [*x.shape, x.shape[-1]]) for axes in ([None, last], [last, None])]


def _ordered(g: Converter, before: Tensor, inputs: Sequence[Tensor], count: int) -> list[Tensor]:
    """The first `count` of each row. `before[.., i, j]` says that j belongs before i; ties keep their order."""
    *leading, size = shape = inputs[0].shape
    before, last = g.broadcast(before, [*shape, size]), len(leading)
    tied = ~g.arrange(before, [*range(last), last + 1, last]) & g.constant(np.tri(size, k=-1, dtype=bool))
    places = g.reduce("sum", g.cast(before | tied, "i32"), [-1])
    wanted = g.compare("eq", g.arrange(places, [*range(last), None, last]), np.arange(count)[:, None])
    sources = g.reduce("max", g.select(wanted, g.iota([size], 0), 0), [-1])
    starts = np.arange(math.prod(leading)).reshape(*leading, 1) * size
    return [g.gather(g.reshape(x, [-1]), sources + starts) for x in inputs]


@pattern("sort")
def sort(g: Converter, op: HloOp, *inputs: Tensor) -> list[Tensor]:
    axis = inputs[0].axis(op.integer("dimension", -1))
    order = [*(other for other in range(inputs[0].rank) if other != axis), axis]
    rows = [g.arrange(x, order) for x in inputs]
    (before,) = g.convert(op.regions[0], [view for x in rows for view in _pairs(g, x)])
    return [g.arrange(x, np.argsort(order).tolist()) for x in _ordered(g, before, rows, rows[0].shape[-1])]


@pattern("chlo.top_k")
def top_k(g: Converter, op: HloOp, x: Tensor) -> list[Tensor]:
    other, own = _pairs(g, unsigned_order(g, x) if element_of(op.operand_types[0]) in UNSIGNED else x)
    before = (other > own) | (g.isnan(other) & ~g.isnan(own)) if x.dtype in FLOATS else other > own
    return _ordered(g, before, [x, g.iota(x.shape, x.rank - 1)], op.integer("k"))
