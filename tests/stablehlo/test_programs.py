"""Whole programs: loops, calls, weights, the check, and what JAX printed."""

import json

import numpy as np
import pytest
from stablehlo_kit import Program, check
from xdsl.pattern_rewriter import RewritePattern

import ipu
from ipu import cli, plugin
from ipu.frontends.models import load_model
from ipu_dialects import graph
from ipu_dialects.weights import Weights
from ipu_passes.manager import PassManager
from ipu_passes.pipelines import named
from ipu_passes.stablehlo import pointwise

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((4, 16), np.float32), RANDOM.standard_normal((5, 16, 16), np.float32) / 4
INPUTS = {"arg0": X, "arg1": W}
H, STACK, I = "tensor<4x16xf32>", "tensor<5x16x16xf32>", "tensor<i32>"  # noqa: E741


def scan(first, last, step, direction="LT"):
    """h = tanh(h @ w[i]) + i, which also keeps the first row of h in place i of a buffer."""
    return f"""
func.func @main(%x: {H}, %w: {STACK}) -> ({H}, tensor<5x16xf32>, {I}) {{
  %first = stablehlo.constant dense<{first}> : {I}
  %last = stablehlo.constant dense<{last}> : {I}
  %empty = stablehlo.constant dense<0.0> : tensor<5x16xf32>
  %y:4 = stablehlo.while(%i = %first, %end = %last, %h = %x, %rows = %empty) : {I}, {I}, {H}, tensor<5x16xf32>
  cond {{
    %more = stablehlo.compare {direction}, %i, %end, SIGNED : ({I}, {I}) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }} do {{
    %zero = stablehlo.constant dense<0> : {I}
    %step = stablehlo.constant dense<{step}> : {I}
    %slice = stablehlo.dynamic_slice %w, %i, %zero, %zero, sizes = [1, 16, 16]
        : ({STACK}, {I}, {I}, {I}) -> tensor<1x16x16xf32>
    %layer = stablehlo.reshape %slice : (tensor<1x16x16xf32>) -> tensor<16x16xf32>
    %p = stablehlo.dot_general %h, %layer, contracting_dims = [1] x [0] : ({H}, tensor<16x16xf32>) -> {H}
    %t = stablehlo.tanh %p : {H}
    %f = stablehlo.convert %i : ({I}) -> tensor<f32>
    %b = stablehlo.broadcast_in_dim %f, dims = [] : (tensor<f32>) -> {H}
    %next = stablehlo.add %t, %b : {H}
    %row = stablehlo.slice %next [0:1, 0:16] : ({H}) -> tensor<1x16xf32>
    %kept = stablehlo.dynamic_update_slice %rows, %row, %i, %zero
        : (tensor<5x16xf32>, tensor<1x16xf32>, {I}, {I}) -> tensor<5x16xf32>
    %j = stablehlo.add %i, %step : {I}
    stablehlo.return %j, %end, %next, %kept : {I}, {I}, {H}, tensor<5x16xf32>
  }}
  return %y#2, %y#3, %y#0 : {H}, tensor<5x16xf32>, {I}
}}"""


def scanned(indices):
    h, rows = X, np.zeros((5, 16), np.float32)
    for index in indices:
        h = np.tanh(h @ W[min(index, 4)]) + index
        rows[min(index, 4)] = h[0]
    return h, rows, indices.start + len(indices) * indices.step


def loops(model):
    return [op for op in model.module.walk() if isinstance(op, graph.RepeatOp)]


@pytest.mark.parametrize("bounds", [(0, 5, 1), (4, -1, -1), (1, 5, 2), (0, 7, 1), (2, 3, 1), (3, 3, 1)])
def test_a_counted_while_is_one_loop(tmp_path, bounds):
    indices = range(*bounds)
    model = check(tmp_path, scan(*bounds, "LT" if indices.step > 0 else "GT"), INPUTS, *scanned(indices))
    assert [op.count for op in loops(model)] == ([len(indices)] if len(indices) > 1 else [])
    looks_up = any(isinstance(op, graph.GatherOp) for loop in loops(model) for op in loop.walk())
    assert looks_up == (len(indices) > 5)


