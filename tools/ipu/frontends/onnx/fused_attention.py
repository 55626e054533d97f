"""The attention operators of onnxruntime, and its rotary embedding."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from ipu.frontends.onnx.networks import join_heads, split_heads
from ipu.frontends.onnx.node import Node, operator
from ipu.frontends.onnx.quantisation import optional, widened
from ipu.graph import Graph, Tensor
from ipu_target.errors import IpuError
from ipu_target.host_memory import admit_table


def _columns(x: Tensor, widths: Sequence[int]) -> list[Tensor]:
    """`x` cut along its last axis."""
    leading = [slice(None)] * (x.rank - 1)
    return [x[(*leading, slice(*ends))] for ends in pairwise(accumulate(widths, initial=0))]


def _filled(node: Node, index: int) -> bool:
    """Whether an input is present and has elements, which an empty cache has not."""
    return node.has(index) and math.prod(node.value(index).shape) > 0


def _penalty(g: Graph, seen: Tensor | np.ndarray, amount: float = -np.inf) -> Tensor:
    return g.select(seen, g.constant(0, "f32"), amount)


def _unpadded(mask: Tensor, batch: int, queries: int, keys: int) -> Tensor:
    """Which keys each query sees, from a raw mask, or from the ends and perhaps the starts of the sequences."""
    if mask.rank == 4:
        return mask[:, :, keys - queries : keys, :keys] > 0
    if mask.rank > 1:
        return mask.reshape(mask.shape[0], 1, -1, mask.shape[-1]) > 0
    seen = mask[:batch].reshape(batch, 1, 1, 1) > np.arange(keys)
    return seen & (mask[batch:].reshape(batch, 1, 1, 1) <= np.arange(keys)) if mask.shape[0] == 2 * batch else seen


def _attend(g: Graph, node: Node, heads: Sequence[Tensor], mask: int, bias: int | None) -> Tensor:
    """Attention and MultiHeadAttention, whose padding mask and bias are the inputs `mask` and `bias`."""
    q, k, v = heads
    (batch, _, queries, size), keys = q.shape, k.shape[2]
    amount, causal = node.attribute("mask_filter_value", -10000.0), node.attribute("unidirectional", 0)
    terms = [node[bias]] if bias is not None and node.has(bias) else []
    if node.has(mask):
        terms.append(_penalty(g, _unpadded(node[mask], batch, queries, keys), amount))
    if causal and 1 < queries < keys:  # New queries follow the cached keys.
        admit_table(queries * keys)
        terms.append(_penalty(g, np.tri(queries, keys, keys - queries, bool)))
    total, scale = sum(terms[1:], terms[0]) if terms else None, node.attribute("scale", 0.0) or size**-0.5
    return join_heads(g.attention(q, k, v, total, scale=scale, causal=causal and queries == keys))


def _self_attention(g: Graph, node: Node, x: Tensor, weights: Tensor, places: tuple[int, int, int | None]) -> list:
    """`places` are the inputs that hold the mask, the cache and the bias of the scores."""
    for name in ("past_present_share_buffer", "do_rotary"):
        if node.attribute(name, 0):
            raise IpuError(f"the attribute '{name}' is not supported")
    node.ignore("rotary_embedding_dim")
    (mask, past, bias), widths = places, node.attribute("qkv_hidden_sizes") or [weights.shape[1] // 3] * 3
    parts = [x @ part for part in _columns(weights, widths)]  # The passes know three projections best.
    if node.has(2):
        parts = [part + offset for part, offset in zip(parts, _columns(node[2], widths), strict=True)]
    q, k, v = (split_heads(part, node.attribute("num_heads")) for part in parts)
    if _filled(node, past):
        k, v = g.concat([node[past][0], k], 2), g.concat([node[past][1], v], 2)
    y = _attend(g, node, (q, k, v), mask, bias)
    return [y, g.concat([part.reshape(1, *part.shape) for part in (k, v)])] if any(node.wanted[1:]) else [y]


@operator("com.microsoft.Attention")
def attention(g: Graph, node: Node) -> list[Tensor]:
    return _self_attention(g, node, node[0], node[1], (3, 4, 5))


@operator("com.microsoft.QAttention")
def quantised_attention(g: Graph, node: Node) -> list[Tensor]:
    x, weights = (node.tensor(widened(g, node, i, node.value(i + 3), optional(node, i + 6), 1)) for i in (0, 1))
    return _self_attention(g, node, x, weights, (5, 8, None))


@operator("com.microsoft.MultiHeadAttention")
def multi_head_attention(g: Graph, node: Node) -> list[Tensor]:
    """Queries, keys and values may come packed along a fourth axis, or keys and values already as heads."""
    node.refuse(past_sequence_length=8, cache_indirection=9)
    parts, count = [], node.attribute("num_heads")
    for x in (node[index] for index in range(3) if node.has(index)):
        parts += [x[:, :, :, i].reshape(*x.shape[:2], -1) for i in range(x.shape[3])] if x.rank == 5 else [x]
    if node.has(3):
        offsets = _columns(node[3], [x.shape[2] if x.rank == 3 else x.shape[1] * x.shape[3] for x in parts])
        parts = [x + offset if x.rank == 3 else x for x, offset in zip(parts, offsets, strict=True)]
    q, k, v = (split_heads(x, count) for x in parts)
    if _filled(node, 6):
        k, v = g.concat([node[6], k], 2), g.concat([node[7], v], 2)
    return [_attend(g, node, (q, k, v), 4, 5), k, v]


def _rotated(g: Graph, x: Tensor, tables: Sequence[Tensor], places: Tensor, interleaved: bool) -> Tensor:
    """Heads `[B, H, T, D]`, turned by the rows at `places` `[B, T]` of the tables of cosines and of sines."""
    cos, sin = (g.gather(table, places).reshape(places.shape[0], 1, places.shape[1], -1) for table in tables)
    half = cos.shape[3]
    if interleaved:
        a, b = x[:, :, :, : 2 * half : 2], x[:, :, :, 1 : 2 * half : 2]
    else:
        a, b = _columns(x, [half, half])
    parts = [a * cos - b * sin, b * cos + a * sin]
    if interleaved:
        parts = [g.concat([part.reshape(*part.shape, 1) for part in parts], 4).reshape(*x.shape[:3], -1)]
    if 2 * half < x.shape[3]:
        parts.append(x[:, :, :, 2 * half :])
    return g.concat(parts, 3)


@operator("com.microsoft.RotaryEmbedding")
def rotary_embedding(g: Graph, node: Node) -> Tensor:
    """A single position is that of the first token."""
    node.ignore("is_packed_batching", "scale")  # onnxruntime's kernels ignore the scale too.
    x, places, turned = node[0], node[1], node.attribute("rotary_embedding_dim", 0) or 2 * node[2].shape[1]
    heads = split_heads(x, node.attribute("num_heads", 0) or x.shape[2] // turned)
    if places.rank < 2:
        places = places.reshape(1, 1) + np.arange(heads.shape[2])
    y = _rotated(g, heads, [node[i][:, : turned // 2] for i in (2, 3)], places, node.attribute("interleaved", 0))
    return y if x.rank == 4 else join_heads(y)


def _cache_length(node: Node, past: int, new: int) -> int:
    """The cache grows unless it has room. If only the data says which, the model's declared output decides."""
    if not isinstance(total := node.value(6), Tensor):
        return max(int(total.item()), past)
    declared = node.around.shapes[1] if len(node.wanted) > 1 else None
    return declared[2] if declared else past + new


