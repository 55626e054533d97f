"""What the graph shows about the range of each float, working forward from constants, weights and ops."""

import enum
from collections.abc import Sequence

import numpy as np

from ipu_dialects import graph
from ipu_dialects.graph import Array, GraphOp, dtype_of
from ipu_passes.graph.rules import only_moves
from ipu_target.numbers import F16_MAX

F16_TINY = 2.0**-14
"""Below this, f16 loses digits."""


class Range(enum.Flag):
    PLAIN = 0
    WIDE = enum.auto()
    """It may lie outside f16: a square, an exponential, a sum, an integer made float, or what comes of those."""
    SCALED = enum.auto()
    """It is a multiple of a weight or constant that is too large or too small for f16."""
    HUGE = enum.auto()
    """It may hold a finite mask value that f16 would saturate."""
    BORDERED = enum.auto()
    """It is padded with infinities, which a maximum or a minimum removes again, as in a pool."""
    INFINITE = enum.auto()


UNBOUNDED = Range.BORDERED | Range.INFINITE
_BOUNDED = graph.TanhOp | graph.SigmoidOp | graph.ErfOp | graph.SinOp | graph.CosOp | graph.SoftmaxOp
_MIXING = graph.AddOp | graph.SubOp | graph.MaxOp | graph.MinOp | graph.SelectOp | graph.ExpOp | graph.LogOp


def of_magnitude(largest: float) -> Range:
    if largest > F16_MAX:
        return Range.WIDE | Range.SCALED | Range.HUGE
    return Range.WIDE | Range.SCALED if 0 < largest < F16_TINY else Range.PLAIN


def of_array(array: Array) -> Range:
    largest = max(float(array.max()), -float(array.min()))
    if np.isfinite(largest):
        return of_magnitude(largest)
    finite = of_magnitude(float(np.abs(array[np.isfinite(array)]).max(initial=0)))
    return finite | Range.BORDERED if np.isinf(array).any() else finite


def is_outer_product(op: GraphOp) -> bool:
    """It only multiplies. Rotary angles are made by one."""
    return isinstance(op, graph.GemmOp) and op.inner == 1


def is_product(op: object) -> bool:
    return isinstance(op, graph.ProductOp) and not is_outer_product(op)


def _leaves_range(op: GraphOp) -> bool:
    match op:
        case graph.MulOp():
            return op.operands[0] is op.operands[1]
        case graph.ReduceOp() | graph.PoolOp():
            return op.kind in ("sum", "prod")
        case graph.CastOp():
            return dtype_of(op.operands[0]) == "i32"
    return isinstance(op, graph.PowOp | graph.ExpOp | graph.CumSumOp)


def _union(ranges: Sequence[Range]) -> Range:
    union = Range.PLAIN
    for item in ranges:
        union |= item
    return union


def needs_f32(op: GraphOp, operands: Sequence[Range]) -> bool:
    """A matrix product takes merely wide operands through a saturating cast, since it is four times slower in f32."""
    if isinstance(op, graph.AttentionOp) and of_magnitude(abs(op.scale)):
        return True
    if is_product(op):
        return Range.SCALED in _union(operands[:3])
    return _leaves_range(op) or Range.WIDE in _union(operands)


def of_result(op: GraphOp, operands: Sequence[Range]) -> Range:
    """The range of a float result, from those of all operands."""
    if isinstance(op, _BOUNDED):
        return Range.PLAIN
    if isinstance(op, graph.NormOp):
        return _union(operands[1:])
    if is_product(op):
        factors = operands[2:3] if isinstance(op, graph.AttentionOp) else operands
        return Range.WIDE | Range.SCALED if Range.SCALED in _union(factors) else Range.PLAIN
    result = _union(operands) | (Range.WIDE if _leaves_range(op) else Range.PLAIN)
    if isinstance(op, _MIXING):
        terms = operands[-2:] if isinstance(op, graph.SelectOp) else operands
        if len(terms) < 2 or not all(Range.SCALED in term for term in terms):
            result &= ~Range.SCALED
    if only_moves(op) and isinstance(op, graph.ReduceOp | graph.MaxOp | graph.MinOp):
        return result & ~Range.BORDERED
    fills_padding = isinstance(op, graph.SelectOp) and isinstance(op.operands[1].owner, graph.PadOp)
    in_place = fills_padding or isinstance(op, graph.ViewOp | graph.ConcatOp | graph.CastOp)
    if isinstance(op, graph.LogOp) or (Range.BORDERED in result and not in_place):
        result |= Range.INFINITE
    return result
