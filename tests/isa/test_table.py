"""The instruction table, alone and against the published one where that is at hand."""

import itertools
import json
import random

import pytest

from ipu_target import isa
from ipu_target.description import BUILT_IN, load_target, parse_target
from ipu_target.errors import IpuError

CLASSES = {1: "", 2: "_pair", 4: "_quad"}


def published(operand):
    """An operand in the notation of encodings.json."""
    entry = {"name": operand.name, "bits": [list(piece) for piece in operand.pieces]}
    if operand.file:
        entry |= {"kind": "reg", "cls": operand.file + CLASSES[operand.count], "role": operand.role}
        return entry | ({"suffix": operand.suffix} if operand.suffix else {})
    entry |= {"kind": "imm", "signed": operand.signed, "scale": operand.scale}
    return entry | ({"reloc": f"R_COLOSSUS_{operand.relocation}"} if operand.relocation else {})


def test_the_table_equals_the_published_one(shared):
    entries = json.loads((shared / "ipu21/isa/encodings.json").read_text())["instructions"]
    assert sorted(isa.FORMS) == sorted(entry["id"] for entry in entries)
    for entry in entries:
        form = isa.FORMS[entry["id"]]
        traits = (form.mnemonic, form.context, form.pipeline, form.coissue, form.kind)
        assert traits == (
            *(entry[key] for key in ("mnemonic", "context", "pipeline", "coissue")),
            entry.get("class", ""),
        )
        assert (form.mask, form.value) == (int(entry["mask"], 16), int(entry["value"], 16)), form.id
        operands = [{key: value for key, value in each.items() if key != "note"} for each in entry["operands"]]
        assert list(map(published, form.operands)) == operands, form.id


def test_no_word_has_two_forms():
    assert (len(isa.FORMS), len(isa.MNEMONICS)) == (362, 245)
    for one, other in itertools.combinations(isa.FORMS.values(), 2):
        assert (one.value ^ other.value) & one.mask & other.mask, (one.id, other.id)


def test_every_form_decodes_to_what_was_encoded():
    rng = random.Random(0)
    for form, _ in itertools.product(isa.FORMS.values(), range(8)):
        choices = [range(operand.lowest, operand.highest + 1, operand.step) for operand in form.operands]
        values = tuple(rng.choice([each[0], each[-1], rng.choice(each)]) for each in choices)
        bundled = form.coissue and rng.random() < 0.5
        assert isa.decode(isa.encode(form, *values, bundled=bundled)) == (form, values, bundled)


@pytest.mark.parametrize(
    ("form", "values", "cause"),
    [
        ("ld64.imm", (1, 0, 15, 0), "1 does not fit dst, which is an a pair, from an even register"),
        ("add.simm", (0, 0, 32768), r"32768 does not fit imm, which is -0x8000\.\.0x7fff"),
        ("bri", (0x4C002,), "a multiple of 0x4"),
        ("add", (16, 0, 0), "16 does not fit dst, which is an m register"),
    ],
)
def test_an_operand_that_does_not_fit_is_refused(form, values, cause):
    with pytest.raises(IpuError, match=cause):
        isa.encode(form, *values)


def test_a_tile_accepts_a_misaligned_pair_that_a_listing_refuses():
    assert isa.match(0x5F20F030).id == "st64.imm"
    assert isa.decode(0x5F20F030) is None
    assert isa.match(0x43F04000 | isa.BUNDLED) is None


def with_amp_flags(value):
    text = (BUILT_IN / "ipu21.toml").read_text()
    return parse_target(text.replace("[figures]", f'[figures]\namp_flags = {{ value = {value}, source = "a card" }}'))


def test_a_target_file_may_move_the_amp_flags():
    assert load_target("ipu21").amp_flags == isa.AmpFlags()
    flags = with_amp_flags([4, 0, 3, 1]).amp_flags
    assert (flags.names()["TAMP_F8V8_E4_P2"], flags.names()["TAMP_F32_E2_P5"]) == (0b100011, 0b101010)
    assert (flags.unpack(0b100011), flags.unpack(0b101010, f32=True)) == ((2, 4), (5, 2))


@pytest.mark.parametrize("value", [[0, 1, 0, 3], [0, 2, 0, 2], [0, 5, 0, 3], [0, 2, 4, 0], [0, 2, 0], [-1, 2, 0, 3], 3])
def test_amp_flags_that_overlap_or_overflow_are_refused(value):
    with pytest.raises(IpuError, match="amp_flags must be"):
        with_amp_flags(value)
