"""Decides whether the conditions that a kernel raised are worth a warning.

Vector code computes on padding and on bytes past its operands, and raises conditions there that mean nothing. So a
condition counts if the part of a result that is in use shows it, or if the call had no such lanes.
"""

import numpy as np

from ipu_device import kernels
from ipu_device.kernels import Specialisation
from ipu_device.simulator.tile import Condition
from ipu_target import numbers
from ipu_target.block import Block, Shape
from ipu_target.memory import SRAM_END, SRAM_START

_LARGEST = {"f8": numbers.F8_MAX, "f16": numbers.F16_MAX, "f32": np.inf}
_MASK_FROM = 65000
# The bits of each format's magnitude, and the lowest magnitude that a saturated or non-finite number has.
_EXTREME_CODES = {"f16": (np.uint16, 0x7FFF, 0x7BFF), "f32": (np.uint32, 0x7FFFFFFF, 0x7F800000)}


class _Operand:
    def __init__(self, memory: np.ndarray, address: int, block: Block, used: Shape):
        self.address, self.block, self.used = address, block, used
        self._bytes = memory[:, address - SRAM_START :][:, : block.nbytes]

    def may_be_extreme(self, tiles: np.ndarray) -> np.ndarray:
        """A quick test of all its bytes, padding too."""
        if self.block.dtype == "f8":
            return (self._bytes[tiles] + np.uint8(1) & 0x7F).min(axis=1) <= 1
        code, magnitude, lowest = _EXTREME_CODES[self.block.dtype]
        return (self._bytes[tiles].view(code) & magnitude).max(axis=1) >= lowest

    def values(self, tiles: np.ndarray) -> np.ndarray:
        """A row of the elements in use for each tile, with f8 unscaled."""
        stored = self.block.unpack(self._bytes[tiles])[(slice(None), *map(slice, self.used))]
        return numbers.decode(stored, self.block.dtype).reshape(len(tiles), -1)


def _has_only_real_lanes(spec: Specialisation, variant: int) -> bool:
    """Other kinds of kernel may saturate by design, as a softmax does on its masks."""
    kernel = kernels.kernels().get(spec.kernel)
    return kernel is not None and kernel.kind == "elementwise" and spec.padded(variant) == spec.variants[variant]


def _confirm(
    spec: Specialisation, memory: np.ndarray, tiles: np.ndarray, arguments: list[int], conditions: np.ndarray
) -> np.ndarray:
    """For calls with the same addresses and variant."""
    *addresses, variant = arguments
    operands = [_Operand(memory, *each) for each in zip(addresses, spec.operands, spec.variants[variant], strict=True)]
    results, inputs = operands[: len(spec.results)], operands[len(spec.results) :]
    overflowed = conditions & (Condition.OVERFLOW | Condition.DIVIDE_BY_ZERO) != 0
    nan, high, low = (np.zeros(len(tiles), bool) for _ in range(3))
    for result in results:
        if numbers.is_float(result.block.dtype) and (some := np.flatnonzero(result.may_be_extreme(tiles))).size:
            values, largest = result.values(tiles[some]), _LARGEST[result.block.dtype]
            nan[some] |= np.isnan(values).any(axis=1)
            high[some] |= (values >= largest).any(axis=1)
            low[some] |= (values <= -largest).any(axis=1)
    if _has_only_real_lanes(spec, variant):
        # An f16 overflow gives a finite number, which the rest of a fused chain may hide.
        low |= conditions & Condition.OVERFLOW != 0
    # A mask that came in as an operand saturates harmlessly. An input that the result replaced cannot tell.
    for each in inputs:
        kept = all(each.address != result.address for result in results)
        if kept and numbers.is_float(each.block.dtype) and (some := np.flatnonzero(low & overflowed)).size:
            low[some] &= ~(each.values(tiles[some]) <= -_MASK_FROM).any(axis=1)
    return nan | overflowed & (high | low)


def confirmed(
    spec: Specialisation, memory: np.ndarray, tiles: np.ndarray, arguments: np.ndarray, conditions: np.ndarray
) -> np.ndarray:
    """Which of these calls, which have returned, made an overflow or a NaN. `arguments` has each call's m2 to m9."""
    found, raised = np.zeros(len(tiles), bool), np.flatnonzero(conditions)
    if not raised.size or not any(numbers.is_float(block.dtype) for block in spec.results):
        return found
    keys, groups = np.unique(arguments[raised, : len(spec.operands) + 1], axis=0, return_inverse=True)
    for group, key in enumerate(keys.tolist()):
        spans = zip(key, spec.operands, strict=False)
        if key[-1] < len(spec.variants) and all(SRAM_START <= at <= SRAM_END - block.nbytes for at, block in spans):
            members = raised[groups.ravel() == group]
            found[members] = _confirm(spec, memory, tiles[members], key, conditions[members])
    return found
