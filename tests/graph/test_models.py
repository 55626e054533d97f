from pathlib import Path

import numpy as np
import pytest
from graph_kit import assert_matches, optimised, run_as_typed

from ipu import IpuError, UsageError
from ipu.checking.comparison import compare
from ipu.frontends.models import load_model
from ipu_dialects import graph
from ipu_dialects.graph.inputs import seeded_inputs
from ipu_dialects.weights import Weights

NARROW = {"tokens": 64, "width": 128, "hidden": 256, "heads": 4, "head_dim": 32, "layers": 4}
TINY_MLP = {"tokens": 3, "width": 4, "hidden": 5}


class Reordered(graph.Evaluator):
    def __init__(self, order):
        super().__init__()
        self.order = order

    def iterations(self, op):
        return self.order


class WithoutSoftmax(graph.Evaluator):
    def compute(self, op, arrays):
        return super().compute(op, [0 * arrays[0], *arrays[1:]] if op.label == "attention" else arrays)


@pytest.mark.parametrize(
    "evaluator",
    [*map(Reordered, ([1, 2, 3], [0, 1, 2], [1, 0, 2, 3], [0, 1, 3, 2], [0, 1, 1, 3])), WithoutSoftmax()],
)
def test_every_layer_and_the_softmax_matter_to_the_tower(evaluator):
    model = optimised("example:siglip", NARROW, precision="f16")
    inputs = seeded_inputs(model.module)
    assert_matches(run_as_typed(model, inputs), model.reference(inputs), 0.999)
    assert not compare(evaluator.run(model.module, inputs), model.reference(inputs), 0.999, 0.05).passed


def test_the_deep_tower_survives_f8_and_still_depends_on_its_input():
    model = optimised("example:siglip", NARROW | {"layers": 27})
    inputs, other = seeded_inputs(model.module), seeded_inputs(model.module, 1)
    assert all(op.scales for op in graph.graph_ops(model.module) if isinstance(op, graph.ProductOp))
    assert_matches(run_as_typed(model, inputs), model.reference(inputs), 0.99)
    assert not compare(model.reference(other), model.reference(inputs), 0.99, 0.05).passed


def test_the_mlp_file_is_the_example():
    written = load_model(Path(__file__).parents[2] / "examples" / "siglip-mlp.mlir").module
    built = load_model("example:siglip-mlp").module
    assert written.body.is_structurally_equivalent(built.body)
    assert graph.total_flops(written) == 4 * 729 * 1152 * 4304


def test_a_saved_model_finds_its_weights(tmp_path):
    model = load_model("example:siglip-mlp", TINY_MLP | {"blocks": 2})
    model.save(tmp_path / "m.mlir")
    inputs = seeded_inputs(model.module)
    assert np.array_equal(load_model(tmp_path / "m.mlir").reference(inputs)["y"], model.reference(inputs)["y"])
    (tmp_path / "m.safetensors").unlink()
    with pytest.raises(IpuError, match="weight 'up' is missing"):
        load_model(tmp_path / "m.mlir").reference(inputs)


def test_a_weights_file_replaces_seeds(tmp_path):
    w, x = np.arange(6.0).reshape(3, 2), np.ones((1, 3))
    Weights({"w": w}).save(path := tmp_path / "w.safetensors")
    assert np.array_equal(load_model("example:gemm", {"m": 1, "k": 3, "n": 2}, path).reference({"x": x})["y"], x @ w)
    with pytest.raises(IpuError, match="weight 'up' is missing"):
        load_model("example:siglip-mlp", TINY_MLP, path).reference({"x": np.ones((1, 3, 4))})


@pytest.mark.parametrize(
    ("name", "dims"), [("example:nothing", {}), ("example:gemm", {"z": 1}), ("example:gemm", {"m": 0})]
)
def test_a_wrong_example_is_a_usage_error(name, dims):
    with pytest.raises(UsageError):
        load_model(name, dims)