def _cached(g: Graph, old: Tensor | None, new: Tensor, start: Tensor, length: int) -> Tensor:
    """A cache of `length` rows: those of `old` before each sequence's `start`, then `new`, then zeros."""
    batch, groups, count, size = new.shape
    if old is None:
        return g.pad(new, [0] * 4, [0, 0, length - count, 0])
    offsets = np.arange(length).reshape(-1, 1) - start.reshape(batch, 1, 1, 1)
    if count > 1:
        rows = g.minimum(g.relu(offsets), count - 1).reshape(batch, length) + count * np.arange(batch).reshape(-1, 1)
        new = g.gather(new.transpose(0, 2, 1, 3).reshape(-1, groups, size), rows).transpose(0, 2, 1, 3)
    old = g.pad(old, [0] * 4, [0, 0, length - old.shape[2], 0])
    return g.select(offsets < 0, old, g.select(offsets < count, new, 0))


def _capped_attention(g: Graph, node: Node, heads: Sequence[Tensor], mask: Tensor, scale: float) -> Tensor:
    """With a cap on the scores, or a sink, which is one more score in each row that has no value."""
    (q, k, v), cap = heads, node.attribute("softcap", 0.0)
    batch, groups, keys, size = k.shape
    scores = g.gemm((q * scale).reshape(batch, groups, -1, size), k, transpose_rhs=True).reshape(*q.shape[:3], keys)
    scores = (g.tanh(scores / cap) * cap if cap else scores) + mask
    if node.has(11) or node.attribute("smooth_softmax", 0) == 1:
        sink = node[11].reshape(-1, 1, 1) if node.has(11) else g.constant(0, "f32")
        scores = g.concat([scores, g.broadcast(sink, (*q.shape[:3], 1))], 3)
    return (g.softmax(scores)[:, :, :, :keys].reshape(batch, groups, -1, keys) @ v).reshape(*q.shape[:3], -1)


