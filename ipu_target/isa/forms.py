"""The instruction table as objects: forms and their operands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ipu_target.isa.table import TABLE

BUNDLED = 1 << 31
_OPERAND = re.compile(r"(\w+):(m+|a+|u|s)(?:\*(\w+))?(~)?(.*)@([\d/,]+)(?:!(\w+))?")
_BROADCASTS = {"b": 0x80000, "bl": 0x80000, "bu": 0xC0000}


@dataclass(frozen=True, slots=True)
class Operand:
    """A register, or with no `file` an immediate. Its value is the number of its lowest register, or the immediate as
    a listing shows it, which is the field times `scale`.

    `count` is 1, 2 or 4 registers and `role` is in, out or inout. Each of `pieces` is the lowest bit in the word, the
    width, and the lowest bit in the field. `relocation` names the one that a symbol here takes.
    """

    name: str
    file: str
    count: int
    role: str
    suffix: str
    pieces: tuple[tuple[int, int, int], ...]
    signed: bool
    scale: int
    relocation: str
    lowest: int
    highest: int

    @property
    def step(self) -> int:
        """What every value is a multiple of."""
        return self.count or self.scale

    def fits(self, value: Any) -> Any:
        """Whether the operand can hold a value, or each in an array."""
        return (self.lowest <= value) & (value <= self.highest) & (value % (self.count or self.scale) == 0)

    def insert(self, value: Any) -> Any:
        """The bits of the word that say `value`."""
        field, word = value // self.scale, 0
        for bit, width, source in self.pieces:
            word = word | (field >> source & (1 << width) - 1) << bit
        return word

    def extract(self, word: Any) -> Any:
        """The value in a word, or in each of an int64 array."""
        field = 0
        for bit, width, source in self.pieces:
            field = field | (word >> bit & (1 << width) - 1) << source
        if self.signed:
            field = (field ^ -self.lowest) + self.lowest
        return field * self.scale


@dataclass(frozen=True, slots=True)
class Form:
    """One encoding of a mnemonic. A word has this form if `word & mask == value`.

    `context` is worker, supervisor or both, and `pipeline` is main or aux. `kind` is control or system for what a
    repeat body may not hold, and otherwise empty. `coissue` says whether it may be half of a bundle.
    """

    id: str
    mnemonic: str
    context: str
    pipeline: str
    kind: str
    coissue: bool
    value: int
    mask: int
    operands: tuple[Operand, ...]


def _operand(text: str) -> Operand:
    match = _OPERAND.fullmatch(text)
    assert match, text
    name, letters, scale, updated, suffix, places, relocation = match.groups("")
    file, signed, scale = letters[0].strip("us"), letters == "s", int(scale or "1", 0)
    pieces, bits = [], 0
    for place in places.split(","):
        bit, _, width = place.partition("/")
        if file:  # A short register field leaves out low bits, which are zero.
            bits = 4 - int(width or 4)
        pieces.append((int(bit), int(width or 4), bits))
        bits += int(width or 4)
    role = "inout" if updated or suffix else "out" if name.startswith("dst") else "in"
    lowest = -(1 << bits - 1) if signed else 0
    highest = (lowest + (1 << bits) - 1) * scale
    count = len(letters) if file else 0
    return Operand(name, file, count, role, suffix, tuple(pieces), signed, scale, relocation, lowest, highest)


def _form(name: str, heading: list[str], value: int, operands: tuple[Operand, ...]) -> Form:
    context, pipeline, *traits = heading
    coissue = "solo" not in traits
    free = sum(operand.insert(-operand.scale) for operand in operands) | (BUNDLED if coissue else 0)
    kind = next((trait for trait in traits if trait != "solo"), "")
    return Form(name, name.partition(".")[0], context, pipeline, kind, coissue, value, 0xFFFFFFFF ^ free, operands)


def _forms() -> Iterator[Form]:
    heading, base, operands = list[str](), 0, tuple[Operand, ...]()
    for line in TABLE.splitlines():
        if line.startswith("["):
            heading = line.strip("[]").split()
        elif line.startswith(" "):
            for entry in line.split():
                names, _, bits = entry.partition("=")
                name, *broadcasts = names.split("+")
                yield _form(name, heading, value := base | int(bits, 16), operands)
                for suffix in broadcasts:
                    source = replace(operands[1], count=1, suffix=f":{suffix.upper()}")
                    broadcasting = (operands[0], source, *operands[2:])
                    yield _form(f"{name}.{suffix}", heading, value | _BROADCASTS[suffix], broadcasting)
        elif line:
            bits, *texts = line.split()
            base, operands = int(bits, 16), tuple(map(_operand, texts))


FORMS: dict[str, Form] = {form.id: form for form in _forms()}
MNEMONICS: dict[str, list[Form]] = {}
for _each in FORMS.values():
    MNEMONICS.setdefault(_each.mnemonic, []).append(_each)
