"""The state of a tile, as numpy records that both Python and the interpreter work on. Times are in cycles."""

from enum import IntEnum, IntFlag, auto
from typing import Any

import numpy as np

from ipu_target.memory import INTERLEAVED_START, SRAM_START
from ipu_target.topology import WORKERS

SUPERVISOR = WORKERS
"""The supervisor's place among the contexts."""
TURN = 6
CACHE_LINE = 64
CODE_WORDS = (INTERLEAVED_START - SRAM_START) // 4
DROPPED = 16
"""The register of either file that takes the writes to read-only ones."""
POISON = 0xFFFFFFFF
"""What nothing wrote. It is a quiet NaN in f16 and f32, so arithmetic on it raises nothing, and it is no address."""


class Status(IntEnum):
    """What an instruction asks for, or why a tile stopped. It stops with its PC on the word that stopped it."""

    RUNNING = 0
    JUMPING = auto()
    REPEATING = auto()
    EXITING = auto()
    AT_CALLEE = auto()
    RETURNED = auto()
    AT_BARRIER = auto()
    WAITING = auto()  # For barriers that it skipped, so no row follows.
    AT_TRAP = auto()
    HALTED = auto()
    SENDING = auto()  # This and the next need a host.
    AWAITING_HOST = auto()
    BAD_PC = auto()  # This and the rest are faults.
    BAD_INSTRUCTION = auto()
    BAD_BUNDLE = auto()
    BAD_REPEAT_BODY = auto()
    MISALIGNED_REPEAT = auto()
    NOT_SIMULATED = auto()
    BAD_OPERAND = auto()
    BAD_ADDRESS = auto()
    BANK_CONFLICT = auto()
    FETCH_CONFLICT = auto()
    FLOATING_POINT = auto()
    WORKERS_RUNNING = auto()
    WEIGHTS_IN_USE = auto()
    RACE = auto()
    OUT_OF_TIME = auto()


class Condition(IntFlag):
    """The sticky flags of FP_STS, and one more that only the simulator keeps: some result was a NaN."""

    INVALID = 1
    DIVIDE_BY_ZERO = 2
    OVERFLOW = 4
    NAN = 8


def _record(fields: list[Any]) -> np.dtype:
    """Its size is whole lines of the host's cache, so that vectors stay aligned and threads apart."""
    size = np.dtype(fields, align=True).itemsize
    return np.dtype([*fields, ("padding", "u1", -size % CACHE_LINE)], align=True)


CONTEXT = _record(
    [
        ("working", "f4", 16),  # The even accumulators,
        ("transit", "f4", 16),  # and the odd ones.
        ("a", "u4", DROPPED + 2),
        ("m", "u4", DROPPED + 2),
        ("clock", "i8"),  # When it issues next, or when a worker exited.
        ("used_weights", "i8"),
        ("groups", "i8"),
        ("bundles", "i8"),
        ("random", "u8", 2),
        ("result", "u8"),  # What the aux half made, until the main half has read the old registers.
        ("result_mask", "u8"),
        *((name, "u4") for name in ("result_pair", "number", "pc", "next", "trapped")),
        *((name, "u4") for name in ("repeats", "repeat_first", "repeat_end", "debug_data", "debug_id")),
        *((name, "u4") for name in ("sticky", "conditions", "control", "tas", "formats", "scale")),
    ]
)

TILE = _record(
    [
        ("contexts", CONTEXT, WORKERS + 1),
        ("weights", "u8", 64),  # CWEI[4k + p] is entry 16p + k.
        ("widened", "f8", 4 * 8 * 16),  # The same as numbers, by phase, lane and unit.
        ("ready", "i8", DROPPED + 1),  # When the supervisor can read each register.
        ("csr", "u4", 256),
        ("run", "u8"),
        ("last_exit", "i8"),
        ("agreed", "i8"),  # The barriers that it has agreed to,
        ("arrival", "i8"),  # and when it agreed to the last.
        ("step_began", "i8"),  # When it first set an exchange register since then, or -1.
        ("status", "u4"),
        ("culprit", "u4"),  # The context that stopped it.
        ("address", "u4", 2),  # What a faulting access touched.
        ("size", "u4"),
        ("rival", "u4"),  # The contexts that it raced with, a bit each.
        ("link", "u4"),  # Where the supervisor's last call returns to.
        ("until", "u4"),  # It stops at this address, and until then at no callee. 0 is none.
        ("widened_as", "u4"),
        ("unjoined", "u4"),  # Whether workers were launched since the last wait for them.
        ("conditions", "u4"),  # All that workers raised, whether or not they then cleared it.
        ("overlap", "u4"),  # The first word that one worker read and another wrote, or 0.
    ]
)

RUN = np.dtype(
    [
        ("limit", "i8"),
        ("fired", "i8"),  # The barriers so far.
        ("callees", "u8"),  # The address of a byte for each word of code, set where supervisors stop.
        ("accesses", "u8"),  # For the race check: the address of a word for each word of memory, or 0.
        ("counts", "u8"),  # The address of a count of groups for each word of code, or 0.
        ("entries", "u8"),  # The address of an ENTRY for each word of code.
        ("hot_groups", "u8"),
        ("trace", "u8"),
        ("trace_end", "u8"),
        ("amp_flags", "u1", 2 * 64),  # For the flags of f16 and then f32: the phase, and 8 times the engines.
        ("timed", "u4"),  # If not, only `delay` takes the supervisor time, and fetches conflict with nothing.
        ("backwards", "u4"),  # Whether to run the workers of a launch from the last to the first.
        ("launches", "u4"),
        ("ticket", "u4"),
        ("failed", "u4"),
        ("heated", "u4"),  # Whether some entry has just reached `hot_groups`.
    ],
    align=True,
)

ENTRY = np.dtype([("translation", "u8"), ("groups", "u8"), ("memory", "u8")])
"""Where workers are launched: the host's code for it, the groups that worker 0 has interpreted, and on what tile."""

TRACE = np.dtype([("cycle", "i8"), ("context", "u4"), ("pc", "u4"), ("m", "u4", 12), ("a", "u4", 8)])
"""One issue group, and the registers after it."""
