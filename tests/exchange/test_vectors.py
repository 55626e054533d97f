"""Known encodings, routes and rows, from the osmarks/ipu-stack project and the vendor rows that it captured."""

import hashlib
import json

import numpy as np
import pytest

from ipu_device.simulator import fabric
from ipu_device.simulator.fabric.replay import replay
from ipu_target import topology
from ipu_target.exchange import instructions as isa
from ipu_target.exchange.controls import derive_controls
from ipu_target.exchange.encoder import encode_rows
from ipu_target.exchange.instructions import Instruction
from ipu_target.exchange.messages import Messages, Timing
from ipu_target.exchange.rows import Rows
from ipu_target.exchange.scheduler import schedule
from ipu_target.exchange.snapshot import EncodedPhase, read_rows, read_snapshot
from ipu_target.exchange.transfers import Transfers
from ipu_target.memory import SRAM_BYTES, SRAM_START


@pytest.fixture(scope="module")
def vectors(shared):
    return json.loads((shared / "ipu21" / "vectors.json").read_text())


def number(value):
    return int(value, 16) if isinstance(value, str) else value


def golden_rows(case):
    return {int(tile): [number(word) for word in row] for tile, row in case["rows"].items()}


def bases(case, key):
    return {int(tile): number(base) for tile, base in case.get(key, {}).items()}


def messages_of(case, relative=True):
    """The case's transfers, with addresses taken from the base registers if `relative`."""
    incoming, outgoing = (bases(case, key) if relative else {} for key in ("incoming_base", "outgoing_base"))
    transfers = Transfers.of(
        (
            t["sender"],
            number(t["address"]) - outgoing.get(t["sender"], 0),
            t["words"],
            [(tile, number(address) - incoming.get(tile, 0)) for tile, address in t["receivers"]],
        )
        for t in case["transfers"]
    )
    return Messages(transfers, np.array([t.get("paired", False) for t in case["transfers"]]))


def encode_at(messages, starts):
    timing = Timing(np.array(starts), np.zeros(topology.TILES, bool))
    rows, _ = encode_rows(messages, timing, derive_controls(messages, timing, trim_mux=False))
    return {tile: rows.row(tile).tolist() for tile in np.flatnonzero(rows.row_bytes).tolist()}, timing.horizons(
        messages
    )


