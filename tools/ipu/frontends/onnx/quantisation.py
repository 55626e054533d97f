"""Quantising and dequantising. Constant codes of 8 bits or fewer rest on the tiles as they are, packed into words."""

from typing import Any

import numpy as np

from ipu.frontends.onnx.elements import (
    Element,
    bits_of,
    converted,
    element_named,
    element_of,
    holder,
    integer_range,
    is_narrow_integer,
    standard,
    type_name,
    typed,
)
from ipu.frontends.onnx.loops import moved
from ipu.frontends.onnx.node import Node, Value, operator
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError

MIN_RESTING_ELEMENTS = 64
"""A smaller constant is widened at import."""
UINT8 = np.dtype(np.uint8)
ZERO, ONE = np.array(0, np.float32), np.array(1, np.float32)


def floats(g: Graph, value: Value) -> Any:
    return g.cast(value, "f32") if isinstance(value, Tensor) else value.astype(np.float32)


def optional(node: Node, index: int) -> Value:
    """A zero point, which is 0 if it is left out."""
    return node.value(index) if node.has(index) else ZERO


def _spread(g: Graph, node: Node, factor: Value, shape: tuple[int, ...], axis: int, block: int) -> Any:
    """A scale or zero point as floats that broadcast to `shape`. It is one number, or varies along `axis`."""
    factor = floats(g, factor)
    if all(size == 1 for size in factor.shape):
        return factor.reshape(())
    axis = range(len(shape))[axis]
    if not block:
        return factor.reshape([-1, *[1] * (len(shape) - axis - 1)]) if len(factor.shape) == 1 else factor
    places = np.arange(shape[axis]) // block
    return g.gather(factor, places, axis) if isinstance(factor, Tensor) else factor.take(places, axis)


def _beside(node: Node, x: Value, factor: Value) -> Any:
    """`factor`, ready to meet `x`. A large array becomes a weight, rather than a constant in the IR."""
    return node.tensor(factor, f"{node.names[0]}.factor") if isinstance(x, Tensor) else factor


def is_resting(codes: Value) -> bool:
    if isinstance(codes, Tensor) or codes.ndim < 2 or codes.size < MIN_RESTING_ELEMENTS:
        return False
    return is_narrow_integer(codes.dtype) and bits_of(codes.dtype) <= 8


def resting(g: Graph, node: Node, index: int, codes: Array, scale: Array, zero: Array, bits: int) -> Tensor:
    """Unsigned `codes`, which come from input `index`, widened. Nodes that widen it alike share the result."""
    source = node.value(index)
    key = (id(source), codes.shape, scale.shape, scale.tobytes(), zero.tobytes())
    if key not in node.around.memo:
        name = node.names[index]
        while any(name + role in g.weights.arrays for role in ("", ".scale", ".zero")):
            name += "_"
        node.around.memo[key] = source, g.quantised(name, codes, scale, zero, 4 if bits <= 4 else 8)
    return node.around.memo[key][1]


def _packed(g: Graph, node: Node, index: int, scale: Array, zero: Array, axis: int, block: int) -> Tensor:
    """A row of words runs along the blocks. Without blocks, a row is all that shares one scale."""
    given = node.constant(index)
    lowest, bits = integer_range(given.dtype)[0], bits_of(given.dtype)
    codes, zero = (standard(given).astype(np.int16) - lowest).astype(np.uint8), zero - lowest
    scale, zero = (scale, zero) if scale.size == 1 and not block else np.broadcast_arrays(scale, zero)
    if block:
        codes, scale, zero = (np.moveaxis(array, axis, -1) for array in (codes, scale, zero))
        padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % block)])
        wide = resting(g, node, index, padded, scale, zero, bits)
        return node.tensor(moved(g.slice(wide, [0] * wide.rank, codes.shape), -1, axis))
    axis = axis if max(scale.size, zero.size) > 1 else 0
    codes = np.moveaxis(codes, axis, 0)
    wide = resting(g, node, index, codes.reshape(len(codes), -1), scale.reshape(-1, 1), zero.reshape(-1, 1), bits)
    return node.tensor(moved(wide.reshape(codes.shape), 0, axis))


def widened(
    g: Graph, node: Node, index: int, scale: Value = ONE, zero: Value = ZERO, axis: int = 0, block: int = 0
) -> Any:
    """(input `index` - zero) * scale. The two vary along `axis`, in steps of `block` elements if that is not 0."""
    x = node.value(index)
    if is_resting(x) and not isinstance(scale, Tensor) and not isinstance(zero, Tensor):
        blocked = block > 0 and scale.ndim > 1
        if block % 8 == 0 if blocked else all(factor.ndim == 1 or factor.size == 1 for factor in (scale, zero)):
            return _packed(g, node, index, floats(g, scale), floats(g, zero), axis, block if blocked else 0)
    x = floats(g, x)
    scale, zero = (_beside(node, x, _spread(g, node, factor, x.shape, axis, block)) for factor in (scale, zero))
    return (x - zero) * scale


def narrowed(g: Graph, x: Tensor, zero: Value, element: Element, saturate: bool = True) -> Tensor:
    """`x`, which is in units of the scale, as codes of `element`."""
    if holder(element) == "f32":
        return converted(g, x + floats(g, zero), element, saturate)
    low, high = integer_range(element)
    return typed(g.cast(g.minimum(g.maximum(g.round(x) + floats(g, zero), low), high), "i32"), element)


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear", folds=False)
def dequantise(g: Graph, node: Node) -> Value:
    node.ignore("output_dtype")  # The precision of the compile decides it.
    axis, block = node.attribute("axis", 1), node.attribute("block_size", 0)
    y = widened(g, node, 0, node.value(1), optional(node, 2), axis, block)
    return y if isinstance(y, Tensor) else np.asarray(y)


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantise(g: Graph, node: Node) -> Tensor:
    node.ignore("precision")
    x, axis, block = g.cast(node[0], "f32"), node.attribute("axis", 1), node.attribute("block_size", 0)
    named = node.attribute("output_dtype", 0)
    element = element_of(node.value(2)) if node.has(2) else element_named(named) if named else UINT8
    if element is None:
        raise IpuError(f"a cast to {type_name(named)} is not supported")
    scale, zero = (
        _beside(node, x, _spread(g, node, factor, x.shape, axis, block))
        for factor in (node.value(1), optional(node, 2))
    )
    return narrowed(g, x / scale, zero, element, node.attribute("saturate", 1))


@operator("DynamicQuantizeLinear")
def quantise_dynamically(g: Graph, node: Node) -> list[Tensor]:
    x = node[0]
    low, high = (g.reduce(kind, x, range(x.rank)) if x.rank else x for kind in ("min", "max"))
    low, high = g.minimum(low, 0), g.maximum(high, 0)
    # What comes of a sum stays in f32. Models multiply this scale by a weight's, which is too small for f16.
    span = g.reduce("sum", g.concat([high.reshape(1), -low.reshape(1)]), [0])
    scale = g.select(span > 0, span / 255, 1)
    zero = g.round(g.minimum(-low / scale, 255))
    return [narrowed(g, x / scale, zero, UINT8), scale, typed(g.cast(zero, "i32"), UINT8)]
