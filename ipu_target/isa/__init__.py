"""The tile's instruction set. Internal. It imports nothing heavy, as every compile uses it."""

from ipu_target.isa.amp import AmpFlags
from ipu_target.isa.forms import BUNDLED, FORMS, MNEMONICS, Form, Operand
from ipu_target.isa.words import FNOP, NOP, Instruction, decode, disassemble, encode, match

__all__ = [
    "BUNDLED",
    "FNOP",
    "FORMS",
    "MNEMONICS",
    "NOP",
    "AmpFlags",
    "Form",
    "Instruction",
    "Operand",
    "decode",
    "disassemble",
    "encode",
    "match",
]