def _grouped_heads(g: Graph, node: Node, places: Tensor) -> list[Tensor]:
    counts = [node.attribute(name) for name in ("num_heads", "kv_num_heads", "kv_num_heads")]
    size = node[0].shape[2] // sum(counts)
    parts = [node[0], node[1], node[2]] if node.has(1) else _columns(node[0], [count * size for count in counts])
    q, k, v = map(split_heads, parts, counts)
    epsilon, interleaved = node.attribute("qk_norm_epsilon", 1e-6), node.attribute("rotary_interleaved", 0)
    if node.has(14):
        q = g.rms_norm(q, node[14], epsilon=node.attribute("q_norm_epsilon", epsilon))
        k = g.rms_norm(k, node[15], epsilon=node.attribute("k_norm_epsilon", epsilon))
    if node.attribute("do_rotary", 0):
        q, k = (_rotated(g, x, (node[7], node[8]), node[9] if node.has(9) else places, interleaved) for x in (q, k))
    return [q, k, v]


@operator("com.microsoft.GroupQueryAttention")
def group_query_attention(g: Graph, node: Node) -> list[Tensor]:
    """Input 5 is the place of each sequence's last token, so the new tokens end there, unless they are padded."""
    node.refuse(k_scale=12, v_scale=13, query_seqlens=16)
    batch, count = node[0].shape[:2]
    last, past = node[5].reshape(batch, 1), node.value(3).shape[2] if node.has(3) else 0
    start = g.relu(last + (1 - count)) if past else g.constant(0, shape=(batch, 1))
    places, length = start + np.arange(count), _cache_length(node, past, count)
    q, k, v = _grouped_heads(g, node, places)
    k, v = (_cached(g, node[index] if past else None, new, start, length) for index, new in ((3, k), (4, v)))
    own, keys = places.reshape(batch, 1, count, 1), np.arange(length)
    seen = last.reshape(batch, 1, 1, 1) >= keys
    if node.attribute("causal", 1):
        seen = seen & (own >= keys)
    if (window := node.attribute("local_window_size", -1)) >= 0:
        seen = seen & (own - window < keys)
    mask, scale = _penalty(g, seen), node.attribute("scale", 0.0) or q.shape[3] ** -0.5
    if node.has(10):
        mask = mask + g.pad(node[10][:, :, :, :length], [0] * 4, [0, 0, 0, max(0, length - node[10].shape[3])])
    cap, smooth = node.attribute("softcap", 0.0), node.attribute("smooth_softmax", 0) == 1
    if cap or smooth or node.has(11):
        return [join_heads(_capped_attention(g, node, (q, k, v), mask, scale)), k, v]
    return [join_heads(g.attention(q, k, v, mask, scale=scale)), k, v]
