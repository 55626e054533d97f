import json
import os
import random
import struct
from dataclasses import replace

import numpy as np
import pytest
from simulator.assembly import T, X, binding, declare_square, layout, pipeline

import ipu_schemas
from ipu.cli import main
from ipu_device.simulator import Simulator
from ipu_target.errors import IpuError
from ipu_target.package import (
    HOST_SLICE,
    Checkpoint,
    DebugRegion,
    HostCall,
    HostExchange,
    HostPage,
    Segment,
    Summary,
    codec,
    decode_package,
    encode_package,
    read_package,
    write_package,
)

ROUNDS = int(os.environ.get("IPU_FUZZ_ROUNDS", "200"))


@pytest.fixture
def package():
    weight = binding("w", 4, 0xB0000)
    weight.data = np.arange(weight.size, dtype=np.uint8)
    checkpoint = Checkpoint(0, "first", layout(4).to_json(), T, np.arange(4))
    summary = Summary(cycles=5000, estimated_share=0.25, plugins=["é"])
    return pipeline().package(weights=[weight], checkpoints=[checkpoint], summary=summary)


def contents(data):
    """Every field as pycapnp alone reads it, with Data as hex."""
    with ipu_schemas.load("package").Application.from_bytes(bytes(data)) as root:
        return json.loads(json.dumps(root.to_dict(verbose=True), default=bytes.hex))


def includes(whole, part):
    if isinstance(part, dict):
        return all(includes(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(includes, whole, part))
    return whole == part


def test_round_trip(package, tmp_path, monkeypatch):
    monkeypatch.setattr(codec, "_PIECE_BYTES", 48)
    write_package(package, tmp_path / "a b é.ipuexe")
    back = read_package(tmp_path / "a b é.ipuexe")
    assert encode_package(back) == encode_package(package)
    assert (back.summary, back.tiles, back.kernels) == (package.summary, package.tiles, package.kernels)
    assert back.weights[0].data.tolist() == list(range(128))
    assert back.steps[1].ends.tolist() == package.steps[1].ends.tolist()
    last = contents(encode_package(package))["inputs"][0]["slices"][3]
    assert last == {"tile": 66, "tileAddress": X, "fileOffset": 96, "size": 32}


def test_the_peers_packages_open_and_keep_every_field(shared):
    vector = json.loads((shared / "ipu21/vectors.json").read_text())["files"][0]
    sample = json.loads((shared / "formats/samples.json").read_text())["files"]["tiny.ipuexe"]
    for data, case in ((bytes.fromhex(vector["hex"]), vector), ((shared / "formats/tiny.ipuexe").read_bytes(), sample)):
        package = decode_package(data)
        assert package.summary is None
        assert includes(contents(encode_package(package)), case["content"])
    names = [package.name_address(*place) for place in ((0, 312324), (1410, 393224), (0, 393224))]
    assert names == ["gelu_f16+0x4", "rows+0x8", "0x60008"]


def test_every_flipped_bit_is_caught(package):
    data = encode_package(package)
    for bit in range(8 * len(data)):
        data[bit // 8] ^= 1 << bit % 8
        with pytest.raises(IpuError):
            decode_package(data)
        data[bit // 8] ^= 1 << bit % 8


def test_every_truncation_and_any_trailer_is_caught(package):
    data = encode_package(package)
    for damaged in [data[:size] for size in range(len(data))] + [data + bytes(8)]:
        with pytest.raises(IpuError, match=r"^m\.ipuexe: .*(damaged|truncated)"):
            decode_package(damaged, "m.ipuexe")


def test_a_newer_version_is_refused_by_name(package):
    data = encode_package(replace(package, format_version=3))
    with pytest.raises(IpuError, match=r"format version 3, and this release reads up to 2; upgrade"):
        decode_package(data)
    with pytest.raises(IpuError, match="schema version 6"):
        decode_package(encode_package(replace(package, schema_version=6)))


def host(package, call, **fields):
    package.host_exchange = HostExchange(pages=[HostPage(0, 64)], calls=[HostCall("run", **call)], **fields)


def piece(page=0, offset=0, size=8):
    return np.array([(page, offset, 0, size)], HOST_SLICE)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda p: p.tiles.clear(), "no tiles"),
        (lambda p: p.tiles.append(p.tiles[0]), "tile 0 appears 2 times"),
        (lambda p: setattr(p.tiles[0], "physical_tile", 1472), "does not exist"),
        (lambda p: setattr(p, "tile_memory_size", 1), "not that of an IPU21"),
        (lambda p: p.tiles[0].segments.append(Segment(X, 0xFFFFFFFF, b"", 1)), "outside tile memory"),
        (lambda p: p.tiles[0].segments.append(Segment(X, 1, b"ab", 1)), "more data than room"),
        (lambda p: p.tiles[0].segments.append(Segment(0x4C014, 4, b"", 1)), "overlaps another"),
        (lambda p: setattr(p.outputs[0], "name", "w"), "'w' appears 2 times"),
        (lambda p: setattr(p.outputs[0], "name", ""), "has no name"),
        (lambda p: p.inputs[0].slices["tile"].fill(5), "tile with no image"),
        (lambda p: p.inputs[0].slices["size"].fill(2**64 - 8), "slice outside tile memory"),
        (lambda p: p.inputs[0].slices["file_offset"].fill(2**64 - 8), "beyond any host buffer"),
        (lambda p: setattr(p.weights[0], "data", p.weights[0].data[1:]), "127 of 128 bytes"),
        (lambda p: host(p, {}, attach_order=[1]), "missing host page"),
        (lambda p: host(p, {}, command_offset=61), "command word"),
        (lambda p: host(p, {"invocations": 0}), "no invocations"),
        (lambda p: host(p, {"inputs": piece(size=65)}), "outside its pages"),
        (lambda p: host(p, {"inputs": piece(offset=2**64 - 4)}), "outside its pages"),
        (lambda p: host(p, {"inputs": piece(page=1, size=0)}), "outside its pages"),
        (lambda p: host(p, {"outputs": piece(), "output_batch_ends": [1, 1]}), "do not divide"),
        (lambda p: p.padding.append(replace(p.tiles[0], physical_tile=700)), "padding is not the last tiles"),
        (lambda p: p.device_config_writes.append({"offset": 2}), "multiple of 4"),
        (lambda p: p.profile_tiles.append({"physicalTile": 0, "steps": [{"localIndex": 1}]}), "out of order"),
        (lambda p: p.debug_regions.append(DebugRegion("r", X, 0)), "wrong size"),
        (lambda p: p.debug_regions.append(DebugRegion("r", X, 4, 5)), "tile with no image"),
        (lambda p: setattr(p.summary, "clock_hz", 0), "clock rate"),
        (lambda p: p.kernels.append(p.kernels[0]), "kernel address"),
        (lambda p: setattr(p.steps[0], "kind", "nap"), "unknown kind"),
        (lambda p: setattr(p.steps[0], "ends", p.steps[0].ends[1:]), "code range for each tile"),
        (lambda p: setattr(p.buffers[0], "role", "nap"), "unknown role"),
        (lambda p: setattr(p.buffers[0], "size", 4), "used bytes"),
        (lambda p: setattr(p.buffers[1], "first_step", 9), "ends before it starts"),
        (lambda p: setattr(p.checkpoints[0], "step", 99), "missing step"),
    ],
)
def test_rules(package, damage, message):
    damage(package)
    with pytest.raises(IpuError, match=message):
        encode_package(package)


