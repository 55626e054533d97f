"""ONNX's element types. A tile has f32, i32 and booleans, so any other type is held in one of those."""

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError

Element = np.dtype[Any]

_WHOLE = {"float32": "f32", "int32": "i32", "int64": "i32", "bool": "i1"}
_INTEGERS = ("int2", "int4", "int8", "int16", "uint2", "uint4", "uint8", "uint16", "uint32", "uint64")
_FLOATS = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn")
_HOLDERS = _WHOLE | {"float64": "f32"} | dict.fromkeys(_INTEGERS, "i32") | dict.fromkeys(_FLOATS, "f32")
_WIDEST = {"f16": np.float32, "f32": np.float32, "i32": np.int64, "i1": np.bool_}


@dataclass(frozen=True, eq=False, repr=False)
class Held(Tensor):
    """An i32 or f32 tensor that stands for one of the ONNX type `element`."""

    element: Element = np.dtype(np.uint8)


def type_name(element_type: int) -> str:
    known = element_type in TensorProto.DataType.values()
    return TensorProto.DataType.Name(element_type).lower() if known else f"number {element_type}"


def element_named(element_type: int) -> Element | None:
    """The numpy type for ONNX's number of a type, if the tiles can hold it."""
    if element_type not in helper.get_all_tensor_dtypes():
        return None
    element = helper.tensor_dtype_to_np_dtype(element_type)
    return element if element.name in _HOLDERS else None


def holder(element: Element) -> str:
    """The graph's type for values of `element`."""
    if element.name not in _HOLDERS:
        raise IpuError(f"a cast to {element.name} is not supported")
    return _HOLDERS[element.name]


def element_of(value: Tensor | Array) -> Element:
    if isinstance(value, Held):
        return value.element
    return np.dtype(_WIDEST[value.dtype]) if isinstance(value, Tensor) else value.dtype


def is_held(element: Element) -> bool:
    return element.name in _HOLDERS and element.name not in _WHOLE


def is_narrow_integer(element: Element) -> bool:
    return element.name in _INTEGERS


def integer_range(element: Element) -> tuple[int, int]:
    limits = ml_dtypes.iinfo(element)
    return int(limits.min), int(limits.max)


def bits_of(element: Element) -> int:
    return int(ml_dtypes.iinfo(element).bits)


def standard(array: Any) -> Any:
    """An array of a type that numpy itself lacks, in the nearest type that it has."""
    if not isinstance(array, np.ndarray) or array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.astype(np.int8 if is_narrow_integer(array.dtype) else np.float32)


def typed(x: Tensor, element: Element) -> Tensor:
    """Notes that `x` holds values of `element`."""
    return Held(x.graph, x.value, False, element) if is_held(element) else Tensor(x.graph, x.value)


def wrapped(g: Graph, x: Tensor, element: Element) -> Tensor:
    """The low bits of the integers `x`, as arithmetic in `element` would leave them."""
    (low, high), bits = integer_range(element), bits_of(element)
    if bits < 32:
        x = g.shr(g.shl(x, 32 - bits), 32 - bits) if low else g.bit_and(x, high)
    return typed(x, element)


def _rounded(g: Graph, x: Tensor, element: Element, saturate: bool) -> Tensor:
    """The nearest value of a float type of 8 or 4 bits.

    The logarithm may misjudge the binade of a value next to a power of two, but both binades round it to that power.
    """
    form = ml_dtypes.finfo(element)
    largest, least = float(form.max), int(form.minexp)
    binade = g.floor(g.log(g.minimum(g.maximum(g.abs(x), 2.0**least), largest)) / math.log(2))
    above_least = g.maximum(g.cast(binade, "i32") - least, 0)
    step = g.cast(g.shl(1, above_least), "f32") * 2.0 ** (least - int(form.nmant))
    y = g.round(x / step) * step
    beyond = largest if saturate or form.bits == 4 else np.inf if element.name == "float8_e5m2" else np.nan
    return g.select(y > largest, beyond, g.select(y < -largest, -beyond, y))


def rounded_to_half(g: Graph, x: Tensor, element_type: int) -> Tensor:
    """The nearest f16 or bf16, as an f32."""
    x = g.cast(x, "f32")
    if element_type == TensorProto.FLOAT16:
        return g.cast(g.cast(x, "f16"), "f32")
    # Veltkamp's splitting leaves the high 8 bits. It would overflow on the largest values, which are masks.
    ordinary = g.abs(x) < 1e33
    inside = g.select(ordinary, x, 0.0)
    grown = inside * (2.0**16 + 1)
    return g.select(ordinary, grown - (grown - inside), x)


def converted(g: Graph, x: Tensor, element: Element, saturate: bool = True) -> Tensor:
    """What ONNX's Cast makes of `x`. Out of range, a float wraps as an integer would, or gives 0 below 8 bits."""
    source, y = element_of(x), g.cast(x, holder(element))
    if element.name in _FLOATS and source != element:
        y = _rounded(g, y, element, saturate)
    elif is_narrow_integer(element) and x.dtype == "f32" and bits_of(element) < 8:
        low, high = integer_range(element)
        y = g.select((y >= low) & (y <= high), y, 0)
    elif is_narrow_integer(element) and source not in (element, np.bool_):
        y = wrapped(g, y, element)
    return typed(y, element)
