"""Quantised models, against onnxruntime."""

import numpy as np
import pytest
from graph_kit import census, optimised
from onnx import TensorProto, helper
from onnx_kit import RANDOM, agrees, model_of, normal, whole

from ipu_dialects import graph

SCALES = {"s": np.float32(0.0201937), "t": np.float32(0.0130571), "u": np.float32(0.370419)}


def scales(*shape):
    return (RANDOM.random(shape, np.float32) + 0.5) / 100


def nibbles(name, *shape):
    return helper.make_tensor(name, TensorProto.INT4, shape, RANDOM.integers(-8, 8, shape).ravel())


def stored_bytes(model, name="w"):
    return model.weights.load(name).nbytes


@pytest.mark.parametrize(("axis", "size"), [(0, ()), (0, (12,)), (1, (16,))])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_weights_of_8_bits_rest_as_bytes(axis, size, dtype):
    nodes = f"f = DequantizeLinear<axis = {axis}>(w, s, z) \n y = MatMul(x, f)"
    weights = {"w": whole(dtype, 12, 16), "s": scales(*size), "z": whole(dtype, *size)}
    tiles = 4 if (axis, dtype) == (1, np.int8) else None
    assert stored_bytes(agrees(nodes, {"x": normal(3, 12)}, 13, tiles=tiles, precision="f16", **weights)) == 12 * 16


