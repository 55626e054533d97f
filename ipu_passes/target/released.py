"""The memory layout of version 1 target IR, which has room for kernels but not their code.

Its buffers were placed around this layout, with stacks and tables in the banks of the code. So it links to a version 1
package, which runs on the models engine.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ipu_device import runtime
from ipu_passes.memory.code import ROUTINES
from ipu_passes.memory.image import Image, Part, align8
from ipu_target import supervisor
from ipu_target.cost_model import CostModel
from ipu_target.memory import FETCH_AHEAD_BYTES, SRAM_START
from ipu_target.package import EXECUTE, READ, WRITE, Segment

_STARTS = np.cumsum([runtime.ROUTINES_START, *(routine.code_bytes for routine in ROUTINES)]).tolist()
ROUTINE_ADDRESSES = {routine.symbol: start for routine, start in zip(ROUTINES, _STARTS, strict=False)}
HOST_CODE = _STARTS[-1]
LOW_KERNELS = align8(HOST_CODE + 9300)


class ReleasedImage(Image):
    """`places` has the address of each kernel."""

    @staticmethod
    def around(frame: int, sizes: Sequence[int], code: NDArray[np.int64], tables: NDArray[np.int64]) -> "ReleasedImage":
        low, high, addresses = LOW_KERNELS, runtime.STACK_TOP + frame, [0] * len(sizes)
        for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
            size = align8(sizes[index])
            if low + size + FETCH_AHEAD_BYTES <= runtime.HOST_WINDOW_START:
                addresses[index], low = low, low + size
            else:
                addresses[index], high = high, high + size
        return ReleasedImage(tuple(addresses), low, high, frame, 0, code, tables)

    @property
    def data_start(self) -> int:
        return self.code_end

    @property
    def stack_top(self) -> int:
        return runtime.STACK_TOP + self.stack_bytes

    def parts(self) -> list[Part]:
        return [
            ("runtime", "runtime", SRAM_START, HOST_CODE),
            ("host transfer code", "runtime", HOST_CODE, LOW_KERNELS),
            ("kernels", "code", LOW_KERNELS, self.low_end),
            ("stacks", "runtime", runtime.COMPLETION_WORD, self.stack_top),
            ("more kernels", "code", self.stack_top, self.code_start),
        ]

    def segments(self) -> list[Segment]:
        entry = np.array(supervisor.jump(self.code_start), "<u4").tobytes()
        return [
            Segment(runtime.ENTRY_POINT, self.low_end - runtime.ENTRY_POINT, entry, READ | EXECUTE),
            Segment(runtime.COMPLETION_WORD, self.stack_top - runtime.COMPLETION_WORD, b"", READ | WRITE),
            Segment(self.stack_top, self.code_start - self.stack_top, b"", READ | EXECUTE),
        ]


def patch_routines(counts: NDArray[np.integer]) -> list[tuple[runtime.Routine, NDArray[np.bool_]]]:
    few = runtime.PATCH_ROW.cycles(counts) <= runtime.PATCH_ROW_WORKERS.cycles(counts)
    return [(runtime.PATCH_ROW, few), (runtime.PATCH_ROW_WORKERS, ~few)]


def patch_cycles(counts: NDArray[np.integer], model: CostModel) -> NDArray[np.int64]:
    each = [model.kernel_cycles(r.symbol, r.cycles(counts)) * chosen for r, chosen in patch_routines(counts)]
    return np.sum(each, axis=0) * (counts > 0)
