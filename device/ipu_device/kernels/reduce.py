"""Reductions and running sums along the last axis of a row-major shard."""

import math
from collections.abc import Sequence

import numpy as np

from ipu_device.kernels.kernel import GENERATED, Call, Cost, Extents, Kernel, Specialisation, require
from ipu_device.kernels.registry import register_kernel
from ipu_target.block import row_major
from ipu_target.numbers import ceil_div

_REDUCERS = {"sum": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply}


def check_rows(spec: Specialisation) -> None:
    require(all(block.rank > 0 for block in spec.operands), "needs operands of rank 1 or more")
    require(all(block.has_order(row_major(block.rank)) for block in spec.operands), "needs row-major operands")


@register_kernel
class Reduce(Kernel):
    """`[..., W] -> [..., 1]` by `function`: sum, max, min or prod. Sums accumulate in f32, then take a `factor`."""

    name = "reduce"
    kind = "reduction"
    law = GENERATED

    def check(self, spec: Specialisation) -> None:
        require(len(spec.results) == len(spec.inputs) == 1, "takes one input and gives one result")
        require(spec.param("function") in _REDUCERS, f"needs a function among {', '.join(_REDUCERS)}")
        float(spec.param("factor", "1"))
        check_rows(spec)

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        rows, vectors = math.prod(used[1][:-1]), ceil_div(used[1][-1], 4 if spec.inputs[0].dtype == "f16" else 2)
        row_each = 6 * ceil_div(rows, 6) * (12 + 3 * vectors)
        # Sharing a row takes a second launch to fold the six workers' results.
        row_shared = 282 + rows * 6 * (24 + 3 * ceil_div(vectors, 6))
        return Cost(504 + min(row_each, row_shared))

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        values = call.unpadded(0)
        result = _REDUCERS[call.spec.param("function")].reduce(values, axis=-1, keepdims=True, dtype=values.dtype)
        factor = float(call.spec.param("factor", "1"))
        # An integer mean must not fall just short of a whole number, as a product with 1/3 could.
        return [result * np.float32(factor) if values.dtype.kind == "f" else np.trunc(result / round(1 / factor))]


@register_kernel
class Scan(Kernel):
    """Running sums of `[..., W]` in f32 or i32. A second input holds the total of every part of each row.

    The param `starts` lists where the parts begin, so that a tile starts from the totals of those before it.
    """

    name = "scan"
    kind = "scan"
    law = GENERATED

    def check(self, spec: Specialisation) -> None:
        require(len(spec.results) == 1 and len(spec.inputs) in (1, 2), "takes one or two inputs and gives one result")
        check_rows(spec)

    def origins(self, spec: Specialisation) -> Sequence[tuple[int, int]]:
        return [(0, spec.results[0].rank - 1)] * (len(spec.inputs) - 1)

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        elements = sum(extents[-1] for extents in used[1:])
        return Cost(504 + 6 * ceil_div(math.prod(used[0][:-1]), 6) * (12 + 4 * elements))

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        values = call.unpadded(0)
        sums = np.cumsum(values, axis=-1, dtype=values.dtype)
        if len(call.inputs) > 1:
            starts = np.array(call.spec.param("starts").split(), np.int64)
            earlier = starts < call.origins[:, 0].reshape(-1, *[1] * (values.ndim - 1))
            sums += np.where(earlier, call.unpadded(1), 0).sum(axis=-1, keepdims=True, dtype=values.dtype)
        return [sums]