@pytest.mark.parametrize(("rows", "block"), [(32, 16), (20, 8), (20, 3)])
def test_weights_of_4_bits_in_blocks(rows, block):
    blocks, nodes = (
        -(-rows // block),
        f"f = DequantizeLinear<axis = 0, block_size = {block}>(w, s, z) \n y = MatMul(x, f)",
    )
    model = agrees(
        nodes, {"x": normal(3, rows)}, 21, w=nibbles("w", rows, 6), s=scales(blocks, 6), z=nibbles("z", blocks, 6)
    )
    assert block % 8 or stored_bytes(model) == blocks * block * 6 // 2


def test_float_weights_that_are_quantised_in_the_model_rest_as_bytes():
    nodes = "q = QuantizeLinear<axis = 0>(w, s, z) \n f = DequantizeLinear<axis = 0>(q, s, z) \n y = Conv(x, f)"
    model = agrees(nodes, {"x": normal(1, 4, 5, 5)}, 13, w=normal(6, 4, 3, 3), s=scales(6), z=np.zeros(6, np.int8))
    assert stored_bytes(model, "q") == 6 * 4 * 9


def test_weights_are_widened_where_they_are_used():
    nodes = "f = DequantizeLinear(w, s) \n e = DequantizeLinear(v, s) \n a = MatMul(x, f) \n y = MatMul(a, e)"
    model = agrees(nodes, {"x": normal(2, 8)}, w=whole(np.int8, 8, 8), v=whole(np.int8, 8, 8), s=SCALES["s"])
    kinds = [op.name for op in graph.graph_ops(model.module) if isinstance(op, graph.GemmOp | graph.DequantiseOp)]
    assert kinds == ["graph.dequantise", "graph.gemm"] * 2


@pytest.mark.parametrize(
    "nodes", ["a = Gather(w, i) \n y = DequantizeLinear(a, s)", "a = DequantizeLinear(w, s) \n y = Gather(a, i)"]
)
def test_only_the_rows_that_are_looked_up_are_widened(nodes):
    inputs, weights = {"i": np.array([[3, 49, -1]])}, {"w": whole(np.int8, 50, 8), "s": SCALES["s"]}
    assert stored_bytes(agrees(nodes, inputs, tiles=4, **weights)) == 50 * 8
    ops = graph.graph_ops(optimised(model_of(nodes, inputs, **weights)).module)
    assert max(graph.size_of(op.result) for op in ops if op.operands and op.results) == 3 * 8


def test_dynamically_quantised_layers_choose_the_same_codes_at_f16():
    layer = """q{0}, s{0}, z{0} = DynamicQuantizeLinear(x{0}) \n n{0} = MatMulInteger(q{0}, w, z{0})
        f{0} = Cast<to = 1>(n{0}) \n t{0} = Mul(s{0}, s) \n m{0} = Mul(f{0}, t{0}) \n"""
    nodes = f"{layer.format(0)} x1 = MatMul(m0, m0) \n {layer.format(1)} y = Identity(q1)"
    agrees(nodes, {"x0": normal(16, 16)}, tiles=4, precision="f16", w=whole(np.int8, 16, 16) // 2, s=SCALES["s"])


def test_integer_results_are_exact_even_at_f16():
    inputs = {"a": np.full((2, 700), 255, np.uint8), "x": whole(np.uint8, 1, 3, 6, 6)}
    weights = {"w": whole(np.uint8, 700, 3) | 128, "k": whole(np.uint8, 4, 3, 3, 3), "z": np.uint8(3)}
    nodes = "y = MatMulInteger(a, w, z, z) \n c = ConvInteger<pads = [1, 1, 1, 1]>(x, k, z, z)"
    agrees(nodes, inputs, outputs="y, c", tiles=8, precision="f16", **weights)


def test_a_dynamically_quantised_layer_keeps_tiny_scales_at_f16():
    nodes = """q, scale, zero = DynamicQuantizeLinear(x) \n n = MatMulInteger(q, w, zero, z) \n f = Cast<to = 1>(n)
        both = Mul(scale, s) \n y = Mul(f, both)"""
    weights = {"w": whole(np.uint8, 256, 8), "z": whole(np.uint8, 8), "s": scales(8) / 50}
    model = agrees(nodes, {"x": normal(2, 3, 256) / 100}, tiles=8, precision="f16", **weights)
    assert census(model)["gemm"] == 1


@pytest.mark.parametrize(
    "node",
    [
        "QLinearMatMul(m, s, z, w, columns, zeros, u, z)",
        "QLinearConv<pads = [1, 0, 1, 0], group = 2>(x, s, z, k, columns, zeros, u, z, bias)",
        "ms.QGemm<alpha = 0.5>(m, s, z, w, columns, zeros, bias, u, z)",
        "ms.QGemm<transB = 1>(m, s, z, wt, columns, zeros)",
        "ms.QLinearAdd(x, s, z, x, t, z, s, z)",
        "ms.QLinearMul(x, s, z, x, t, z, s, z)",
        "ms.QLinearSigmoid(x, s, z, t, z)",
        "ms.QLinearLeakyRelu<alpha = 0.13>(x, s, z, t, z)",
        "ms.QLinearSoftmax<axis = 1, opset = 13>(x, s, z, fine, none)",
        "ms.QLinearGlobalAveragePool<channels_last = 1>(x, s, z, t, z)",
        "ms.QLinearAveragePool<kernel_shape = [3, 3]>(x, s, z, t, z)",
        "ms.QLinearConcat<axis = 1>(s, z, x, t, z, x, s, z)",
        "ms.QLinearWhere(flags, m, s, z, m, t, z, s, z)",
        "ms.MatMulIntegerToFloat(m, w, s, columns, z, zeros, columns)",
        "ms.DynamicQuantizeMatMul(f, w, columns, zeros, columns)",
    ],
)
def test_layers_on_codes(node):
    inputs = {
        "m": whole(np.uint8, 3, 16),
        "x": whole(np.uint8, 1, 4, 5, 5),
        "f": normal(3, 16),
        "flags": normal(3, 16) > 0,
    }
    weights = {"w": whole(np.uint8, 16, 6), "wt": whole(np.uint8, 6, 16), "k": whole(np.uint8, 6, 2, 3, 3)}
    weights |= {
        "columns": scales(6),
        "zeros": np.full(6, 120, np.uint8),
        "bias": RANDOM.integers(-999, 999, 6, np.int32),
    }
    agrees(f"y = {node}", inputs, z=np.uint8(117), none=np.uint8(0), fine=np.float32(1 / 256), **weights, **SCALES)


@pytest.mark.parametrize(
    ("bits", "inner", "zeros"), [(4, 64, ""), (4, 40, "packed"), (4, 48, "floats"), (8, 40, "packed"), (2, 64, "")]
)
def test_matmul_n_bits(bits, inner, zeros):
    blocks = -(-inner // 16)
    weights = {"w": whole(np.uint8, 5, blocks, 2 * bits), "s": scales(5, blocks), "bias": normal(5)}
    weights |= {"packed": whole(np.uint8, 5, -(-blocks * bits // 8)), "floats": normal(5, blocks) + 8}
    nodes = f'y = ms.MatMulNBits<K = {inner}, N = 5, bits = {bits}, block_size = 16>(x, w, s, "{zeros}", "", bias)'
    model = agrees(nodes, {"x": normal(2, 3, inner)}, tiles=4 if inner == 48 else None, **weights)
    assert stored_bytes(model) == 5 * blocks * 2 * max(bits, 4)


@pytest.mark.parametrize("packed", [False, True])
def test_gather_block_quantised(packed):
    table = whole(np.uint8, 9, 16) if packed else nibbles("w", 9, 32)
    agrees(
        "y = ms.GatherBlockQuantized<block_size = 16>(w, i, s)",
        {"i": np.array([[8, 0, 3]])},
        21,
        w=table,
        s=scales(9, 2),
    )
