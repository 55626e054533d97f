import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from simulator.assembly import Square, pipeline

import ipu
from ipu.cli import main
from ipu.profile import trace
from ipu.profile.wall_time import critical_path
from ipu_target.cost_model import CostModel, read_cost_model
from ipu_target.errors import IpuError
from ipu_target.package import Summary
from ipu_target.profile import write_profile
from ipu_target.profile.model import SAMPLE

CARD = CostModel(300, ((Square.name, 1.25),))


@pytest.fixture
def save(tmp_path):
    def write(profile, name="p"):
        write_profile(profile, tmp_path / name)
        return str(tmp_path / name)

    return write


@pytest.fixture
def ask(capsys):
    def answer(*arguments):
        assert main(["profile", *arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return answer


def test_inspect_agrees_with_the_run(simulate, save, ask, capsys):
    run = simulate()
    summary = ask("inspect", path := save(run.profile))
    for key in ("cycles", "compute_cycles", "exchange_cycles", "estimated_share"):
        assert summary[key] == getattr(run, key)
    assert (summary["operations"][0]["operation"], summary["operations"][0]["plan"]) == ("first", "first plan")
    assert "wait for busier ones. Op 'first'" in summary["losses"][1]["text"]
    (phase,) = summary["exchanges"]
    assert (phase["runs"], phase["cycles"]) == (2, run.exchange_cycles)
    assert phase["lower_bound"] == pipeline().steps[1].lower_bound
    assert main(["profile", "inspect", path]) == 0
    assert f"{run.cycles:,} simulated cycles" in capsys.readouterr().out


@pytest.mark.parametrize("group", ["kind", "kernel", "op", "tile", "phase", "iteration", "operation,kind,tile"])
def test_shares_add_up_to_the_total(simulate, save, ask, group):
    run = simulate()
    rows = ask("query", save(run.profile), "--group", group)["rows"]
    assert sum(row["wall_cycles"] for row in rows) == run.cycles
    assert sum(row["share"] for row in rows) == pytest.approx(1)
    assert sum(row["tile_cycles"] for row in rows) == 4 * run.cycles


def test_wall_time_follows_the_tile_that_others_wait_for(simulate, save, ask):
    run = simulate(repeats=0)
    path = save(run.profile)

    def wall(*options):
        return {next(iter(row.values())): row["wall_cycles"] for row in ask("query", path, *options)["rows"]}

    assert wall() == {"first": 3000, "second": 1000, "swap": run.exchange_cycles, "": 0}
    assert wall("--op", "fir*", "--group", "tile") == {2: 3000, 0: 0, 1: 0, 3: 0}
    own = {"compute": 1000, "synchronization": 2260, "idle": run.cycles - 3260}
    assert wall("--tile", "3", "--group", "kind") == own
    assert wall("--from", "2900", "--to", "3050") == {"first": 100, "swap": 50}
    assert wall("--at", "0") == {"first": 1}
    assert wall("--phase", "x0") == wall("--kind", "exchange") == {"swap": run.exchange_cycles}
    assert list(wall("--kernel", "test_square*", "--sort", "operation", "--limit", "1")) == ["first"]
    assert wall("--iteration", "7") == wall("--from", "99999") == {}


def test_the_critical_path_covers_any_profile_once(simulate):
    profile, random = simulate().profile, np.random.default_rng(0)
    for _ in range(50):
        samples = np.zeros(40, SAMPLE)
        times = np.cumsum(random.integers(1, 50, (4, 20)), axis=1).ravel()
        samples["tile"], samples["step"] = np.repeat(np.arange(4), 10), random.integers(len(profile.steps), size=40)
        samples["start"], samples["end"] = times[0::2], times[1::2]
        path = critical_path(profile, samples)
        assert [*path["start"], times.max()] == [times.min(), *path["end"]]


@pytest.mark.parametrize("name", ["=cmd|' /C calc'!A0", "@x", '+a,"b"\nc'])
def test_names_stay_text_in_csv(simulate, save, capsys, name):
    assert main(["profile", "query", save(simulate(first=name).profile), "--csv"]) == 0
    assert next(csv.DictReader(io.StringIO(capsys.readouterr().out)))["operation"] == f"'{name}"


@pytest.mark.parametrize(
    "options",
    [
        ["--group", "colour"],
        ["--sort", "tile"],
        ["--phase", "y"],
        ["--from", "5", "--to", "5"],
        ["--at", "1", "--to", "3"],
    ],
)
def test_wrong_usage(simulate, save, capsys, options):
    assert main(["profile", "query", save(simulate().profile), *options]) == 2
    assert options[0] in capsys.readouterr().err


def test_diff(simulate, save, ask):
    after = simulate(0, "renamed", summary=Summary(cost_model=CARD.to_json()))
    answer = ask("diff", save(simulate(0).profile), save(after.profile, "q"))
    changes = {row["operation"]: row["change"] for row in answer["rows"]}
    assert changes == {"renamed": 3750, "first": -3000, "second": 250, "swap": 40}
    assert answer["change"] == sum(changes.values())


def test_calibration_closes_the_loop(simulate, save, ask, tmp_path):
    card, output = simulate(summary=Summary(cost_model=CARD.to_json())), str(tmp_path / "c.json")
    ask("calibrate", save(card.profile), "-o", output)
    assert read_cost_model(output) == CARD
    assert simulate(summary=Summary(cost_model=read_cost_model(output).to_json())).cycles == card.cycles

    bare = save(replace(card.profile, metadata=[()] * len(card.profile.metadata), program=None))
    assert ask("calibrate", bare)["unmatched"][0].startswith(Square.name)
    assert ask("calibrate", bare, "--simulated", save(simulate().profile, "s"))["kernels"][0]["factor"] == 1.25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must be JSON"),
        ("[" * 100_000, "must be JSON"),
        ("[]", "JSON object"),
        ('{"version": 2}', "format version 2"),
        ('{"version": 1, "phase": 1}', "unknown key 'phase'"),
        ('{"version": 1, "phase_cycles": -1}', "phase_cycles"),
        ('{"version": 1, "kernels": {"gemm": NaN}}', "factor of 'gemm'"),
    ],
    ids=range(7),
)
def test_bad_cost_models_are_refused(tmp_path, text, message):
    (tmp_path / "c.json").write_text(text, "utf-16")
    with pytest.raises(IpuError, match=message):
        read_cost_model(tmp_path / "c.json")


