"""Layer norm and RMS norm over row-major rows, whole on a tile or spanning several."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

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
    same_storage,
)
from ipu_device.kernels.reduce import check_rows
from ipu_device.kernels.registry import register_kernel
from ipu_target.numbers import ceil_div, round_f16

STATISTICS = 4
"""Each part of a row reports its mean, its variance and its width, padded to 16 bytes."""


def _moments(rows: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    mean = rows.mean(axis=-1, keepdims=True) if centred else np.zeros_like(rows[..., :1])
    return mean, np.square(rows - mean).mean(axis=-1, keepdims=True)


def _normalised(call: Call, rows: np.ndarray, mean: np.ndarray, variance: np.ndarray, first: int) -> np.ndarray:
    """Applies the statistics, then the scale and bias that are the inputs from `first` on."""
    rounded = round_f16 if call.spec.results[0].dtype == "f16" else np.asarray
    result = rounded((rows - mean) / np.sqrt(variance + np.float32(call.spec.param("epsilon"))))
    for index, apply in zip(range(first, len(call.inputs)), (np.multiply, np.add), strict=False):
        result = rounded(apply(result, call.unpadded(index)))
    return result


class _RowKernel(Kernel):
    """The param `centred` is 1 for layer norm and 0 for RMS norm, which is priced as if it found the mean too."""

    kind = "row_pipeline"

    def check(self, spec: Specialisation) -> None:
        require(len(spec.results) == 1 and spec.inputs, "takes rows and gives one result")
        float(spec.param("epsilon"))
        check_rows(spec)

    def rules(self, spec: Specialisation) -> Rules:
        in_place = tuple(pair for pair in same_storage(spec) if pair[1] == 1)
        return Rules((OperandRule(over_read=96), *(OperandRule(),) * len(spec.inputs)), in_place=in_place)

    def _cost(self, spec: Specialisation, used: Extents, launch: int, row: int, a: int, b: int) -> Cost:
        """`launch + R(row + a ceil(W/48) + b ceil(W/24))`. An f32 row is priced as an f16 row of twice the width."""
        rows, width, in_f16 = math.prod(used[1][:-1]), used[1][-1], spec.inputs[0].dtype == "f16"
        width *= 1 if in_f16 else 2
        law = launch + rows * (row + a * ceil_div(width, 48) + b * ceil_div(width, 24))
        if width < 96 or width % 8:
            return Cost(max(law, 132 + rows * (1200 + 108 * ceil_div(width, 12))))
        return Cost(law, not in_f16 or spec.param("centred") != "1")


@register_kernel
class Norm(_RowKernel):
    """Normalises whole rows with f32 statistics: `x, scale[, bias]`. With `residual`, the first two inputs add to x."""

    name = "norm"
    law = GENERATED

    def absorb(self, spec: Specialisation, operand: int, producer: Specialisation) -> Mapping[str, object] | None:
        is_add = producer.param("expression") == f"add.{spec.results[0].dtype}($0, $1)"
        whole = all(block.extents == spec.inputs[0].extents for block in producer.inputs)
        return (
            {**dict(spec.params), "residual": 1}
            if is_add and whole and not operand and not spec.param("residual")
            else None
        )

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        return self._cost(spec, used, 132, *((1476, 30, 126) if spec.param("residual") else (1419, 12, 102)))

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        rows, first = call.unpadded(0), 1
        if call.spec.param("residual"):
            rows, first = rows + call.unpadded(1), 2
            rows = round_f16(rows) if call.spec.inputs[0].dtype == "f16" else rows
        return [_normalised(call, rows, *_moments(rows, call.spec.param("centred") == "1"), first)]


@register_kernel
class NormStatistics(_RowKernel):
    """The f32 mean, variance and width of a tile's part of each row."""

    name = "norm_statistics"
    law = GENERATED

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        return self._cost(spec, used, 126, 1104, 12, 30)

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        rows = call.unpadded(0)
        mean, variance = _moments(rows, call.spec.param("centred") == "1")
        return [np.concatenate([mean, variance, np.full_like(mean, rows.shape[-1]), np.zeros_like(mean)], axis=-1)]


@register_kernel
class NormApply(_RowKernel):
    """Merges the statistics of Q parts of each row and normalises this tile's: `x, statistics, scale[, bias]`."""

    name = "norm_apply"
    law = GENERATED

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        parts = used[2][-1] // STATISTICS
        cycles, estimated = self._cost(spec, used, 774, 402 + 54 * parts, 0, 72)
        return Cost(cycles, estimated or parts > 1)

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        means, variances, widths = (call.unpadded(1)[..., field::STATISTICS] for field in range(3))
        shares = widths / widths.sum(axis=-1, keepdims=True)
        mean = (shares * means).sum(axis=-1, keepdims=True)
        variance = (shares * (variances + np.square(means - mean))).sum(axis=-1, keepdims=True)
        return [_normalised(call, call.unpadded(0), mean, variance, 2)]
