"""The fabric on written-out rows. Tile 0 reaches tile 2 in direction 1, with mux delay -31 and latency 23."""

import numpy as np
import pytest

from ipu_device.simulator import fabric
from ipu_target import topology
from ipu_target.exchange import instructions as isa
from ipu_target.exchange.disassembly import disassemble_row
from ipu_target.exchange.instructions import Instruction
from ipu_target.exchange.rows import Rows
from ipu_target.memory import SRAM_BYTES, SRAM_START

ROW, A, B = 0x60000, 0x64000, 0x90000


def delay(events):
    return Instruction(isa.DELAY, events)


def mux(events, tile=None, pair=0):
    return Instruction(isa.DELAYXPIC, events, xpic=pair | (isa.NEUTRAL if tile is None else topology.physical(tile)))


def pair_mux(events, tile=None):
    return mux(events, tile, isa.PAIR_MUX)


def pointer(events, address):
    return Instruction(isa.DELAYPIC, events, pic=address // 4)


def width(events, value):
    return Instruction(isa.DELAYPIC, events, pic=isa.FORMAT | value)


def send(items, address=A, sctl=1):
    return Instruction(isa.SEND, items, address // (8 if sctl & isa.WIDE else 4), sctl)


def assemble(row):
    return isa.assemble(Instruction(*np.array([*row, Instruction(isa.RETURN)]).T))


def words(memory, tile, address, count):
    return memory[tile].view(np.uint32)[(address - SRAM_START) // 4 :][:count]


def run(rows, at=ROW, incoming=0, outgoing=0):
    """Tile 0 has 1, 2, 3, ... at A."""
    memory = np.zeros((6, SRAM_BYTES), np.uint8)
    words(memory, 0, A, 200)[:] = np.arange(1, 201)
    for tile, row in rows.items():
        code = assemble(row) if isinstance(row, list) else row
        words(memory, tile, at, len(code))[:] = code
    phase = fabric.decode(memory, list(rows), at, incoming, outgoing)
    phase.deliver(memory)
    return memory, phase


SENDER = [delay(31), send(4)]
RECEIVER = [mux(1, 0), mux(4), pointer(50, B), delay(9)]
WIDE = {
    0: [delay(31), send(64, A, 5)],
    1: [delay(95)],
    2: [pair_mux(1, 0), width(53, 1), pointer(2, B), pair_mux(9), width(53, 0), delay(7)],
    3: [width(54, 1), pointer(2, B), width(62, 0), delay(7)],
}


def received(rows, **options):
    return words(run(rows, **options)[0], 2, B, 5).tolist()


def test_tile_numbers_and_routes():
    tiles = np.arange(topology.TILES)
    assert sorted(topology.physical(tiles)) == tiles.tolist()
    assert (topology.logical(topology.physical(tiles)) == tiles).all()
    assert (topology.physical(tiles ^ 1) == topology.physical(tiles) ^ 2).all()
    delays, directions = topology.logical_route(tiles[:, None], tiles[None, :])
    assert (delays.min(), delays.max(), delays[0, 2], directions[0, 2]) == (-78, 112, -31, 1)
    assert (abs(delays[:, ::2] - delays[:, 1::2]) == 1).all()


def test_words_arrive():
    memory, phase = run({2: RECEIVER, 0: SENDER})
    assert words(memory, 2, B, 5).tolist() == [1, 2, 3, 4, 0]
    assert phase.horizons.tolist() == [64, 35]
    assert phase.elements.tolist() == [1 << 34, 1 << 25]
    assert np.array(phase.activities[:4]).T.tolist() == [[0, fabric.SEND, 32, 36], [2, fabric.RECEIVE, 55, 59]]


def test_only_what_passes_the_open_mux_in_its_direction_arrives():
    assert received({0: [delay(30), send(4)], 2: RECEIVER}) == [2, 3, 4, 0, 0]
    assert received({0: [delay(32), send(4)], 2: RECEIVER}) == [1, 2, 3, 0, 0]
    assert received({0: [delay(31), send(4, sctl=2)], 2: RECEIVER}) == [0] * 5
    assert received({0: [delay(31), send(1), delay(2), send(9, A + 40)], 2: RECEIVER}) == [1, 11, 0, 0, 0]
    assert received({2: RECEIVER}) == [0] * 5


def test_a_pointer_set_in_mid_message_divides_it():
    assert received({0: SENDER, 2: [*RECEIVER[:3], pointer(2, B + 12), delay(9)]}) == [1, 2, 0, 3, 4]


def test_base_registers_and_patched_addresses_apply_to_rows_seen_before():
    rows = {0: [delay(31), send(4, 0)], 2: [*RECEIVER[:2], pointer(50, 0), delay(9)]}
    assert received(rows, incoming=B, outgoing=A) == [1, 2, 3, 4, 0]
    assert received(rows, incoming=B, outgoing=A + 8) == [3, 4, 5, 6, 0]
    assert received(rows, incoming=B + 4, outgoing=A) == [0, 1, 2, 3, 4]
    assert received({**rows, 0: [delay(31), send(4, A + 4)]}, incoming=B) == [2, 3, 4, 5, 0]


def test_both_tiles_of_a_pair_store_whole_items():
    memory, phase = run(WIDE)
    assert words(memory, 2, B, 129).tolist() == words(memory, 3, B, 129).tolist() == [*range(1, 129), 0]
    assert phase.activities.tile[phase.activities.kind == fabric.PARTNER_BUSY].tolist() == [1]


def relay(wait):
    """Tile 2 writes from event 55 to 58, and sends those four words on to tile 4 from event 56 + wait."""
    onward = [mux(25 + wait, 2), mux(4), pointer(52, B), delay(9)]
    return {0: SENDER, 2: [*RECEIVER[:3], delay(wait), send(4, B), delay(9)], 4: onward}


def test_a_relay_sends_what_has_arrived():
    assert words(run(relay(9))[0], 4, B, 4).tolist() == [1, 2, 3, 4]


def test_words_are_read_and_written_in_event_order():
    """Tile 2 streams out 20 words from event 42, while their last 4 are written at events 33 to 36 and 61 to 64."""
    rows = {
        0: [delay(31), send(4), delay(24), send(4, A + 16)],
        2: [mux(1, 0), mux(32), pointer(22, B + 64), delay(9), send(18, B), pointer(1, B + 72), delay(12)],
        4: [mux(34, 2), mux(18), pointer(38, B), delay(30)],
    }
    memory = run(rows)[0]
    assert words(memory, 4, B + 64, 2).tolist() == [1, 2]
    assert words(memory, 2, B + 64, 6).tolist() == [1, 2, 5, 6, 7, 8]


DOUBLE = Instruction(isa.SENDPICP, 9, xpic=isa.NEUTRAL, pic=B // 4)


@pytest.mark.parametrize(
    ("rows", "tile", "reason"),
    [
        ({0: np.array([0x19E00000, isa.RETURN_WORD])}, 0, "not an exchange instruction"),
        ({0: np.array([0x40A00000])}, 0, "has no end"),
        ({0: [delay(1), DOUBLE]}, 0, "not 8-byte aligned"),
        ({0: [Instruction(isa.SENDOFF, 4, sctl=1)]}, 0, "none is open"),
        ({0: [Instruction(isa.SENDPIC, 4, pic=B // 4)]}, 0, "none is open"),
        ({0: np.array([0x786C8001, 0x70000009, isa.RETURN_WORD])}, 0, "delta"),
        ({0: SENDER, 2: [*RECEIVER[:2], pointer(51, B), delay(9)]}, 2, "before the pointer is set"),
        ({0: SENDER, 2: [*RECEIVER[:2], pointer(50, 0xE7FF4), delay(9)]}, 2, "outside memory"),
        ({0: [send(4, 0x4BFFC)]}, 0, "outside memory"),
        ({0: SENDER, 2: [*RECEIVER[:3], delay(8)]}, 2, "less than 6 after the write at event 58"),
        ({2: [mux(1, 0)]}, 2, "the mux is still"),
        ({2: [pair_mux(1, 0)]}, 2, "the pair mux is still"),
        ({2: [width(1, 2)]}, 2, "the format is still"),
        ({2: [width(1, 3), width(1, 0)]}, 2, "does not exist"),
        ({2: [mux(1, 2), mux(1)]}, 2, "own wire"),
        ({0: [send(4, ROW + 0x3F00)]}, 0, "holds the row"),
        ({0: SENDER, 2: [*RECEIVER[:2], pointer(50, ROW + 0x1000), delay(9)]}, 2, "holds the row"),
        (relay(8), 2, "within 6 events of a write"),
        ({0: SENDER, 2: [*RECEIVER[:2], width(9, 1), pointer(41, B), width(9, 0)]}, 2, "need format 0"),
        ({0: WIDE[0], 1: WIDE[1], 2: RECEIVER}, 2, "64-bit item from tile 0"),
        ({**WIDE, 0: SENDER}, 2, "32-bit item from tile 0"),
        ({**WIDE, 3: [width(55, 1), pointer(1, B), width(62, 0), delay(7)]}, 3, "need format 1"),
        ({**WIDE, 3: [width(54, 1), pointer(2, B + 4), width(62, 0), delay(7)]}, 3, "misaligned"),
        ({**WIDE, 1: [delay(94)]}, 1, "borrows its wire until event 95"),
        ({**WIDE, 1: [delay(94), send(1)]}, 1, "sends while its partner"),
        ({3: [pair_mux(1, 1), pair_mux(1)]}, 3, "driven by the partner"),
        ({2: [DOUBLE._replace(xpic=isa.PAIR_MUX | isa.NEUTRAL, pic=isa.FORMAT)]}, 2, "share event 1"),
    ],
)
def test_what_would_fault_a_card_faults(rows, tile, reason):
    with pytest.raises(fabric.FabricFault, match=reason) as caught:
        run(rows)
    assert caught.value.tile == tile


def test_the_supervisor_fetches_past_the_end_of_a_row():
    run({0: SENDER}, at=A - 80)
    with pytest.raises(fabric.FabricFault, match="holds the row"):
        run({0: SENDER}, at=A - 72)
    with pytest.raises(fabric.FabricFault, match="no code can run"):
        run({0: SENDER}, at=0xA0000)


def test_address_masks_cover_pointers_and_sends_but_not_formats():
    rows = Rows.of([assemble([DOUBLE, send(4), pointer(1, B), width(1, 0), mux(1)]).tolist()])
    assert rows.address_masks().tolist() == [0, 0x3FFFF, 0x1FFFF8, 0x3FFFF, 0, 0, 0]


def test_disassembly_gives_each_words_events_and_meaning():
    lines = disassemble_row(assemble([mux(3, 5), send(4), DOUBLE, width(2, 0)]))
    assert [" ".join(line.split()) for line in lines] == [
        "1..3 delayxpic mux := tile 5 at 3",
        "4..7 send 4 x 32 bits from 0x64000 in direction 1",
        "8..16 sendpicp mux := neutral at 8; pointer := 0x90000 at 8",
        "(second word)",
        "17..18 delaypic format := 0 at 18",
        "br m10",
    ]