def test_trace(simulate, save, tmp_path, monkeypatch, capsys):
    run, output = simulate(), tmp_path / "t.json"
    assert main(["profile", "trace", path := save(run.profile), "-o", str(output)]) == 0
    events = [event for event in json.loads(output.read_text())["traceEvents"] if event["ph"] == "X"]
    assert sum(event["args"]["cycles"] for event in events if event["pid"] == 2) == run.cycles
    exchange, send, receive = (
        next(e for e in events if e["pid"] == 1 and name in e["name"]) for name in ("exch", "send", "receive")
    )
    assert send["ts"] == pytest.approx(exchange["ts"] + 260 / 1500, abs=0.06)
    assert send["ts"] < receive["ts"] < exchange["ts"] + exchange["dur"]
    monkeypatch.setattr(trace, "MAX_EVENTS", 20)
    assert main(["profile", "render", path, "-o", str(output)]) == 0
    assert "2 of 4 tiles" in capsys.readouterr().err


def test_a_shared_step_is_charged_to_its_first_op(simulate):
    assert "second + other" not in simulate(first="second + other").profile.operations
    assert "a + b" in simulate(first="a + b").profile.operations


@pytest.mark.parametrize(("flag", "cause"), [("--op=frist", "did you mean 'first'"), ("--tile=99", "has 4 tiles")])
def test_an_empty_answer_says_why(simulate, save, capsys, flag, cause):
    assert main(["profile", "query", save(simulate().profile), flag, "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["rows"] == []
    assert cause in printed.err


def test_a_convolution_counts_as_work_of_the_matrix_unit(save, ask):
    g = ipu.Graph()
    g.output("y", g.conv(g.input("x", (1, 12, 12, 32)), g.seeded("w", (32, 3, 3, 32), seed=1)))
    run = ipu.compile(g, tiles=1, effort=0).run(x=np.ones((1, 12, 12, 32)))
    texts = [loss["text"] for loss in ask("inspect", save(run.profile))["losses"]]
    assert any("inside the matrix kernels" in text for text in texts)
    assert not any("'conv' kernel" in text for text in texts)
