"""`example:selftest` gives what its page says, and would show a card that differs."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ipu
from ipu.cli import main
from ipu_device.kernels.selftest import FORMS, FUNCTIONS
from ipu_device.simulator import Simulator
from ipu_target import isa
from ipu_target.package.assumptions import ASSUMPTIONS, assumptions

PAGE = (Path(__file__).parents[2] / "docs/selftest.md").read_text()
X = np.arange(1100, dtype=np.int32) * -7


@pytest.fixture(scope="module")
def selftest():
    return ipu.compile("example:selftest", tiles=48)


@pytest.fixture(scope="module")
def outputs(selftest):
    return Simulator(selftest.package, boot=True).run({"x": X}).outputs


def test_it_uses_every_assumption_and_the_page_settles_each(selftest, outputs):
    assert assumptions(selftest.package) == list(ASSUMPTIONS)
    rows = re.findall(r"(?m)^\| `(\w+)` \| (`[^|]*) \|", PAGE)
    assert [name for name, _ in rows] == [binding.name for binding in selftest.package.outputs]
    assert sorted(name for _, names in rows for name in re.findall(r"`(.*?)`", names)) == sorted(ASSUMPTIONS)


def test_the_outputs_are_those_of_the_page(outputs):
    assert outputs["amp_rounding"].tolist() == [2**24 + 2, *(2.0**-n for n in (0, 2, 4, 6, 8, 10, 14))]
    assert outputs["echo"].tolist() == X.tolist()
    assert outputs["gapless_switch"].tolist() == list(range(384))
    assert outputs["stepped_base"].tolist() == list(range(16, 24))
    assert outputs["paired_transfers"].tolist() == [list(range(1024))] * 2
    empty, independent, dependent, taken, untaken, put, _, get = outputs["timing"].tolist()
    assert [(each - empty) // 6 for each in (independent, dependent, taken, untaken, put)] == [1, 6, 7, 1, 7]
    assert get == 6
    bits, cycles = outputs["transcendentals"][FUNCTIONS.index("f32sqrt")].T
    assert bits.view(np.float32).tolist() == np.sqrt(np.float32([1, 2, 0.5, 3, 0.1, 10, 0.001, 1.7])).tolist()
    assert cycles.tolist() == [6 + 5 * 6] * 8


def test_a_row_of_encodings_names_its_form_and_shows_its_effect(outputs):
    pattern, *rows = outputs["encodings"].view(np.uint32).tolist()
    assert [isa.decode(row[0]).form for row in rows] == FORMS
    named = {form.id: row for form, row in zip(FORMS, rows, strict=True)}
    assert named["xor"][5] == pattern[10] ^ pattern[11]
    assert named["ld64.imm"][1:3] == pattern[2:4]
    assert named["st64.imm"][15:17] == pattern[4:6]
    idle = [pattern[0], pattern[1], pattern[2], pattern[3], pattern[8], pattern[9], *named["xor"][7:]]
    assert [form.id for form, row in zip(FORMS, rows, strict=True) if row[1:] == idle] == []


@pytest.mark.parametrize("card", [[0, 2, 0, 3], [4, 1, 3, 0]])
def test_the_flags_of_another_card_can_be_read(card):
    package = replace(ipu.compile("example:selftest", dims={"probes": 1}, tiles=1).package, amp_flags=card)
    (table,) = Simulator(package, boot=True).run({}).outputs.values()
    phase_bit, engine_bit = [2, 2, 0, 0, 0, 0, 0, 0], [1, 1, 1, 1, 0, 0, 0, 0]
    read = [rows[1:].index(row) for rows in table.tolist() for row in (phase_bit, engine_bit)]
    assert read == [*card, *card[:2]]


def test_inspect_says_that_it_is_complete(selftest, tmp_path, capsys):
    selftest.save(path := str(tmp_path / "selftest.ipuexe"))
    assert main(["inspect", path, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["complete"], facts["tiles"], facts["padding_tiles"]) == (True, 48, 1424)
    assert [each["name"] for each in facts["assumptions"]] == list(ASSUMPTIONS)
    assert main(["inspect", path, "--tile", "0"]) == 0
    listing = capsys.readouterr().out
    assert "f8v8hihov4amp $a0:1, $a2:3, $a14:15, 32" in listing
    assert "<host_prepare>" in listing
    assert "(data)" not in listing
