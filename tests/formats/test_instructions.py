import json

import numpy as np
import pytest

from ipu_target import host, isa
from ipu_target import supervisor as sv
from ipu_target.errors import IpuError


@pytest.fixture(scope="module")
def vectors(shared):
    def numbers(value):
        if isinstance(value, list):
            return [numbers(item) for item in value]
        return int(value, 16) if isinstance(value, str) and value.startswith("0x") else value

    text = (shared / "ipu21/vectors.json").read_text()
    return json.loads(text, object_hook=lambda entry: {key: numbers(value) for key, value in entry.items()})


def test_golden_supervisor_words(vectors):
    """The sheet names a field by its place in the word, and the table by its meaning."""
    places = {20: "a", 16: "b", 12: "x", 0: "imm"}
    for vector in vectors["supervisor_instructions"]:
        form, values, _ = isa.decode(vector["word"])
        fields = {
            places[each.pieces[0][0]]: value // each.scale for each, value in zip(form.operands, values, strict=True)
        }
        assert (form.mnemonic, fields) == (vector["op"], {key: vector[key] for key in places.values() if key in vector})
        assert sv.encode(form.id, *values) == vector["word"]


def test_an_array_gives_a_word_for_each_tile():
    assert sv.add(1, np.array([10, 4]), np.array([-4, 0x1FE0])).tolist() == [0x22A1FFFC, 0x22411FE0]
    assert sv.call(10, np.array([0x402DC])).tolist() == [0x18A100B7]


def test_idioms():
    assert sv.constant(4, 0x3F800123) == [0x1943F800, 0x4244A00C, 0x22440123]
    assert sv.constant(4, 7) == [0x19400007]


@pytest.mark.parametrize(
    "bad", [lambda: sv.setzi(0, 1 << 20), lambda: sv.add(0, 0, np.array([1, 32768])), lambda: sv.br(16)]
)
def test_an_operand_that_does_not_fit_is_refused(bad):
    with pytest.raises(IpuError, match="does not fit"):
        bad()


def test_golden_host_packets(vectors):
    golden = vectors["host"]
    for case in golden["headers"]:
        span = case["host_offset"], case["bytes"]
        reads = case["kind"] == "read"
        header = (
            host.read_header(case["tile"], case["address"], *span) if reads else host.write_header(case["tile"], *span)
        )
        assert header == case["words"]
    for case in golden["requests"]:
        assert (host.requester(case["tile"]), host.request_bitmap([case["tile"]])) == (
            case["requester"],
            case["bitmap"],
        )
    for case in golden["mux"]:
        assert host.HOST_MUX + host.requester(case["tile"]) == case["mux"]


def test_a_packet_that_the_host_cannot_take_is_refused():
    with pytest.raises(IpuError, match="window"):
        host.read_header(2, 0x54000, 0, 64)
    with pytest.raises(IpuError, match="no host packet holds 96 bytes"):
        host.write_header(2, 0, 96)
