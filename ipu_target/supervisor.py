"""The supervisor's instructions: encoders and a disassembler.

Operands are integers or numpy arrays that broadcast, so one call encodes an instruction for every tile. Registers
are numbers, 0 for m0. The encodings were recovered by the osmarks/ipu-stack project.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ipu_target.errors import IpuError

LINK, STACK, ZERO = 10, 11, 15
INCOMING_MUX, INCOMING_BASE, INCOMING_DCOUNT, OUTGOING_BASE = 0xA0, 0xA4, 0xA6, 0xA7
SYNC_HOST_DATA, SYNC_WORKERS, SYNC_CHIP, SYNC_HOST, SYNC_HOST_REQUEST = 0, 1, 3, 7, 15
NOP = 0x19E00000
_REGISTER_SHIFTS = {"a": 20, "b": 16, "x": 12}


@dataclass(frozen=True)
class Form:
    """An instruction's fixed bits, its register fields, the width of its immediate, and how it prints."""

    value: int
    registers: str
    immediate_bits: int
    syntax: str
    signed: bool = False

    @property
    def mask(self) -> int:
        fields = sum(15 << _REGISTER_SHIFTS[name] for name in self.registers) + (1 << self.immediate_bits) - 1
        return 0xFFFFFFFF ^ fields


FORMS = {
    "setzi": Form(0x19000000, "a", 20, "m{a}, {imm:#x}"),
    "add": Form(0x22000000, "ab", 16, "m{b}, m{a}, {imm}", signed=True),
    "and": Form(0x42000000, "ab", 12, "m{b}, m{a}, {imm:#x}"),
    "shl": Form(0x4200A000, "ab", 12, "m{b}, m{a}, {imm}"),
    "ld32": Form(0x01000000, "abx", 12, "m{b}, [m{a} + m{x} + {scaled}]"),
    "st32": Form(0x4F000000, "abx", 12, "m{b}, [m{a} + m{x} + {scaled}]"),
    "put": Form(0x43008000, "a", 8, "{imm:#x}, m{a}"),
    "get": Form(0x41000000, "b", 8, "m{b}, {imm:#x}"),
    "br": Form(0x43000000, "a", 0, "m{a}"),
    "call": Form(0x18000000, "a", 19, "m{a}, {scaled:#x}"),
    "brz": Form(0x13000000, "a", 19, "m{a}, {scaled:#x}"),
    "sync": Form(0x41800000, "", 8, "{imm}"),
    "sans": Form(0x40C00000, "", 8, "{imm}"),
    "trap": Form(0x41801000, "", 4, "{imm}"),
    "delay": Form(0x40A00000, "", 19, "{duration}"),
}


def _field(instruction: str, value: Any, bits: int, signed: bool = False) -> Any:
    low = -(1 << bits - 1) if signed else 0
    values = np.asarray(value, np.int64)
    if (outside := values[(values < low) | (values >= low + (1 << bits))]).size:
        raise IpuError(f"cannot encode {instruction}: {outside.flat[0]} does not fit a field of {bits} bits")
    return values & (1 << bits) - 1


def encode(name: str, *, a: Any = 0, b: Any = 0, x: Any = 0, imm: Any = 0) -> Any:
    """The word with these raw fields: an int, or a uint32 array if any field is an array."""
    form = FORMS[name]
    registers = {"a": a, "b": b, "x": x}
    word = form.value | _field(name, imm, form.immediate_bits, form.signed)
    for field in form.registers:
        word = word | _field(name, registers[field], 4) << _REGISTER_SHIFTS[field]
    return word.astype(np.uint32) if np.ndim(word) else int(word)


def setzi(register: Any, value: Any) -> Any:
    return encode("setzi", a=register, imm=value)


def add(result: Any, source: Any, value: Any) -> Any:
    return encode("add", a=source, b=result, imm=value)


def shl(result: Any, source: Any, bits: Any) -> Any:
    return encode("shl", a=source, b=result, imm=bits)


def ld32(result: Any, base: Any, word: Any = 0) -> Any:
    return encode("ld32", a=base, b=result, x=ZERO, imm=word)


def st32(source: Any, base: Any, word: Any = 0) -> Any:
    return encode("st32", a=base, b=source, x=ZERO, imm=word)


def put(special: Any, source: Any) -> Any:
    return encode("put", a=source, imm=special)


def br(register: Any) -> Any:
    return encode("br", a=register)


def call(link: Any, address: Any) -> Any:
    return encode("call", a=link, imm=address >> 2)


def brz(register: Any, address: Any) -> Any:
    return encode("brz", a=register, imm=address >> 2)


def sync(kind: Any) -> Any:
    return encode("sync", imm=kind)


def sans(further_barriers: Any) -> Any:
    return encode("sans", imm=further_barriers)


def trap(number: Any) -> Any:
    return encode("trap", imm=number)


def delay(cycles: Any) -> Any:
    return encode("delay", imm=cycles - 1)


def constant(register: int, value: Any) -> list[Any]:
    """The words that load any 32-bit value: one if every value is below 2^20, or else three."""
    value = np.asarray(value, np.int64) & 0xFFFFFFFF
    if np.all(value < 1 << 20):
        return [setzi(register, value)]
    return [setzi(register, value >> 12), shl(register, register, 12), add(register, register, value & 0xFFF)]


def jump(address: Any) -> list[Any]:
    """The words that branch to an address through m0."""
    return [setzi(0, address), br(0)]


def decode(word: int) -> tuple[str, dict[str, int]] | None:
    """The name and raw fields of a word, or None if it is no supervisor instruction."""
    for name, form in FORMS.items():
        if word & form.mask == form.value:
            fields = {field: word >> _REGISTER_SHIFTS[field] & 15 for field in form.registers}
            imm = word & (1 << form.immediate_bits) - 1
            fields["imm"] = imm - (imm >> 15 << 16) if form.signed else imm
            return name, fields
    return None


def disassemble(word: int) -> str | None:
    """A supervisor word as text, or None for any other word."""
    if word == NOP:
        return "nop"
    if (decoded := decode(word)) is None:
        return None
    name, fields = decoded
    return f"{name} " + FORMS[name].syntax.format(**fields, scaled=4 * fields["imm"], duration=fields["imm"] + 1)
