"""Rounds a matrix to codes of 8 or 4 bits, with a scale for each group of neighbours in a row."""

import numpy as np

from ipu_dialects.graph import Array
from ipu_dialects.graph.dequantise import pack_codes

GROUPS = (32, 16, 8)
MIDDLE = 128
"""The zero of 8-bit codes. With 4 bits, each group has a zero of its own."""
SMALLEST_SCALE = 2.0**-20


def group_size(width: int) -> int | None:
    return next((size for size in GROUPS if width % size == 0), None)


def quantise(matrix: Array, bits: int, size: int) -> dict[str, Array]:
    """The `words`, `scale` and `zero` of `graph.dequantise`. Codes are chosen for the scales as f16 holds them."""
    groups = matrix.reshape(*matrix.shape[:-1], -1, size)
    low, high = groups.min(-1, initial=0), groups.max(-1, initial=0)
    step = np.maximum(high, -low) / (MIDDLE - 1) if bits == 8 else (high - low) / 15
    scale = np.maximum(step, SMALLEST_SCALE).astype(np.float16).astype(np.float32)
    zero = np.full_like(scale, MIDDLE) if bits == 8 else (-low / scale).astype(np.float16).astype(np.float32)
    codes = np.rint(groups / scale[..., None] + zero[..., None]).clip(0, (1 << bits) - 1)
    return {"words": pack_codes(codes.reshape(matrix.shape), bits), "scale": scale, "zero": zero}
