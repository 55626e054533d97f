"""Files of each format version, which every later release must open. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import ipu
from ipu import cli
from ipu.profile.analysis import Analysis
from ipu_device.kernels import released
from ipu_device.kernels.expression import parse_expression
from ipu_device.kernels.pointwise import evaluate
from ipu_device.simulator.code_map import CodeMap
from ipu_target.profile import read_profile

FIXTURES = Path(__file__).with_name("fixtures")
# The package computes x @ W on 4 tiles. Small integers are exact in f16.
X, W = np.arange(32 * 64).reshape(32, 64) % 5 - 2, np.arange(64 * 32).reshape(64, 32) % 7 - 3


@pytest.mark.parametrize(("version", "engine"), [(1, "models"), (2, "code")])
def test_the_package_still_runs(version, engine):
    run = ipu.load(FIXTURES / f"v{version}.ipuexe").run(x=X)
    np.testing.assert_array_equal(run.outputs["y"], X @ W)
    assert run.engine == engine


def test_a_version_1_package_takes_the_cycles_that_it_did():
    executable = ipu.load(FIXTURES / "v1.ipuexe")
    assert executable.run(x=X).cycles == executable.figures["cycles"]


def test_version_1_target_ir_links_as_it_did():
    executable = ipu.compile(FIXTURES / "v1.target.mlir")
    run = executable.run(executable.simulator.random_inputs())
    assert (executable.package.format_version, executable.figures["cycles"], run.cycles) == (1, 32552, 32552)


def test_version_2_target_ir_runs_its_own_code():
    run = ipu.compile(FIXTURES / "v2.target.mlir").run(x=X)
    np.testing.assert_array_equal(run.outputs["y"], X @ W)
    assert (run.engine, run.estimated_share) == ("code", 0)


@pytest.mark.parametrize("version", [1, 2])
def test_the_profile_still_opens(version):
    profile = read_profile(FIXTURES / f"v{version}.ipuprofile")
    assert bool(profile.program.code) == bool(profile.program.ops) == (version > 1)
    summary = Analysis(profile).summary()
    assert (summary["tiles"], summary["flops"]) == (4, 2 * 32 * 64 * 32)
    assert summary["cycles"] == profile.program.summary.cycles
    assert summary["exchange_cycles"] == profile.program.summary.exchange_cycles > 0


@pytest.mark.parametrize("stage", ["graph", "mid", "low", "target"])
def test_the_ir_of_each_stage_still_compiles_and_is_right(stage):
    tiles = ["--tiles", "4"] * (stage == "graph")
    reference = ["--check", "--reference", str(FIXTURES / "v1.graph.mlir")]
    assert cli.main(["run", str(FIXTURES / f"v1.{stage}.mlir"), *tiles, *reference]) == 0


def test_the_plan_still_replays():
    path = FIXTURES / "v1.plan.json"
    steps = ipu.compile(FIXTURES / "v1.graph.mlir", tiles=4, plan=str(path)).package.steps
    followed = {step.op: set(step.plan.split(",")) for step in steps}
    for label in ("norm", "project", "attend"):
        assert {f"{key}={value}" for key, value in json.loads(path.read_text())["plans"][label].items()} <= followed[
            label
        ]


@pytest.mark.parametrize("version", [1, 2])
def test_the_records_still_open(capsys, version):
    paths = sorted((FIXTURES / f"v{version}.records").iterdir())
    assert len(paths) == 4
    for path in paths:
        assert cli.main(["inspect", str(path), "--json"]) == 0
    shown = capsys.readouterr().out
    assert "project.dot_general" in shown and f'"version": {version}' in shown
    assert ("hihov4amp" in shown) == (version > 1)


def test_version_1_rounds_after_each_partial_sum():
    """2048 + 1 is 2048 in f16, so only a wider sum keeps the two ones."""
    package = ipu.compile(FIXTURES / "v1.target.mlir").package
    specs = [callee.declared for callee in CodeMap(package, "models").callees.values() if callee.name == "pointwise"]
    spec = next(spec for spec in specs if "add_partials" in spec.param("expression"))
    expression, partials = parse_expression("add_partials.f16($0, $1)"), [np.float32([2048]), np.float32([[1, 1]])]
    assert evaluate(expression, partials, released.roundings(spec)) == 2048
    assert evaluate(expression, partials) == 2050
