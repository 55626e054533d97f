"""The two fused ops of a decoder's layer, for a few tokens at a time. With so few, latency is all that counts."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from xdsl.ir import Attribute

from ipu_dialects.base import error_at
from ipu_dialects.graph.op import GraphOp, graph_op, operand, optional_operand
from ipu_dialects.graph.params import flag_param, float_param, string_param
from ipu_dialects.graph.pointwise import erf
from ipu_dialects.graph.rows import softmax
from ipu_dialects.graph.types import FLOATS, Array, Shape, common_dtype, dtype_of, require, shape_of, tensor_type

T = TypeVar("T")

ACTIVATIONS = {
    "": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu_erf": lambda x: 0.5 * x * (1 + erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))),
}


@graph_op
class ProjectOp(GraphOp):
    """activation(rms_norm(x, scale) @ weight^T + bias) + residual, for x [T, K] and a weight [N, K].

    The flags `normed`, `biased` and `residual` say which further operands follow, in that order. A weight [2, N, K]
    is gated: the activation of the first product multiplies the second. The `activation` is relu, silu, gelu_erf or
    gelu_tanh. Sums are in f32, and with `wide` the result is too.

    %h = graph.project %x, %w, %scale, normed, epsilon = 1.0e-05, activation = "silu" : tensor<1x1536xf16>
    """

    name = "graph.project"
    input = operand(0)
    weight = operand(1)
    normed = flag_param()
    biased = flag_param()
    residual = flag_param()
    epsilon = float_param(0.0)
    activation = string_param("")
    wide = flag_param()

    @property
    def gated(self) -> bool:
        return len(shape_of(self.weight)) == 3

    def optional(self, operands: Sequence[T]) -> tuple[T | None, T | None, T | None]:
        """The scale, the bias and the residual, among the op's operands or what stands for them."""
        rest = iter(tuple(operands)[2:])
        scale, bias, residual = (next(rest) if given else None for given in (self.normed, self.biased, self.residual))
        return scale, bias, residual

    def shape_rule(self) -> tuple[Shape, str]:
        x, weight, count = shape_of(self.input), shape_of(self.weight), 2 + self.normed + self.biased + self.residual
        require(len(self.operands) == count, f"expected {count} operands for its flags, got {len(self.operands)}")
        fits = len(x) == 2 and len(weight) >= 2 and weight[:-2] in ((), (2,)) and weight[-1] == x[1]
        require(fits, f"expected x [T, K] and a weight [N, K] or [2, N, K], got {list(x)} and {list(weight)}")
        require(self.activation in ACTIVATIONS, f"expected an activation among {', '.join(filter(None, ACTIVATIONS))}")
        require(self.epsilon >= 0, f"epsilon cannot be negative, got {self.epsilon}")
        wanted = {"scale": x[1:], "bias": weight[:-1], "residual": (x[0], *weight[-2:-1])}
        for (role, shape), value in zip(wanted.items(), self.optional(self.operands), strict=True):
            require(value is None or shape_of(value) == shape, f"expected a {role} of shape {list(shape)}")
        dtype = common_dtype(self.operands, FLOATS)
        return wanted["residual"], "f32" if self.wide else dtype

    @property
    def flops(self) -> int:
        return 2 * self.shape[0] * math.prod(shape_of(self.weight))

    def evaluate(self, x: Array, weight: Array, *others: Array) -> Array:
        scale, bias, residual = self.optional((x, weight, *others))
        if scale is not None:
            x = x / np.sqrt(np.mean(x * x, -1, keepdims=True) + self.epsilon) * scale
        y = x @ weight.mT + (0 if bias is None else bias[..., None, :])
        y = ACTIVATIONS[self.activation](y[0]) * y[1] if self.gated else ACTIVATIONS[self.activation](y)
        return y if residual is None else y + residual


def rotate(x: Array, rotation: Array) -> Array:
    """RoPE of `[..., T, heads, D]` by `[..., T, D]`, which is D / 2 cosines and then their sines."""
    (first, second), (cos, sin) = np.split(x, 2, -1), np.split(rotation[..., None, :], 2, -1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


@graph_op
class CachedAttentionOp(GraphOp):
    """Causal attention of T new tokens over a cache, for q [T, H, D], k and v [T, G, D], and a cache [2, G, S, D].

    The keys and values enter the cache from the i32 `position` [1] on, and token t sees entries 0 to position + t.
    The optional `rotation` [T, D] holds D / 2 cosines and then their sines, and first turns each pair of elements
    i and i + D / 2 of the queries and keys. The results are the attention's [T, H, D] and the new cache.

    %y, %new = graph.cached_attention %q, %k, %v, %cache, %position, scale = 0.125 : tensor<1x9x64xf16>, ...
    """

    name = "graph.cached_attention"
    query = operand(0)
    key = operand(1)
    value = operand(2)
    cache = operand(3)
    position = operand(4)
    rotation = optional_operand(5)
    scale = float_param()

    def infer_types(self) -> Sequence[Attribute]:
        q, k, v, cache = map(shape_of, self.operands[:4])
        shapes = f"q {list(q)}, k {list(k)}, v {list(v)} and a cache {list(cache)}"
        fits = len(q) == len(k) == 3 and len(cache) == 4 and k == v and (q[0], q[2]) == (k[0], k[2])
        require(fits and cache == (2, k[1], cache[2], k[2]), f"the shapes do not agree: {shapes}")
        require(q[1] % k[1] == 0, f"{k[1]} key heads do not divide {q[1]} query heads")
        require(q[0] <= cache[2], f"{q[0]} tokens do not fit in a cache of {cache[2]}")
        require((shape_of(self.position), dtype_of(self.position)) == ((1,), "i32"), "expected a position of [1] i32")
        if self.rotation is not None:
            require(shape_of(self.rotation) == (q[0], q[2]) and q[2] % 2 == 0, "expected a rotation [T, D], D even")
        dtype = common_dtype([*self.operands[:4], *self.operands[5:]], FLOATS)
        return [tensor_type(q, dtype), tensor_type(cache, dtype)]

    @property
    def flops(self) -> int:
        return 4 * math.prod(self.shape) * shape_of(self.cache)[2]

    def evaluate(
        self, q: Array, k: Array, v: Array, cache: Array, position: Array, rotation: Array | None = None
    ) -> tuple[Array, Array]:
        (tokens, _, size), (_, groups, context, _), start = q.shape, cache.shape, int(position[0])
        if not 0 <= start <= context - tokens:
            raise error_at(self, f"{tokens} token(s) at position {start} do not fit in a cache of {context}")
        if rotation is not None:
            q, k = rotate(q, rotation), rotate(k, rotation)
        cache, end = cache.copy(), start + tokens
        cache[:, :, start:end] = np.stack([k, v]).swapaxes(1, 2)
        keys, values = cache[:, :, None, :end]
        scores = q.reshape(tokens, groups, -1, size).transpose(1, 2, 0, 3) * self.scale @ keys.mT
        weights = softmax(np.where(np.tri(tokens, end, start, bool), scores, -np.inf), -1)
        return (weights @ values).transpose(2, 0, 1, 3).reshape(q.shape), cache
