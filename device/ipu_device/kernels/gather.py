"""Look-ups by an index that is known only at run time."""

from collections.abc import Sequence

import numpy as np

from ipu_device.kernels.kernel import GENERATED, Call, Cost, Extents, Kernel, KernelFault, Specialisation, require
from ipu_device.kernels.reduce import check_rows
from ipu_device.kernels.registry import register_kernel
from ipu_target.numbers import ceil_div, itemsize


@register_kernel
class Gather(Kernel):
    """Rows of a table `[V, C]` at indices `[N]`, and zeros for the rows that other tiles hold.

    The param `size` is the whole table's number of rows. Negative indices count from its end.
    """

    name = "gather"
    kind = "shape"
    law = GENERATED

    def check(self, spec: Specialisation) -> None:
        require([block.rank for block in spec.operands] == [2, 2, 1], "takes a table [V, C] and indices [N]")
        require(spec.inputs[1].dtype == "i32" and spec.param("size").isdigit(), "needs i32 indices and a size")
        check_rows(spec)

    def origins(self, spec: Specialisation) -> Sequence[tuple[int, int]]:
        return [(1, 0)]

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        rows, columns = spec.results[0].padded(used[0])
        return Cost(294 + 6 * ceil_div(rows, 6) * (2 * ceil_div(columns * itemsize(spec.results[0].dtype), 4) + 14))

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        table, indices, size = call.inputs[0], call.unpadded(1).astype(np.int64), int(call.spec.param("size"))
        if (bad := (indices < -size) | (indices >= size)).any():
            tile, place = np.argwhere(bad)[0]
            raise KernelFault(int(tile), f"index {indices[tile, place]} is out of range for an axis of size {size}")
        local = indices % size - call.origins[:, :1]
        held = (local >= 0) & (local < call.used[1][0])
        return [np.where(held[..., None], np.take_along_axis(table, (local * held)[..., None], axis=1), 0)]
