"""Whole packages: the host's slices, the loader's rules, and runs from reset with the simulator as the host."""

from dataclasses import replace

import numpy as np
import pytest
from low_programs import Program, random_program

import ipu
from ipu.api import build
from ipu.frontends.models import Model
from ipu_device.simulator import Simulator
from ipu_dialects.weights import Weights
from ipu_passes.manager import PassManager
from ipu_passes.target.host.streams import LONGEST_GAP, stream
from ipu_target import topology
from ipu_target.package import SLICE, Binding, Segment, decode_package, encode_package
from ipu_target.package.assumptions import assumptions
from ipu_target.package.boot import obstacles


def package_of(program):
    return build(Model("program", program.module, Weights(), None), {}, PassManager(Weights()), 0).package


def check_boots(program, runs=2):
    package = decode_package(encode_package(package_of(program)))
    assert obstacles(package) == []
    simulator = Simulator(package, boot=True)
    for _ in range(runs):
        inputs, expected = program.example()
        outputs = simulator.run(inputs).outputs
        assert {name: value.tolist() for name, value in outputs.items()} == {n: v.tolist() for n, v in expected.items()}
    return package


@pytest.mark.parametrize("gap", [0, LONGEST_GAP])
def test_the_hosts_slices_and_the_tiles_pieces_agree(gap):
    rng, slots, address, bindings = np.random.default_rng(gap), 4096 * np.arange(8), 0x60000, []
    for index in range(30):
        tiles, size = rng.permutation(8)[: rng.integers(1, 9)], int(rng.choice([2, 4, 62, 4090, 4096, 9000]))
        slices = np.array([(topology.physical(t), address, size * at, size) for at, t in enumerate(tiles)], SLICE)
        bindings.append(Binding(f"b{index}", "i8", [], slices))
        address += size + -size % 4 + int(rng.choice([0, 0, 8, LONGEST_GAP, 5000]))
    bindings = [bindings[index] for index in rng.permutation(30)]
    buffer = rng.integers(1, 256, sum(binding.size for binding in bindings), np.uint8)
    made, received = stream(bindings, slots, gap), []
    for batch in np.split(made.slices, made.batch_ends)[:-1]:
        assert len(batch)
        page = np.zeros(8 * 4096, np.uint8)
        for _, at, start, size in batch.tolist():
            page[at : at + size] = buffer[start : start + size]
        received.append(page.reshape(8, 4096))
    memory = np.zeros((8, address), np.uint8)
    for tile, data in enumerate(np.hstack(received)):
        for at, words in zip(made.addresses[tile], made.words[tile], strict=True):
            memory[tile, at : at + 4 * words], data = data[: 4 * words], data[4 * words :]
    slices = [piece for binding in bindings for piece in binding.slices.tolist()]
    arrived = [memory[topology.logical(tile), at : at + size] for tile, at, _, size in slices]
    assert np.concatenate(arrived).tolist() == buffer.tolist()


@pytest.mark.parametrize(("seed", "tiles"), [(0, 3), (1, 46), (2, 47), (3, 93)])
def test_a_random_program_boots_and_runs_twice(seed, tiles):
    package = check_boots(random_program(seed, tiles, steps=4))
    assert (len(package.tiles), len(package.padding)) == (tiles, 1472 - tiles)


def test_every_length_of_a_last_packet():
    """Tile by tile, the streams end on and around the edges of packets and batches."""
    widths = [2, 14, 16, 18, 62, 64, 66, 254, 256, 258, 514, 770, 1022, 1024, 1026, 2048, 2110]
    program = Program(len(widths))
    for tile, width in enumerate(widths):
        program.output(program.add(program.input([tile], width), program.weight([tile], width)))
    program.finish()
    host = check_boots(program).host_exchange
    assert [(call.name, call.command, call.phases) for call in host.calls] == [("initialize", 1, 8), ("run", 2, 15)]
    assert [page.size for page in host.pages] == [4096, 4096 * len(widths)]


