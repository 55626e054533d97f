"""Worker instructions whose registers may be virtual, and the words of state that each reads and writes.

A virtual register is a variable of one to four words, and may be written many times. An operand names a slice of it:
`%a7[2:4]` is the upper pair of `%a7`. Physical registers are written as the assembler writes them. The file `s` is the
worker's area at m12, whose words are allocated like registers and stand for the offset of a load or a store.
"""

import re
from functools import cache
from typing import NamedTuple

from ipu_target.isa import MNEMONICS, Form

FILES = ("m", "a", "s")
PHYSICAL = -1
WRITABLE = {"m": 12, "a": 8, "s": 64}


class Register(NamedTuple):
    file: str
    number: int
    """That of a virtual register, or PHYSICAL."""
    first: int = 0
    width: int = 1
    suffix: str = ""

    @property
    def word(self) -> "Word":
        """Its first."""
        return self.file, self.number, self.first

    def part(self, first: int, width: int = 1) -> "Register":
        return Register(self.file, self.number, self.first + first, width)

    def marked(self, suffix: str) -> "Register":
        return Register(self.file, self.number, self.first, self.width, suffix)

    def __str__(self) -> str:
        if self.number != PHYSICAL:
            whole = (self.first, self.width) == (0, 1)
            span = "" if whole else f"[{self.first}:{self.first + self.width}]"
            return f"%{self.file}{self.number}{span}{self.suffix}"
        last = f":{self.first + self.width - 1}" if self.width > 1 else ""
        return f"${self.file}{self.first}{last}{self.suffix}"


ZERO, FRAME, AREA = (Register("m", PHYSICAL, index) for index in (15, 13, 12))
A_ZERO, A_ZEROS = Register("a", PHYSICAL, 15), Register("a", PHYSICAL, 14, 2)

Argument = Register | int | str
"""An operand of an instruction. A string is a symbol."""

Word = tuple[str, int, int]
"""The file, the register's number and the index of one word of state."""

UNIT: Word = ("unit", PHYSICAL, 0)
"""The accumulators and the floating-point control registers."""
MEMORY: Word = ("memory", PHYSICAL, 0)

TURNS = {
    **dict.fromkeys(("f16v2exp", "f16v2exp2", "f16v2ln", "f16v2log2", "f16v2sigm"), 2),
    **dict.fromkeys(("f32div", "f32oox", "f32exp", "f32exp2"), 3),
    "f32oorx": 4,
    **dict.fromkeys(("f32sqrt", "f32tanh", "f32sigm"), 5),
    **dict.fromkeys(("f32ln", "f32log2"), 6),
}
"""The worst turns of the instructions that take more than one."""

MACROS = {"barrier": 0, "check": 3}
"""What `tile-emit` expands, with the number of `m` registers that each reads.

`barrier` waits for the other workers. `check ok, index, size` reports a bad index unless `ok` is set.
"""

_CHANGES_UNIT = re.compile(r"uput|.*(acc|gina|mac|mix|axpy|amp)$")
_READS_UNIT = re.compile(r".*f8")
_OPERAND = re.compile(r"([%$])([mas])(\d+)(?:\[(\d+):(\d+)\]|:(\d+))?(\+=|:B[LU]?)?")


@cache
def words_of(register: Register) -> frozenset[Word]:
    """Registers that cannot be written are no state."""
    file, number, first, width, _ = register
    if number == PHYSICAL and first >= WRITABLE[file]:
        return frozenset()
    return frozenset((file, number, first + index) for index in range(width))


@cache
def _forms(mnemonic: str, classes: tuple[tuple[str, int, str] | None, ...]) -> tuple[Form, ...]:
    return tuple(
        form
        for form in MNEMONICS.get(mnemonic, ())
        if form.context != "supervisor"
        and classes == tuple((each.file, each.count, each.suffix) if each.file else None for each in form.operands)
    )


def form_for(mnemonic: str, operands: tuple[Argument, ...]) -> Form | None:
    """The form of the instruction table that takes these operands."""
    classes = tuple([(x.file, x.width, x.suffix) if type(x) is Register and x.file != "s" else None for x in operands])
    for form in _forms(mnemonic, classes):
        if all(each.fits(x) for each, x in zip(form.operands, operands, strict=True) if type(x) is int):
            return form
    return None


