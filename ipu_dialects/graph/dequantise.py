"""Weights that rest as integers of 8 or 4 bits, and the op that widens them."""

import numpy as np

from ipu_dialects.graph.op import GraphOp, graph_op, operand
from ipu_dialects.graph.params import int_param
from ipu_dialects.graph.types import FLOATS, Array, Shape, broadcasts_to, common_dtype, dtype_of, require, shape_of

CODE_BITS = (8, 4)
WORD_BITS = 32


def pack_codes(codes: Array, bits: int) -> Array:
    """Unsigned codes `[.., K]` as i32 words, the first code in the lowest bits. Zeros fill the last word."""
    spare = -codes.shape[-1] % (WORD_BITS // bits)
    data = np.pad(codes.astype(np.uint8), [(0, 0)] * (codes.ndim - 1) + [(0, spare)])
    if bits == 4:
        data = data[..., ::2] | data[..., 1::2] << 4
    return np.ascontiguousarray(data).view("<i4")


def unpack_codes(words: Array, bits: int) -> Array:
    """The codes of i32 words, as uint8."""
    data = np.ascontiguousarray(words, "<i4").view(np.uint8)
    return data if bits == 8 else np.stack([data & 15, data >> 4], -1).reshape(*data.shape[:-1], -1)


@graph_op
class DequantiseOp(GraphOp):
    """(code - zero) * scale, for unsigned codes of 8 or 4 `bits` that are packed along the last axis of i32 words.

    The first code is in a word's lowest bits. The last axis of `scale` cuts each row into that many equal groups, and
    its other axes broadcast. `zero` broadcasts to the groups likewise.

    %w = graph.dequantise %words, %scale, %zero, bits = 4 : tensor<64x128xf16>
    """

    name = "graph.dequantise"
    words = operand(0)
    scale = operand(1)
    zero = operand(2)
    bits = int_param()

    @property
    def groups(self) -> int:
        """How many groups a row has."""
        return (shape_of(self.scale) or (1,))[-1]

    def shape_rule(self) -> tuple[Shape, str]:
        words = shape_of(self.words)
        require(self.bits in CODE_BITS, f"expected 8 or 4 bits, got {self.bits}")
        require(words and dtype_of(self.words) == "i32", f"expected rows of i32 words, got {self.words.type}")
        width, groups = words[-1] * WORD_BITS // self.bits, (*words[:-1], self.groups)
        require(width % self.groups == 0, f"{self.groups} groups do not divide a row of {width} codes")
        for shape in map(shape_of, (self.scale, self.zero)):
            require(broadcasts_to(shape, groups), f"{list(shape)} does not broadcast to the groups, {list(groups)}")
        return (*words[:-1], width), common_dtype([self.scale, self.zero], FLOATS)

    def evaluate(self, words: Array, scale: Array, zero: Array) -> Array:
        codes = unpack_codes(words, self.bits).reshape(*words.shape[:-1], self.groups, -1)
        return ((codes - zero[..., None]) * scale[..., None]).reshape(self.shape)
