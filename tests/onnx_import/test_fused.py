"""What onnxruntime's optimisers write, against onnxruntime."""

import numpy as np
import pytest
from onnx_kit import RANDOM, agrees, assert_same, by_onnxruntime, model_of, normal, whole

from ipu.frontends.models import load_model
from ipu_dialects import graph


def ints(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize(
    "node",
    [
        "y = ms.Gelu(x)",
        "y = ms.BiasGelu(x, b)",
        "y = ms.FastGelu(x, b)",
        "y = ms.QuickGelu<alpha = 1.3>(x)",
        "y = LayerNormalization<epsilon = 0.1>(x, s, b)",
        "y = SimplifiedLayerNormalization<epsilon = 0.1>(x, s)",
        'y, "", "", z = ms.SkipLayerNormalization<epsilon = 0.1>(x, skip, s, b, s)',
        'y, "", "", z = ms.SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, skip, s, b)',
        "y = ms.FusedMatMul<alpha = 0.5, transB = 1>(x, x)",
        "y = ms.FusedMatMul<transA = 1, transBatchA = 1, transBatchB = 1>(x, x)",
        'y = ms.FusedGemm<transB = 1, activation = "LeakyRelu", activation_alpha = 0.2>(skip, skip)',
        'y = ms.FusedConv<activation = "Clip", activation_params = [0.0, 0.6]>(x, w)',
        "y, z = ms.EmbedLayerNormalization<epsilon = 0.1>(ids, kinds, table, table, table, s, b, kinds)",
        'y, n, z = ms.EmbedLayerNormalization(ids, "", table, table, "", s, b, "", kinds)',
    ],
)
def test_fused_layers(node):
    inputs = {
        "x": normal(2, 3, 8),
        "skip": normal(3, 8),
        "ids": ints([4, 0, 2], [1, 1, 3]),
        "kinds": ints([1, 1, 0], [1, 0, 0]),
    }
    outputs = "y, z" if " z =" in node else "y"
    agrees(node, inputs, 11, outputs, s=normal(8), b=normal(8), w=normal(4, 3, 2), table=normal(5, 8))


MASKS = {
    "": ints(0),
    "ends": ints(5, 2),
    "spans": ints(5, 4, 1, 0),
    "keys": ints([1, 1, 1, 0, 1], [1, 1, 0, 0, 0]),
    "pairs": (RANDOM.random((2, 5, 5)) < 0.7).astype(np.int32) | np.eye(5, dtype=np.int32),
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask):
    nodes = f'y = ms.Attention<num_heads = 2, qkv_hidden_sizes = [8, 8, 12]>(x, w, b, "{mask}", "", bias)'
    inputs = {"x": normal(2, 5, 6), "bias": normal(1, 2, 5, 5), mask or "unused": MASKS[mask]}
    agrees(nodes, inputs, tiles=4 if mask == "ends" else None, w=normal(6, 28) / 2, b=normal(28))


@pytest.mark.parametrize("queries", [1, 3])
def test_causal_attention_with_a_cache(queries):
    inputs = {"x": normal(2, queries, 8), "past": normal(2, 2, 2, 4, 4)}
    nodes = 'y, present = ms.Attention<num_heads = 2, unidirectional = 1, scale = 0.3>(x, w, b, "", past)'
    agrees(nodes, inputs, outputs="y, present", w=normal(8, 24) / 2, b=normal(24))


def test_quantised_attention():
    weights = {"w": whole(np.uint8, 8, 24), "b": normal(24), "s": np.float32(0.007), "z": np.uint8(125)}
    inputs = {"x": whole(np.uint8, 2, 5, 8), "ends": MASKS["ends"]}
    agrees("y = ms.QAttention<num_heads = 2>(x, w, b, s, s, ends, z, z)", inputs, **weights)


@pytest.mark.parametrize(
    "node",
    [
        "y = ms.MultiHeadAttention<num_heads = 2>(q, k, k, b, keys)",
        'y = ms.MultiHeadAttention<num_heads = 2, unidirectional = 1>(k, k, k, "", "", bias)',
        "y = ms.MultiHeadAttention<num_heads = 2>(q, past, past, b, ends)",
        'y, pk, pv = ms.MultiHeadAttention<num_heads = 2, unidirectional = 1>(q, q, q, b, "", "", past, past)',
    ],
)
def test_multi_head_attention(node):
    inputs = {"q": normal(2, 3, 8), "k": normal(2, 5, 8), "past": normal(2, 2, 5, 4), "bias": normal(2, 1, 5, 5)}
    agrees(
        node, inputs | {name: MASKS[name] for name in ("keys", "ends")}, outputs=node.partition(" =")[0], b=normal(24)
    )


@pytest.mark.parametrize(
    ("attributes", "shape", "half", "places"),
    [
        ("interleaved = 0", (2, 3, 16), 4, [2]),
        ("interleaved = 1", (2, 2, 3, 8), 4, [[0, 5, 2], [1, 2, 3]]),
        ("rotary_embedding_dim = 4, num_heads = 2", (2, 3, 16), 2, [[0, 5, 2], [1, 2, 3]]),
    ],
)
def test_rotary_embedding(attributes, shape, half, places):
    inputs = {"x": normal(*shape), "p": np.array(places)}
    agrees(f"y = ms.RotaryEmbedding<{attributes}>(x, p, cos, sin)", inputs, cos=normal(6, half), sin=normal(6, half))


@pytest.mark.parametrize(
    ("attributes", "new", "past", "lasts", "total"),
    [
        ("do_rotary = 1", 4, 0, [3, 3], 4),
        ("do_rotary = 1, rotary_interleaved = 1", 1, 5, [5, 3], 6),
        ("local_window_size = 2, scale = 0.2", 3, 4, [6], 7),
        ("softcap = 1.5", 1, 8, [2, 4], 5),
        ("smooth_softmax = 1", 2, 8, [4], 5),
    ],
)
@pytest.mark.parametrize("packed", [False, True])
def test_group_query_attention(attributes, new, past, lasts, total, packed):
    batch, weights = len(lasts), {"cos": normal(9, 8), "sin": normal(9, 8)}
    inputs = {"q": normal(batch, new, 128 if packed else 64), "k": normal(batch, new, 32), "v": normal(batch, new, 32)}
    inputs |= {"pk": normal(batch, 2, past, 16), "pv": normal(batch, 2, past, 16), "lasts": ints(*lasts)}
    (weights if past + new != total else inputs)["total"] = np.array(total, np.int32)
    first, tables = 'q, "", ""' if packed else "q, k, v", ", cos, sin" if "rotary" in attributes else ""
    node = (
        f"ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {attributes}>({first}, pk, pv, lasts, total{tables})"
    )
    tiles = 4 if "window" in attributes and packed else None
    agrees(f"y, keys, values = {node}", inputs, outputs="y, keys, values", tiles=tiles, **weights)


@pytest.mark.parametrize(
    ("node", "parts"),
    [
        ("BiasAdd(x, b, x)", "a = Add(x, b) \n y = Add(a, x)"),
        ("GemmFastGelu(x, w, b)", "a = MatMul(x, w) \n y = ms.FastGelu(a, b)"),
        ("BiasSplitGelu(x, b)", "a = Add(x, b) \n p, q = Split<axis = 2>(a) \n r = ms.Gelu(q) \n y = Mul(p, r)"),
    ],
)
def test_layers_that_onnxruntime_runs_only_on_a_gpu(node, parts):
    inputs, weights = {"x": normal(2, 3, 8)}, {"w": normal(8, 8), "b": normal(8)}
    model = load_model(model_of(f"y = ms.{node}", inputs, 13, **weights))
    expected = by_onnxruntime(model_of(parts, inputs, 13, **weights), inputs)
    assert_same(graph.evaluate(model.module, inputs, model.weights), expected)
