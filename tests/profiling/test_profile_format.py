import json
import os
import random

import numpy as np
import pytest
from simulator.assembly import SQUARE, WIDTH, pipeline

import ipu_schemas
from ipu.cli import main
from ipu_device.simulator import recorder
from ipu_target.errors import IpuError
from ipu_target.package import encode_package
from ipu_target.profile import codec, decode_profile, encode_profile

ROUNDS = int(os.environ.get("IPU_FUZZ_ROUNDS", "150"))


def contents(data):
    """The message as pycapnp alone reads it."""
    with ipu_schemas.load("profile").Profile.from_bytes(bytes(data)) as root:
        return root.to_dict(verbose=True)


def test_pycapnp_reads_what_the_simulator_recorded(simulate):
    run = simulate()
    tiles = contents(encode_profile(run.profile))["tiles"]
    assert [tile["physicalTile"] for tile in tiles] == [0, 2, 64, 66]
    for tile in tiles:
        samples = tile["samples"]
        assert [sample["step"]["localIndex"] for sample in samples] == list(range(len(samples)))
        assert [0, *(s["endCycle"] for s in samples)] == [*(s["startCycle"] for s in samples), run.cycles]
    steps = [sample["step"] for sample in tiles[0]["samples"]]
    assert [(step["operation"], step["kind"], step["kernel"], step["epoch"]) for step in steps[4:]] == [
        ("first", "compute", SQUARE.symbol, 1),
        ("swap", "synchronization", "wait", 1),
        ("swap", "exchange", "exchange", 1),
        ("second", "compute", SQUARE.symbol, 1),
        ("", "idle", "idle", 0),
    ]
    assert (steps[6]["phase"], steps[6]["exchangeEventCycles"]) == (0x80000000, pipeline().horizons[0].max())
    intervals = {each["kind"]: each["endCycle"] - each["startCycle"] for each in steps[6]["exchangeActivities"]}
    assert intervals == {"send": WIDTH, "receive": WIDTH}
    assert [sample["step"]["kernel"] for sample in tiles[3]["samples"][1:4]] == ["wait", "sync", "idle"]


def test_round_trip(simulate):
    profile = simulate().profile
    back = decode_profile(encode_profile(profile))
    assert contents(encode_profile(back)) == contents(encode_profile(profile))
    assert back.program.summary == profile.program.summary


def test_counters_wrap(simulate):
    profile = simulate().profile
    starts = profile.samples["start"] * 1_000_000
    for column in ("start", "end"):
        profile.samples[column] = profile.samples[column] * 1_000_000 + 2**32 - 5
    assert starts.max() > 2**32
    np.testing.assert_array_equal(decode_profile(encode_profile(profile)).samples["start"], starts)


def test_the_peers_profiles_open(shared, capsys):
    path, vector = (
        shared / "formats/tiny.ipuprofile",
        json.loads((shared / "ipu21/vectors.json").read_text())["files"][1],
    )
    profile = decode_profile(path.read_bytes())
    assert profile.samples[["start", "end"]].tolist() == [(0, 906), (906, 1812), (12, 918), (918, 1824)]
    assert (("invocations", "3"), ("value", "x² → y")) in profile.metadata
    for data in (path.read_bytes(), bytes.fromhex(vector["hex"])):
        ours, theirs = (
            [s["step"] for t in contents(d)["tiles"] for s in t["samples"]]
            for d in (encode_profile(decode_profile(data)), data)
        )
        assert ours == theirs
    assert decode_profile(bytes.fromhex(vector["hex"])).cycles == 716
    assert main(["profile", "inspect", str(path), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["cycles"], summary["exchange_cycles"], summary["simulated"]) == (1824, 906, False)


def test_other_files_and_versions_are_refused(simulate, monkeypatch):
    with pytest.raises(IpuError, match="this is a package"):
        decode_profile(encode_package(pipeline().package()))
    for name, message in (("FORMAT_VERSION", "format version 9"), ("SCHEMA_VERSION", "schema version 9")):
        with monkeypatch.context() as patch:
            patch.setattr(codec, name, 9)
            data = encode_profile(simulate().profile)
        with pytest.raises(IpuError, match=message):
            decode_profile(data)


def test_a_run_too_long_to_profile_still_gives_its_outputs(simulate, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_SAMPLES", 20)
    run = simulate()
    assert run.outputs["y"][0] == 1
    with pytest.raises(IpuError, match="limit of 20 samples"):
        _ = run.profile


def test_fuzzed_profiles_never_crash_a_command(simulate, tmp_path):
    original, rng, statuses, path = encode_profile(simulate().profile), random.Random(0), set(), str(tmp_path / "p")
    actions = [["inspect"], ["query", "--group", "phase,tile"], ["diff", path], ["calibrate", "--simulated", path]]
    actions += [["render", "-o", f"{path}.html"], ["trace", "-o", f"{path}.json"]]
    for _ in range(ROUNDS):
        data = bytearray(original)
        for at in rng.sample(range(len(data)), rng.randint(1, 4)):
            data[at] = rng.choice([0, 255, data[at] ^ 1 << rng.randrange(8)])
        (tmp_path / "p").write_bytes(data[: rng.choice([None] * 20 + [rng.randrange(len(data))])])
        action, *options = rng.choice(actions)
        statuses.add(main(["profile", action, path, *options]))
    assert statuses == {0, 1}
