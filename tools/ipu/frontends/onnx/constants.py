"""Values that are known at import, and how they enter the graph."""

from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from ipu.frontends.onnx.skimming import BLANK, stand_in
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array, ParameterOp
from ipu_target.errors import IpuError
from ipu_target.numbers import F16_MAX

MAX_INLINE_FLOATS = 64
MAX_INLINE_ELEMENTS = 1 << 22


def _storable(array: Any, name: str) -> tuple[Array, str]:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub":
        raise IpuError(f"'{name}' is not a tensor of a supported type")
    if not array.size:
        raise IpuError(f"'{name}' is empty, and empty tensors are not supported")
    if array.dtype.kind in "fb":
        return (array, "f32") if array.dtype.kind == "f" else (array, "i1")
    if (outside := array[(array < -(2**31)) | (array >= 2**31)]).size:
        raise IpuError(f"'{name}' holds {outside[0]}, which does not fit the 32-bit integers of a tile")
    return array.astype(np.int32), "i32"


class Constants:
    """Weights become parameters. Scalars, indices and masks become constants, since passes read their values."""

    def __init__(self, g: Graph):
        self.g = g
        self._weights: dict[int, Array] = {}  # By identity. Holding each array keeps its identity unique.
        self._tensors: dict[int, tuple[Array, Tensor]] = {}

    def initializer(self, tensor: TensorProto) -> Array:
        try:
            array = (
                stand_in(tensor)
                if tensor.doc_string == BLANK and not tensor.raw_data
                else numpy_helper.to_array(tensor)
            )
        except (ValueError, TypeError, KeyError) as error:
            raise IpuError(f"the tensor '{tensor.name}' is damaged: {error}") from None
        self._weights[id(array)] = array
        return array

    def _is_inline(self, array: Array) -> bool:
        if array.size > MAX_INLINE_ELEMENTS:
            return False
        if array.dtype.kind != "f" or array.size == 1 or not -F16_MAX <= array.min() <= array.max() <= F16_MAX:
            return True
        return id(array) not in self._weights and (array.size <= MAX_INLINE_FLOATS or array.min() == array.max())

    def _tied(self, array: Array) -> Tensor | None:
        """A matrix that is the transpose of a weight in the graph, as a tied embedding's is, stays that one weight."""
        if not isinstance(array, np.ndarray) or array.ndim != 2 or array.base is None or id(array) in self._weights:
            return None
        turned = array.T.__array_interface__
        for weight, tensor in self._tensors.values():
            if (
                id(weight) in self._weights
                and weight.shape == array.shape[::-1]
                and weight.__array_interface__ == turned
            ):
                return tensor.transpose() if isinstance(tensor.value.owner, ParameterOp) else None
        return None

    def tensor(self, array: Array, name: str) -> Tensor:
        if id(array) not in self._tensors and (tied := self._tied(array)) is not None:
            self._tensors[id(array)] = array, tied
        if id(array) not in self._tensors:
            stored, dtype = _storable(array, name)
            while name in self.g.weights.arrays:
                name += "_"
            tensor = self.g.constant(stored, dtype) if self._is_inline(array) else self.g.parameter(name, stored, dtype)
            self._tensors[id(array)] = array, tensor
        return self._tensors[id(array)][1]
