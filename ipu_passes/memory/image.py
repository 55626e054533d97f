"""The part of every tile's memory that is not tensors: the runtime, kernels, code, rows, stacks and tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ipu_device import runtime
from ipu_device.kernels.body import STACK_BYTES, WORKER_AREA_BYTES
from ipu_passes.memory.allocator import Span, element_ceiling
from ipu_target.isa import Section
from ipu_target.memory import FETCH_AHEAD_BYTES, INTERLEAVED_START, LOADABLE_END, SRAM_START
from ipu_target.memory_map import Buffer
from ipu_target.numbers import round_up
from ipu_target.topology import WORKERS

HOST_CODE = runtime.ROUTINES_START
LOW_CODE = HOST_CODE + runtime.HOST_CODE_BYTES
HOST_WINDOW: Span = (runtime.HOST_WINDOW_START, runtime.HOST_WINDOW_END)
AREAS_BYTES = WORKERS * WORKER_AREA_BYTES

Part = tuple[str, str, int, int]
"""A name, a role of the memory map, a start and an end."""


def align8(value: int) -> int:
    return (value + 7) & -8


@dataclass(frozen=True)
class Image:
    """The runtime and then kernels fill the first bank, below the host window. The other kernels follow the window,
    and then each tile's own code and rows. No context may load or store in a bank that it fetches from, so the data
    starts a new bank: the workers' areas, the stack, the kernels' constants, and each tile's tables.

    `code` and `tables` are bytes for each tile.
    """

    places: tuple[int, ...]
    """For each section: its address if it is code, or else its offset from `data_start`."""
    low_end: int
    code_start: int
    stack_bytes: int
    data_bytes: int
    code: NDArray[np.int64]
    tables: NDArray[np.int64]

    @staticmethod
    def of(frame: int, sections: Sequence[Section], code: NDArray[np.int64], tables: NDArray[np.int64]) -> "Image":
        """The image for a largest loop frame and these sections. The runtime's must come first: it writes to rows."""
        stack = STACK_BYTES + frame
        ends, places = {"low": LOW_CODE, "high": runtime.STATUS_END, "data": AREAS_BYTES + stack}, []
        for section in sections:
            low_end = round_up(ends["low"], section.alignment) + len(section.data)
            fits = low_end + FETCH_AHEAD_BYTES <= runtime.HOST_WINDOW_START
            area = "data" if not section.executable else "low" if fits else "high"
            places.append(round_up(ends[area], section.alignment))
            ends[area] = places[-1] + len(section.data)
        low_end, code_start, data = map(align8, ends.values())
        return Image(tuple(places), low_end, code_start, stack, data, code, tables)

    @property
    def code_end(self) -> int:
        return align8(self.code_start + int(self.code.max()))

    @property
    def data_start(self) -> int:
        return element_ceiling(self.code_end + FETCH_AHEAD_BYTES)

    @property
    def stack_top(self) -> int:
        return self.data_start + AREAS_BYTES + self.stack_bytes

    @property
    def tables_start(self) -> int:
        return self.data_start + self.data_bytes

    @property
    def end(self) -> int:
        """Where tensors may begin."""
        return align8(self.tables_start + int(self.tables.max()))

    @property
    def is_possible(self) -> bool:
        return self.code_end + FETCH_AHEAD_BYTES <= INTERLEAVED_START and self.end <= LOADABLE_END

    @property
    def fixed_bytes(self) -> NDArray[np.int64]:
        """What the image fills on each tile, the host window included."""
        shared = self.low_end - SRAM_START + self.code_start - runtime.HOST_WINDOW_START + self.data_bytes
        return shared + self.code + self.tables

    def parts(self) -> list[Part]:
        """What is the same on every tile."""
        return [
            ("host transfer code", "runtime", SRAM_START, LOW_CODE),
            ("runtime and kernels", "code", LOW_CODE, self.low_end),
            ("status words", "runtime", runtime.COMPLETION_WORD, runtime.STATUS_END),
            ("more kernels", "code", runtime.STATUS_END, self.code_start),
            ("stacks", "runtime", self.data_start, self.stack_top),
            ("kernel constants", "tables", self.stack_top, self.tables_start),
        ]

    def entries(self, last_step: int) -> list[Buffer]:
        """The image's part of the memory map. The host window is in use only in the first and last steps."""
        tiles, (window, state) = np.arange(len(self.code), dtype=np.int32), HOST_WINDOW
        entries = [Buffer(name, "", role, start, end - start, tiles) for name, role, start, end in self.parts()]
        entries += [
            Buffer("host window", "", "runtime", window, state - window, tiles, at, at) for at in (0, last_step)
        ]
        for name, role, start, used in (
            ("code and exchange rows", "code", self.code_start, self.code),
            ("copy and patch tables", "tables", self.tables_start, self.tables),
        ):
            entries.append(Buffer(name, "", role, start, int(used.max()), tiles, used=used.astype(np.int32)))
        return [entry for entry in entries if entry.size]
