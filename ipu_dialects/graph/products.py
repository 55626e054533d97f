"""The ops that run on the matrix unit: GEMM and attention.

f8 is not a type of the graph. An f8 scale s on an f16 op says that the operand is rounded to F143 with range
240 * 2^s on its way into the product. The reference ignores scales.
"""

import math

import numpy as np

from ipu_dialects.graph.op import GraphOp, graph_op, operand, optional_operand
from ipu_dialects.graph.params import flag_param, float_param, optional_int_param
from ipu_dialects.graph.rows import softmax
from ipu_dialects.graph.types import (
    FLOATS,
    Array,
    Shape,
    broadcast_shapes,
    broadcasts_to,
    common_dtype,
    require,
    shape_of,
)
from ipu_target.numbers import F8_SCALES


class ProductOp(GraphOp):
    """An op made of matrix products. A pass that pads it keeps the count from before in `model_flops`."""

    model_flops = optional_int_param()

    @property
    def scale_names(self) -> dict[int, str]:
        """For each operand that may be f8, by index, the parameter that holds its scale."""
        raise NotImplementedError

    @property
    def scales(self) -> dict[int, int]:
        """The scales of the operands that are f8, by index."""
        return {index: getattr(self, name) for index, name in self.scale_names.items() if name in self.properties}

    @scales.setter
    def scales(self, scales: dict[int, int]) -> None:
        for index, name in self.scale_names.items():
            setattr(self, name, scales.get(index))

    def product_dtype(self) -> str:
        dtype = common_dtype(self.operands, FLOATS)
        for scale in self.scales.values():
            require(dtype == "f16", f"f8 scales need f16 operands, got {dtype}")
            require(scale in F8_SCALES, f"expected an f8 scale from -32 to 31, got {scale}")
        return dtype


@graph_op
class GemmOp(ProductOp):
    """lhs[.., M, K] @ rhs[.., K, N]. Leading axes broadcast; a transposed operand has its last two axes swapped.

    %y = graph.gemm %x, %w, transpose_rhs, lhs_scale = -4, rhs_scale = -9 : tensor<729x4304xf16>
    """

    name = "graph.gemm"
    lhs = operand(0)
    rhs = operand(1)
    transpose_lhs = flag_param()
    transpose_rhs = flag_param()
    lhs_scale = optional_int_param()
    rhs_scale = optional_int_param()

    @property
    def scale_names(self) -> dict[int, str]:
        return {0: "lhs_scale", 1: "rhs_scale"}

    @property
    def inner(self) -> int:
        """K, the length of each sum."""
        return shape_of(self.lhs)[-2 if self.transpose_lhs else -1]

    def shape_rule(self) -> tuple[Shape, str]:
        lhs, rhs = shape_of(self.lhs), shape_of(self.rhs)
        require(min(len(lhs), len(rhs)) >= 2, f"expected operands of rank 2 or more, got {list(lhs)} and {list(rhs)}")
        inner, columns = rhs[:-3:-1] if self.transpose_rhs else rhs[-2:]
        require(inner == self.inner, f"inner sizes differ: {self.inner} in {list(lhs)} and {inner} in {list(rhs)}")
        require((self.lhs_scale is None) == (self.rhs_scale is None), "expected f8 scales on both operands or neither")
        shape = (*broadcast_shapes(lhs[:-2], rhs[:-2]), lhs[-1 if self.transpose_lhs else -2], columns)
        return shape, self.product_dtype()

    @property
    def flops(self) -> int:
        return self.model_flops or 2 * math.prod(self.shape) * self.inner

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        return (lhs.mT if self.transpose_lhs else lhs) @ (rhs.mT if self.transpose_rhs else rhs)


@graph_op
class AttentionOp(ProductOp):
    """softmax(scale * q @ k^T + mask) @ v, for q [B, H, Tq, D], k [B, G, Tk, D] and v [B, G, Tk, Dv].

    Each of the G key and value heads serves H / G neighbouring query heads. The optional mask broadcasts to
    [B, H, Tq, Tk]. With `causal`, query i sees keys 0 to i. A query that sees no key gives zeros.
    """

    name = "graph.attention"
    query = operand(0)
    key = operand(1)
    value = operand(2)
    mask = optional_operand(3)
    scale = float_param()
    causal = flag_param()
    value_scale = optional_int_param()

    @property
    def scale_names(self) -> dict[int, str]:
        return {2: "value_scale"}

    def shape_rule(self) -> tuple[Shape, str]:
        q, k, v = map(shape_of, self.operands[:3])
        shapes = f"q {list(q)}, k {list(k)} and v {list(v)}"
        require(len(q) == len(k) == len(v) == 4, f"expected operands of rank 4, got {shapes}")
        require((q[0], q[3]) == (k[0], k[3]), f"q and k differ in batch or head size: {shapes}")
        require(k[:3] == v[:3], f"k and v differ in batch, heads or length: {shapes}")
        require(q[1] % k[1] == 0, f"{k[1]} key heads do not divide {q[1]} query heads")
        if self.mask is not None:
            mask, scores = shape_of(self.mask), (*q[:3], k[2])
            require(broadcasts_to(mask, scores), f"a mask of {list(mask)} does not broadcast to {list(scores)}")
        return (*q[:3], v[3]), self.product_dtype()

    @property
    def flops(self) -> int:
        q, v = shape_of(self.query), shape_of(self.value)
        return self.model_flops or 2 * math.prod(q[:3]) * v[2] * (q[3] + v[3])

    def evaluate(self, q: Array, k: Array, v: Array, mask: Array | None = None) -> Array:
        result = np.empty(self.shape, np.float32)
        scores_shape, group = (*q.shape[:3], k.shape[2]), q.shape[1] // k.shape[1]
        hidden = ~np.tri(*scores_shape[2:], dtype=bool) if self.causal else None
        for batch, head in np.ndindex(q.shape[:2]):  # One head at a time, since all scores may take gigabytes.
            scores = (q[batch, head] * self.scale) @ k[batch, head // group].T
            if mask is not None:
                scores += np.broadcast_to(mask, scores_shape)[batch, head]
            if hidden is not None:
                scores[hidden] = -np.inf
            result[batch, head] = softmax(scores, -1) @ v[batch, head // group]
        return result
