"""`ipu generate` and its Python twin, on tiny random checkpoints."""

import json

import numpy as np
import pytest
from decoder_kit import GPT2, LLAMA, textbook_logits, write_checkpoint

import ipu
from ipu.generation import Sampling, Text

CONFIG = LLAMA | {"tie_word_embeddings": True, "attention_bias": True}
PROMPT = [5, 9, 33, 2, 71, 8, 8, 40, 96, 0, 17, 3, 64, 21, 50, 7]
WORDS = {f"w{n}": n for n in range(97)}
TOKENIZER = {
    **dict.fromkeys(["truncation", "padding", "normalizer", "post_processor", "decoder"]),
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {"type": "WordLevel", "vocab": WORDS, "unk_token": "w0"},
}
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %} {{ 'w2' if m.role == 'user' else 'w3' }} {{ m.content }}{% endfor %} w4"
)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    tensors = write_checkpoint(folder, CONFIG)
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATE, "bos_token": {"content": "w1"}})
    )
    (generator := ipu.generator(folder, context=24, tiles=16, effort=0)).save(folder / "m.ipuexe")
    return folder, tensors, generator


def assert_follows(config, tensors, result):
    expected = textbook_logits(config, tensors, result.prompt + result.tokens[:-1])[len(result.prompt) - 1 :]
    np.testing.assert_allclose(result.logits, expected, atol=0.04)
    assert result.tokens == np.argmax(result.logits, -1).tolist()


def test_every_step_has_the_textbook_logits_until_the_context_is_full(compiled):
    _, tensors, generator = compiled
    result = generator.generate(PROMPT, 50, logits=True)
    assert (len(result.tokens), result.stop) == (24 - len(PROMPT) + 1, "context")
    assert_follows(CONFIG, tensors, result)
    assert_follows(CONFIG, tensors, generator.generate(PROMPT[:3], 2, logits=True))
    generator.executable.reset()
    assert generator.generate(PROMPT, 3).tokens == result.tokens[:3]


@pytest.mark.parametrize(
    ("config", "options"),
    [
        (GPT2 | {"n_inner": 50}, {"tiles": 37}),
        (LLAMA | {"model_type": "qwen3", "head_dim": 16}, {"tiles": 3}),
        (LLAMA | {"head_dim": 12, "num_hidden_layers": 1}, {"tiles": 8, "precision": "f32"}),
    ],
)
def test_other_configs(tmp_path, config, options):
    tensors = write_checkpoint(tmp_path, config)
    assert_follows(
        config, tensors, ipu.generator(tmp_path, context=8, effort=0, **options).generate([3, 9], 3, logits=True)
    )


def test_the_numerics_of_the_kernels_agree_with_their_code(compiled):
    _, tensors, generator = compiled
    assert_follows(
        CONFIG, tensors, ipu.Generator(generator.executable.using("models")).generate(PROMPT[:10], 2, logits=True)
    )


def test_a_package_generates_checks_and_reports(sh, compiled):
    folder, _, generator = compiled
    arguments = folder / "m.ipuexe", "--prompt", "w5 w9", "--max-new-tokens", 3
    figures = sh("ipu generate --json --check --reference", folder, *arguments).json
    assert figures["tokens"] == generator.generate([5, 9], 3).tokens
    assert figures["passed"] and figures["cosine"] > 0.9999 and figures["estimated_share"] == 0
    assert figures["host_bytes_per_token"] < 64 and figures["prefill_cycles"] > figures["cycles_per_token"]
    assert figures["tokens_per_second"] == pytest.approx(1.5e9 / figures["cycles_per_token"], rel=0.01)
    shown = sh("ipu generate --boot", *arguments)
    assert shown.out == "".join(f" w{n}" for n in figures["tokens"]) + "\n" and "simulated cycles" in shown.err


def test_the_check_fails_against_another_model(sh, compiled, tmp_path):
    write_checkpoint(tmp_path / "other", CONFIG | {"rope_theta": 3})
    command = "ipu generate --tokens 1,2,3 --max-new-tokens 1 --check --reference"
    assert "logits of step 1" in sh(command, tmp_path / "other", compiled[0] / "m.ipuexe", status=1).err


