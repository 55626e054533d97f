"""Faults are planted, and the tools must find them."""

import re
import shlex
import sys
import tempfile
from pathlib import Path

import pytest

from ipu.extension import loading
from ipu_device.kernels import kernel_named
from ipu_passes.default_pipeline import PLACED

MLP = "example:siglip-mlp --dim tokens=9 --dim width=32 --dim hidden=48"
PLUGIN = """
from dataclasses import dataclass
from ipu.extension.registration import register_pass
from ipu_dialects import graph
from ipu_passes.manager import Pass, linear

@register_pass
@dataclass(frozen=True)
class Planted(Pass):
    "Does harm."
    name = "planted"
    contract = linear()

    def run(self, module, context):
        gelu = next(op for op in module.walk() if isinstance(op, graph.GeluOp))
        {body}
"""

pytestmark = pytest.mark.usefixtures("scratch_registries")


@pytest.mark.parametrize("stage", ["graph", "mid", "low"])
def test_each_stage_can_be_executed(sh, stage):
    sh(f"ipu import {MLP} -o m.mlir")
    assert sh(f"ipu run m.mlir --tiles 4 --stage {stage} --check --json").json["stage"] == stage
    pipeline = {"graph": "configure", "mid": "graph-to-mid{tiles=4}", "low": "graph-to-mid{tiles=4},mid-to-low"}[stage]
    sh(f"ipu-opt m.mlir -p {pipeline} -o lowered.mlir")
    assert sh("ipu run lowered.mlir --json --stage").json["stage"] == stage
    assert sh("ipu run lowered.mlir --reference m.mlir --check --json --stage").json["cosine"] > 0.9999


def test_verify_numerics_names_the_pass_that_changed_the_answer(sh, monkeypatch):
    assert "the answer held" in sh(f"ipu run {MLP} --tiles 4 --verify-numerics").out
    Path("p.py").write_text(PLUGIN.format(body="gelu.result.replace_all_uses_with(gelu.operands[0])"))
    monkeypatch.setitem(PLACED, "planted", ("graph-legalise", None))
    failed = sh(f"ipu run {MLP} --tiles 4 --verify-numerics --load-plugin p.py", status=1)
    assert "pass 'planted' changed the answer" in failed.err


def test_check_ops_names_the_first_op_that_strays(sh, monkeypatch):
    command = f"ipu run {MLP} --dim blocks=2 --tiles 4 --check-ops --json"
    assert sh(command).json["ops_checked"] >= 6
    kernel = type(kernel_named("gemm"))
    compute = kernel.compute
    monkeypatch.setattr(kernel, "compute", lambda self, call: [-result for result in compute(self, call)])
    failed = sh(command, "--engine", "models", status=1)
    assert failed.json["first_stray_op"].endswith("up")
    assert re.search(r"is the first to stray: .* element \[0, \d, \d+\] on tile [0-3] is", failed.err)


def test_a_crash_leaves_a_reproducer(sh, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    Path("p.py").write_text(PLUGIN.format(body="gelu.label = 'half done'; 1 / 0"))
    sh(f"ipu import {MLP} -o m.mlir")
    crashed = sh("ipu-opt m.mlir --load-plugin p.py -p configure{tiles=5},graph-label,planted", status=70)
    program, path, *flags = shlex.split(re.search(r"(?m)^  (ipu-opt .*)$", crashed.err)[1])
    assert "ipu.tiles = 5" in Path(path).read_text()
    assert "half done" not in Path(path).read_text()
    assert "ZeroDivisionError" in sh(program, path, *flags, status=70).err


def test_a_plug_ins_pass_is_listed(sh):
    Path("p.py").write_text(PLUGIN.format(body="pass"))
    assert re.search(r"planted +Does harm", sh("ipu-opt --load-plugin p.py --load-plugin ./p.py --list-passes").out)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLUGIN.format(body="pass") + "import no_such_module", "ModuleNotFoundError"),
        (PLUGIN.format(body="pass").replace('"planted"', '"graph-cse"'), "already a pass called 'graph-cse'"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
    ids=["import", "clash", "syntax", "exit"],
)
def test_a_broken_plug_in_is_named_and_leaves_nothing_behind(sh, text, cause):
    Path("p.py").write_text(text)
    assert re.search(f"plug-in 'p.py' did not load: .*{cause}", sh("ipu-opt --load-plugin p.py", status=1).err)
    assert "planted" not in sh("ipu-opt --list-passes").out
    sh("ipu run --load-plugin p.py --help")


def test_installed_plug_ins_load_and_a_broken_one_does_not_stop_the_others(sh, monkeypatch):
    Path("good_plugin.py").write_text(PLUGIN.format(body="pass"))
    Path("extras-1.dist-info").mkdir()
    Path("extras-1.dist-info/METADATA").write_text("Name: extras\nVersion: 1\n")
    Path("extras-1.dist-info/entry_points.txt").write_text("[ipu.plugins]\nbad = absent_plugin\ngood = good_plugin\n")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(loading, "_installed_loaded", False)
    listed = sh("ipu-opt --list-passes")
    del sys.modules["good_plugin"]
    assert "planted" in listed.out
    assert "plug-in 'absent_plugin' did not load" in listed.err
