"""Checkpoints as graphs, against the textbook formulas."""

import json

import ml_dtypes
import numpy as np
import pytest
from decoder_kit import GPT2, LLAMA, textbook_logits, write_checkpoint

from ipu.frontends.decoders import choose_context, read_decoder
from ipu_target.errors import IpuError

TOKENS = np.random.default_rng(1).integers(0, 97, 20).tolist()
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
CONFIGS = {
    "llama": LLAMA | {"tie_word_embeddings": True, "rope_scaling": None},
    "biases": LLAMA | {"attention_bias": True, "mlp_bias": True, "head_dim": 12},
    "llama3": LLAMA | {"rope_parameters": LLAMA3 | {"rope_theta": 500.0, "original_max_position_embeddings": 32}},
    "linear": LLAMA | {"rope_scaling": {"type": "linear", "factor": 3}, "rope_theta": 100},
    "qwen2": LLAMA | {"model_type": "qwen2", "rope_scaling": YARN, "rope_theta": 100.0},
    "qwen3": LLAMA | {"model_type": "qwen3", "head_dim": 16},
    "gpt2": GPT2,
    "scaled gpt2": GPT2 | {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True, "n_inner": 50},
}


@pytest.mark.parametrize("name", CONFIGS)
def test_the_graph_of_a_sharded_bf16_checkpoint_gives_the_textbook_logits(tmp_path, name):
    tensors = write_checkpoint(tmp_path, CONFIGS[name], shards=3, dtype=ml_dtypes.bfloat16)
    (decoder := read_decoder(tmp_path)).check_weights()
    np.testing.assert_allclose(
        decoder.reference(TOKENS, 16), textbook_logits(CONFIGS[name], tensors, TOKENS), atol=1e-4
    )


@pytest.mark.parametrize(("bits", "least", "most"), [(8, 1e-3, 0.04), (4, 0.04, 0.5)])
def test_fewer_bits_cost_accuracy_in_step(tmp_path, bits, least, most):
    exact = textbook_logits(LLAMA, write_checkpoint(tmp_path, LLAMA), TOKENS)
    assert least < np.linalg.norm(read_decoder(tmp_path).reference(TOKENS, bits) - exact) / np.linalg.norm(exact) < most


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mamba"}, 'model_type = "mamba" is not supported'),
        ({"hidden_act": "mish"}, 'hidden_act = "mish"'),
        ({"rope_scaling": {"rope_type": "longrope"}}, 'rope_scaling: rope_type = "longrope"'),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "causal language model"),
        ({"num_key_value_heads": 4}, "num_key_value_heads = 4"),
        ({"hidden_size": "wide"}, 'hidden_size = "wide"'),
        ({"intermediate_size": 80}, r"gate_proj.weight' has shape \[72, 48\], but config.json implies \[80, 48\]"),
        ({"attention_bias": True}, "no tensor 'layers.0.self_attn.q_proj.bias'"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, change, message):
    write_checkpoint(tmp_path, LLAMA)
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | change), encoding="utf-8-sig")
    with pytest.raises(IpuError, match=message):
        read_decoder(tmp_path).check_weights()


def test_a_missing_shard_is_named(tmp_path):
    write_checkpoint(tmp_path, LLAMA, shards=2)
    (tmp_path / "part-1.safetensors").unlink()
    with pytest.raises(IpuError, match=r"the shard part-1\.safetensors is missing"):
        read_decoder(tmp_path).check_weights()


def test_a_sliding_window_limits_the_context(tmp_path):
    write_checkpoint(tmp_path, LLAMA | {"model_type": "mistral", "sliding_window": 24})
    assert choose_context(read_decoder(tmp_path), None) == 24
    with pytest.raises(IpuError, match="25 tokens is more than the model's sliding_window, 24"):
        choose_context(read_decoder(tmp_path), 25)
