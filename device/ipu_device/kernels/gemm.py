"""Matrix products on the AMP."""

from collections.abc import Sequence

import numpy as np

from ipu_device.kernels import released
from ipu_device.kernels.body import Body
from ipu_device.kernels.gemm_code import RECORD_BYTES, call_cycles, gemm_body
from ipu_device.kernels.kernel import (
    Call,
    Cost,
    Extents,
    Kernel,
    OperandRule,
    Rules,
    Specialisation,
    require,
    same_storage,
)
from ipu_device.kernels.registry import register_kernel
from ipu_target.block import PANEL_COLUMNS, left_order, output_order, panel_depth, right_order
from ipu_target.numbers import F8_SCALES


@register_kernel
class Gemm(Kernel):
    """`[..., R, K] x [..., K, C]` from left and right order. f16 and f8 round the running sum to f16 every panel."""

    name = "gemm"
    kind = "dot_general"
    law = "from its loops: each panel takes about 4R + 70, or 8R + 190 in f32, and 32 more with standard weights"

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
        # Only the f32 loop runs past a worker's last row.
        result, left = (96, 16) if spec.inputs[0].dtype == "f32" else (0, 0)
        operands = OperandRule(32, result, True), OperandRule(32, left), OperandRule(32, 0, spec.inputs[1].interleaved)
        return Rules(operands, distinct=((0, 1),))

    def body(self, spec: Specialisation) -> Body | None:
        """The AMP has six bits for the sum of its f8 operands' scales."""
        left, right = spec.inputs[-2:]
        return gemm_body(spec) if left.dtype != "f8" or left.scale + right.scale in F8_SCALES else None

    def stub_bytes(self, spec: Specialisation) -> int:
        return 128 + RECORD_BYTES * len(spec.variants)

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        left, right = spec.inputs[-2:]
        return Cost(call_cycles(spec, used), left.dtype == "f8" and left.scale + right.scale not in F8_SCALES)

    def released_cost(self, spec: Specialisation, used: Extents) -> Cost:
        return released.gemm_cost(spec, used)

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        *total, left, right = call.inputs
        dtype = call.spec.inputs[-1].dtype
        if dtype == "f32":
            return [sum(total, left @ right)]
        from ipu_device.kernels.amp import panel_product  # Importing numba is slow, and compiling needs no numerics.

        return [panel_product(left, right, panel_depth(dtype), *total)]


def _without_total(spec: Specialisation) -> Specialisation:
    return Specialisation(Gemm.name, spec.results, spec.inputs[1:])


@register_kernel
class GemmAdd(Gemm):
    """A running total plus a product, as if the panels of `gemm` went on. The total is laid out as the result is."""

    name = "gemm_add"
    law = "that of gemm, and 24 to 48 more for each group of 16 columns"
    updates = True

    def check(self, spec: Specialisation) -> None:
        require(len(spec.results) == 1 and len(spec.inputs) == 3, "takes three inputs and gives one result")
        super().check(_without_total(spec))
        require((0, 1) in same_storage(spec), "needs its first input laid out as its result")

    def rules(self, spec: Specialisation) -> Rules:
        result, left, right = super().rules(_without_total(spec)).operands
        return Rules((result, result, left, right), distinct=((0, 2),), in_place=((0, 1),))

    def released_cost(self, spec: Specialisation, used: Extents) -> Cost:
        return self.cost(spec, used)
