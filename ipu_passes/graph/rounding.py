"""Evaluates a graph with the rounding that its types and f8 scales imply, as tiles would."""

from collections.abc import Container, Sequence

import numpy as np

from ipu_dialects import graph
from ipu_dialects.graph import FLOATS, Array, GraphOp, dtype_of
from ipu_dialects.graph.rows import softmax
from ipu_dialects.weights import Weights
from ipu_passes.graph.quantised import round_f8
from ipu_passes.graph.rules import takes_infinity
from ipu_target.numbers import F16_MAX, round_f16, saturate_f16

_WRAPPING = graph.AddOp | graph.SubOp | graph.MulOp | graph.NegOp | graph.AbsOp | graph.ReduceOp | graph.CumSumOp


def wraps(op: GraphOp, arrays: Sequence[Array]) -> bool:
    """Whether `op` makes an integer that 32 bits do not hold."""
    if not op.results or op.dtype != "i32" or not isinstance(op, _WRAPPING | graph.CastOp):
        return False
    wide = [np.asarray(array, np.float64) for array in arrays]
    exact = wide[0] if isinstance(op, graph.CastOp) else op.evaluate(*wide)
    return bool(((exact < -(2**31)) | (exact >= 2**31)).any())


class Rounder(graph.Evaluator):
    """Rounds the operands and results of the ops in `only`, or of all ops. The others compute in f32.

    `lost` says, for each op in order, how it left its type's range. A result that is merely a mask has not.
    """

    def __init__(self, weights: Weights, only: Container[GraphOp] | None = None):
        super().__init__(weights)
        self.only = only
        self.lost: dict[GraphOp, str] = {}

    def to_f16(self, op: GraphOp, array: Array) -> Array:
        if array.max() > F16_MAX and (array[np.isfinite(array)] > F16_MAX).any():
            self.lost.setdefault(op, "overflows f16")
        return round_f16(np.array(saturate_f16(array), np.float32))

    def compute(self, op: GraphOp, arrays: Sequence[Array]) -> Sequence[Array]:
        if isinstance(op, graph.RepeatOp | graph.OutputOp):
            return super().compute(op, arrays)
        if self.only is not None and op not in self.only:
            narrows = isinstance(op, graph.CastOp) and op.dtype == "f16" and dtype_of(op.operands[0]) in FLOATS
            return arrays if narrows else super().compute(op, arrays)
        if wraps(op, arrays):
            self.lost.setdefault(op, "makes an integer beyond 32 bits")
        operands = [self._operand(op, index, array) for index, array in enumerate(arrays)]
        if isinstance(op, graph.CastOp) and op.dtype == "f16":
            results = [operands[0].astype(np.float32)]
        elif isinstance(op, graph.AttentionOp) and op.dtype == "f16":
            results = [self._attend(op, *operands)]
        else:
            results = super().compute(op, operands)
        halves = [dtype_of(value) == "f16" for value in op.results]
        return [self.to_f16(op, array) if half else array for array, half in zip(results, halves, strict=True)]

    def _operand(self, op: GraphOp, index: int, array: Array) -> Array:
        if dtype_of(op.operands[index]) != "f16":
            return array
        if self.only is not None:
            array = self.to_f16(op, array)
        if not takes_infinity(op, index) and np.isinf(array).any():
            self.lost.setdefault(op, "reads an infinity, which f16 arithmetic turns into NaN")
            array = np.where(np.isinf(array), np.float32(np.nan), array)
        if isinstance(op, graph.ProductOp) and index in op.scales:
            return round_f8(array.astype(np.float16), op.scales[index])
        return array

    def _attend(self, op: graph.AttentionOp, q: Array, k: Array, v: Array, mask: Array | None = None) -> Array:
        """The scores are f16 before they are scaled."""
        result, group = np.empty(op.shape, np.float32), q.shape[1] // k.shape[1]
        hidden = ~np.tri(q.shape[2], k.shape[2], dtype=bool) if op.causal else False
        for batch, head in np.ndindex(q.shape[:2]):
            scores = self.to_f16(op, q[batch, head] @ k[batch, head // group].T) * np.float32(op.scale)
            if mask is not None:
                added = np.broadcast_to(mask, (*q.shape[:3], k.shape[2]))[batch, head]
                scores += np.where(added == -F16_MAX, np.finfo(np.float32).min, added)  # Saturated, it swallows them.
            result[batch, head] = softmax(np.where(hidden, -np.inf, scores), -1) @ v[batch, head // group]
        return result