def test_quantised_weights_are_smaller_and_pass_the_check(sh, tmp_path):
    write_checkpoint(tmp_path / "m", LLAMA | {"hidden_size": 96, "intermediate_size": 256, "num_hidden_layers": 1})
    sh(
        "ipu generate --tokens 1,2 --max-new-tokens 2 --context 8 --tiles 8 --weight-bits 4 --check -o m.ipuexe",
        tmp_path / "m",
    )
    layer = sum(weight.size for weight in ipu.load("m.ipuexe").package.weights if "layers.up" in weight.name)
    assert 2 * 256 * 96 / 2 < layer < 2 * 256 * 96 * 0.8


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--tokens 1,2,3,4,5 --context 4", 1, "the prompt has 5 tokens, and the context holds only 4"),
        ("--tokens 1,97", 1, "token 97 is not in the vocabulary"),
        ("--tokens 1 --context 65", 1, "max_position_embeddings, 64"),
        ("--tokens 1 --top-p 0", 2, "top-p must be above 0"),
        ("--tokens 1 --precision f8", 2, "--weight-bits"),
        ("--tokens 1,x", 2, "whole numbers"),
        ("--prompt=", 1, "the prompt is empty"),
    ],
)
def test_bad_requests_are_refused_before_any_compile(sh, compiled, arguments, status, message):
    assert message in sh(f"ipu generate {arguments}", compiled[0], status=status).err


def test_a_conversation_goes_through_the_chat_template(compiled):
    messages = [{"role": "system", "content": "w10"}, {"role": "user", "content": "w11 w12"}]
    assert compiled[2].text.encode(messages) == [1, 3, 10, 2, 11, 12, 4]


def test_generation_stops_at_the_end_of_the_text(compiled):
    generator = ipu.Generator(compiled[2].executable)
    tokens = generator.generate([5, 9], 3).tokens
    generator.text = Text(97, stops=[tokens[1]])
    result = generator.generate([5, 9], 3)
    assert (result.tokens, result.stop, result.text) == (tokens[: tokens.index(tokens[1]) + 1], "end_of_text", None)


def test_sampling_follows_its_seed_and_takes_the_best_few_from_the_tiles(compiled):
    generator = compiled[2]
    first, again, other = (generator.generate([5], 4, temperature=3, top_k=5, seed=n, logits=True) for n in (1, 1, 2))
    assert first.tokens == again.tokens != other.tokens
    assert all(token in np.argsort(-row)[:5] for token, row in zip(first.tokens, first.logits, strict=True))
    assert generator.generate([5], 4, temperature=3, top_k=80, top_p=1e-6).tokens == generator.generate([5], 4).tokens
    assert generator.speed(top_k=64)["host_bytes_per_token"] < 1024


def test_draws_have_the_probabilities_that_temperature_and_top_p_leave():
    sampling, random = Sampling(temperature=0.5, top_p=0.8), np.random.default_rng(0)
    draws = [sampling.draw(np.log([0.7, 0.2, 0.1]) / 2, np.array([2, 0, 1]), random) for _ in range(3000)]
    np.testing.assert_allclose(np.bincount(draws, minlength=3) / 3000, [2 / 9, 0, 7 / 9], atol=0.03)


def test_text_streams_in_whole_characters():
    pieces = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]}
    vocabulary = {"a": 0, "<0xC3>": 1, "<0xA9>": 2}
    spec = TOKENIZER | {"decoder": pieces, "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "a"}}
    assert list(filter(None, Text(3, tokenizer=json.dumps(spec)).pieces([0], [1, 2, 0]))) == ["é", "a"]


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_the_shared_checkpoints_give_their_stored_tokens(shared, family):
    stored = json.loads((shared / "decoders" / family / "greedy.json").read_text())
    result = ipu.generate(shared / "decoders" / family, stored["prompt"], 12, context=24, tiles=16, effort=0)
    assert result.tokens == stored["tokens"]
