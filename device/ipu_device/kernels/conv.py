"""Convolutions on the AMP, and pools."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ipu_device.kernels import conv_code
from ipu_device.kernels.body import Body
from ipu_device.kernels.conv_code import MAX_PIXEL_STRIDE, depth_of, shortest_run, windows_of, work_of
from ipu_device.kernels.gemm_code import ROW_BYTES
from ipu_device.kernels.kernel import (
    GENERATED,
    Call,
    Cost,
    Extents,
    Kernel,
    OperandRule,
    Rules,
    Specialisation,
    require,
)
from ipu_device.kernels.registry import register_kernel
from ipu_device.kernels.sliding import Windows, numbers_of, panel_order, product_order
from ipu_target.block import PANEL_COLUMNS, Order, panel_depth, row_major
from ipu_target.numbers import itemsize


def weight_order(rank: int, dtype: str, depth: int) -> Order:
    """Of `[features, *kernel, channels]`: a panel for each tap, or for as many neighbouring taps as fill one."""
    last, width, together = rank - 1, rank - 2, panel_depth(dtype) // depth
    inner = ((width, together), (0, 1), (width, 1)) if together > 1 else ((width, 1), (0, 1))
    return ((0, PANEL_COLUMNS), (last, depth), *row_major(rank)[1:-2], *inner, (last, 1))


@register_kernel
class Conv(Kernel):
    """A block with its halo by `[features, *kernel, channels]`, as one accumulated product for each tap.

    `strides` and `dilations` place the windows, and the input's panels have `depth` channels. With `group`, each that
    many features read channels of their own. f16 rounds the running sum after every panel.
    """

    name = "conv"
    kind = "dot_general"
    law = "from its loops: each panel takes about 24P + 76 for six runs of P pixels, or 48P + 196 in f32"

    def check(self, spec: Specialisation) -> None:
        require(len(spec.results) == 1 and len(spec.inputs) == 2, "takes two inputs and gives one result")
        (out, x, weights), windows, depth = spec.operands, windows_of(spec), depth_of(spec)
        require(out.dtype == x.dtype == weights.dtype in ("f16", "f32"), "needs f16 or f32 throughout")
        windows.check(spec)
        require(depth * itemsize(x.dtype) in (8, 16, ROW_BYTES), "needs panels whose rows are 8, 16 or 32 bytes")
        require(depth == panel_depth(x.dtype) or windows.dilations[-1] == 1, "cannot dilate taps that share a panel")
        require(windows.strides[-1] <= MAX_PIXEL_STRIDE, f"cannot stride by more than {MAX_PIXEL_STRIDE}")
        require(out.extents[-2] >= shortest_run(x.dtype), f"needs lines of {shortest_run(x.dtype)} pixels or more")
        orders = product_order(out.rank, out.dtype), panel_order(x.rank, depth), weight_order(out.rank, x.dtype, depth)
        require(all(b.has_order(order) for b, order in zip(spec.operands, orders, strict=True)), "needs panels")
        groups = work_of(spec, tuple(block.extents for block in spec.operands)).groups
        channels = (x.extents[-1], out.extents[-1]) == (groups * weights.extents[-1], weights.extents[0])
        require(channels, "has shards whose channels do not match")

    def rules(self, spec: Specialisation) -> Rules:
        # Only the f32 loop runs past a worker's last pixel.
        wide = spec.inputs[0].dtype == "f32"
        result, left = (96, ROW_BYTES * windows_of(spec).strides[-1]) if wide else (0, 0)
        operands = OperandRule(32, result, True), OperandRule(8, left), OperandRule(32, 0, spec.inputs[1].interleaved)
        return Rules(operands, distinct=((0, 1),))

    def body(self, spec: Specialisation) -> Body:
        return conv_code.conv_body(spec)

    def stub_bytes(self, spec: Specialisation) -> int:
        return conv_code.table_bytes(spec)

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        return Cost(conv_code.call_cycles(spec, used), False)

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        from ipu_device.kernels.amp import panel_product  # Importing numba is slow, and compiling needs no numerics.

        (x, weights), spec, depth = call.inputs, call.spec, depth_of(call.spec)
        shape, groups, tiles = spec.results[0].padded(call.used[0]), work_of(spec, call.used).groups, len(x)
        rows, taps = math.prod(shape[:-1]), math.prod(weights.shape[2:-1])
        # K runs over the panels of channels, then the taps, and then the channels of a panel.
        left = np.stack(
            [tap.reshape(tiles, rows, groups, -1, depth) for tap in windows_of(spec).taps(x, shape[1:-1])], 4
        )
        right = weights.reshape(tiles, groups, shape[-1] // groups, taps, -1, depth).swapaxes(3, 4)
        left, right = left.reshape(tiles, rows, groups, -1).swapaxes(1, 2), right.reshape(*right.shape[:3], -1).mT
        total = left @ right if spec.inputs[0].dtype == "f32" else panel_product(left, right, panel_depth("f16"))
        return [total.swapaxes(1, 2).reshape(tiles, *shape)]


@register_kernel
class Pool(Kernel):
    """The `function`, max or sum, of each window of `sizes` in a block with its halo. A sum is scaled by `factor`."""

    name = "pool"
    law = GENERATED

    def check(self, spec: Specialisation) -> None:
        require(len(spec.results) == len(spec.inputs) == 1, "takes one input and gives one result")
        require(spec.param("function") in ("max", "sum"), "needs a `function`, max or sum")
        out, x = spec.operands
        require(out.dtype == x.dtype in ("f16", "f32") and out.extents[-1] == x.extents[-1], "needs equal channels")
        Windows.of(spec, numbers_of(spec, "sizes")).check(spec)
        require(all(b.has_order(panel_order(b.rank, panel_depth(x.dtype))) for b in spec.operands), "needs panels")

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        spec = call.spec
        taps = Windows.of(spec, numbers_of(spec, "sizes")).taps(call.inputs[0], spec.results[0].extents[1:-1])
        if spec.param("function") == "max":
            return [functools.reduce(np.maximum, taps)]
        return [functools.reduce(np.add, taps) * np.float32(spec.param("factor", "1"))]
