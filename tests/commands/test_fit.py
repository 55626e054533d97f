"""`ipu fit` reads no weights, agrees with a compile, and says what would help."""

import json

import numpy as np
import onnx.parser
import pytest
from decoder_kit import LLAMA, write_checkpoint

from ipu.frontends.onnx.skimming import skim

SMALL = "--tiles 4 --effort 0 --json"


def save_mlp(path, **options):
    text = "g (float[8,256] x) => (float[8,256] y) { h = MatMul(x, a) r = Relu(h) s = Mul(r, c) y = MatMul(s, b) }"
    model, random = (
        onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> {text}'),
        np.random.default_rng(0),
    )
    for name, shape in {"a": (256, 512), "c": (512,), "b": (512, 256)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name))
    onnx.save(model, path, **options)


def test_an_onnx_model_needs_only_its_small_tensors(sh, tmp_path):
    save_mlp("m.onnx")
    assert [len(tensor.raw_data) for tensor in skim(tmp_path / "mön dossier" / "m.onnx").graph.initializer] == [
        0,
        2048,
        0,
    ]
    compiled = sh(f"ipu compile m.onnx -o m.ipuexe {SMALL}").json
    assert compiled["host_seconds"] == sh("ipu run m.ipuexe --json").json["host_seconds"] > 0
    assert compiled["share_of_peak"] == pytest.approx(compiled["flops"] / (128 * 4 * compiled["cycles"]))
    save_mlp("bare.onnx", save_as_external_data=True, location="gone", size_threshold=4096)
    (tmp_path / "mön dossier" / "gone").unlink()
    for name in ("m.onnx", "bare.onnx"):
        fit = sh(f"ipu fit {name} {SMALL}").json
        assert (fit["max_tile_bytes"], fit["cycles"]) == (compiled["max_tile_bytes"], compiled["cycles"])


@pytest.mark.parametrize("data", [b"", b"\x3a\xff\x01 cut short", b"\xff" * 40])
def test_a_damaged_model_is_refused(sh, tmp_path, data):
    (tmp_path / "m.onnx").write_bytes(data)
    assert "not an ONNX model" in sh("ipu fit", tmp_path / "m.onnx", status=1).err


def test_a_checkpoint_needs_only_its_config(sh, tmp_path):
    write_checkpoint(tmp_path / "m", LLAMA | {"num_hidden_layers": 1})
    generated = sh(f"ipu generate --tokens 1 --max-new-tokens 0 --context 8 {SMALL}", tmp_path / "m").json
    (tmp_path / "m" / "model.safetensors").unlink()
    fit = sh(f"ipu fit --context 8 {SMALL}", tmp_path / "m").json
    assert fit["max_tile_bytes"] == generated["max_tile_bytes"]
    assert fit["cycles"] == pytest.approx(generated["cycles_per_token"], rel=0.02)


def test_a_model_too_large_is_told_what_would_fit_it_or_the_chips_it_needs(sh, tmp_path):
    wide = {"hidden_size": 192, "intermediate_size": 512, "num_hidden_layers": 4}
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | wide))
    assert "no, but it does with --tiles 1472" in sh("ipu fit --context 8 --tiles 2 --effort 0", tmp_path, status=1).out
    seven_billion = {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "vocab_size": 32000}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 32}
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | seven_billion | heads))
    fit = sh("ipu fit --json", tmp_path, status=1).json
    assert (fit["fits"], fit["remedy"], fit["chips"]) == (False, None, 15)
