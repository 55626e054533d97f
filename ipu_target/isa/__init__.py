"""The tile's instruction set. Internal. It imports nothing heavy, as every compile uses it."""

from ipu_target.isa.amp import AmpFlags
from ipu_target.isa.assembly.assembler import assemble
from ipu_target.isa.forms import BUNDLED, FORMS, MNEMONICS, Form, Operand
from ipu_target.isa.linker import Chunk, Image, Linker, link
from ipu_target.isa.objects import Object, Relocation, Section, Symbol
from ipu_target.isa.words import FNOP, NOP, Instruction, decode, disassemble, encode, match

__all__ = [
    "BUNDLED",
    "FNOP",
    "FORMS",
    "MNEMONICS",
    "NOP",
    "AmpFlags",
    "Chunk",
    "Form",
    "Image",
    "Instruction",
    "Linker",
    "Object",
    "Operand",
    "Relocation",
    "Section",
    "Symbol",
    "assemble",
    "decode",
    "disassemble",
    "encode",
    "link",
    "match",
]
