"""PyTorch models. The inputs of checkpoints are tested without torch; the rest needs the `torch` extra."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from onnx_kit import assert_same, normal

import ipu
from ipu.frontends.models import load_model
from ipu.frontends.pretrained import example_inputs
from ipu_dialects import graph
from ipu_dialects.graph.inputs import seeded_inputs


def shapes(folder, main, dims=None, given=None, **config):
    def forward(input_ids, attention_mask, token_type_ids): ...

    module = SimpleNamespace(forward=forward, main_input_name=main, config=SimpleNamespace(model_type="", **config))
    return {name: x.shape for name, x in example_inputs("m", folder, module, dims or {}, given or {}).items()}


def test_the_inputs_of_a_checkpoint_follow_from_its_config(tmp_path):
    assert shapes(tmp_path, "input_ids") == {"input_ids": (1, 128), "attention_mask": (1, 128)}
    tokens = shapes(tmp_path, "input_ids", {"batch_size": 3}, type_vocab_size=2, max_position_embeddings=20)
    assert tokens == dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (3, 20))
    assert shapes(tmp_path, "input_features", num_mel_bins=8, max_source_positions=5) == {"input_features": (1, 8, 10)}
    assert shapes(tmp_path, "pixel_values", image_size=56) == {"pixel_values": (1, 3, 56, 56)}
    settings = {"size": {"shortest_edge": 40}, "crop_size": {"height": 28, "width": 14}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    assert shapes(tmp_path, "pixel_values", image_size=56) == {"pixel_values": (1, 3, 28, 14)}
    assert shapes(tmp_path, "other", given={"": normal(2, 5)}) == {"other": (2, 5)}
    with pytest.raises(ipu.UsageError, match="it has batch_size, sequence_length"):
        shapes(tmp_path, "input_ids", {"batch": 2})
    with pytest.raises(ipu.IpuError, match="pass --inputs"):
        shapes(tmp_path, "other")


@pytest.fixture
def torch():
    pytest.importorskip("onnxscript")
    return pytest.importorskip("torch")


def test_a_module_and_its_saved_program(torch, tmp_path):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Linear(8, 6), torch.nn.BatchNorm1d(6), torch.nn.Dropout())

        def forward(self, x, y, factor=2):
            return self.layers(x) * factor + y, None, {"x": x}

    net, x, y, options = Net(), normal(5, 8), normal(6), {"tiles": 4, "precision": "f32", "effort": 0}
    outputs = ipu.compile(net, example_inputs=(x, torch.ones(6), 3), **options).run(x=x, y=y).outputs
    assert net.training and list(outputs) == ["output_0", "output_2_x"]
    arguments = (torch.from_numpy(x), torch.from_numpy(y), 3)
    expected = {"output_0": net.eval()(*arguments)[0].detach().numpy(), "output_2_x": x}
    assert_same(outputs, expected)
    program = torch.export.export(net, arguments, dynamic_shapes=({0: torch.export.Dim("batch")}, None, None))
    torch.export.save(program, tmp_path / "net.pt2")
    assert_same(ipu.compile(tmp_path / "net.pt2", **options).run(x=x, y=y).outputs, expected)
    with pytest.raises(ipu.UsageError, match="needs example_inputs="):
        ipu.compile(net)
    with pytest.raises(ipu.IpuError, match="PyTorch cannot export this model"):
        ipu.compile(net, example_inputs=(y, y))


def test_the_encoder_of_a_checkpoint_in_a_folder(torch, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.T5Config(vocab_size=50, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    (module := transformers.T5ForConditionalGeneration(config).eval()).save_pretrained(tmp_path)
    model = load_model(tmp_path, {"sequence_length": 9})
    inputs = seeded_inputs(model.module)
    expected = module.encoder(**{name: torch.from_numpy(x.astype(np.int64)) for name, x in inputs.items()})[0]
    assert_same(graph.evaluate(model.module, inputs, model.weights), {"last_hidden_state": expected.detach().numpy()})