def test_one_tile_with_no_weights():
    program = Program(1)
    program.output(program.input([0], 2))
    program.finish()
    package = check_boots(program, runs=3)
    assert [call.name for call in package.host_exchange.calls] == ["run"]
    assert assumptions(package) == ["host-calls", "padding", "timing", "encodings"]


def test_the_command_chooses_among_programs_that_share_state():
    """Of 47 tiles, the last is served through a padding tile, which must count each program's own barriers."""
    g = ipu.Graph()
    with g.program("add"):
        g.assign("total", total := g.state("total", (47, 64), "f32") + g.input("x", (47, 64), "f32"))
        g.output("sum", total)
    with g.program("turn"):
        g.output("turned", g.transpose(g.state("total", (47, 64), "f32"), (1, 0)) * 2.0)
    package = ipu.compile(g, tiles=47, precision="f32", effort=0).package
    assert [call.name for call in package.host_exchange.calls] == ["initialize", "run:add", "run:turn"]
    assert sorted(len(image.segments) for image in package.padding)[-2:] == [1, 2]
    simulator, x = Simulator(package, boot=True), np.arange(47 * 64, dtype=np.float32).reshape(47, 64)
    for calls in (1, 2):
        assert simulator.run({"x": x}, program="add").outputs["sum"].tolist() == (calls * x).tolist()
        for _ in range(calls):
            assert simulator.run({}, program="turn").outputs["turned"].tolist() == (2 * calls * x.T).tolist()


def scattered(role):
    """So many bindings on one tile, with gaps between them, that a piece for each would not fit the host code."""
    program = Program(1)
    program.buffer = lambda tiles, size: Program.buffer(program, tiles, size + 8)
    for value in [getattr(program, role)([0], 2) for _ in range(450)][::100]:
        program.output(value)
    program.finish()
    return program


def test_scattered_weights_are_sent_with_their_gaps():
    check_boots(scattered("weight"), runs=1)


def test_a_package_whose_host_code_does_not_fit_says_so():
    assert obstacles(package_of(scattered("input"))) == ["it has no host calls"]


@pytest.fixture(scope="module")
def package():
    return package_of(random_program(0, 3, steps=1))


def first_image(package, **changes):
    return replace(package, tiles=[replace(package.tiles[0], **changes), *package.tiles[1:]])


def host(package, **changes):
    return replace(package, host_exchange=replace(package.host_exchange, **changes))


@pytest.mark.parametrize(
    ("damage", "obstacle"),
    [
        (lambda p: replace(p, format_version=1), "format 1"),
        (lambda p: replace(p, kernels=[replace(p.kernels[0], symbol="mine", has_code=False)]), "machine code for mine"),
        (lambda p: replace(p, padding=p.padding[1:]), "images for 1,471 tiles"),
        (lambda p: first_image(p, segments=p.tiles[0].segments[1:]), "tile 0 does not begin at 0x4c010"),
        (lambda p: first_image(p, segments=[*p.tiles[0].segments, Segment(0xE7BB0, 4, b"", 3)]), "passes 0xe7bb0"),
        (lambda p: first_image(p, entry_point=0x4C018), "has no entry at 0x4c010"),
        (lambda p: host(p, calls=[replace(p.host_exchange.calls[0], phases=1)]), "releases 1 barriers"),
        (lambda p: host(p, calls=p.host_exchange.calls[:1], attach_order=[0]), "never attached"),
    ],
)
def test_each_rule_of_the_loader(package, damage, obstacle):
    assert obstacles(package) == []
    (found,) = obstacles(damage(package))
    assert obstacle in found


def test_an_unknown_command_traps(package):
    calls = [replace(call, command=call.command + 2) for call in package.host_exchange.calls]
    with pytest.raises(ipu.IpuError, match="trap"):
        Simulator(host(package, calls=calls), boot=True).run(random_program(0, 3, steps=1).example()[0])
