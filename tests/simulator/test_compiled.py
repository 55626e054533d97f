"""Compiled packages: booted from reset, on both engines, and with their kernels damaged."""

from dataclasses import replace

import numpy as np
import pytest

import ipu
from ipu_device.simulator import Deadlock, Fault, Simulator
from ipu_device.simulator.packets import Link
from ipu_device.simulator.tile.state import CODE_WORDS
from ipu_target import isa
from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_START

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
DIMS = {"tokens": 70, "width": 96, "hidden": 144}


@pytest.fixture(scope="module")
def mlp():
    return ipu.compile("example:siglip-mlp", dims=DIMS, tiles=6, effort=0)


@pytest.fixture(scope="module")
def booted(mlp):
    return mlp.using(boot=True)


def assert_booting_changes_nothing(direct, booted):
    for seed in range(2):
        inputs = direct.simulator.random_inputs(seed)
        expected, found = direct.run(inputs), booted.run(inputs)
        np.testing.assert_array_equal(found.outputs["y"], expected.outputs["y"])
        assert np.isfinite(found.outputs["y"]).all()
        assert (found.cycles, found.instructions) == (expected.cycles, expected.instructions)


def test_booting_gives_the_same_outputs_twice(mlp, booted):
    assert_booting_changes_nothing(mlp, booted)


def test_booting_a_loop():
    exe = ipu.compile("example:siglip-mlp", dims={"tokens": 8, "width": 32, "hidden": 48, "blocks": 3}, tiles=4)
    assert "repeat" in [step.name for step in exe.package.steps]
    assert_booting_changes_nothing(exe, exe.using(boot=True))


def is_caught(simulator, inputs, healthy):
    try:
        return not np.array_equal(simulator.run(inputs).outputs["y"], healthy)
    except (Fault, Deadlock):
        return True


@pytest.mark.parametrize("bit", [0, 15, 17, 27, 29, 32, 37, 63])
@pytest.mark.parametrize("kind", ["read", "write"])
def test_a_wrong_packet_header_is_caught(mlp, booted, monkeypatch, kind, bit):
    """The bit is flipped in tile memory, just as the tile sends the header of a packet with data."""
    inputs, send = mlp.simulator.random_inputs(bit), Link.send
    healthy, flipped = mlp.run(inputs).outputs["y"], []

    def damaging_send(link, tile):
        machine = booted.simulator.chip.machine
        word = machine.word_at(tile, int(machine.pc[tile]))
        header = machine.memory[tile, 4 * (word >> 3 & 0x3FFFF) - SRAM_START :][:8]
        if tile == 2 and word >> 21 == 0x78200000 >> 21 and not flipped and header[3] >> 5 == (5, 7)[kind == "read"]:
            header[bit // 8] ^= 1 << bit % 8
            flipped.append(bit)
        send(link, tile)

    monkeypatch.setattr(Link, "send", damaging_send)
    assert is_caught(booted.simulator, inputs, healthy)
    assert flipped


def test_a_padding_tile_that_halts_stops_the_chip(mlp):
    last = mlp.package.padding[-1]
    entry = replace(last.segments[0], data=isa.encode("br", 15).to_bytes(4, "little"))
    package = replace(mlp.package, padding=[*mlp.package.padding[:-1], replace(last, segments=[entry])])
    with pytest.raises(IpuError, match="halts the tile"):
        Simulator(package, boot=True).run(mlp.simulator.random_inputs())


def test_the_engines_agree(mlp):
    inputs = mlp.simulator.random_inputs()
    code, models = mlp.run(inputs), mlp.using("models").run(inputs)
    np.testing.assert_allclose(models.outputs["y"], code.outputs["y"], atol=0.01)
    assert models.cycles == pytest.approx(code.cycles, rel=0.02)
    assert (code.estimated_share, models.estimated_share) == (0, 0)
    assert code.instructions > 10 * models.instructions


def hottest_words(package, counts):
    """For each kernel's most issued groups, the address of every word."""
    names = {word: package.name_address(0, SRAM_START + 4 * word).partition("+")[0] for word in np.flatnonzero(counts)}
    most = {name: max(counts[word] for word in names if names[word] == name) for name in set(names.values())}
    return [word for word, name in names.items() if counts[word] == most[name] >= 200]


def test_changing_an_inner_loop_changes_the_answer(mlp):
    simulator, counts = Simulator(mlp.package), np.zeros(CODE_WORDS, np.int64)
    machine, inputs = simulator.chip.machine, simulator.random_inputs()
    machine.run["counts"], machine.threads = counts.ctypes.data, 1
    healthy, changed = simulator.run(inputs).outputs["y"], set()
    for first in hottest_words(mlp.package, counts):
        for word in range(first, first + 1 + int(machine.words[0, first] >> 31)):
            form = isa.match(int(machine.words[0, word]))
            if form.mnemonic.startswith(("f16", "f32", "st")) or "st64" in form.mnemonic:
                damaged = Simulator(mlp.package)
                nothing = isa.FNOP if form.pipeline == "aux" else isa.NOP
                damaged.chip.words[:, word] = machine.words[0, word] & isa.BUNDLED | nothing
                assert is_caught(damaged, inputs, healthy), form.id
                changed.add(form.mnemonic)
    assert {"f16v4hihov4amp", "f16v2tanh"} <= changed
