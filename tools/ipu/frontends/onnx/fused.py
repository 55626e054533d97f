"""The fused norms, activations and products that onnxruntime's optimisers write."""

import numpy as np

from ipu.frontends.onnx.integers import product
from ipu.frontends.onnx.loops import moved
from ipu.frontends.onnx.node import Node, operator
from ipu.frontends.onnx.pointwise import activation
from ipu.graph import Graph, Tensor


def _plus(x: Tensor, node: Node, index: int) -> Tensor:
    return x + node[index] if node.has(index) else x


@operator("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def gelu(g: Graph, node: Node) -> Tensor:
    return g.gelu(_plus(node[0], node, 1), exact="Fast" not in node.op_type)


@operator("com.microsoft.QuickGelu")
def quick_gelu(g: Graph, node: Node) -> Tensor:
    return node[0] * g.sigmoid(node[0] * node.attribute("alpha", 1.702))


@operator("com.microsoft.GemmFastGelu")
def gemm_fast_gelu(g: Graph, node: Node) -> Tensor:
    return g.gelu(_plus(product(g, node[0], node[1]), node, 2))


@operator("com.microsoft.BiasSplitGelu")
def bias_split_gelu(g: Graph, node: Node) -> Tensor:
    x = node[0] + node[1]
    half = x.shape[2] // 2
    return x[:, :, :half] * g.gelu(x[:, :, half:], exact=True)


@operator("com.microsoft.BiasAdd")
def bias_add(g: Graph, node: Node) -> Tensor:
    return node[0] + node[1] + node[2]


@operator("SimplifiedLayerNormalization", "com.microsoft.SimplifiedLayerNormalization")
def simplified_norm(g: Graph, node: Node) -> list[Tensor]:
    x, wanted = node[0], node.wanted
    node.wanted = wanted[:1]
    (y,) = node.call(g, "RMSNormalization", x, node[1])
    if not any(wanted[1:]):
        return [y]
    mean_square = g.reduce("mean", x * x, range(x.axis(node.attribute("axis", -1)), x.rank), keepdims=True)
    return [y, g.rsqrt(mean_square + node.attribute("epsilon", 1e-5))]


@operator("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")
def skip_norm(g: Graph, node: Node) -> list[Tensor | None]:
    """The second and third outputs are for training."""
    simplified, epsilon = "Simplified" in node.op_type, node.attribute("epsilon", 1e-12)
    total = _plus(node[0], node, 3 if simplified else 4) + node[1]
    if simplified:
        return [g.rms_norm(total, node[2], epsilon=epsilon), None, None, total]
    return [g.layer_norm(total, node[2], node[3] if node.has(3) else None, epsilon), None, None, total]


@operator("com.microsoft.EmbedLayerNormalization")
def embed_norm(g: Graph, node: Node) -> list[object]:
    """The second output is the length of each sequence, by the mask."""
    node.ignore("mask_index_type")
    batch, length = node[0].shape
    total = g.gather(node[2], node[0]) + (g.gather(node[3], node[8]) if node.has(8) else node[3][:length])
    if node.has(1):
        total = total + g.gather(node[4], node[1])
    y = g.layer_norm(total, node[5], node[6] if node.has(6) else None, node.attribute("epsilon", 1e-12))
    if not node.has(7):
        return [y, np.zeros(batch, np.int32), total]
    return [y, g.reduce("sum", g.cast(g.compare("eq", node[7], 1), "i32"), [1]), total]


@operator("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matmul(g: Graph, node: Node) -> Tensor:
    def operand(x: Tensor, side: str) -> Tensor:
        if node.attribute(f"transBatch{side}", 0):
            x = node.tensor(moved(x, 0, -2))
        return node.tensor(moved(x, -1, -2)) if node.attribute(f"trans{side}", 0) and x.rank > 1 else x

    return product(g, operand(node[0], "A"), operand(node[1], "B")) * node.attribute("alpha", 1.0)


@operator("com.microsoft.FusedGemm")
def fused_gemm(g: Graph, node: Node) -> Tensor:
    given = [node.attribute(f"activation_{name}") for name in ("alpha", "beta")]
    function = activation(g, node.attribute("activation"), *(iter([] if x is None else [x]) for x in given))
    return function(node.call(g, "Gemm", *node.tensors()))


@operator("com.microsoft.FusedConv")
def fused_conv(g: Graph, node: Node) -> Tensor:
    y = _plus(node.call(g, "Conv", node[0], node[1], node[2] if node.has(2) else None), node, 3)
    name, parameters = node.attribute("activation"), iter(node.attribute("activation_params", ()))
    return activation(g, name, parameters, parameters)(y) if name else y
