"""Hot code that is translated for the host must leave just what the interpreter leaves."""

import numpy as np
import pytest

import ipu
from ipu_device.simulator.tile import Tile, TileFault, machine
from ipu_target import isa

SUMS = """
.supervisor
.globl main
main:
  setzi $m0, worker
  runall $m0, $m2, 0
  sync 2
  br $m10
.worker
.align 8
.globl worker
worker:
  ld32 $m0, $m13, $m15, 0
  { setzi $m1, 2; setzi $a0, 0 }
  setzi $m2, 3
again:
  { rpt $m2, 0; fnop }
  { ld32step $a1, $m15, $m0+=, 1; f32add $a0, $a0, $a1 }
  brnzdec $m1, again
.globl last
last:
  add $m3, $m0, 5
  exitz $m15
"""
FRAME, DATA = 0x90000, 0x90100


class Unobserved(Tile):
    """Counting the groups of each address would keep the interpreter in charge."""

    def _advance(self):
        self.machine.run["counts"] = 0
        super()._advance()


def outcome(tile, start):
    tile.write(FRAME, np.uint32(start))
    try:
        result = tile.call("main", m2=FRAME).cycles
    except TileFault as fault:
        result = str(fault)
    return result, tile.machine.issued(tile.machine.tiles), tile.workers["m"].tolist(), tile.workers["a"].tolist()


@pytest.fixture
def tiles():
    """One that interprets, and one that has translated the worker's code."""
    image = isa.link([isa.assemble(SUMS, "sums")], ["main"], text=0x4C100, data=0x58000)
    both = Unobserved(image), Unobserved(image)
    both[1].machine.run["hot_groups"] = 1
    for tile in both:
        tile.write(DATA, np.arange(16, dtype=np.float32))
        outcome(tile, DATA), outcome(tile, DATA)
    assert [int(np.count_nonzero(tile.machine._entries["translation"])) for tile in both] == [0, 1]
    return both


@pytest.mark.parametrize("start", [DATA, DATA + 2, 0xE7FF0, 0x4C400], ids=["sound", "misaligned", "past", "in code"])
def test_results_cycles_and_faults_are_the_same(tiles, start):
    interpreted, translated = (outcome(tile, start) for tile in tiles)
    assert translated == interpreted
    assert isinstance(translated[0], int) == (start == DATA)


def test_code_that_has_changed_is_interpreted(tiles):
    for tile in tiles:
        address = tile.image.symbols["last"]
        tile.write(address, tile.read(address, np.uint32, 1) + np.uint32(1))
    interpreted, translated = (outcome(tile, DATA) for tile in tiles)
    assert translated == interpreted
    assert translated[2][0][3] == DATA + 36 + 6


def test_a_whole_program_leaves_the_same_memory(monkeypatch):
    g = ipu.Graph()
    g.output("y", g.gelu(g.input("x", (40, 48)) @ g.seeded("w", (48, 32), seed=1)))
    executable, found = ipu.compile(g, tiles=2, effort=0), []
    for hot in (1 << 40, 1):
        monkeypatch.setattr(machine, "HOT_GROUPS", hot)
        simulator = executable.using("code").simulator
        runs = [simulator.run(simulator.random_inputs(seed)) for seed in range(2)]
        found.append((runs[1].cycles, runs[1].instructions, simulator.chip.memory.tobytes()))
    assert np.count_nonzero(simulator.chip.machine._entries["translation"]) >= 2
    assert found[0] == found[1]
