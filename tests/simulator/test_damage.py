"""The simulator can fail: a compiled package, damaged below its checksum, gives a fault or a wrong answer."""

from dataclasses import replace

import numpy as np
import pytest

import ipu
from ipu_device.simulator import Deadlock, Fault, Simulator
from ipu_target import supervisor as sv
from ipu_target import topology
from ipu_target.exchange import instructions as isa
from ipu_target.isa import NOP, decode
from ipu_target.package import EXECUTE, READ, Segment, decode_package, encode_package

TILES = 8
RANDOM = np.random.default_rng(0)
X, UP, DOWN = (RANDOM.standard_normal(shape, np.float32) / 4 for shape in ((96, 128), (128, 192), (192, 64)))


@pytest.fixture(scope="module")
def compiled():
    graph = ipu.Graph()
    x = graph.input("x", X.shape, "f16")
    hidden = x @ graph.parameter("up", UP.astype(np.float16))
    graph.output("y", (hidden + hidden) @ graph.parameter("down", DOWN.astype(np.float16)))
    return bytes(encode_package(ipu.compile(graph, tiles=TILES).package))


class Patient:
    """A package whose words can be read and changed by logical tile and address."""

    def __init__(self, data):
        self.package = decode_package(data)
        self.images = {topology.logical(image.physical_tile): image for image in self.package.tiles}

    def _segment(self, tile, address):
        return next(s for s in self.images[tile].segments if 0 <= address - s.address < len(s.data))

    def read(self, tile, address):
        segment = self._segment(tile, address)
        return int.from_bytes(segment.data[address - segment.address :][:4], "little")

    def write(self, tile, address, word):
        segment = self._segment(tile, address)
        at = address - segment.address
        segment.data = segment.data[:at] + int(word).to_bytes(4, "little") + segment.data[at + 4 :]

    def find(self, wanted):
        """The tile and address of every word of the steps that `wanted` accepts."""
        spans = [(t, range(s.starts[t], s.ends[t], 4)) for s in self.package.steps for t in range(TILES)]
        return [(tile, address) for tile, span in spans for address in span if wanted(self.read(tile, address))]

    def rows(self):
        """Each active tile's call of a row: the tile, the call's address, the row's address, and its words."""
        for tile, barrier in self.find(lambda word: word == sv.sync(3)):
            row, words = decode(self.read(tile, barrier + 4)).values[1], []
            while words[-1:] != [isa.RETURN_WORD]:
                words.append(self.read(tile, row + 4 * len(words)))
            yield tile, barrier + 4, row, words

    def first_in_rows(self, *ops):
        """The first instruction of one of these kinds in each row, with its tile and address."""
        for tile, _, row, words in self.rows():
            decoded = isa.decode(words).op.tolist()
            before_any_pair = decoded[: decoded.index(isa.SENDPICP)] if isa.SENDPICP in decoded else decoded
            if (at := next((at for at, op in enumerate(before_any_pair) if op in ops), None)) is not None:
                yield tile, row + 4 * at, words[at]

    def run(self):
        return Simulator(decode_package(encode_package(self.package))).run({"x": X}).outputs["y"]

    def is_caught(self, healthy):
        try:
            return not np.array_equal(self.run(), healthy)
        except (Fault, Deadlock):
            return True


@pytest.fixture(scope="module")
def healthy(compiled):
    answer = Patient(compiled).run()
    np.testing.assert_allclose(answer, 2 * X @ UP @ DOWN, atol=0.15)
    return answer


def each_is_caught(compiled, healthy, changes):
    assert changes
    for change in changes[:: -(-len(changes) // 12)]:
        patient = Patient(compiled)
        patient.write(*change)
        assert patient.is_caught(healthy), change


def test_a_delay_off_by_one(compiled, healthy):
    delays = [(tile, at, word + 1) for tile, at, word in Patient(compiled).first_in_rows(isa.DELAY)]
    each_is_caught(compiled, healthy, delays)


def test_a_wrong_send_or_receive_address(compiled, healthy):
    patient = Patient(compiled)
    each_is_caught(compiled, healthy, [(tile, at, word + 8) for tile, at, word in patient.first_in_rows(isa.SEND)])
    each_is_caught(compiled, healthy, [(tile, at, word + 2) for tile, at, word in patient.first_in_rows(isa.DELAYPIC)])


def test_a_wrong_kernel_address(compiled, healthy):
    patient = Patient(compiled)
    results = patient.find(lambda word: word >> 20 == sv.setzi(2, 0) >> 20 and word & 0xFFFFF >= 0x80000)
    each_is_caught(compiled, healthy, [(tile, at, patient.read(tile, at) + 32) for tile, at in results])


def test_a_dropped_barrier(compiled, healthy):
    barriers = Patient(compiled).find(lambda word: word in (sv.sync(3), sv.sans(0)))
    each_is_caught(compiled, healthy, [(tile, at, NOP) for tile, at in barriers])


def test_overlapping_buffers(compiled, healthy):
    patient = Patient(compiled)
    first, second = patient.package.weights[:2]
    second.slices["tile_address"] = min(first.slices["tile_address"][0], 0xE0000)
    assert patient.is_caught(healthy)

    patient = Patient(compiled)
    weight = max(patient.package.weights, key=lambda binding: binding.name == "down").slices["tile_address"][0]
    temporary = min((b for b in patient.package.buffers if b.role == "temporary"), key=lambda b: b.first_step)
    for tile, at in patient.find(lambda word: word >> 24 == 0x19 and word & 0xFFFFF == temporary.address):
        patient.write(tile, at, patient.read(tile, at) - temporary.address + int(weight))
    assert patient.is_caught(healthy)


def test_a_row_in_an_element_that_is_being_exchanged(compiled):
    patient = Patient(compiled)
    tile, call, _, words = next(row for row in patient.rows() if isa.SEND in isa.decode(row[3]).op)
    sent = next(each for each in map(isa.decode, words) if each.op == isa.SEND)
    source = int(sent.address) * (8 if sent.sctl & isa.WIDE else 4)
    assert source < 0x80000, "the input should be in standard memory, which can hold a row"
    moved = Segment((source | 0x3FFF) + 1 - 1024, 4 * len(words), np.array(words, "<u4").tobytes(), READ | EXECUTE)
    patient.images[tile].segments.append(moved)
    patient.write(tile, call, sv.call(sv.LINK, moved.address))
    patient.package = replace(patient.package, weights=[])
    with pytest.raises(Fault, match=f"tile {tile} faulted .* element that holds the row"):
        patient.run()
