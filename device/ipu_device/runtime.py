"""The runtime routines that generated code calls, and the addresses that every image agrees on.

Their code is assembly/runtime.S. The conventions are those of the osmarks/ipu-stack project, and so are the laws by
which version 1 packages, which have only room for the code, are timed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ipu_device.assembly import source
from ipu_device.kernels.body import Unit

ENTRY_POINT = 0x4C010
ROUTINES_START = 0x4C018
HOST_WINDOW_START, HOST_WINDOW_END = 0x50000, 0x58000
COMPLETION_WORD = 0x58000
RESUME_WORD = 0x5800C
"""Where a program jumps when it is complete. It is 0, which halts the tile, unless the host's programs set it."""
STATUS_END = 0x58010
HOST_CODE_BYTES = 6144
STACK_TOP = 0x586E0
"""That of version 1, whose stacks lie between the completion word and the code."""

# 453,752,832 bytes were uploaded to a C600 in about 116 ms.
HOST_BYTES_PER_SECOND = 453_752_832 / 0.116


@dataclass(frozen=True)
class Routine:
    """`link` holds the return address. The other fields describe the routine's model in a version 1 package: the room
    that it has there, and its cycles for a count of words or items, an integer or an array."""

    symbol: str
    link: int
    code_bytes: int
    cycles: Callable[[Any], Any]
    estimated: bool = False


# Runs the workers through an empty body. The fixed cycles of a phase include it.
WORKER_BARRIER = Routine("ipu_stack_static_worker_barrier", 7, 32, lambda count: 0 * count)
# mem32[m2] = mem32[m3 + 4 * (m5 - m4)]. Estimated as PATCH_ROW of one word.
PATCH_WORD = Routine("ipu_stack_static_patch_word", 9, 32, lambda count: 0 * count + 133, estimated=True)
# For i < m5: mem32[m2 + mem32[m3 + 4i]] = mem32[m4 + 4i].
PATCH_ROW = Routine("ipu_stack_static_patch_row", 9, 64, lambda count: 102 + 31 * count)
# The same, shared between the six workers.
PATCH_ROW_WORKERS = Routine("ipu_static_patch_row_workers", 9, 128, lambda count: 234 + 54 * ((count + 5) // 6))
# Clears 6 * m3 + m4 items of 8 bytes at m2.
FILL_ZERO = Routine("ipu_stack_fill_zero_u64", 10, 96, lambda count: 222 + count)
# mem32[m2] = the low half of the cycle counter. Estimated as the cheapest worker launch.
SAMPLE_CYCLE = Routine("ipu_stack_static_sample_cycle", 10, 48, lambda count: 0 * count + 222, estimated=True)
# Stores 1 in COMPLETION_WORD and halts. It is reached by a jump and does not return.
COMPLETE = Routine("ipu_stack_static_complete", 15, 24, lambda count: 0 * count)

ROUTINES = (WORKER_BARRIER, PATCH_WORD, PATCH_ROW, PATCH_ROW_WORKERS, FILL_ZERO, SAMPLE_CYCLE, COMPLETE)

UNIT = Unit(
    "runtime", f".set COMPLETION_WORD, {COMPLETION_WORD:#x}\n.set RESUME_WORD, {RESUME_WORD:#x}\n{source('runtime')}"
)
"""It defines all the routines that the compiler calls."""
COMPLETE_CYCLES = 22
"""From the branch to `COMPLETE` until the tile halts."""


def fill_cycles(items: Any) -> Any:
    return 102 + 6 * ((items + 5) // 6)


def patch_row_cycles(words: Any) -> Any:
    return 21 + 10 * words


def patch_row_workers_cycles(words: Any) -> Any:
    return 123 + 18 * ((words + 5) // 6)
