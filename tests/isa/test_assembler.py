"""Source text to words. Expected words are the vendor's, or are put together here from the fields of the sheets."""

import json
import random
import re
import struct

import pytest

from ipu_target import isa
from ipu_target.errors import IpuError


def data(text, **options):
    return bytes(isa.assemble(text, "t.S", **options).sections[0].data)


def words(text, **options):
    return [word for (word,) in struct.iter_unpack("<I", data(text, **options))]


def as_source(listed):
    """A listing gives a branch's target in bytes, and source in words."""
    if re.match(r"br\w+|call", listed):
        return re.sub(r"0x\w+$", lambda target: str(int(target[0], 16) // 4), listed)
    return listed


def in_decimal(text):
    return re.sub(r"0x\w+", lambda number: str(int(number[0], 16)), text)


def test_every_word_that_the_vendor_made(shared):
    vectors = json.loads((shared / "ipu21/isa/vectors.json").read_text())
    assert len(vectors["vectors"]) == 194
    for vector in vectors["vectors"]:
        word, text = int(vector["word"], 16), as_source(vector["text"])
        assert in_decimal(isa.disassemble(word)) == in_decimal(vector["text"])
        assert isa.decode(word).form.id == vector["form"]
        if vector.get("coissue"):
            main = isa.decode(word).form.pipeline == "main"
            assert words(f"{{ {text}; fnop }}" if main else f"{{ nop; {text} }}")[not main] == word
        else:
            assert words(text) == [word], text
    assert [isa.disassemble(int(word, 16)) for word in vectors["invalid"]] == [None] * 19


def test_every_form_assembles_from_its_own_listing():
    rng = random.Random(1)
    for form in isa.FORMS.values():
        for _ in range(4):
            values = [rng.randrange(each.lowest, each.highest + 1, each.step) for each in form.operands]
            if form.id.endswith((".top", ".uimm")):  # A small value would select the form's sibling.
                index = [each.name for each in form.operands].index("imm")
                values[index] |= (form.operands[index].highest + form.operands[index].step) // 2
            word = isa.encode(form, *values)
            assert words(".allow_invalid_repeat\n" + as_source(isa.disassemble(word))) == [word], form.id


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("add $m4, $m5, $m6", [0x44506041]),
        ("add $m1, $lr, -4", [0x22A1FFFC]),
        ("add $m1, $m2, 40000", [0x20219C40]),
        ("addz $m1, $m2, 1", [0x20210001]),
        ("sub $m1, $m10, 4", [0x22A1FFFC]),
        ("and $m1, $m0, 61", [0x4201803D]),
        ("or $m4, $m4, -0x40000000", [0x4244CC00]),
        ("st64 $ap2, $m2, 0", [0x5F20F040]),
        ("st32 $a1, $m2, $m3, 0x123", [0x5E223113]),
        ("ld2xst64pace $aq1, $a0:1, $m2:3+=, $m4, 0b100001", [0x56442A01]),
        ("nop; fnop; strap", [0x19E00000, 0x1AD00000, 0x43F080FF]),
        ("ldconst $m3, 0x12345678", [0x19345678, 0x4233C123]),
        ("ldconst $a1, -2.0h", [0x1A10C000]),
        ("bri 0x1003f", [0x4081003F]),
        ("{ add $m4, $m5, $m6\n zero $a1 }", [0xC4506041, 0xD8F0FE10]),
        (".allow_optimizations\n{ zero $a1; add $m4, $m5, $m6 }", [0xC4506041, 0xD8F0FE10]),
        ("add $m1, $m2, LATER\nLATER = 40000", [0x20219C40]),
        ("nop\n.align 16\n.word 7", [0x19E00000] * 4 + [7]),
    ],
)
def test_known_words(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("alias", "plain"),
    [
        ("zero $a2:3", "or64 $a2:3, $a14:15, $a14:15"),
        ("mov $a0:1, $a2:3", "or64 $a0:1, $a2:3, $azeros"),
        ("mov $m1, $a2", "atom $m1, $a2"),
        ("mov $a1, $a2", "or $a1, $a2, 0"),
        ("movnz $m1, $m2, $m3", "movz $m1, $m3, $m2"),
        ("swap16 $a1, $a2", "roll16 $a1, $a2, $a2"),
        ("get $a0, $FP_STS", "uget $a0, 0"),
        ("put $TAS, $a3", "uput 8, $a3"),
        ("ld128putcs $CWEI_2_2", "ld128putcs 10"),
        ("LDZ8 $m0, $sp, $bp", "ldz8 $m0, $m11, $m15, $m8"),
        ("f16v4sisov2amp $a0:1, $a2:3, $a4:5, 1", "f16v4sisoamp $a0:1, $a2:3, $a4:5, 1"),
        ("and $m0, $m0, CSR_W_WSR__CTXTID_M1__MASK", "and $m0, $m0, 7"),
    ],
)
def test_an_alias_means_its_instruction(alias, plain):
    assert words(alias) == words(plain)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3", 7),
        ("1 << 2 + 1", 5),
        ("4 + 3 & 1", 5),
        ("-7 / 2", -3),
        ("-7 % 2", -1),
        ("2 < 3", -1),
        ("!0 + (1 && 2) + (0 || 0)", 2),
        ("~0x0f & 0xffUL", 0xF0),
        ("010 + 0b11 + 'a' + '#'", 8 + 3 + 97 + 35),
        ("-1 >> 60", 15),
        ("end - . + 1", 9),
        ("infh - 6.10352e-5h", 0x7C00 - 0x400),
    ],
)
def test_expressions(expression, value):
    assert struct.unpack("<q", data(f".quad {expression}\nend:")) == (value,)


