"""Assembles tile code in the vendor's syntax into an ELF object.

The names of CSRs and the TAMP_ constants are predefined. A source with #include or #define must first go through
`cpp -x assembler-with-cpp`.

Example:
  ipu asm gelu.S -o gelu.o
"""

import argparse
import sys

from ipu_target.description import load_target
from ipu_target.files import atomic_write, decode_text, read_text
from ipu_target.isa import assemble
from ipu_target.isa.elf import MAX_FILE_BYTES, write_object


def definition(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    return name, int(value or "1", 0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the source, or - for standard input")
    parser.add_argument("-o", "--output", required=True, metavar="FILE.o", help="the object to write")
    parser.add_argument(
        "-D", dest="defines", action="append", type=definition, default=[], metavar="NAME=VALUE", help="as .set would"
    )
    parser.add_argument("--target", default="ipu21", metavar="NAME", help="the target whose amp_flags apply")


def run(args: argparse.Namespace) -> int:
    if (name := args.file) == "-":
        name, text = "<stdin>", decode_text(sys.stdin.buffer.read(), "<stdin>")
    else:
        text = read_text(name, MAX_FILE_BYTES)
    data = write_object(assemble(text, name, load_target(args.target).amp_flags, dict(args.defines)))
    with atomic_write(args.output) as file:
        file.write(data)
    return 0
