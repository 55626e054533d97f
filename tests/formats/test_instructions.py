import json

import numpy as np
import pytest

from ipu_target import host
from ipu_target import supervisor as sv
from ipu_target.errors import IpuError

RETURN = [sv.br(10)]


@pytest.fixture(scope="module")
def vectors(shared):
    def numbers(value):
        if isinstance(value, list):
            return [numbers(item) for item in value]
        return int(value, 16) if isinstance(value, str) and value.startswith("0x") else value

    text = (shared / "ipu21/vectors.json").read_text()
    return json.loads(text, object_hook=lambda entry: {key: numbers(value) for key, value in entry.items()})


def test_golden_supervisor_words(vectors):
    for vector in vectors["supervisor_instructions"]:
        fields = {key: vector[key] for key in ("a", "b", "x", "imm") if key in vector}
        assert sv.encode(vector["op"], **fields) == vector["word"]
        assert sv.decode(vector["word"]) == (vector["op"], {"imm": 0} | fields)


def test_every_form_decodes_to_what_was_encoded():
    random = np.random.default_rng(0)
    for name, form in sv.FORMS.items():
        fields = {field: random.integers(0, 16, 50) for field in form.registers}
        fields["imm"] = random.integers(0, 1 << form.immediate_bits, 50) - 32768 * form.signed
        for index, word in enumerate(sv.encode(name, **fields).tolist()):
            assert sv.decode(word) == (name, {field: column[index] for field, column in fields.items()})


def test_disassembly():
    code = [sv.add(11, 11, -8), sv.ld32(3, 11, 1), sv.call(10, 0x4C100), sv.delay(5), sv.NOP, 0]
    expected = ["add m11, m11, -8", "ld32 m3, [m11 + m15 + 4]", "call m10, 0x4c100", "delay 5", "nop", None]
    assert [sv.disassemble(word) for word in code] == expected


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
        assert host.host_mux(case["tile"]) == case["mux"]
    for case in golden["splits"]:
        longest = host.LONGEST_READ if case["kind"] == "read" else host.LONGEST_WRITE
        assert [size for _, size in host.split(case["host_offset"], case["bytes"], longest)] == case["sizes"]


def test_golden_host_code(vectors):
    write, read, request = vectors["host"]["bodies"]
    keys = ("tile", "address", "host_offset", "bytes", "header_address")
    for case, (code, headers) in (
        (write, host.write_body(*(write[key] for key in (*keys, "closing_address")))),
        (read, host.read_body(*(read[key] for key in keys))),
    ):
        assert (code + RETURN, headers) == (case["words"], case["headers"])
    assert host.request_body(request["header_address"]) + RETURN == request["words"]
    transferring, requesting = vectors["host"]["wrappers"]
    assert host.host_phase(transferring["tile"], [1], []) == [*transferring["before"], 1, *transferring["after"]]
    assert host.host_phase(requesting["tile"], [], [1])[:4] == [*requesting["before"], 1]


def test_packets_cover_any_range_and_are_legal():
    for offset, words in np.random.default_rng(1).integers(1, 2500, (200, 2)).tolist():
        packets = list(host.split(4 * offset, 4 * words, host.LONGEST_WRITE))
        ends = [start + size for start, size in packets]
        assert [4 * offset, *ends] == [*(start for start, _ in packets), 4 * (offset + words)]
        for start, size in packets:
            assert start // 4096 == (start + size - 1) // 4096
            assert host.write_header(0, start, size)[1] >> 4 == start // (64 if size >= 64 else 4)


def test_a_long_read_marks_only_its_last_packet():
    code, headers = host.read_body(2, 0x50180, 0, 2052, 0x50008)
    assert [word >> 24 for word in headers[::2]] == [0xE0, 0xE0, 0xCC]
    assert code[3:5] == [0x70200003] * 2
    with pytest.raises(IpuError, match="window"):
        host.read_header(2, 0x54000, 0, 64)
