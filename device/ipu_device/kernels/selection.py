"""Kernels whose places depend on their data: writing rows at indices, and picking the largest elements."""

from collections.abc import Sequence

import numpy as np

from ipu_device.kernels.kernel import GENERATED, Call, Kernel, KernelFault, OperandRule, Rules, Specialisation, require
from ipu_device.kernels.reduce import check_rows
from ipu_device.kernels.registry import register_kernel

LOWEST = float(np.finfo(np.float32).min)


@register_kernel
class Scatter(Kernel):
    """A table `[V, C]` with `updates [N, C]` at `indices [N]`, but for the rows that other tiles hold.

    The param `size` is the whole table's number of rows. Negative indices count from its end.
    """

    name = "scatter"
    law = GENERATED
    kind = "shape"
    updates = True

    def check(self, spec: Specialisation) -> None:
        require([block.rank for block in spec.operands] == [2, 2, 1, 2], "takes a table, indices and updates")
        require(spec.inputs[1].dtype == "i32" and spec.param("size").isdigit(), "needs i32 indices and a size")
        require(spec.results[0].grains[1] % 4 == 0, "needs columns in fours")
        check_rows(spec)

    def origins(self, spec: Specialisation) -> Sequence[tuple[int, int]]:
        return [(0, 0)]

    def rules(self, spec: Specialisation) -> Rules:
        return Rules((OperandRule(),) * 4, in_place=((0, 1),))

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        table, indices, size = call.inputs[0].copy(), call.unpadded(1).astype(np.int64), int(call.spec.param("size"))
        if (bad := (indices < -size) | (indices >= size)).any():
            tile, place = np.argwhere(bad)[0]
            raise KernelFault(int(tile), f"index {indices[tile, place]} is out of range for an axis of size {size}")
        local = indices % size - call.origins[:, :1]
        tile, place = np.nonzero((local >= 0) & (local < call.used[0][0]))
        table[tile, local[tile, place]] = call.inputs[2][tile, place]
        return [table]


@register_kernel
class Pick(Kernel):
    """The K largest of P descending lists, `values [P, M]` in f32 with their `indices [P, M]`, as two of `[1, K]`.

    Without indices, M is 1 and the index of a value is that of its list in the whole tensor. Minus infinity fills a
    list that has run out, so such an input reads as the lowest finite f32. For K above 1, a third result `[1, P, 2]`
    is room for the head of each list.
    """

    name = "pick"
    law = GENERATED
    kind = "reduction"

    def check(self, spec: Specialisation) -> None:
        results = ["f32", "i32"] if spec.results[0].extents[-1] == 1 else ["f32", "i32", "f32"]
        types = [[block.dtype for block in side] for side in (spec.results, spec.inputs)]
        require(types in ([results, ["f32"]], [results, ["f32", "i32"]]), "takes f32 values and i32 indices")
        check_rows(spec)

    def origins(self, spec: Specialisation) -> Sequence[tuple[int, int]]:
        return [(len(spec.results), 0)] if len(spec.inputs) == 1 else []

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        values, count = call.unpadded(0).reshape(len(call.origins), -1), call.used[0][1]
        if len(call.inputs) == 1:
            values, indices = np.fmax(values, np.float32(LOWEST)), call.origins[:, :1] + np.arange(values.shape[1])
        else:
            indices = call.unpadded(1).reshape(values.shape)
        spare = [(0, 0), (0, count)]
        values, indices = np.pad(values, spare, constant_values=-np.inf), np.pad(indices, spare)
        order = np.argsort(-values, kind="stable")[:, :count]
        heads = [np.zeros((len(values), *used), np.float32) for used in call.used[2 : len(call.spec.results)]]
        return [*(np.take_along_axis(x, order, 1)[:, None] for x in (values, indices)), *heads]