def nested(outer, inner):
    return f"""
func.func private @layer(%h: {H}, %w: tensor<16x16xf32>) -> {H} {{
  %p = graph.gemm %h, %w : {H}
  %t = graph.tanh %p : {H}
  return %t : {H}
}}
func.func @model(%x: {H}, %w: {STACK}) -> {H} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %outer = arith.constant {outer} : index
  %inner = arith.constant {inner} : index
  %y = scf.for %i = %c0 to %outer step %c1 iter_args(%a = %x) -> ({H}) {{
    %z = scf.for %j = %c0 to %inner step %c1 iter_args(%b = %a) -> ({H}) {{
      %k = arith.addi %i, %j : index
      %v = tensor.extract_slice %w[%k, 0, 0] [1, 16, 16] [1, 1, 1] : {STACK} to tensor<16x16xf32>
      %n = func.call @layer(%b, %v) : ({H}, tensor<16x16xf32>) -> {H}
      scf.yield %n : {H}
    }}
    %sum = graph.add %z, %x : {H}
    scf.yield %sum : {H}
  }}
  return %y : {H}
}}"""


@pytest.mark.parametrize(("outer", "inner", "counts"), [(4, 2, [4]), (2, 4, [4, 4])])
def test_the_shorter_of_two_nested_loops_is_unrolled(tmp_path, outer, inner, counts):
    h = X
    for i in range(outer):
        for j in range(inner):
            h = np.tanh(h @ W[i + j])
        h = h + X
    assert [op.count for op in loops(check(tmp_path, nested(outer, inner), INPUTS, h))] == counts


def test_an_argument_that_the_weights_name_is_a_parameter(tmp_path):
    (path := tmp_path / "scan.mlir").write_text(scan(0, 5, 1))
    Weights({"arg1": W}).save(tmp_path / "w.safetensors")
    executable = ipu.compile(path, tiles=4, weights=str(tmp_path / "w.safetensors"))
    outputs = executable.run(arg0=X).outputs
    for index, expected in enumerate(scanned(range(5))):
        np.testing.assert_allclose(outputs[f"result{index}"], expected, rtol=1e-4, atol=1e-4)


def test_the_check_does_not_trust_the_conversion(tmp_path, monkeypatch, capsys):
    (path := tmp_path / "scan.mlir").write_text(scan(0, 2, 1))
    command = ["run", str(path), "--stage", "graph", "--check", "--json"]
    assert cli.main(command) == 0
    assert "interpreted" in json.loads(capsys.readouterr().out)["reference"]
    monkeypatch.setitem(pointwise._ON_FLOATS, "tanh", lambda g, x: g.sin(x))
    assert cli.main(command) == 1


def test_a_plug_in_converts_a_custom_call(tmp_path, scratch_registries):
    @plugin.register_pattern("stablehlo-to-graph")
    class Twice(RewritePattern):
        def match_and_rewrite(self, op, rewriter):
            if op.name == "stablehlo.custom_call" and op.word("call_target_name") == "twice":
                rewriter.replace(op, graph.AddOp(op.operands[0], op.operands[0]))

    p = Program()
    y = p.op("stablehlo.custom_call @twice({0})", [p.argument(X)], 2 * X)
    p.check(tmp_path, p.op("stablehlo.tanh {0}", [y], np.tanh(2 * X)))


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("f16", 0.02)])
@pytest.mark.parametrize("name", ["mlp", "block", "scanned"])
def test_programs_match_jax(shared, name, precision, tolerance):
    path = shared / "stablehlo" / f"{name}.mlir"
    inputs, expected = (dict(np.load(path.with_suffix(f".{kind}.npz"))) for kind in ("inputs", "outputs"))
    outputs = ipu.compile(path, tiles=8, precision=precision).run(inputs).outputs
    for key, array in expected.items():
        assert (np.abs(outputs[key] - array) <= tolerance * (np.abs(array) + np.sqrt(np.mean(array**2)))).all()


@pytest.mark.parametrize(("name", "ops"), [("mlp", "gelu"), ("block", "layer_norm attention"), ("scanned", "repeat")])
def test_fused_ops_are_recovered_from_jax(shared, name, ops):
    model = load_model(shared / "stablehlo" / f"{name}.mlir")
    PassManager().run(model.module, [named("graph-optimise")])
    assert {f"graph.{op}" for op in ops.split()} <= {op.name for op in model.module.walk()}
