"""Values that are known at import: folding nodes on them, and bringing them into the graph."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ipu.frontends.onnx.reference import evaluate_onnx
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError
from ipu_target.numbers import F16_MAX

MAX_FOLDED_ELEMENTS = 1 << 28
MAX_INLINE_FLOATS = 64
MAX_INLINE_ELEMENTS = 1 << 22
_RANDOM = ("Random", "Bernoulli", "Multinomial")


def _claimed_size(op_type: str, inputs: Sequence[Any]) -> float:
    """The size of the result, for the operators that can make a huge one from small inputs."""
    match op_type:
        case "ConstantOfShape" | "Expand":
            return math.prod(inputs[-1].tolist())
        case "Tile":
            return inputs[0].size * math.prod(inputs[1].tolist())
        case "Range":
            return (inputs[1].item() - inputs[0].item()) / inputs[2].item()
    return 0


def fold(node: NodeProto, opsets: Mapping[str, int], values: Mapping[str, Any]) -> list[Any]:
    """The outputs of a node by onnx's evaluator. A tensor among `values` lends only its shape."""
    if node.op_type.startswith(_RANDOM):
        raise IpuError("random operators are not supported")
    feeds = {
        name: np.broadcast_to(False, item.shape) if isinstance(item, Tensor) else item for name, item in values.items()
    }
    if _claimed_size(node.op_type, [feeds.get(name) for name in node.input]) > MAX_FOLDED_ELEMENTS:
        raise IpuError(f"the constant is above the limit of {MAX_FOLDED_ELEMENTS:,} elements")
    names = [name for name in node.output if name]
    inputs, outputs = ([helper.make_empty_tensor_value_info(name) for name in group] for group in (feeds, names))
    results = dict(
        zip(names, evaluate_onnx(helper.make_graph([node], "fold", inputs, outputs), opsets, feeds), strict=True)
    )
    return [np.asarray(item) if np.isscalar(item) else item for item in map(results.get, node.output)]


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
            array = numpy_helper.to_array(tensor)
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

    def tensor(self, array: Array, name: str) -> Tensor:
        if id(array) not in self._tensors:
            stored, dtype = _storable(array, name)
            while name in self.g.weights.arrays:
                name += "_"
            tensor = self.g.constant(stored, dtype) if self._is_inline(array) else self.g.parameter(name, stored, dtype)
            self._tensors[id(array)] = array, tensor
        return self._tensors[id(array)][1]
