"""The one class of StableHLO op, and reading its properties under the names of the specification."""

import re
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase, DenseIntOrFPElementsAttr, IntegerAttr, TensorType
from xdsl.ir import Attribute, Data, Operation

from ipu_dialects.graph.types import Array
from ipu_target.errors import IpuError

NUMPY: dict[str, Any] = {
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    "bf16": np.dtype(np.uint16),
    "i1": np.dtype(np.uint8),
    "index": np.dtype(np.int64),
}
"""The element types that can be read, as they are stored. Importing numpy's bf16 would take a second."""


def element_of(type: Attribute) -> str:
    """The element type as it is written. A scalar type is its own."""
    return str(type.element_type if isinstance(type, TensorType) else type)


def numpy_of(dense: DenseIntOrFPElementsAttr) -> Array:
    element = element_of(dense.type)
    stored = np.frombuffer(dense.data.data, NUMPY[element]).reshape(dense.get_shape())
    if element == "bf16":
        return np.asarray(stored.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return stored.astype(bool if element == "i1" else stored.dtype)


def numbers_in(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"-?\d+", text)]


class HloOp(Operation):
    """An op of StableHLO or CHLO. Its rules are checked when it is converted."""

    def _property(self, key: str) -> Attribute:
        if (attribute := self.get_attr_or_prop(key)) is None:
            raise IpuError(f"it has no '{key}'")
        return attribute

    def integer(self, key: str, default: int | None = None) -> int:
        if default is not None and self.get_attr_or_prop(key) is None:
            return default
        return cast(IntegerAttr, self._property(key)).value.data

    def array(self, key: str) -> Array:
        if not isinstance(dense := self._property(key), DenseIntOrFPElementsAttr):
            raise IpuError(f"its '{key}' is not written out as dense<...>")
        return numpy_of(dense)

    def integers(self, key: str, default: Sequence[int] | None = None) -> list[int]:
        if default is not None and self.get_attr_or_prop(key) is None:
            return list(default)
        listed = self._property(key)
        return [*map(int, listed.get_values() if isinstance(listed, DenseArrayBase) else self.array(key).ravel())]

    def padding(self, rank: int) -> tuple[list[int], list[int]]:
        """What a windowed op adds before and after each axis."""
        pairs = self.integers("padding", [0] * 2 * rank)
        return pairs[::2], pairs[1::2]

    def word(self, key: str, default: str | None = None) -> str:
        if default is not None and self.get_attr_or_prop(key) is None:
            return default
        return cast(Data[str], self._property(key)).data

    def fields(self, key: str, *names: str) -> list[list[int]]:
        """The named fields of a struct of dimension numbers, each as a list. One that is left out is empty."""
        written = dict(re.findall(r"(\w+) ?= ?(\[[^\]]*\]|-?\d+)", self.word(key)))
        return [numbers_in(written.get(name, "")) for name in names]

    def convolution_axes(self) -> list[list[int]]:
        """The axes of the input, the kernel and the result, in the orders NCHW, OIHW and NCHW."""
        layouts = [re.findall(r"\w+", text) for text in re.findall(r"\[([^\]]*)\]", self.word("dimension_numbers"))]
        return [
            [layout.index(name) for name in (*first, *map(str, range(len(layout) - 2)))]
            for layout, first in zip(layouts, ("bf", "oi", "bf"), strict=True)
        ]
