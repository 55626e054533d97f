"""The profiling tools on what the compiler emits."""

import json

import pytest
from profiling.layered import SMALL

import ipu
from ipu.cli import main
from ipu.profile.code import Symbols, kernel_code
from ipu_target.profile import read_profile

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
    assert predicted["cycles"] == pytest.approx(card["cycles"], rel=0.005)
    assert card["cycles"] > 1.1 * ours["cycles"]


def test_an_unchanged_chip_needs_no_corrections(ask, layered):
    factors = {row["law"]: row["factor"] for row in ask("profile", "calibrate", layered / "p")["kernels"]}
    assert len(factors) > 3 and factors == pytest.approx(dict.fromkeys(factors, 1), abs=0.01)


def test_ops_are_queried_by_kind(ask, layered):
    ops = ask("profile", "inspect", layered / "p")["operations"]
    rows = ask("profile", "query", layered / "p", "--group", "op-kind")["rows"]
    for kind in ("gemm", "attention"):
        cycles = sum(op["cycles"] for op in ops if op["op_kind"] == kind)
        assert next(row["wall_cycles"] for row in rows if row["op_kind"] == kind) == cycles > 0
        assert ask("profile", "query", layered / "p", "--op-kind", kind)["matched_cycles"] == cycles


def test_counted_code_accounts_for_the_cycles_of_its_calls(layered):
    profile = read_profile(layered / "p")
    program, checked = profile.program, 0
    for counted in program.code:
        if len(predicted := program.steps[counted.step].cycles):
            assert counted.cycles == pytest.approx(counted.calls * predicted.max(), rel=0.1, abs=10 * counted.calls)
    for code in kernel_code(program).values():
        assert 0 < code.cycles_in(0, 1 << 20) <= code.cycles
        for loop in code.loops(Symbols(program)):
            if loop.kind == "rpt":
                assert {code.counts[at] for at in range(loop.start, loop.end, 8)} == {loop.trips}
                checked += 1
    assert checked > 2


def test_attention_still_answers_to_the_name_of_its_last_node(ask, layered, tmp_path):
    old, new = (f"/encoder/layers.0/self_attn/{name}" for name in ("MatMul_1", "attention"))
    path, model = tmp_path / "plan.json", layered / "m.onnx"
    ask("compile", model, *SMALL, "--save-plan", path)
    text = path.read_text()
    plan = ",".join(f"{key}={value}" for key, value in json.loads(text)["plans"][new].items())
    path.write_text(text.replace(new, old))
    steps = ipu.compile(model, tiles=4, effort=0, plan=str(path), pin=[f"{old}:{plan}"]).package.steps
    assert {frozenset(step.plan.split(",")) for step in steps if step.op == new} == {frozenset(plan.split(","))}
