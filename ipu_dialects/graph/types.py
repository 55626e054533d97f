"""Graph values are ranked tensors of f16, f32, i32 or i1. These helpers speak of them as shapes and dtype names."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import DYNAMIC_INDEX, NoneAttr, TensorType, f16, f32, i1, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.exceptions import VerifyException

Shape = tuple[int, ...]
Array = NDArray[Any]

MAX_RANK = 12
MAX_ELEMENTS = 1 << 40

FLOATS = ("f16", "f32")
NUMBERS = (*FLOATS, "i32")
DTYPES = (*NUMBERS, "i1")
STORAGE: dict[str, Any] = {"f16": np.float16, "f32": np.float32, "i32": np.int32, "i1": np.bool_}
REFERENCE: dict[str, Any] = {**STORAGE, "f16": np.float32}
"""The numpy type in which the reference computes each dtype."""

_ELEMENT_TYPES = {"f16": f16, "f32": f32, "i32": i32, "i1": i1}
_DTYPE_NAMES: dict[Attribute, str] = {element: name for name, element in _ELEMENT_TYPES.items()}


def require(condition: object, message: str) -> None:
    """Fails verification with `message` unless `condition` holds."""
    if not condition:
        raise VerifyException(message)


def dtype_name(dtype: Any) -> str:
    """Our name for a dtype, which may be given as numpy's."""
    for name, storage in STORAGE.items():
        if dtype is storage or (isinstance(dtype, str | np.dtype) and str(dtype) in (name, np.dtype(storage).name)):
            return name
    raise VerifyException(f"expected one of the element types {', '.join(DTYPES)}, got {dtype}")


def tensor_type(shape: Sequence[int], dtype: Any) -> TensorType:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise VerifyException(f"expected a shape of whole numbers, such as (4, 8), got {shape!r}") from None
    return _tensor_type(sizes, dtype if isinstance(dtype, str) and dtype in DTYPES else dtype_name(dtype))


@lru_cache(maxsize=4096)
def _tensor_type(shape: Shape, dtype: str) -> TensorType:
    _check_shape(shape)
    return TensorType(_ELEMENT_TYPES[dtype], shape)


def _check_shape(shape: Shape) -> None:
    require(len(shape) <= MAX_RANK, f"rank {len(shape)} is above the limit of {MAX_RANK}")
    if min(shape, default=1) < 1:
        sizes = ", ".join("?" if size == DYNAMIC_INDEX else str(size) for size in shape)
        raise VerifyException(f"expected static sizes of at least 1, got [{sizes}]")
    require(math.prod(shape) <= MAX_ELEMENTS, f"shape {list(shape)} is above the limit of {MAX_ELEMENTS:,} elements")


def describe(type: Attribute) -> tuple[Shape, str]:
    """The shape and dtype of a graph type. Any other type fails verification."""
    if not isinstance(type, TensorType) or not isinstance(type.encoding, NoneAttr):
        raise VerifyException(f"expected a ranked tensor, got {type}")
    if (dtype := _DTYPE_NAMES.get(type.element_type)) is None:
        raise VerifyException(f"expected one of the element types {', '.join(DTYPES)}, got {type.element_type}")
    _check_shape(shape := type.get_shape())
    return shape, dtype


def shape_of(value: SSAValue) -> Shape:
    return cast(TensorType, value.type).get_shape()


def dtype_of(value: SSAValue) -> str:
    return _DTYPE_NAMES[cast(TensorType, value.type).element_type]


def size_of(value: SSAValue) -> int:
    return math.prod(shape_of(value))


def common_dtype(values: Sequence[SSAValue], allowed: Sequence[str] = DTYPES) -> str:
    """The one dtype that `values` must share."""
    dtypes = [dtype_of(value) for value in values]
    require(len(set(dtypes)) == 1, f"expected operands of one element type, got {' and '.join(dtypes)}")
    require(dtypes[0] in allowed, f"expected operands of {' or '.join(allowed)}, got {dtypes[0]}")
    return dtypes[0]


def broadcast_shapes(*shapes: Shape) -> Shape:
    """numpy's broadcasting rule."""
    rank = max(map(len, shapes))
    aligned = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    result = tuple(max(sizes) for sizes in zip(*aligned, strict=True))
    if not all(broadcasts_to(shape, result) for shape in shapes):
        raise VerifyException(f"shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
    return result


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def check_axes(axes: Sequence[int], rank: int) -> None:
    for axis in axes:
        require(0 <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    require(len(set(axes)) == len(axes), f"expected distinct axes, got {list(axes)}")


def convert(array: Array, dtype: str) -> Array:
    """`array` stored as `dtype`. Finite values saturate, floats become integers by truncation, and NaN becomes 0."""
    array = np.asarray(array)
    with np.errstate(all="ignore"):
        if dtype in FLOATS and array.dtype != np.bool_ and array.dtype != STORAGE[dtype]:
            limit = np.float32(np.finfo(STORAGE[dtype]).max)
            array = np.where(np.isfinite(array), np.clip(array, -limit, limit), array)
        elif dtype == "i32" and array.dtype.kind == "f":
            array = np.clip(np.nan_to_num(array.astype(np.float64)), -(2**31), 2**31 - 1)
        return np.asarray(array).astype(STORAGE[dtype], copy=False)
