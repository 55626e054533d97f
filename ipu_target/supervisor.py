"""The supervisor's instructions that programs are made of, encoded for many tiles at once.

Operands are integers or numpy arrays that broadcast. Registers are numbers, 0 for m0.
"""

from typing import Any

import numpy as np

from ipu_target import isa
from ipu_target.isa.registers import SUPERVISOR_CSRS
from ipu_target.isa.words import misfit

LINK, STACK, ZERO = 10, 11, 15
INCOMING_MUX, INCOMING_BASE, INCOMING_DCOUNT, OUTGOING_BASE = (
    SUPERVISOR_CSRS[name] for name in ("INCOMING_MUX", "INCOMING_BASE", "INCOMING_DCOUNT", "OUTGOING_BASE")
)
# What `sync` waits for. SYNC_SKIPPED is the barriers that `sans` agreed to, and SYNC_LOCAL the tile's workers.
SYNC_HOST_DATA, SYNC_SKIPPED, SYNC_LOCAL, SYNC_CHIP, SYNC_HOST, SYNC_HOST_REQUEST = 0, 1, 2, 3, 7, 15


def encode(name: str, *values: Any) -> Any:
    """As `isa.encode`, but gives a uint32 array if any operand is an array."""
    form = isa.FORMS[name]
    word = np.int64(form.value)
    for operand, value in zip(form.operands, values, strict=True):
        value = np.asarray(value, np.int64)
        if not (fits := operand.fits(value)).all():
            raise misfit(form, operand, int(value[~fits].flat[0]))
        word = word | operand.insert(value)
    return word.astype(np.uint32) if np.ndim(word) else int(word)


def setzi(register: Any, value: Any) -> Any:
    return encode("setzi.m", register, value)


def add(result: Any, source: Any, value: Any) -> Any:
    return encode("add.simm", result, source, value)


def shl(result: Any, source: Any, bits: Any) -> Any:
    return encode("shl.uimm", result, source, bits)


def ld32(result: Any, base: Any, word: Any = 0) -> Any:
    return encode("ld32.m.imm", result, base, ZERO, word)


def st32(source: Any, base: Any, word: Any = 0) -> Any:
    return encode("st32.m.imm", source, base, ZERO, word)


def put(special: Any, source: Any) -> Any:
    return encode("put", special, source)


def br(register: Any) -> Any:
    return encode("br", register)


def call(link: Any, address: Any) -> Any:
    return encode("call", link, address)


def brz(register: Any, address: Any) -> Any:
    return encode("brz", register, address)


def sync(kind: Any) -> Any:
    return encode("sync", kind)


def sans(further_barriers: Any) -> Any:
    return encode("sans", further_barriers)


def trap(number: Any) -> Any:
    return encode("trap", number)


def delay(cycles: Any) -> Any:
    return encode("delay", cycles - 1)


def constant(register: int, value: Any) -> list[Any]:
    """The words that load any 32-bit value: one if every value is below 2^20, or else three."""
    value = np.asarray(value, np.int64) & 0xFFFFFFFF
    if np.all(value < 1 << 20):
        return [setzi(register, value)]
    return [setzi(register, value >> 12), shl(register, register, 12), add(register, register, value & 0xFFF)]


def jump(address: Any) -> list[Any]:
    """The words that branch to an address through m0."""
    return [setzi(0, address), br(0)]
