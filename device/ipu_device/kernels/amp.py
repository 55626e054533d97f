"""The AMP's arithmetic as a compiled loop. In numpy, rounding after every panel is half of a simulation's time."""

import numpy as np

from ipu_target.jit import compiled

_HALF = 16
"""An f16 panel is this deep, and an f8 panel twice."""


@compiled(inline="always")
def _rounded(value: np.float32) -> np.float32:
    """`numbers.round_f16` for one number."""
    binade = np.uint32(np.float32(value).view(np.uint32) & np.uint32(0x7F800000)).view(np.float32)
    magic = min(max(binade, np.float32(2.0**-14)), np.float32(2.0**16)) * np.float32(1.5 * 2**13)
    near = (value + magic) - magic
    return near * np.float32(np.inf) if abs(near) > np.float32(65504) else near


# Products of f16 or f8 numbers are exact in f32, so fusing a multiply with its add changes no bit.
@compiled(fastmath={"contract"})
def _accumulate(left: np.ndarray, right: np.ndarray, total: np.ndarray, depth: int) -> None:
    """`left` and `total` are transposed, so that the long loop, over rows, is contiguous."""
    rows = left.shape[2]
    wide, weights = np.zeros(rows, np.float32), np.empty(_HALF, np.float32)
    for matrix in range(len(left)):
        for start in range(0, left.shape[1], _HALF):
            panel = left[matrix, start : start + _HALF]
            for column in range(right.shape[2]):
                for k in range(_HALF):
                    weights[k] = right[matrix, start + k, column]
                sums = total[matrix, column]
                # Only loops as plain as these are vectorised.
                for row in range(rows):
                    value = np.float32(0)
                    for k in range(_HALF):
                        value += weights[k] * panel[k, row]
                    wide[row] = value
                if (start + _HALF) % depth:
                    for row in range(rows):
                        sums[row] += wide[row]
                else:
                    for row in range(rows):
                        sums[row] = _rounded(sums[row] + wide[row])


def panel_product(left: np.ndarray, right: np.ndarray, depth: int, start: np.ndarray | None = None) -> np.ndarray:
    """`start + left @ right`, with the running sum rounded to f16 after every `depth` terms."""
    *batch, rows, inner = left.shape
    streamed = np.ascontiguousarray(left.reshape(-1, rows, inner).swapaxes(1, 2))
    total = np.zeros((len(streamed), right.shape[-1], rows), np.float32)
    if start is not None:
        total[:] = start.reshape(len(streamed), rows, -1).swapaxes(1, 2)
    _accumulate(streamed, np.ascontiguousarray(right).reshape(-1, inner, right.shape[-1]), total, depth)
    return total.swapaxes(1, 2).reshape(*batch, rows, -1)
