import struct

import pytest

from ipu_target import isa
from ipu_target.errors import IpuError
from ipu_target.isa.objects import RELOCATIONS

MAIN = """
.section .text.main
.globl main
main:   call $m10, helper
.Lagain: setzi $m0, table + 4
        brnz $m0, .Lagain
        run $m0, $m1, table
.section .text.unused
unused: call $m10, nowhere
.section .rodata.table, "a"
.align 8
table:  .word main, outside
        .short helper@relative@16@s2
"""
HELPER = ".globl helper\n.align 32\nnop\nhelper: br $m10"


def linked(*texts, roots=("main",), text=0x4C000, data=0x91000):
    objects = [isa.assemble(source, f"{index}.S") for index, source in enumerate(texts)]
    return isa.link(objects, roots, text, data, {"outside": 0x58000})


def test_a_link_keeps_what_is_used_and_fills_in_addresses():
    image = linked(MAIN, HELPER, data=0x80FFC)
    assert image.symbols == {"main": 0x4C000, "helper": 0x4C024, "outside": 0x58000}
    assert image.labels == [(0x4C000, "main"), (0x4C024, "helper"), (0x81000, "table")]
    code, table, helper = image.chunks
    assert struct.unpack("<4I", code.data) == (0x18A13009, 0x19081004, 0x11013001, 0x140D1400)
    assert struct.unpack("<IIH", table.data) == (0x4C000, 0x58000, 9)
    assert (helper.address, helper.section.executable, table.section.executable) == (0x4C020, True, False)


def test_sizes_are_known_before_addresses():
    linker = isa.Linker([isa.assemble(MAIN), isa.assemble(HELPER)], ["main"], {"outside": 0})
    assert [(len(section.data), section.alignment) for section in linker.sections] == [(16, 4), (10, 8), (8, 32)]
    assert linker.place([0x60000, 0x70000, 0x50000]).symbols["helper"] == 0x50004


def test_a_strong_symbol_beats_a_weak_one_and_a_missing_weak_one_is_zero():
    weak = ".weak helper, absent\nhelper: .word helper, absent\nstart = helper\n.local start"
    image = linked(weak, HELPER, roots=["start"])
    assert struct.unpack("<II", image.chunks[0].data) == (0x4C024, 0)


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([MAIN], {}, "0.S: .text.main+0x0: undefined symbol 'helper'"),
        ([MAIN, HELPER, HELPER], {}, "duplicate symbol 'helper': defined in 1.S and 2.S"),
        ([MAIN, HELPER], {"roots": ["mian"]}, "undefined symbol 'mian'; did you mean 'main'"),
        (["main: nop", "main: nop"], {}, "several objects have a local symbol 'main'"),
        ([MAIN, HELPER], {}, "0.S: .text.main+0xc: cannot refer to table: 0x91000 does not fit a field of 16 bits"),
        (["main: bri main + 2"], {}, "0x4c002 is not a multiple of 4"),
        ([MAIN, HELPER], {"data": 0x4C008}, "runs into .text.main of 0.S"),
        ([MAIN, HELPER], {"text": 0x7FFF0}, "passes 0x80000"),
    ],
)
def test_a_link_that_cannot_be_made_says_why(texts, options, message):
    with pytest.raises(IpuError) as caught:
        linked(*texts, **options)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("kind", "address", "expected"),
    [
        ("8", 0x12, 0xFFFFFF12),
        ("16", 0x1234, 0xFFFF1234),
        ("20", 0x81234, 0xFFF81234),
        ("21", 0x81234, 0xFFE81234),
        ("32", 0x81234, 0x81234),
        ("RELATIVE_16_S2", 0x4C010, 0xFFFF0004),
        ("18_S2", 0x4C010, 0xFFFD3004),
        ("19_S2", 0x4C010, 0xFFF93004),
        ("RUN", 0x4C000 + 4 * 0x1234, 0xFFF1F234),
        ("16_S3", 0x4C020, 0xFFFF9804),
        ("16_S4", 0x4C020, 0xFFFF4C02),
        ("16_S5", 0x4C020, 0xFFFF2601),
    ],
)
def test_a_relocation_changes_only_its_field(kind, address, expected):
    data = bytearray(b"\xff" * 4)
    RELOCATIONS[kind].apply(data, 0, address)
    assert int.from_bytes(data, "little") == expected
