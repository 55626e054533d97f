"""Single instructions: from operands to a word, and from a word to operands or text."""

import functools
from typing import NamedTuple

from ipu_target.errors import IpuError
from ipu_target.isa.forms import BUNDLED, FORMS, Form, Operand

NOP, FNOP = 0x19E00000, 0x1AD00000
ZERO = 15


class Instruction(NamedTuple):
    """`values` are those of `form.operands`, in order. `bundled` says that it is half of a bundle."""

    form: Form
    values: tuple[int, ...]
    bundled: bool


def describe(operand: Operand) -> str:
    """What an operand takes, for a message."""
    if operand.file:
        kind = {1: "register", 2: "pair, from an even register", 4: "quad, from a multiple of 4"}[operand.count]
        return f"an {operand.file} {kind}"
    multiple = f"a multiple of {operand.scale:#x} in " if operand.scale > 1 else ""
    return f"{multiple}{_number(operand.lowest)}..{_number(operand.highest)}"


def misfit(form: Form, operand: Operand, value: int) -> IpuError:
    return IpuError(f"cannot encode {form.mnemonic}: {value} does not fit {operand.name}, which is {describe(operand)}")


def encode(form: Form | str, *values: int, bundled: bool = False) -> int:
    """The word of a form, or of the form with that id. Code addresses are in bytes."""
    form = FORMS[form] if isinstance(form, str) else form
    if bundled and not form.coissue:
        raise IpuError(f"{form.mnemonic} cannot be part of a bundle")
    word = form.value | (BUNDLED if bundled else 0)
    for operand, value in zip(form.operands, values, strict=True):
        if not operand.fits(value):
            raise misfit(form, operand, value)
        word |= operand.insert(value)
    return word


@functools.cache
def _by_mask(opcode: int) -> dict[int, dict[int, Form]]:
    """The forms with these bits 30:24, which no operand occupies, by mask and then by value."""
    found: dict[int, dict[int, Form]] = {}
    for form in FORMS.values():
        if form.value >> 24 == opcode:
            found.setdefault(form.mask, {})[form.value] = form
    return found


def match(word: int) -> Form | None:
    """The form of a word, whether or not its pairs and quads are aligned: a tile ignores their low bits."""
    for mask, forms in _by_mask(word >> 24 & 0x7F).items():
        if form := forms.get(word & mask):
            return form
    return None


def decode(word: int) -> Instruction | None:
    """None if the word is no instruction, or names a misaligned pair or quad."""
    if not (form := match(word)):
        return None
    values = tuple(operand.extract(word) for operand in form.operands)
    if any(value % operand.step for operand, value in zip(form.operands, values, strict=True)):
        return None
    return Instruction(form, values, bool(word & BUNDLED))


def _number(value: int) -> str:
    return hex(value) if abs(value) >= 4096 else str(value)


def spell(operand: Operand, value: int) -> str:
    """One operand as a listing shows it."""
    if not operand.file:
        return hex(value) if operand.scale > 1 else _number(value)
    last = f":{value + operand.count - 1}" if operand.count > 1 else ""
    return f"${operand.file}{value}{last}{operand.suffix}"


def disassemble(word: int, symbol: str = "") -> str | None:
    """A word in the vendor's syntax, with code addresses in bytes, or None if `decode` refuses it.

    `symbol` stands in place of the last immediate, which is the one that a relocation fills.
    """
    if not (instruction := decode(word)):
        return None
    form, values, _ = instruction
    texts = [spell(operand, value) for operand, value in zip(form.operands, values, strict=True)]
    if symbol and (immediates := [index for index, operand in enumerate(form.operands) if not operand.file]):
        texts[immediates[-1]] = symbol
    elif (form.id in ("or.m", "or.a") and values[1:] == (ZERO, ZERO)) or (form.id == "or64" and values[1:] == (14, 14)):
        return f"zero {texts[0]}"
    elif (form.id in ("or.m.uimm", "or.a.uimm") and values[2] == 0) or (form.id == "or64" and values[2] == 14):
        return f"mov {texts[0]}, {texts[1]}"
    return f"{form.mnemonic} {', '.join(texts)}"
