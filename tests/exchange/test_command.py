import copy
import gzip
import json
import os
import random

import pytest

from ipu.cli import main
from ipu_target.exchange.snapshot import read_snapshot, write_snapshot

ROUNDS = int(os.environ.get("IPU_FUZZ_ROUNDS", 1))


def transfer(source, tile, **changes):
    fields = {"source": source, "source_addresses": [0x64000, 0x68000], "words": 16, "width": "Word32"}
    return {**fields, "destinations": [{"tile": tile, "address": 0x90000 + 256 * source}], **changes}


def snapshot(**changes):
    phases = [[transfer(0, 5), transfer(1, 5)], [transfer(5, 0), transfer(2, 3, **changes)]]
    listed = [{"phase": 7 + index, "transfers": transfers} for index, transfers in enumerate(phases)]
    return {"schema_version": 3, "tile_count": 64, "phases": listed}


@pytest.fixture
def ipu(tmp_path, capsys):
    """Runs an action on a document, given as JSON or as bytes."""

    def run(action, document, *options):
        path = tmp_path / "in é.json"
        path.write_bytes(document if isinstance(document, bytes) else json.dumps(document).encode())
        status = main(["exchange", action, str(path), *map(str, options)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def rows(ipu, tmp_path):
    assert ipu("schedule", snapshot(), "-o", tmp_path / "rows.json")[0] == 0
    return json.loads((tmp_path / "rows.json").read_text())


def test_scheduled_rows_run(ipu, rows):
    summaries = json.loads(ipu("schedule", snapshot(), "--json")[1])["phases"]
    status, output, _ = ipu("run", rows, "--json")
    assert status == 0
    for summary, phase, ran in zip(summaries, rows["phases"], json.loads(output)["phases"], strict=True):
        assert summary["lower_bound"] <= summary["horizon"] == phase["horizon"] == ran["horizon"]
        assert summary["max_row_bytes"] == max(4 * len(tile["row"]) for tile in phase["tiles"])
        assert ran["words"] == 32
    assert "mux := tile 1" in ipu("disassemble", rows, "--phase", 7, "--tile", 5)[1]
    assert ipu("disassemble", rows, "--tile", 40)[0] == 1


def test_files_read_the_same_however_they_were_saved(ipu, rows, tmp_path):
    text = json.dumps(snapshot(), indent="\t").replace("\n", "\r\n")
    write_snapshot(tmp_path / "again.json.gz", [t for _, t in read_snapshot(tmp_path / "in é.json")], 64)
    for data in (
        text.encode("utf-16"),
        gzip.compress(text.encode("utf-8-sig")),
        (tmp_path / "again.json.gz").read_bytes(),
    ):
        assert ipu("schedule", data, "-o", tmp_path / "other.json", "--jobs", 2)[0] == 0
        other = json.loads((tmp_path / "other.json").read_text())
        assert [phase["tiles"] for phase in other["phases"]] == [phase["tiles"] for phase in rows["phases"]]


def test_a_mismatch_names_tile_address_event_and_sender(ipu, rows):
    rows["phases"][0]["tiles"][1]["patches"][0]["values"][1] += 8
    status, _, error = ipu("run", rows)
    assert status == 1
    assert (
        "phase 7: iteration 1: tile 5, address 0x90100: expected tile 1's word 0x68000, found tile 1's word 0x68004"
        in error
    )
    assert "written at event" in error and "by sender 1" in error and "16 words are wrong" in error


def test_a_mistimed_row_or_a_wrong_horizon_fails(ipu, rows):
    rows["phases"][1]["tiles"][1]["row"][0] += 1
    rows["phases"][0]["horizon"] -= 1
    status, _, error = ipu("run", rows)
    assert status == 1
    assert "phase 7: the rows take" in error and "phase 8: iteration 0: tile 3, address" in error


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"source_addresses": [0x4BFFC]}, "does not lie within tile memory"),
        ({"source_addresses": [0x64000, 0x64002]}, "not a multiple of 4"),
        ({"source_addresses": [0x64000] * 3}, "earlier transfers have 2"),
        ({"source_addresses": []}, "one for each iteration"),
        ({"words": 0}, "empty"),
        ({"words": 1 << 39}, "more than a tile's memory"),
        ({"words": 1.5}, "must be an integer"),
        ({"destinations": []}, "0 destinations"),
        ({"destinations": [{"tile": 64, "address": 0x90000}]}, "tile 64 is not in 0..63"),
        ({"destinations": [{"tile": -1, "address": 0x90000}]}, "tile -1 is not in"),
        ({"destinations": [{"tile": 3, "address": 0xE7FC4}]}, "does not lie within tile memory"),
        ({"destinations": [{"tile": 2, "address": 0x90000}]}, "only to itself"),
        ({"destinations": [{"tile": 3}]}, "missing"),
        ({"width": "Word16"}, "Word32 or Paired64"),
        ({"width": "Paired64", "words": 129}, "even number"),
    ],
)
def test_a_bad_transfer_is_refused_by_phase_and_number(ipu, tmp_path, changes, cause):
    status, _, error = ipu("schedule", snapshot(**changes), "-o", tmp_path / "rows.json")
    assert status == 1
    assert "phase 8: transfer 1: " in error and cause in error
    assert not (tmp_path / "rows.json").exists()


@pytest.mark.parametrize(
    ("action", "document", "cause"),
    [
        ("schedule", {**snapshot(), "schema_version": 4}, "version 4"),
        ("run", {"rows_version": 2, "phases": []}, "version 2"),
        ("run", snapshot(), "not a rows file"),
        ("schedule", {"rows_version": 1, "phases": []}, "not a snapshot"),
        ("schedule", b"[" * 100_000, "nested too deeply"),
        ("schedule", b'{"phases":\n  [}', ":2:4: not JSON"),
        ("schedule", gzip.compress(b"{}")[:-9], "cut short"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused(ipu, action, document, cause):
    status, _, error = ipu(action, document)
    assert status == 1 and cause in error


def damage(document, generator):
    """Replaces, removes or flips a bit of one value somewhere in a document."""
    node = document = copy.deepcopy(document)
    while True:
        key = generator.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and generator.random() < 0.95):
            break
        node = node[key]
    if isinstance(node[key], int) and generator.random() < 0.7:
        node[key] ^= 1 << generator.randrange(32)
    elif generator.random() < 0.3:
        del node[key]
    else:
        node[key] = generator.choice([None, True, -1, 1 << 70, 1e300, "x", "\ud800", [], {}, [[]]])
    return document


def test_damaged_files_never_crash(ipu, rows):
    generator = random.Random(0)
    for action, document in ("schedule", snapshot()), ("run", rows), ("disassemble", rows):
        statuses = {ipu(action, damage(document, generator), "--json")[0] for _ in range(80 * ROUNDS)}
        assert statuses == {0, 1}
