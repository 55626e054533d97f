"""Evaluations that show what f8 does to a graph: the ranges of operands, and the outputs with operands rounded."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ipu_dialects import graph
from ipu_dialects.graph import Array, Evaluator, GraphOp, ProductOp
from ipu_dialects.weights import Weights, seeded
from ipu_target.numbers import F8_MAX, decode_f8, encode_f8

SAMPLE_SIZE = 64
Scales = Mapping[int, int]
"""f8 scales by operand index."""


def round_f8(array: Array, scale: int) -> Array:
    return decode_f8(encode_f8(array, scale), scale)


def relative_error(actual: Array, expected: Array) -> float:
    finite = np.isfinite(expected)
    actual, expected = np.asarray(actual, np.float64)[finite], np.asarray(expected, np.float64)[finite]
    error = float(np.linalg.norm(actual - expected))
    return error and float(np.nan_to_num(error / (np.linalg.norm(expected) or 1.0), nan=np.inf))


def _largest(array: Array) -> float:
    largest = max(float(array.max()), -float(array.min()))
    return largest if np.isfinite(largest) else float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _some_rows(matrices: Array) -> Array:
    matrix = matrices[(0,) * (matrices.ndim - 2)]
    return matrix[:: -(-len(matrix) // SAMPLE_SIZE)].copy()


@dataclass
class Observed:
    """What was seen of one product, over all samples and loop iterations."""

    largest: dict[int, float] = field(default_factory=dict)
    excerpts: list[tuple[Array, Array]] = field(default_factory=list)
    """For a GEMM, some rows of lhs and some columns of rhs."""

    def error(self, scales: Scales) -> float:
        """The relative error that f8 operands cause in the GEMM's own result, at worst."""
        products = ((round_f8(a, scales[0]) @ round_f8(b, scales[1]).T, a @ b.T) for a, b in self.excerpts)
        return max((relative_error(*pair) for pair in products), default=0.0)


class Observer(Evaluator):
    """Records the operands of `products`. With a `depth`, a loop runs only that many iterations."""

    def __init__(self, weights: Weights, products: Sequence[ProductOp], depth: int | None):
        super().__init__(weights)
        self.observed: dict[GraphOp, Observed] = {op: Observed() for op in products}
        self.depth = depth

    def iterations(self, op: graph.RepeatOp) -> Sequence[int]:
        return range(op.count)[: self.depth]

    def compute(self, op: GraphOp, arrays: Sequence[Array]) -> Sequence[Array]:
        if self.depth and isinstance(op, graph.ParameterOp) and op.seed is not None:
            loop = op.result.get_user_of_unique_use()
            if isinstance(loop, graph.RepeatOp) and op.result in loop.stacked:
                return [seeded(op.seed, (self.depth, *op.shape[1:]), op.mean * op.factor, op.std * op.factor)]
        if isinstance(op, ProductOp) and (seen := self.observed.get(op)):
            for index in op.scale_names:
                seen.largest[index] = max(seen.largest.get(index, 0.0), _largest(arrays[index]))
            if isinstance(op, graph.GemmOp):
                lhs, rhs = arrays
                rows, columns = lhs.mT if op.transpose_lhs else lhs, rhs if op.transpose_rhs else rhs.mT
                seen.excerpts.append((_some_rows(rows), _some_rows(columns)))
        return super().compute(op, arrays)


class Quantiser(Evaluator):
    """Rounds the operands in `scales` to f8, and counts the elements that this clips."""

    def __init__(self, weights: Weights, scales: Mapping[ProductOp, Scales]):
        super().__init__(weights)
        self.scales = scales
        self.clipped: Counter[GraphOp] = Counter()
        self.elements: Counter[GraphOp] = Counter()

    def compute(self, op: GraphOp, arrays: Sequence[Array]) -> Sequence[Array]:
        arrays = list(arrays)
        for index, scale in self.scales.get(op, {}).items() if isinstance(op, ProductOp) else ():
            self.clipped[op] += int(np.count_nonzero(np.abs(arrays[index]) > F8_MAX * 2.0**scale))
            self.elements[op] += arrays[index].size
            with np.errstate(over="ignore"):  # Tiles make f8 from f16, which is also the faster way here.
                arrays[index] = round_f8(arrays[index].astype(np.float16), scale)
        return super().compute(op, arrays)
