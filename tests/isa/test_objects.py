"""ELF files, listings, and the two commands."""

import io
import os
import random
import re
import struct

import pytest
from elftools.elf.elffile import ELFFile

from ipu.cli import main
from ipu_target import isa
from ipu_target.errors import IpuError
from ipu_target.isa.elf import load_object, read_object, write_object
from ipu_target.isa.listing import Listing

ROUNDS = int(os.environ.get("IPU_FUZZ_ROUNDS", 300))
SOURCE = r"""
.allow_optimizations
.macro step at, by=1
    { ld64step $a\at:1, $mzero, $m1+=, \by; f16v4add $a2:3, $a4:BL, $a2:3 }
.endm
.section .text.sum, "ax", @progbits
.globl sum, limit
.type sum, @function
.set limit, 5 << 8
sum:    setzi $m0, .Lworker
        runall $m0, $m11, 0
        sync TEXCH_SYNCZONE_LOCAL
        call $m9, outside + 8
        br $lr
.size sum, . - sum
.Lworker:
        get $m0, $WSR
        setzi $m1, table + 8
        rpt $m0, (2f - 1f) / 8 - 1
1:      .rept 2
        .if limit > 3
        step 0, -2
        .endif
        .endr
2:      brnzdec $m2, 1b
        exitz $mzero
.section .rodata.table, "a"
.p2align 3
table:  .word sum, maybe
        .byte 1
odd:    .short .Lworker@relative@16@s2
        .asciz "text"
.weak maybe
.lcomm scratch, 12, 8
"""


def image(unit):
    linked = isa.link([unit], ["sum", "scratch"], 0x4C100, 0x58000, {"outside": 0x60000})
    return linked.symbols, [(chunk.address, chunk.data) for chunk in linked.chunks]


def test_another_reader_sees_the_vendors_kind_of_object():
    data = write_object(isa.assemble(SOURCE))
    file = ELFFile(io.BytesIO(data))
    assert (file.elfclass, file["e_type"], data[18], file["e_flags"]) == (32, "ET_REL", 248, 0x21)
    code, table = file.get_section_by_name(".text.sum"), file.get_section_by_name(".symtab")
    assert (code["sh_flags"], code["sh_addralign"], code.data()[16:20]) == (6, 8, struct.pack("<I", 0x43A00000))
    assert file.get_section_by_name(".bss.scratch")["sh_type"] == "SHT_NOBITS"
    symbols = list(table.iter_symbols())
    assert [each["st_info"]["bind"] == "STB_LOCAL" for each in symbols].index(False) == table["sh_info"]
    (entry,) = table.get_symbol_by_name("sum")
    assert (entry["st_size"], entry["st_info"]["type"], entry["st_info"]["bind"]) == (20, "STT_FUNC", "STB_GLOBAL")
    relocations = file.get_section_by_name(".rela.text.sum").iter_relocations()
    found = [(r["r_offset"], r["r_info_type"], symbols[r["r_info_sym"]].name, r["r_addend"]) for r in relocations]
    assert found == [(0, 3, "", 20), (12, 8, "outside", 8), (24, 3, "table", 8), (48, 8, "", 32)]


def test_an_object_links_the_same_from_its_file_and_from_its_listing():
    unit = isa.assemble(SOURCE)
    read = read_object(write_object(unit))
    assert image(read) == image(unit)
    assert write_object(read) == write_object(unit)
    assert image(isa.assemble("\n".join(Listing(read)))) == image(unit)


def foreign_object():
    """As LLVM lays one out: names first, a file symbol, a common symbol, and a section for debuggers."""
    names = b"\0.strtab\0.text\0.rela.text\0.debug\0.rela.debug\0.symtab\0f.c\0f\0shared\0"
    at = lambda name: names.index(b"\0" + name + b"\0") + 1  # noqa: E731
    symbols = [(0, 0, 0, 0, 0, 0), (at(b"f.c"), 0, 0, 4, 0, 0xFFF1), (0, 0, 0, 3, 0, 4)]
    symbols += [(at(b"f"), 0, 8, 0x12, 0, 2), (at(b"shared"), 16, 4, 0x11, 0, 0xFFF2)]
    parts = [
        (b".strtab", 3, 0, names, 0, 0, 0),
        (b".text", 1, 6, struct.pack("<II", 0x19000000, 0x43A00000), 0, 0, 0),
        (b".rela.text", 4, 0x40, struct.pack("<IIiIIi", 0, 4 << 8 | 3, 2, 4, 0, 0), 6, 2, 12),
        (b".debug", 1, 0, bytes(4), 0, 0, 0),
        (b".rela.debug", 4, 0x40, struct.pack("<IIi", 0, 2 << 8 | 4, 0), 6, 4, 12),
        (b".symtab", 2, 0, b"".join(struct.pack("<IIIBBH", *symbol) for symbol in symbols), 1, 3, 16),
    ]
    body, headers = b"", bytes(40)
    for name, kind, flags, data, link, info, entry in parts:
        headers += struct.pack("<10I", at(name), kind, flags, 0, 52 + len(body), len(data), link, info, 4, entry)
        body += data
    fields = (1, 248, 1, 0, 0, 52 + len(body), 2, 52, 0, 0, 40, 7, 1)
    return struct.pack("<16sHHIIIIIHHHHHH", b"\x7fELF\1\1\1", *fields) + body + headers


