"""Saved plans outlive changes to the graph passes. The version 1 files were written by the first release."""

import json
from pathlib import Path

import numpy as np
import pytest
from graph_kit import assert_matches
from onnx import TensorProto, helper, numpy_helper

import ipu
from ipu.frontends.models import load_model
from ipu_dialects.graph.inputs import seeded_inputs
from ipu_passes.default_pipeline import GRAPH_OPTIMISE, PIPELINES

FIXTURES = Path(__file__).parents[1] / "formats/fixtures"
TOWER = {"tokens": 9, "width": 32, "heads": 2, "head_dim": 16, "hidden": 64, "layers": 2}
MLP = {"tokens": 9, "width": 32, "hidden": 64}


def convolutions():
    rng = np.random.default_rng(0)
    shapes = {"w": (16, 4, 3, 3), "b": (16,), "v": (16, 10)}
    weights = [numpy_helper.from_array(rng.normal(0, 0.2, s).astype(np.float32), name) for name, s in shapes.items()]
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["c"], "conv", pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["c"], ["r"], "relu"),
        helper.make_node("ReduceMean", ["r"], ["m"], "mean", axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["m", "v"], ["y"], "head"),
    ]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in (("x", [2, 4, 8, 8]), ("y", [2, 10])))
    graph = helper.make_graph(nodes, "net", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def plans_in(exe):
    return {step.op: dict(key.split("=") for key in step.plan.split(",")) for step in exe.package.steps if step.plan}


def mlp(dims=MLP, **options):
    return ipu.compile("example:siglip-mlp", dims=dims, **{"tiles": 4, "effort": 0, **options})


@pytest.mark.parametrize(
    ("name", "model", "dims", "precision", "cosine"),
    [("f8", lambda: "example:siglip", TOWER, "f8", 0.99), ("conv", convolutions, None, "f16", 0.999)],
)
def test_a_version_1_plan_still_applies(name, model, dims, precision, cosine):
    path = FIXTURES / f"v1.{name}.plan.json"
    exe = ipu.compile(model(), dims=dims, tiles=4, precision=precision, plan=path, effort=0)
    saved, followed = json.loads(path.read_text())["plans"], plans_in(exe)
    products = [label for label in followed if "grid" in saved.get(label, {}) and "grid" in followed[label]]
    assert products
    assert all(saved[label].items() <= followed[label].items() for label in products)
    loaded = load_model(model(), dims)
    inputs = seeded_inputs(loaded.module)
    assert_matches(exe.run(inputs).outputs, loaded.reference(inputs), cosine)


def test_the_version_2_plan_still_replays():
    path = FIXTURES / "v2.plan.json"
    followed = plans_in(ipu.compile(FIXTURES / "v1.graph.mlir", tiles=4, plan=path))
    assert json.loads(path.read_text())["plans"]["project"].items() <= followed["project"].items()


def test_a_plan_outlives_a_change_to_the_graph_passes(tmp_path, monkeypatch, capsys):
    options = {"dims": {"tokens": 32, "heads": 2, "head_dim": 24}, "tiles": 4, "effort": 0}
    first = ipu.compile("example:siglip-attention", save_plan=tmp_path / "p.json", **options)
    assert capsys.readouterr().err == ""
    monkeypatch.setitem(PIPELINES, "graph-optimise", [name for name in GRAPH_OPTIMISE if name != "graph-pad-heads"])
    again = ipu.compile("example:siglip-attention", plan=tmp_path / "p.json", **options)
    assert "follow it by label" in capsys.readouterr().err
    attention = next(label for label, plan in plans_in(first).items() if "method" in plan)
    assert plans_in(again)[attention] == plans_in(first)[attention]


def test_what_cannot_be_followed_is_planned_again_with_a_warning(tmp_path, capsys):
    path = tmp_path / "p.json"
    first = plans_in(mlp(save_plan=path, pin=["down:grid=1x1x4"]))
    document = json.loads(path.read_text())
    document["plans"]["up"]["grid"] = "9x9x9"
    path.write_text(json.dumps(document))
    assert plans_in(mlp(plan=path))["down"] == first["down"]
    warning = capsys.readouterr().err
    assert "'up' cannot follow the plan" in warning
    assert "1 will be planned afresh: up" in warning


def test_a_plan_for_another_model_or_precision_is_refused(tmp_path):
    mlp(save_plan=tmp_path / "p.json")
    with pytest.raises(ipu.IpuError, match="precision f16, not f32"):
        mlp(plan=tmp_path / "p.json", precision="f32")
    with pytest.raises(ipu.IpuError, match="another graph"):
        ipu.compile("example:gemm", dims=dict.fromkeys("mkn", 16), tiles=4, plan=FIXTURES / "v1.conv.plan.json")
