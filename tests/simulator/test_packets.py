"""The host's end of the link, given packets that are written out by hand."""

import numpy as np
import pytest

from ipu_device.simulator.packets import Link, PacketFault
from ipu_device.simulator.tile import Machine
from ipu_target import topology
from ipu_target.isa import AmpFlags
from ipu_target.memory import SRAM_START

CODE, WORDS, STAGING = 0x4C100, 0x50008, 0x50180
REQUESTER, TILE = 0, 3  # Physical tile 66 is in row 1 and lane 1, so it has bit 3 of the request.
PAGES = np.arange(8192, dtype=np.uint32).view(np.uint8)[:8192]
SENDER = 33 << 16
LONG_READ = [0xE0000200 | SENDER | 12, 64 << 4]
LAST_READ = [0xCC000200 | SENDER | 44, 3 << 4 | 2]
WRITE, CLOSING = [0x80000000 | SENDER, 5 << 4 | 2], [0xCC000200 | SENDER | 11, 0]


def phase(words, expected, bitmap=(8, 0), mux=0x600):
    """The tile sends `words`, the first two with a `send` and the rest with a `sendoff`, and waits for the host."""
    machine, pages = Machine(4, AmpFlags()), PAGES.copy()
    link = Link(machine, pages)
    machine.csr[:, [0xA0, 0xA6, 0xA7]], machine.pc[:] = (mux, expected, 0), CODE
    link.next_phase(np.array([REQUESTER]))
    for tile, sent in (REQUESTER, bitmap), (TILE, words):
        machine.words[tile, (WORDS - SRAM_START) // 4 :][: len(sent)] = sent
        for instruction in [0x78200003 | WORDS // 4 << 3, 0x70000003 | len(sent) - 3 << 21][: 1 + (len(sent) > 2)]:
            machine.words[tile, (CODE - SRAM_START) // 4] = instruction
            link.send(tile)
    link.complete(TILE)
    link.next_phase(np.zeros(0, int))
    return machine.memory[TILE, STAGING - SRAM_START :], pages


def test_reads_land_in_the_window():
    assert topology.physical(TILE) == 66
    memory, _ = phase(LONG_READ + LAST_READ, 258)
    np.testing.assert_array_equal(memory[:1033], [*PAGES[4096:5120], *PAGES[12:20], 0xFF])


def test_writes_land_in_the_pages():
    _, pages = phase([*WRITE, 70, 71, *CLOSING], 1)
    assert pages.view(np.uint32)[4:8].tolist() == [4, 70, 71, 7]


@pytest.mark.parametrize(
    ("words", "expected", "options", "reason"),
    [
        ([LAST_READ[0] ^ 1 << 26, LAST_READ[1]], 2, {}, "no known kind"),
        ([LAST_READ[0] ^ 1 << 16, LAST_READ[1]], 2, {}, "names another tile"),
        ([LAST_READ[0], LAST_READ[1] | 1 << 31], 2, {}, "names another tile"),
        ([LAST_READ[0], 1023 << 4 | 2], 2, {}, "crosses a boundary"),
        ([LAST_READ[0], 2048 << 4 | 2], 2, {}, "outside the host's pages"),
        ([LAST_READ[0] | 511, 15], 15, {}, "leaves the host window"),
        (LONG_READ, 256, {}, "only the last read"),
        (LAST_READ + LAST_READ, 4, {}, "only the last read"),
        (LAST_READ, 3, {}, "waits for 3 words, and the host sends 2"),
        ([*WRITE, 70], 1, {}, "less data"),
        ([*WRITE, 70, 71], 1, {}, "closing read"),
        ([*WRITE, 70, 71, 72], 1, {}, "cut short"),
        (LAST_READ, 2, {"bitmap": (4, 0)}, "physical tile 0 did not ask"),
        (LAST_READ, 2, {"bitmap": (8 | 1 << 24, 0)}, "not a bitmap"),
        (LAST_READ, 2, {"mux": 0x640}, "mux"),
    ],
)
def test_a_wrong_packet_faults(words, expected, options, reason):
    with pytest.raises(PacketFault) as raised:
        phase(words, expected, **options)
    assert reason in raised.value.reason
