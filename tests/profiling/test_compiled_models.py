"""The profiling tools on what the compiler emits."""

import json

import pytest

from ipu.cli import main

SIZES = ["--dim", "tokens=24", "--dim", "width=32", "--dim", "hidden=64", "--dim", "blocks=3"]
MODEL = ["example:siglip-mlp", *SIZES, "--tiles", "8"]


@pytest.fixture
def ask(capsys):
    def answer(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return answer


def test_a_profile_agrees_with_its_run(ask, tmp_path):
    run = ask("run", *MODEL, "--profile", tmp_path / "p", "--report", tmp_path / "r.html")
    summary = ask("profile", "inspect", tmp_path / "p")
    for key in ("cycles", "compute_cycles", "exchange_cycles", "estimated_share", "flops"):
        assert summary[key] == run[key]
    assert all(phase["lower_bound"] <= phase["horizon"] for phase in summary["exchanges"])
    rows = ask("profile", "query", tmp_path / "p", "--kernel", "gemm", "--group", "iteration", "--sort", "start")[
        "rows"
    ]
    assert [row["iteration"] for row in rows] == [0, 1, 2]
    assert f"{run['cycles']:,}" in (tmp_path / "r.html").read_text("utf-8")


def test_corrections_from_a_slower_chip_reproduce_its_cycles(ask, tmp_path):
    (tmp_path / "chip.json").write_text('{"version": 1, "phase_cycles": 400, "kernels": {"gemm": 1.5}}')
    plan = tmp_path / "plan.json"
    ours = ask("run", *MODEL, "--save-plan", plan)
    slower = ["--plan", plan, "--cost-model", tmp_path / "chip.json"]
    assert ask("run", *MODEL, *slower)["cycles"] == ours["cycles"]
    card = ask("run", *MODEL, *slower, "--engine", "models", "--profile", tmp_path / "p")
    found = ask("profile", "calibrate", tmp_path / "p", "-o", tmp_path / "c.json")
    factors = {row["law"]: row["factor"] for row in found["kernels"]}
    assert (found["phase_cycles"], factors["gemm"]) == pytest.approx((400, 1.5), rel=0.02)
    predicted = ask("compile", *MODEL, "--plan", plan, "--cost-model", tmp_path / "c.json")
    # A sample includes the supervisor's instructions before its call, so a calibrated prediction counts them twice.
    assert card["cycles"] <= predicted["cycles"] < 1.02 * card["cycles"]
    assert card["cycles"] > 1.1 * ours["cycles"]


def test_a_compile_that_runs_out_of_memory_writes_the_memory_pages(tmp_path):
    assert main(["run", "example:siglip-mlp", "--tiles", "8", "--report", str(tmp_path / "r.html")]) == 1
    assert 'id="largest"' in (tmp_path / "r.html").read_text("utf-8")