class Instruction:
    """Loads and stores are taken to be independent of each other, unless they are `ordered`."""

    __slots__ = ("has_effect", "is_control", "is_main", "mnemonic", "operands", "ordered", "reads", "roles", "writes")

    def __init__(self, mnemonic: str, *operands: Argument, ordered: bool = False):
        self.mnemonic, self.operands, self.ordered = mnemonic, operands, ordered
        stores = mnemonic.startswith("st")
        if mnemonic in MACROS:
            if [x[::3] if type(x) is Register else x for x in operands] != [("m", 1)] * MACROS[mnemonic]:
                raise ValueError(f"'{mnemonic}' takes {MACROS[mnemonic]} m registers")
            self.roles, self.is_main, self.is_control = ["in"] * len(operands), True, True
        elif form := form_for(mnemonic, operands):
            self.roles = [each.role if each.file else "in" for each in form.operands]
            if stores and type(slot := operands[-1]) is Register and slot.file == "s":
                self.roles[-1] = "out"
            self.is_main, self.is_control = form.pipeline == "main", bool(form.kind)
        else:
            raise ValueError(f"'{self}' is no instruction of a worker")
        reads, writes = set(), set()
        for operand, role in zip(operands, self.roles, strict=True):
            if type(operand) is Register:
                if role != "out":
                    reads |= words_of(operand)
                if role != "in":
                    writes |= words_of(operand)
        for word, read, written in ((MEMORY, ordered, ordered), (UNIT, *_unit_use(mnemonic))):
            if read:
                reads.add(word)
            if written:
                writes.add(word)
        self.reads, self.writes = reads, writes
        to_memory = stores and not any(word[0] == "s" for word in writes)
        self.has_effect = to_memory or UNIT in writes or mnemonic in MACROS

    @property
    def turns(self) -> int:
        return TURNS.get(self.mnemonic, 1)

    def with_operands(self, operands: "list[Argument]") -> "Instruction":
        return Instruction(self.mnemonic, *operands, ordered=self.ordered)

    def __str__(self) -> str:
        return f"{'ordered ' if self.ordered else ''}{self.mnemonic} {', '.join(map(str, self.operands))}".strip()

    __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Instruction) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash((self.mnemonic, self.operands))


@cache
def _unit_use(mnemonic: str) -> tuple[bool, bool]:
    changes = bool(_CHANGES_UNIT.match(mnemonic)) and "clamp" not in mnemonic
    return changes or bool(_READS_UNIT.match(mnemonic)), changes


def parse_argument(text: str) -> Argument:
    """Raises ValueError on malformed text."""
    if re.fullmatch(r"-?\d+|0x[0-9a-f]+", text):
        return int(text, 0)
    if re.fullmatch(r"[A-Za-z_.][\w.]*(\+\d+)?", text):
        return text
    if not (found := _OPERAND.fullmatch(text)) or (found[1] == "%" and found[6]) or (found[1] == "$" and found[4]):
        raise ValueError(f"'{text}' is no register, number or symbol")
    sigil, file, number, first, end, last, suffix = found.groups()
    if sigil == "$":
        register = Register(file, PHYSICAL, int(number), int(last or number) - int(number) + 1, suffix or "")
    else:
        register = Register(file, int(number), int(first or 0), int(end or 1) - int(first or 0), suffix or "")
    room = 4 if sigil == "%" else WRITABLE["s"] if file == "s" else 16
    if register.width not in (1, 2, 4) or register.first % register.width or register.first + register.width > room:
        raise ValueError(f"'{text}' must be one word, or an aligned pair or quad")
    return register


def parse_instruction(text: str) -> Instruction:
    """Raises ValueError on malformed text."""
    mnemonic, _, rest = text.strip().removeprefix("ordered ").partition(" ")
    operands = [parse_argument(part.strip()) for part in rest.split(",")] if rest else []
    return Instruction(mnemonic, *operands, ordered=text.strip().startswith("ordered "))
