"""Our IR in the hands of xdsl-opt and mlir-opt, and `ipu reduce`."""

import functools
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from xdsl.dialects.builtin import UnknownLoc

from ipu import cli
from ipu.checking.shrinking import shrink
from ipu_dialects.parsing import parse_module, print_module
from ipu_dialects.stages import STAGES
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import Named

GRAPH = """
func.func @main() {
  %x = graph.input "x" : tensor<16x64xf16>
  %w = graph.parameter "w", seed = 1, std = 0.03 : tensor<2x64x64xf16>
  %hidden = graph.constant -inf : tensor<f16>
  %y = graph.repeat 2 carried(%h = %x : tensor<16x64xf16>) stacked(%v = %w : tensor<64x64xf16>) {
    %p = graph.gemm %h, %v {label = "größe"} : tensor<16x64xf16>
    %t = graph.tanh %p : tensor<16x64xf16>
    graph.yield %t
  }
  %same = graph.transpose %y, permutation = [0, 1] : tensor<16x64xf16>
  %m = graph.max %same, %hidden : tensor<16x64xf16>
  %s = graph.reduce "sum", %m, axes = [1] : tensor<16xf16>
  %e = graph.exp %s : tensor<16xf16>
  graph.output "y", %e
  graph.output "m", %m
  func.return
}
"""


@functools.cache
def lowered(stage):
    module = parse_module(GRAPH)
    if stage != "graph":
        PassManager().run(module, [Named("compile", {"tiles": 4}, until=stage)])
    return module


@pytest.mark.parametrize("stage", STAGES)
def test_every_way_of_printing_parses_back(stage):
    module = lowered(stage)
    for generic in (False, True):
        text = print_module(module, generic, all_rows=True)
        assert "#builtin." not in text and ' rows "' not in text and "<[1, " not in text and '<["' not in text
        assert "['" not in text
        assert parse_module(text).is_structurally_equivalent(module)


def test_counts_that_the_first_release_printed_still_parse():
    text = print_module(lowered("mid"), generic=True)
    old = re.sub(r"(count|invariants) = (\d+) : i64", r"\1 = #builtin.int<\2>", text)
    assert old != text and parse_module(old).is_structurally_equivalent(lowered("mid"))


@pytest.mark.skipif(not shutil.which("mlir-opt"), reason="mlir-opt is not on PATH; conda-forge has it as 'mlir'")
@pytest.mark.parametrize("stage", STAGES)
def test_mlir_opt_takes_the_generic_form_and_we_take_its_answer(stage):
    command = ["mlir-opt", "--allow-unregistered-dialect", "--mlir-print-debuginfo"]
    text = print_module(lowered(stage), generic=True, locations=True)
    answer = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=True).stdout
    assert "#loc" in answer
    module = parse_module(answer)
    assert module.is_structurally_equivalent(lowered(stage))
    pairs = zip(module.walk(), lowered(stage).walk(), strict=True)
    assert all(new.location == old.location for new, old in pairs if old.location != UnknownLoc())


def test_xdsl_opt_finds_our_dialects_and_passes(tmp_path):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (info := tmp_path / "ipu_compiler-0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: ipu-compiler\nVersion: 0\n")
    (info / "entry_points.txt").write_text(f"[xdsl.universe]\nipu = {project['entry-points']['xdsl.universe']['ipu']}")
    (path := tmp_path / "graph.mlir").write_text(GRAPH.replace("größe", "p"))

    def xdsl_opt(passes):
        command = [sys.executable, "-m", "xdsl.tools.xdsl_opt", path, "-p", passes]
        return subprocess.check_output(command, text=True, env=os.environ | {"PYTHONPATH": str(tmp_path)})

    assert "graph.transpose" not in xdsl_opt("canonicalize,cse,dce")
    assert "grid [" in xdsl_opt('graph-label,graph-to-mid{tiles=2 precision="f32"},mid-cse')


def test_shrinking_keeps_only_what_the_property_needs():
    def has(*names):
        return lambda module: set(names) <= {op.name for op in module.walk()}

    *_, smallest = shrink(parse_module(GRAPH), has("graph.tanh"))
    assert [op.name for op in smallest.walk()][2:-1] == ["graph.input", "graph.tanh", "graph.output"]
    assert "tensor<1x1xf16>" in str(smallest)
    *_, smallest = shrink(parse_module(GRAPH), has("graph.repeat", "graph.exp"))
    assert not has("graph.gemm")(smallest) and not has("graph.reduce")(smallest)


def test_reduce_keeps_the_same_failure(tmp_path, capsys):
    (path := tmp_path / "graph.mlir").write_text(GRAPH, encoding="utf-8")
    script = 'grep -q graph.exp "$0" && echo "error: bad result 7" || echo "error: something else"; exit 1'
    assert cli.main(["reduce", str(path), "-o", str(tmp_path / "small.mlir"), "--", "sh", "-c", script]) == 0
    assert re.findall(r"graph\.(\w+)", (tmp_path / "small.mlir").read_text()) == ["input", "exp", "output"]
    assert cli.main(["reduce", str(path), "--match", "reduce", "--", "sh", "-c", "cat {}; exit 3"]) == 0
    assert re.findall(r"graph\.(\w+)", capsys.readouterr().out) == ["input", "reduce", "output"]
    assert cli.main(["reduce", str(path), "--", "true"]) == 1
    assert "does not fail" in capsys.readouterr().err
    assert path.read_text(encoding="utf-8") == GRAPH