def template_rows(messages, point_to_point):
    """The fixed shape that the vendor gives the rows of one transfer on its own."""
    transfers, n = messages.transfers, int(messages.items[0])
    source = int(transfers.source[0])
    start = 113 - int(messages.skew[0]) if point_to_point else max(1, 1 - int(messages.skew.min()))
    send = Instruction(isa.SEND, min(n, 64), transfers.source_addresses[0, 0] // 4, messages.sctl[0])
    steps = [Instruction(isa.DELAY, start - 1), send, Instruction(isa.SENDOFF, n - 64, sctl=send.sctl)]
    rows = {source: [*steps, Instruction(isa.DELAY, 7 - start - n)]}
    for tile, address, skew in zip(transfers.tile.tolist(), transfers.address, messages.skew, strict=True):
        delay = topology.POINTER_DELAY[tile]
        close, point = Instruction(isa.DELAYXPIC, xpic=isa.NEUTRAL), Instruction(isa.DELAYPIC, pic=address // 4)
        if n < 52:
            steps = [close._replace(duration=n), point._replace(duration=delay - n)]
        else:
            steps = [point._replace(duration=delay - (n == 52)), close._replace(duration=max(n - 52, 1))]
        select = Instruction(isa.DELAYXPIC, start + skew, xpic=topology.physical(source))
        rows[tile] = [select, *steps, Instruction(isa.DELAY, min(n, 52) + 5)]
    return {
        tile: [isa.SYNC_WORD, *(int(isa.encode(step)[0]) for step in row if step.duration > 0), isa.RETURN_WORD]
        for tile, row in rows.items()
    }


def test_tile_numbers(vectors):
    for case in vectors["tile_numbering"]:
        assert topology.physical(case["logical"]) == case["physical"]
        assert topology.logical(case["physical"]) == case["logical"]


def test_routes(vectors):
    listed = [[case[key] for key in vectors["route_table"]["columns"]] for case in vectors["routes"]]
    for sender, receiver, delay, direction in listed + vectors["route_table"]["rows"]:
        assert topology.route(sender, receiver) == (delay, direction)
    tiles = topology.logical(np.arange(topology.TILES))
    table = np.stack(topology.logical_route(tiles[:, None], tiles[None, :]), axis=-1).astype(np.int8)
    assert hashlib.sha256(table.tobytes()).hexdigest() == vectors["route_digest"]["sha256"]


def test_instructions(vectors):
    for case in vectors["exchange_instructions"]:
        operands = (number(case.get(k, d)) for k, d in (("address_field", 0), ("sctl", 0), ("xpic", -1), ("pic", -1)))
        instruction = Instruction(isa.NAMES.index(case["op"]), case["d"], *operands)
        words = [number(word) for word in case["words"]]
        assert list(isa.encode(instruction)[: len(words)]) == words
        assert isa.decode(*words) == instruction


def test_stand_alone_rows_are_reproduced(vectors):
    for case in vectors["rows"]:
        messages, golden = messages_of(case), golden_rows(case)
        if case["kind"] == "paired":
            ours, _ = encode_at(messages, [max(1, 1 - messages.skew.min())])
            assert {tile: [isa.SYNC_WORD, *ours[tile]] for tile in golden} == golden
            assert messages.transfers.tile[messages.drives_mux].tolist() == [case["early_receiver"]]
        else:
            assert template_rows(messages, case["kind"] == "point_to_point") == golden


def test_stand_alone_rows_deliver(vectors):
    for case in vectors["rows"]:
        (transfer,), rows = case["transfers"], golden_rows(case)
        if case["kind"] == "paired":
            rows[transfer["sender"] ^ 1] = [int(isa.encode(Instruction(isa.DELAY, 300))[0]), isa.RETURN_WORD]
        memory = np.zeros((topology.TILES, SRAM_BYTES // 4), np.uint32)
        for tile, row in rows.items():
            memory[tile, (0x70000 - SRAM_START) // 4 :][: len(row)] = row
        data = np.arange(1, transfer["words"] + 1)
        memory[transfer["sender"], (number(transfer["address"]) - SRAM_START) // 4 :][: len(data)] = data
        registers = ([bases(case, key).get(tile, 0) for tile in rows] for key in ("incoming_base", "outgoing_base"))
        fabric.decode(memory.view(np.uint8), list(rows), 0x70000, *registers).deliver(memory.view(np.uint8))
        for tile, address in transfer["receivers"]:
            assert memory[tile, (number(address) - SRAM_START) // 4 :][: len(data) + 1].tolist() == [*data, 0]


def test_captured_fragments(vectors):
    gather, duplex = vectors["fragments"]
    rows, horizons = encode_at(messages_of(gather), [t["t"] for t in gather["transfers"]])
    assert rows[gather["tile"]] == [number(word) for word in gather["words"]]
    assert horizons[gather["tile"]] == gather["horizon"] == messages_of(gather).lower_bound

    row = encode_at(messages_of(duplex), [t["t"] for t in duplex["transfers"]])[0][duplex["tile"]]
    listing = Rows.of([row]).listing()
    (at,) = np.flatnonzero(listing.instructions.op == isa.SENDPICP)
    assert row[listing.word[at] :][:2] == [number(word) for word in duplex["words"]]
    assert listing.clock[at] + 1 == duplex["control_event"]


def test_timed_phases_encode_to_the_same_words(vectors):
    for case in vectors["phases"]:
        rows, horizons = encode_at(messages_of(case), [t["t"] for t in case["transfers"]])
        assert (rows, horizons.max()) == (golden_rows(case), case["horizon"]), case["description"]


def test_another_compilers_rows_deliver(shared):
    phases = read_rows(shared / "exchange" / "phases.json")
    assert phases
    for phase in phases:
        result = replay(phase)
        assert (result.mismatches, result.horizon) == ([], phase.horizon), phase.name
        assert result.words == (phase.transfers.words * phase.transfers.fan_out).sum()


def test_chip_wide_snapshots_beat_the_peer(shared):
    ratios = []
    for name, peer in json.loads((shared / "exchange" / "peer.json").read_text())["cases"].items():
        ((_, transfers),) = read_snapshot(shared / "exchange" / f"{name}.json.gz")
        ours = schedule(transfers)
        assert ours.lower_bound <= ours.horizon <= peer["horizon"], name
        assert ours.max_row_bytes <= 1.25 * peer["max_row_bytes"], name
        assert replay(EncodedPhase.of(name, transfers, ours)).wrong_words == 0, name
        ratios.append(ours.horizon / (peer["lower_bound"] + 300))
    assert np.exp(np.log(ratios).mean()) <= 1.10