MACROS = r"""
.macro emit first:req, second=9, rest:vararg   # a comment; with { braces
    .byte \first, \second
    .ifnb \rest
        emit \rest
    .endif
.endm
.macro count n
    .if \n == 0
        .exitm
    .elseif \n == 2
        .byte 200
    .else
        .byte \n
    .endif
    count (\n - 1)
.endm
.macro unique
.Lhere\@: .irp k, 1, 2
    .byte \k\()0 + . - .Lhere\@
    .endr
.endm
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("emit 1", [1, 9]),
        ("emit 1 2 + 3", [1, 5]),
        ("emit second=4, first=3", [3, 4]),
        ("emit 1,, 3, 4, 5", [1, 9, 3, 4, 5, 9]),
        (".macro twice line:vararg\n\\line; \\line\n.endm\ntwice .byte 1, ','", [1, 44, 1, 44]),
        (".uleb128 0, 624485", [0, 0xE5, 0x8E, 0x26]),
        ("count 3", [3, 200, 1]),
        ("unique; unique", [10, 21, 10, 21]),
        (".set i, 0\n.rept 2\n.rept 2\n.byte i\n.set i, i + 1\n.endr\n.endr", [0, 1, 2, 3]),
        (".irpc c, 472\n.byte \\c\n.endr", [4, 7, 2]),
        (".ifdef GIVEN\n.byte GIVEN\n.endif\n.ifndef other\n.byte 1\n.endif", [6, 1]),
        (".ifc a, b\n{ junk\n.if 1\n.else\n.endif\n.else\n.byte 2\n.endif", [2]),
        ("1: .byte 2f - 1b\n1: .byte 1f - 1b, 0\n1: 2: .byte 1b - 2b", [3, 2, 0, 0]),
        (".set n, after - . + 1\n.set m, n\n.set n, 0\n.byte m, n\nafter:", [3, 0]),
        ('.asciz "a;#\\n\\101" /* x\ny */ .ascii "b"', [97, 59, 35, 10, 65, 0, 98]),
        (".byte 1\n.p2align 2, 7\n.fill 2, 2, 0x102\n.space 1\n.float 1", [1, 7, 7, 7, 2, 1, 2, 1, 0, 0, 0, 128, 63]),
        (".byte 1\n.pushsection .data\n.byte 5\n.popsection\n.byte 2\n.bss\n.previous\n.byte 3", [1, 2, 3]),
    ],
)
def test_macros_conditions_and_data(text, expected):
    assert list(data(MACROS + text, defines={"GIVEN": 6})) == expected


def test_amp_names_follow_the_flags():
    text = "f16v4hihov4amp $a0:1, $a2:3, $a4:5, TAMP_F16V4_E4_P1"
    assert words(text, amp_flags=isa.AmpFlags(4, 0, 3, 0)) == [0x5B402740 | 0b010011]


BODY = "1: { ld64step $a0:1, $mzero, $m1+=, 1; fnop }\n{ nop; fnop }\n2:"
RPT = 0x4300A001


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("rpt $m0, (2f - 1f) / 8 - 1", [RPT | isa.BUNDLED, isa.FNOP | isa.BUNDLED]),
        ("nop; { rpt $m0, (2f - 1f) / 8 - 1; fnop }", [isa.NOP, RPT]),
        ("nop; { rpt $m0, 1; zero $a0 }", [isa.NOP, isa.NOP, RPT | isa.BUNDLED, 0xD8F0FE00]),
    ],
)
def test_the_assembler_may_align_a_repeat(start, expected):
    assert words(f".allow_optimizations\n{start}\n{BODY}")[:-4] == expected
    assert isa.assemble(f".allow_optimizations\n{start}\n{BODY}").sections[0].alignment == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nop\n  f16v4ad $a0:1", "t.S:2:3: 'f16v4ad' is neither an instruction nor a macro; did you mean 'f16v4add'"),
        ("ld64 $a1:2, $m0, 0", "1:1: $a1:2 is neither a pair"),
        ("add $m16, $m0, 1", "there is no register $m16"),
        ("add $m0, $a0, 1", "fit no form of add; it is written like add $m0, $m0, $m0 or add $m0, $m0, imm"),
        ("ld32step $m0, $m1, $m2, 1", "$m0+=, stride"),
        ("add $m0, $m0, 65536", "takes -0x8000..0x7fff or 0..0xffff, got 65536"),
        ("adds $m0, $m0, 40000", "takes -0x8000..0x7fff, got 40000"),
        ("bri 0x80000", "a bare number counts words"),
        ("mov $a0, $m0", "nothing moves an m register"),
        ("add $m0, $m0, missing", "'missing' is not defined"),
        ("setzi $m0, missing * 2", "'missing' is not defined"),
        ("a: .data\nb: .word b - a", "2:4: an address can only"),
        ("nop\nbri .Lgone", "2:1: the label '.Lgone' is not defined"),
        ("bri 1f", "no label '1:' after"),
        ("bri 1b", "no label '1:' before"),
        ("x:\nx:", "2:1: 'x' is already defined"),
        ("x:\n.set x, 1", "'x' is a label"),
        (".set a, b\n.set b, a\n.word a", "3:1: this is nested too deeply, or defined by itself"),
        ("ldconst $m0, big\nbig = 1 << 30", "must be defined before it"),
        (".supervisor\nget $m0, $WSR", "the supervisor has no $WSR"),
        ("{ nop }", "two instructions, got 1"),
        ("{ nop; nop }", "a main instruction and then an aux"),
        ("{ fnop; nop }", "a main instruction and then an aux"),
        ("{ exitz $m0; fnop }", "exitz cannot be part of a bundle"),
        ("{ ld64 $azeros, $m0, 0; zero $a15 }", "both halves of this bundle write $a15"),
        ("nop\n{ nop; fnop", "2:1: this bundle has no '}'"),
        ("{ nop; x: fnop }", "a label cannot stand inside"),
        ("{ nop; .word 1; fnop }", ".word cannot stand inside"),
        ("}", "closes no bundle"),
        (f"rpt 1, 1\n{BODY}", "1:1: the body of rpt must start on an 8-byte boundary"),
        (f"nop; rpt 1, 2\n{BODY}", "runs past the end of .text"),
        (f"nop; rpt 1, 2\n{BODY}\nnop\nnop", "5:1: the body of an rpt of size 2 must be 3 whole bundles"),
        ("nop; rpt 1, 0\n{ nop; uget $a0, 0 }", "2:8: uget is a system instruction"),
        (".byte 1\nnop", "multiple of 4 bytes"),
        (".byte 256", "256 does not fit 8 bits"),
        (".word 1 / 0", "division by zero"),
        (".word 1.5", "an f16 such as 1.5h"),
        (".word (1", "a ')' is missing"),
        (".align 3", "power of two"),
        (".bss\n.word 1", "can only hold zeros"),
        (".space 1 << 40", "beyond what a tile can hold"),
        (".rept 1 << 40\n.endr", "far more than a tile can hold"),
        (".if later\n.endif\nlater = 1", "known by this line"),
        (".if 1\nnop", "1:1: .if has no .endif"),
        (".endr", ".endr has no .rept"),
        (".macro m a\nm \\a\n.endm\nm 1", "nested more than 64 deep"),
        (".macro m a\nm \\a\\a\n.endm\nm 1", "far more than a tile can hold"),
        (".macro m a\n.endm\nm 1, 2", "takes 1 arguments, got 2"),
        (".macro m a\nsetzi $m0, \\a\n.endm\n\nm -1", "got -1\n    setzi $m0, -1\nt.S:5:1: note: expanded from here"),
        ('# 40 "kernel.S"\n\n.error "too wide"', "kernel.S:41:1: too wide"),
        ("#define A 1", "1:1: this line is for the C preprocessor"),
        ("nop\n/* nop", "2:1: this comment never ends"),
        (".globel f", "did you mean '.glob"),
    ],
)
def test_errors_name_the_place_and_the_cause(text, message):
    with pytest.raises(IpuError) as caught:
        isa.assemble(text, "t.S")
    assert message in str(caught.value)


def test_an_included_file_is_found_beside_its_source(tmp_path):
    (tmp_path / "common.inc").write_bytes(b"\xef\xbb\xbf.set A, 5\r\n")
    assert isa.assemble('.include "common.inc"\n.byte A', str(tmp_path / "t.S")).sections[0].data == b"\5"
