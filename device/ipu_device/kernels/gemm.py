"""Matrix products on the AMP."""

import math
from collections.abc import Sequence

import numpy as np

from ipu_device.kernels.kernel import Call, Cost, Extents, Kernel, OperandRule, Rules, Specialisation, require
from ipu_device.kernels.registry import register_kernel
from ipu_target.block import PANEL_COLUMNS, left_order, output_order, panel_depth, right_order
from ipu_target.numbers import ceil_div

F32_COLUMNS = 64
"""The f32 kernel always computes this many columns at a launch."""


def gemm_cycles(dtype: str, rows: int, inner: int, columns: int, interleaved: bool = True) -> int:
    """One [rows, inner] x [inner, columns] product; `interleaved` is where the weights are."""
    depths = ceil_div(inner, panel_depth(dtype))
    if dtype == "f32":
        return ceil_div(columns, F32_COLUMNS) * (294 + depths * F32_COLUMNS // PANEL_COLUMNS * (8 * rows + 266))
    return 294 + depths * ceil_div(columns, PANEL_COLUMNS) * (4 * rows + (160 if interleaved else 192))


@register_kernel
class Gemm(Kernel):
    """`[..., R, K] x [..., K, C]` from left and right order. f16 and f8 round the running sum to f16 every panel."""

    name = "gemm"
    kind = "dot_general"
    law = "measured for f16 and f8: 294 + G(4R + 160), or 192 with standard weights; f32 is estimated"

    def check(self, spec: Specialisation) -> None:
        require(len(spec.results) == 1 and len(spec.inputs) == 2, "takes two inputs and gives one result")
        out, left, right = spec.operands
        require(out.rank == left.rank == right.rank >= 2, "needs operands of one rank, at least 2")
        require(left.dtype == right.dtype and left.dtype in ("f8", "f16", "f32"), "needs floats of one type")
        require(out.dtype == ("f32" if left.dtype == "f32" else "f16"), f"cannot give {out.dtype} from {left.dtype}")
        rank, depth = out.rank, panel_depth(left.dtype)
        require(left.has_order(left_order(rank, depth)), "needs its first input in left order")
        require(right.has_order(right_order(rank, depth)), "needs its second input in right order")
        order = output_order(rank) if out.dtype == "f32" else left_order(rank, PANEL_COLUMNS)
        require(out.has_order(order), "cannot write its result in that order")
        shapes = (left.extents[-2], left.extents[-1], right.extents[-1])
        require(shapes == (out.extents[-2], right.extents[-2], out.extents[-1]), "has shards that do not multiply")

    def rules(self, spec: Specialisation) -> Rules:
        result, left = OperandRule(32, 64, interleaved=True), OperandRule(32, 32)
        return Rules((result, left, OperandRule(32, 0, spec.inputs[1].interleaved)), distinct=((0, 1),))

    def code_bytes(self, spec: Specialisation) -> int:
        return 3072

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        left, right = spec.inputs
        *batch, rows, columns = spec.results[0].padded(used[0])
        one = gemm_cycles(left.dtype, rows, left.padded(used[1])[-1], columns, right.interleaved)
        measured = left.dtype == "f16" or (left.dtype == "f8" and right.interleaved)
        return Cost(math.prod(batch) * one, not measured)

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        left, right = call.inputs
        dtype = call.spec.inputs[0].dtype
        if dtype == "f32":
            return [left @ right]
        from ipu_device.kernels.amp import panel_product  # Importing numba is slow, and compiling needs no numerics.

        return [panel_product(left, right, panel_depth(dtype))]
