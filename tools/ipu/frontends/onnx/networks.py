"""ONNX operators for the layers of networks: products, norms and attention."""

import math
from typing import Any

import numpy as np

from ipu.frontends.onnx.convolution import fold_into_weights
from ipu.frontends.onnx.integers import product
from ipu.frontends.onnx.node import Node, operator
from ipu.graph import Graph, Tensor
from ipu_target.errors import IpuError
from ipu_target.host_memory import admit_table


@operator("MatMul")
def matmul(g: Graph, node: Node) -> Tensor:
    return product(g, node[0], node[1])


@operator("Gemm")
def gemm(g: Graph, node: Node) -> Tensor:
    a, b, flip_a, flip_b = node[0], node[1], node.attribute("transA", 0), node.attribute("transB", 0)
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    if a.dtype == "i32":
        if alpha % 1 or beta % 1:
            raise IpuError("on integers, alpha and beta must be whole numbers")
        alpha, beta = int(alpha), int(beta)
    if a.dtype == "i32" or min(a.rank, b.rank) == 1:
        y = product(g, a.transpose() if flip_a else a, b.transpose() if flip_b else b)
    else:
        y = g.gemm(a, b, transpose_lhs=flip_a, transpose_rhs=flip_b)
    y = y if alpha == 1 else y * alpha
    return y + (node[2] if beta == 1 else node.value(2) * beta) if node.has(2) and beta else y


@operator("LayerNormalization", "RMSNormalization")
def norm(g: Graph, node: Node) -> list[Tensor]:
    node.ignore("stash_type")  # Statistics are always f32.
    x, epsilon, vectors = node[0], node.attribute("epsilon", 1e-5), node.tensors()[1:]
    axis = x.axis(node.attribute("axis", -1))
    function = g.layer_norm if node.op_type == "LayerNormalization" else g.rms_norm
    rows = x.reshape([*x.shape[:axis], -1])
    if all(vector.shape == x.shape[axis:] for vector in vectors):
        y = function(rows, *(vector.reshape(-1) for vector in vectors), epsilon=epsilon).reshape(x.shape)
    else:
        y = function(rows, g.constant(1, x.dtype, rows.shape[-1:]), epsilon=epsilon).reshape(x.shape) * vectors[0]
        y = sum(vectors[1:], y)
    if not any(node.wanted[1:]):
        return [y]
    mean = g.reduce("mean", x, range(axis, x.rank), keepdims=True)
    centred = x - mean
    return [y, mean, g.rsqrt(g.reduce("mean", centred * centred, range(axis, x.rank), keepdims=True) + epsilon)]


def _per_channel(value: Any, x: Tensor) -> Any:
    return value.reshape([-1] + [1] * (x.rank - 2))


@operator("BatchNormalization")
def batch_norm(g: Graph, node: Node) -> Tensor:
    node.ignore("momentum")
    if node.attribute("training_mode", 0):
        raise IpuError("training mode is not supported; export the model in eval mode")
    x = node[0]
    scale, bias, mean, variance = (_per_channel(node.value(index), x) for index in range(1, 5))
    factor = scale * (variance + node.attribute("epsilon", 1e-5)) ** -0.5  # In numpy, if these are constants.
    shift = bias - mean * factor
    if isinstance(shift, np.ndarray) and fold_into_weights(node, factor, shift):
        return x
    return x * factor + shift


@operator("InstanceNormalization")
def instance_norm(g: Graph, node: Node) -> Tensor:
    x = node[0]
    ones = g.constant(1, x.dtype, [math.prod(x.shape[2:])])
    y = g.layer_norm(x.reshape(*x.shape[:2], -1), ones, epsilon=node.attribute("epsilon", 1e-5))
    return y.reshape(x.shape) * _per_channel(node[1], x) + _per_channel(node[2], x)


@operator("GroupNormalization")
def group_norm(g: Graph, node: Node) -> Tensor:
    """Before opset 21, the scale and the bias have one element for each group, and not for each channel."""
    node.ignore("stash_type")
    x, groups = node[0], node.attribute("num_groups")
    rows = x.reshape(x.shape[0], groups, -1)
    y = g.layer_norm(rows, g.constant(1, x.dtype, rows.shape[2:]), epsilon=node.attribute("epsilon", 1e-5))
    y = y.reshape(x.shape) if node[1].shape == x.shape[1:2] else y
    return (y * _per_channel(node[1], y) + _per_channel(node[2], y)).reshape(x.shape)


def split_heads(x: Tensor, count: int) -> Tensor:
    """`[B, T, count * D]` as `[B, count, T, D]`, unless it has that form already."""
    return x if x.rank == 4 else x.reshape(*x.shape[:2], count, -1).transpose(0, 2, 1, 3)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1)


def _is_plain_attention(node: Node) -> bool:
    windowed = max(node.attribute("left_window_size", -1), node.attribute("right_window_size", -1)) >= 0
    return not (windowed or node.attribute("softcap", 0.0) or node.has(6) or any(node.wanted[3:]))


@operator("Attention")
def attention(g: Graph, node: Node) -> Any:
    if not _is_plain_attention(node):
        return NotImplemented
    node.ignore("qk_matmul_output_mode", "softmax_precision")
    heads = [node.attribute(name) for name in ("q_num_heads", "kv_num_heads", "kv_num_heads")]
    q, k, v = map(split_heads, (node[0], node[1], node[2]), heads)
    if past := node.value(4).shape[2] if node.has(4) else 0:
        k, v = g.concat([node[4], k], 2), g.concat([node[5], v], 2)
    mask, causal, zero = None, node.attribute("is_causal", 0), g.constant(0, q.dtype)
    if node.has(3):
        mask = g.select(node[3], zero, -np.inf) if node[3].dtype == "i1" else node[3]
        if missing := k.shape[2] - mask.shape[-1]:
            mask = g.concat([mask, g.constant(-np.inf, q.dtype, (*mask.shape[:-1], missing))], -1)
    if causal and past:  # New queries follow the cached keys.
        admit_table(q.shape[2] * k.shape[2])
        future = g.select(np.tri(q.shape[2], k.shape[2], past, bool), zero, -np.inf)
        mask = future if mask is None else mask + future
    y = g.attention(q, k, v, mask, scale=node.attribute("scale", q.shape[3] ** -0.5), causal=causal and not past)
    return [y if node[0].rank == 4 else join_heads(y), k, v]
