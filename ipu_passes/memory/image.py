"""The part of every tile's memory that is not tensors: the runtime, the stack, kernels, code, rows and tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ipu_device import runtime
from ipu_passes.memory.allocator import Span, element_ceiling
from ipu_target.memory import FETCH_AHEAD_BYTES, INTERLEAVED_START, LOADABLE_END, SRAM_START
from ipu_target.memory_map import Buffer

ROUTINES = (runtime.WORKER_BARRIER, runtime.PATCH_ROW, runtime.PATCH_ROW_WORKERS, runtime.COMPLETE)
HOST_CODE = runtime.ROUTINES_START + sum(routine.code_bytes for routine in ROUTINES)
HOST_WINDOW: Span = (runtime.HOST_WINDOW_START, runtime.HOST_WINDOW_END)


def align8(value: int) -> int:
    return (value + 7) & -8


LOW_KERNELS = align8(HOST_CODE + runtime.HOST_CODE_BYTES)


@dataclass(frozen=True)
class Image:
    """Kernels fill the first element, below the host window. The rest follow the stack, and then come each tile's own
    code and rows, and last its tables, which need not be executable. `code` and `tables` are bytes for each tile.
    """

    stack_top: int
    kernels: tuple[int, ...]
    """The address of each kernel."""
    low_end: int
    code_start: int
    code: NDArray[np.int64]
    tables: NDArray[np.int64]

    @staticmethod
    def of(frame: int, kernels: Sequence[int], code: NDArray[np.int64], tables: NDArray[np.int64]) -> "Image":
        """The image for a largest loop frame and kernels of these sizes."""
        low, high = LOW_KERNELS, runtime.STACK_TOP + frame
        addresses = [0] * len(kernels)
        for index in sorted(range(len(kernels)), key=lambda index: -kernels[index]):
            size = align8(kernels[index])
            if low + size + FETCH_AHEAD_BYTES <= runtime.HOST_WINDOW_START:
                addresses[index], low = low, low + size
            else:
                addresses[index], high = high, high + size
        return Image(runtime.STACK_TOP + frame, tuple(addresses), low, high, code, tables)

    @property
    def code_end(self) -> int:
        return align8(self.code_start + int(self.code.max()))

    @property
    def end(self) -> int:
        """Where tensors may begin."""
        return align8(self.code_end + int(self.tables.max()))

    @property
    def exchange_floor(self) -> int:
        """Where tensors may begin that are exchanged, which would clash with instruction fetch in a code element."""
        return max(self.end, element_ceiling(self.code_end + FETCH_AHEAD_BYTES))

    @property
    def is_possible(self) -> bool:
        return self.code_end + FETCH_AHEAD_BYTES <= INTERLEAVED_START and self.end <= LOADABLE_END

    @property
    def fixed_bytes(self) -> NDArray[np.int64]:
        """What the image fills on each tile, the host window included."""
        return self.low_end - SRAM_START + self.code_start - runtime.HOST_WINDOW_START + self.code + self.tables

    def entries(self, last_step: int) -> list[Buffer]:
        """The image's part of the memory map. The host window is in use only in the first and last steps."""
        tiles, (window, state) = np.arange(len(self.code), dtype=np.int32), HOST_WINDOW
        spans = [
            ("runtime", "runtime", SRAM_START, HOST_CODE),
            ("host transfer code", "runtime", HOST_CODE, LOW_KERNELS),
            ("kernels", "code", LOW_KERNELS, self.low_end),
            ("stacks", "runtime", state, self.stack_top),
            ("more kernels", "code", self.stack_top, self.code_start),
        ]
        entries = [Buffer(name, "", role, start, end - start, tiles) for name, role, start, end in spans]
        entries += [
            Buffer("host window", "", "runtime", window, state - window, tiles, at, at) for at in (0, last_step)
        ]
        for name, role, start, used in (
            ("code and exchange rows", "code", self.code_start, self.code),
            ("copy and patch tables", "tables", self.code_end, self.tables),
        ):
            entries.append(Buffer(name, "", role, start, int(used.max()), tiles, used=used.astype(np.int32)))
        return [entry for entry in entries if entry.size]
