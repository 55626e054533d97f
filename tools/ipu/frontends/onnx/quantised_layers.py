"""Layers on quantised values. The chip has no integer matrix unit, so they compute in floats.

Their products are in f32 at every precision. An error as small as f16's moves some values to the next code at the next
quantiser, and through a few layers that grows to the size of the quantisation noise itself.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from ipu.frontends.onnx.elements import element_of
from ipu.frontends.onnx.integers import product
from ipu.frontends.onnx.loops import moved
from ipu.frontends.onnx.node import Node, Value, in_f32, operator
from ipu.frontends.onnx.quantisation import ONE, floats, narrowed, optional, resting, widened
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError

SHRINK = np.array(2.0**-8, np.float32)
"""Codes times this are below 1 and still exact in f16. `RESTORE` is beyond f16, so what follows it stays in f32."""
RESTORE = 2.0**16


def _centred(g: Graph, node: Node, index: int, zero: int, axis: int, scale: Array = SHRINK) -> Tensor:
    """Input `index` less the zero point that is input `zero`, which may vary along `axis`."""
    return node.tensor(widened(g, node, index, scale, optional(node, zero), axis), node.names[index])


def _in_f32(g: Graph, multiply: Callable[..., Tensor], a: Tensor, b: Tensor) -> Tensor:
    """The product of two centred operands, as floats that are whole numbers."""
    with in_f32(g):
        return multiply(a, b) * RESTORE


def _sums(g: Graph, node: Node, a: tuple[int, int], b: tuple[int, int]) -> Tensor:
    """The integer product, as floats. `a` and `b` are the places of codes and their zero point among the inputs."""
    return _in_f32(g, partial(product, g), _centred(g, node, *a, -2), _centred(g, node, *b, -1))


def _per_row(g: Graph, scale: Value) -> Any:
    scale = floats(g, scale)
    return scale.reshape(-1, 1) if len(scale.shape) == 1 and scale.shape[0] > 1 else scale


def _only_floats_are_read(node: Node) -> bool:
    """Whether the result is at once cast to float. Its sums then need not be cut to stay exact."""
    return all(
        reader is not None
        and reader.op_type == "Cast"
        and any(item.name == "to" and item.i == TensorProto.FLOAT for item in reader.attribute)
        for reader in node.around.readers
    )


def _requantised(g: Graph, node: Node, y: Tensor, factor: Any, index: int) -> Tensor:
    """`y * factor` as codes, by the scale that is input `index` and the zero point after it.

    The scales are joined first, as onnxruntime joins them, so that halves round the same way.
    """
    element = element_of(node.value(index + 1)) if node.has(index + 1) else element_of(node.value(0))
    scale, zero = (floats(g, value).reshape(()) for value in (node.value(index), optional(node, index + 1)))
    return narrowed(g, y / scale if factor is ONE else y * (factor / scale), zero, element)


@operator("MatMulInteger")
def matmul_integer(g: Graph, node: Node) -> Tensor:
    if _only_floats_are_read(node):
        return _sums(g, node, (0, 2), (1, 3))
    a, b = _centred(g, node, 0, 2, -2, ONE), _centred(g, node, 1, 3, -1, ONE)
    return product(g, g.cast(a, "i32"), g.cast(b, "i32"), 1)


@operator("ConvInteger")
def conv_integer(g: Graph, node: Node) -> Tensor:
    x, weights = _centred(g, node, 0, 2, 1), _centred(g, node, 1, 3, 0)
    return g.cast(_in_f32(g, partial(node.call, g, "Conv"), x, weights), "i32")


@operator("QLinearMatMul")
def qlinear_matmul(g: Graph, node: Node) -> Tensor:
    factor = _per_row(g, node.value(1)) * floats(g, node.value(4))
    return _requantised(g, node, _sums(g, node, (0, 2), (3, 5)), factor, 6)


@operator("QLinearConv")
def qlinear_conv(g: Graph, node: Node) -> Tensor:
    y = _in_f32(g, partial(node.call, g, "Conv"), _centred(g, node, 0, 2, 1), _centred(g, node, 3, 5, 0))
    per_channel = [-1, *[1] * (y.rank - 2)]
    if node.has(8):
        y = y + node.tensor(floats(g, node.value(8)), node.names[8]).reshape(per_channel)
    return _requantised(g, node, y, (floats(g, node.value(1)) * floats(g, node.value(4))).reshape(per_channel), 6)


@operator("com.microsoft.QGemm")
def qgemm(g: Graph, node: Node) -> Tensor:
    flip_a, flip_b = node.attribute("transA", 0), node.attribute("transB", 0)
    a, b = _centred(g, node, 0, 2, 0), _centred(g, node, 3, 5, 0 if flip_b else 1)
    y = _in_f32(g, partial(g.gemm, transpose_lhs=flip_a, transpose_rhs=flip_b), a, b)
    if node.has(6):
        y = y + node.tensor(floats(g, node.value(6)), node.names[6])
    factor = floats(g, node.value(1)) * node.attribute("alpha", 1.0) * floats(g, node.value(4))
    return _requantised(g, node, y, factor, 7) if node.has(7) else y * factor


@operator("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(g: Graph, node: Node) -> Tensor:
    y = _sums(g, node, (0, 4), (1, 5)) * _per_row(g, node.value(2)) * node[3]
    return y + node[6] if node.has(6) else y


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantise_matmul(g: Graph, node: Node) -> Tensor:
    a, scale, zero = node.call(g, "DynamicQuantizeLinear", node[0])
    left = g.cast(a - zero, "f32") * SHRINK
    y = _in_f32(g, partial(product, g), left, _centred(g, node, 1, 3, -1)) * scale * node[2]
    return y + node[4] if node.has(4) else y


def dequantised(g: Graph, node: Node, index: int) -> Tensor:
    """The codes that are input `index`, by the scale and the zero point that follow them."""
    return node.tensor(widened(g, node, index, node.value(index + 1), optional(node, index + 2)), node.names[index])


def _microsoft(*names: str) -> list[str]:
    return [f"com.microsoft.QLinear{name}" for name in names]


def _float_form(node: Node) -> str:
    return node.op_type.removeprefix("com.microsoft.QLinear")


@operator(*_microsoft("Add", "Mul"))
def qlinear_binary(g: Graph, node: Node) -> Tensor:
    y = node.call(g, _float_form(node), dequantised(g, node, 0), dequantised(g, node, 3))
    return _requantised(g, node, y, ONE, 6)


@operator(*_microsoft("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool"))
def qlinear_unary(g: Graph, node: Node) -> Tensor:
    x, channels_last = dequantised(g, node, 0), node.attribute("channels_last", 0)
    node.opset = node.attribute("opset", 13)
    y = node.call(g, _float_form(node), moved(x, -1, 1) if channels_last else x)
    return _requantised(g, node, node.tensor(moved(y, 1, -1)) if channels_last else y, ONE, 3)


@operator("com.microsoft.QLinearConcat")
def qlinear_concat(g: Graph, node: Node) -> Tensor:
    parts = [dequantised(g, node, index) for index in range(2, len(node.inputs), 3)]
    return _requantised(g, node, node.call(g, "Concat", *parts), ONE, 0)


@operator("com.microsoft.QLinearWhere")
def qlinear_where(g: Graph, node: Node) -> Tensor:
    return _requantised(g, node, g.select(node[0], dequantised(g, node, 1), dequantised(g, node, 4)), ONE, 7)


def _unpacked(data: Array, bits: int) -> Array:
    """Bytes as codes along the last axis, the lowest bits first."""
    if bits not in (2, 4, 8):
        raise IpuError(f"codes of {bits} bits are not supported")
    codes = data[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return codes.reshape(*data.shape[:-1], -1)


def _weight(node: Node, index: int) -> Array:
    if isinstance(value := node.value(index), Tensor):
        raise IpuError(f"input {index} is part of a quantised weight, so it must not depend on the model's inputs")
    return value


def _blocks(g: Graph, node: Node, places: tuple[int, int, int], rows: tuple[int, ...], bits: int) -> Tensor:
    """A weight that is packed into bytes, with a scale for each block of a row. `places` are the inputs that hold the
    codes, the scales and the zero points, which are packed too, or are floats, or default to the middle code."""
    codes = _unpacked(_weight(node, places[0]).reshape(*rows, -1), bits)
    scale = _weight(node, places[1]).reshape(*rows, -1).astype(np.float32)
    zero = _weight(node, places[2]).reshape(*rows, -1) if node.has(places[2]) else np.full(1, 2.0 ** (bits - 1))
    zero = _unpacked(zero, bits)[..., : scale.shape[-1]] if zero.dtype == np.uint8 else zero
    spare = scale.shape[-1] * node.attribute("block_size", 128) - codes.shape[-1]
    padded = np.pad(codes, [(0, 0)] * len(rows) + [(0, spare)])
    wide = resting(g, node, places[0], padded, scale, zero.astype(np.float32), bits)
    return g.slice(wide, [0] * wide.rank, codes.shape)


@operator("com.microsoft.MatMulNBits")
def matmul_n_bits(g: Graph, node: Node) -> Tensor:
    node.ignore("accuracy_level")  # It allows less precision than we use.
    x, inner, columns = node[0], node.attribute("K"), node.attribute("N")
    if node.attribute("weight_prepacked", 0):
        raise IpuError("weights that are prepacked for a GPU are not supported")
    if node.has(4) and (_weight(node, 4)[:inner] != np.arange(inner) // node.attribute("block_size")).any():
        raise IpuError("blocks that 'g_idx' reorders are not supported")
    weights = _blocks(g, node, (1, 2, 3), (columns,), node.attribute("bits", 4))[:, :inner]
    y = g.gemm(x.reshape(1, -1) if x.rank == 1 else x, weights, transpose_rhs=True).reshape(*x.shape[:-1], columns)
    return y + node[5] if node.has(5) else y


@operator("com.microsoft.GatherBlockQuantized")
def gather_block_quantised(g: Graph, node: Node) -> Tensor:
    data, bits, axis = _weight(node, 0), node.attribute("bits", 4), node.attribute("quantize_axis", 1)
    if data.dtype != np.uint8:
        table = widened(g, node, 0, node.value(2), optional(node, 3), axis, node.attribute("block_size", 128))
    elif axis % data.ndim == data.ndim - 1 and math.prod(data.shape):
        table = _blocks(g, node, (0, 2, 3), data.shape[:-1], bits)
    else:
        raise IpuError("blocks of packed bytes must run along the last axis")
    return g.gather(node.tensor(table), node[1], node.attribute("gather_axis", 0))