def test_a_small_file_cannot_claim_a_huge_list(package):
    data = encode_package(package)
    pointer = data.index(codec.SEAL.magic) + 16 + 2 * 8
    tag = pointer + 8 + 8 * (struct.unpack_from("<i", data, pointer)[0] >> 2)
    struct.pack_into("<Q", data, tag, 2**28 << 2)
    codec.SEAL.close(data)
    with pytest.raises(IpuError, match=r"damaged|limit"):
        decode_package(data)


def test_fuzzed_packages_are_refused_or_run(package, monkeypatch, tmp_path):
    """The damage is sealed in, so that it reaches the parser, `ipu inspect` and the simulator."""
    declare_square(monkeypatch)
    original, rng, outcomes, path = encode_package(package), random.Random(0), set(), tmp_path / "m.ipuexe"
    for _ in range(ROUNDS):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            at = (original.index(codec.SEAL.magic) + rng.randrange(8, len(data))) % len(data)
            data[at] = rng.choice([0, 255, data[at] ^ 1 << rng.randrange(8)])
        codec.SEAL.close(data)
        path.write_bytes(data)
        assert main(["inspect", str(path), *rng.choice([["--json"], ["--tile", "0"]])]) in (0, 1)
        try:
            simulator = Simulator(decode_package(data))
            outcomes.add(simulator.run(simulator.random_inputs(), profile=True).profile.cycles > 0)
        except IpuError:
            outcomes.add("refused")
    assert outcomes >= {True, "refused"}


def test_inspect(package, tmp_path, capsys):
    write_package(package, path := str(tmp_path / "m.ipuexe"))
    assert main(["inspect", path, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert [(row["name"], row["bytes"]) for row in facts["bindings"]] == [("x", 128), ("y", 128), ("w", 128)]
    assert (facts["memory"]["fullest_tile"], facts["memory"]["peak_bytes"]["temporary"]) == (1, 50_000)
    assert main(["inspect", path]) == main(["inspect", path, "--tile", "1"]) == 0
    text = capsys.readouterr().out
    for expected in ("f32[32]", "main:", "exchange of 'swap'", "sync 3", "<test_square_f32", "mux := tile 0"):
        assert expected in text
    assert main(["inspect", path, "--tile", "4"]) == 1
    assert "tiles are 0 to 3" in capsys.readouterr().err