def test_an_object_from_another_tool_links():
    linked = isa.link([read_object(foreign_object())], ["f"], 0x4C000, 0x58004)
    assert linked.symbols == {"f": 0x4C000, "shared": 0x58010}
    assert struct.unpack("<II", linked.chunks[0].data) == (0x19058012, 0x43A00000)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"text", "not an ELF object"),
        (lambda data: data[:30], "the object is damaged"),
        (lambda data: data[:-50], "the object is damaged"),
        (lambda data: data[:18] + b"\x3e" + data[19:], "not for an IPU"),
        (lambda data: data[:16] + b"\2" + data[17:], "linked already"),
        (lambda data: data.replace(struct.pack("<II", 0, 0x403), struct.pack("<II", 0, 0x40B)), "of type 11"),
        (lambda data: data.replace(struct.pack("<II", 0, 0x403), struct.pack("<II", 6, 0x403)), "names no place"),
        (lambda data: data.replace(struct.pack("<II", 0, 0x403), struct.pack("<II", 0, 0x903)), "or no symbol"),
    ],
)
def test_a_damaged_object_is_refused(damage, message):
    with pytest.raises(IpuError, match=f"^f.o: .*{message}"):
        read_object(damage(foreign_object()), "f.o")


def use(unit):
    """All that a command may do with an object."""
    list(Listing(unit))
    isa.link([unit], [symbol.name for symbol in unit.symbols if symbol.section], 0x4C000, 0x80000, {"outside": 0})


def test_fuzzed_objects_are_refused_or_link():
    rng, seeds, outcomes = random.Random(0), [write_object(isa.assemble(SOURCE)), foreign_object()], set()
    for _ in range(ROUNDS):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.choice([1, 1, 2, 8])):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 4, 8, 0x80, 0xFF, rng.randrange(256)])
        try:
            use(read_object(bytes(data[: rng.choice([None] * 9 + [rng.randrange(len(data))])])))
            outcomes.add("linked")
        except IpuError:
            outcomes.add("refused")
    assert outcomes == {"linked", "refused"}


def test_fuzzed_sources_are_refused_with_a_place_or_assemble():
    from ipu_target.isa.assembly.directives import DIRECTIVES

    rng, tokens, outcomes = random.Random(0), re.findall(r"[\w.$]+|\s+|.", SOURCE), set()
    extras = [
        *DIRECTIVES.keys() - {".warning"},
        ".irp",
        ".irpc",
        ".ifc",
        ".else",
        ".exitm",
        ".purgem",
        "ldconst",
        "mov",
    ]
    extras = [*sorted(extras), *"{}();:\\\"'#=-.,@\n\0\u00b2\u0663", "/*", "1 << 63", "9" * 5000, "(" * 2000, "1.5h"]
    for _ in range(ROUNDS):
        text = list(tokens)
        for _ in range(rng.choice([1, 1, 2, 5])):
            at = rng.randrange(len(text))
            text[at : at + rng.randrange(3)] = rng.choice([[], [rng.choice(tokens)], [rng.choice(extras)]])
        try:
            unit = isa.assemble("".join(text), "t.S")
        except IpuError as error:
            assert re.match(r"t\.S:\d+:\d+: ", str(error))
            outcomes.add("refused")
            continue
        outcomes.add("assembled")
        assert [each.data for each in read_object(write_object(unit)).sections] == [each.data for each in unit.sections]
    assert outcomes == {"assembled", "refused"}


def test_asm_and_disasm(tmp_path, capsys):
    source, target = tmp_path / "sum.S", tmp_path / "sum.o"
    source.write_bytes(("\ufeff" + SOURCE + ".word EXTRA").replace("\n", "\r\n").encode())
    assert main(["asm", str(source), "-o", str(target), "-D", "EXTRA=0x10"]) == 0
    assert image(load_object(target)) == image(load_object(source, defines={"EXTRA": 16}))
    assert main(["disasm", str(target)]) == 0
    lines = [line.partition("#")[0].strip() for line in capsys.readouterr().out.splitlines()]
    at = lines.index("rpt $m0, 1")
    assert lines[at + 2 : at + 4] == ["{ ld64step $a0:1, $m15, $m1+=, -2", "f16v4add $a2:3, $a4:BL, $a2:3 }"]
    assert "call $m9, outside+0x8" in lines


def test_bad_assembly_leaves_no_object(tmp_path, capsys):
    (tmp_path / "bad.S").write_text("nop\n  add $m0, $m1\n")
    assert main(["asm", str(tmp_path / "bad.S"), "-o", str(tmp_path / "bad.o")]) == 1
    assert "bad.S:2:3: these operands fit no form of add" in capsys.readouterr().err
    assert os.listdir(tmp_path) == ["bad.S"]


def test_disasm_of_words(capsys):
    assert main(["disasm", "--word", "0xc4506041", "4081003f"]) == 0
    assert capsys.readouterr().out == "add $m4, $m5, $m6\nbri 0x400fc\n"
    assert main(["disasm", "--word", "5f20f030", "43000000", "ffffffff"]) == 1
    out, errors = capsys.readouterr()
    assert out.splitlines() == [".word 0x5f20f030", "br $m0", ".word 0xffffffff"]
    assert "0x5f20f030 is no instruction: as st64, its pair or quad is misaligned" in errors
