"""Disassembles an ELF object, or single words, an instruction to a line. Branch targets are shown in bytes.

The exit status is 1 if a word is no instruction.

Example:
  ipu disasm gelu.o
  ipu disasm --word 0x44506041 4d000805
"""

import argparse

from ipu import console
from ipu_target.errors import IpuError
from ipu_target.files import read_bytes
from ipu_target.isa import disassemble, match
from ipu_target.isa.elf import MAX_FILE_BYTES, read_object
from ipu_target.isa.listing import Listing

_NAMED = 8


def word(text: str) -> int:
    if not 0 <= (value := int(text, 16)) < 1 << 32:
        raise argparse.ArgumentTypeError(f"{text} does not fit 32 bits")
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    given = parser.add_mutually_exclusive_group(required=True)
    given.add_argument("file", nargs="?", metavar="FILE.o", help="an object, ours or the vendor's")
    given.add_argument("--word", nargs="+", action="extend", type=word, metavar="HEX", help="32-bit words")


def _fault(value: int) -> str:
    form = match(value)
    return f"{value:#010x} is no instruction" + (
        f": as {form.mnemonic}, its pair or quad is misaligned" if form else ""
    )


def run(args: argparse.Namespace) -> int:
    if args.word:
        lines = [disassemble(value) or f".word {value:#010x}" for value in args.word]
        unknown = [value for value in args.word if not disassemble(value)]
    else:
        listing = Listing(read_object(read_bytes(args.file, MAX_FILE_BYTES), args.file))
        lines, unknown = list(listing), listing.unknown
    for line in lines:
        print(console.printable(line))
    if unknown:
        place = f"{args.file}: " if args.file else ""
        raise IpuError("\n".join(place + _fault(value) for value in list(dict.fromkeys(unknown))[:_NAMED]))
    return 0
