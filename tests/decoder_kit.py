"""Tiny random checkpoints, and their logits by the textbook formulas, which share nothing with the front end."""

import json
import math

import numpy as np
from safetensors.numpy import save_file

LLAMA = {
    "model_type": "llama",
    "vocab_size": 97,
    "hidden_size": 48,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
}
GPT2 = {"model_type": "gpt2", "vocab_size": 97, "n_embd": 40, "n_head": 5, "n_layer": 2, "n_positions": 64}


def _llama_shapes(c):
    width, hidden, kind = c["hidden_size"], c["intermediate_size"], c["model_type"]
    size = c.get("head_dim", width // c["num_attention_heads"])
    q, kv = c["num_attention_heads"] * size, c["num_key_value_heads"] * size
    attention = {"q": (q, width), "k": (kv, width), "v": (kv, width), "o": (width, q)}
    mlp = {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
    layer = {"input_layernorm.weight": (width,), "post_attention_layernorm.weight": (width,)}
    for part, shapes, biased in ("self_attn", attention, c.get("attention_bias")), ("mlp", mlp, c.get("mlp_bias")):
        for name, shape in shapes.items():
            layer[f"{part}.{name}_proj.weight"] = shape
            if biased or (kind == "qwen2" and name in "qkv"):
                layer[f"{part}.{name}_proj.bias"] = shape[:1]
    if kind == "qwen3":
        layer |= {"self_attn.q_norm.weight": (size,), "self_attn.k_norm.weight": (size,)}
    shapes = {f"model.layers.{i}.{name}": s for i in range(c["num_hidden_layers"]) for name, s in layer.items()}
    shapes |= {"model.embed_tokens.weight": (c["vocab_size"], width), "model.norm.weight": (width,)}
    return shapes if c.get("tie_word_embeddings") else shapes | {"lm_head.weight": (c["vocab_size"], width)}


def _gpt2_shapes(c):
    width = c["n_embd"]
    hidden = c.get("n_inner", 4 * width)
    layer = {"ln_1": (width,), "ln_2": (width,), "attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width)}
    layer |= {"mlp.c_fc": (width, hidden), "mlp.c_proj": (hidden, width)}
    parts = {f"h.{i}.{name}": s for i in range(c["n_layer"]) for name, s in layer.items()} | {"ln_f": (width,)}
    shapes = {f"{name}.weight": s for name, s in parts.items()} | {f"{name}.bias": s[-1:] for name, s in parts.items()}
    return shapes | {"wte.weight": (c["vocab_size"], width), "wpe.weight": (c["n_positions"], width)}


def write_checkpoint(folder, config, shards=1, dtype=np.float32):
    """Returns the tensors as they were stored, in f64."""
    random, shapes = (
        np.random.default_rng(0),
        (_gpt2_shapes if config["model_type"] == "gpt2" else _llama_shapes)(config),
    )
    means = {name: len(shape) == 1 and name.endswith("weight") for name, shape in shapes.items()}
    tensors = {name: random.normal(means[name], 0.2, shape).astype(dtype) for name, shape in shapes.items()}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    files = {
        name: f"part-{n % shards}.safetensors" if shards > 1 else "model.safetensors" for n, name in enumerate(tensors)
    }
    for file in set(files.values()):
        save_file({name: tensors[name] for name in files if files[name] == file}, folder / file)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return {name: array.astype(np.float64) for name, array in tensors.items()}


def _attend(q, k, v, scale):
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    weights = np.exp(np.einsum("thd,shd->hts", q, k) * scale) * np.tri(len(q))
    return np.einsum("hts,shd->thd", weights / weights.sum(-1, keepdims=True), v).reshape(len(q), -1)


def _frequency(c, pair, size):
    rope = c.get("rope_scaling") or c.get("rope_parameters") or {}
    theta, kind = rope.get("rope_theta", c.get("rope_theta", 1e4)), rope.get("rope_type", rope.get("type"))
    plain, original = theta ** (-2 * pair / size), rope.get("original_max_position_embeddings")
    if kind == "llama3":
        low, high, wavelength = rope["low_freq_factor"], rope["high_freq_factor"], 2 * math.pi / plain
        slowed = 0 if wavelength < original / high else 1 if wavelength > original / low else None
        slowed = (high - original / wavelength) / (high - low) if slowed is None else slowed
    elif kind == "yarn":
        fast, slow = (size * math.log(original / (n * 2 * math.pi), theta) / 2 for n in (32, 1))
        slowed = np.interp(pair, [max(math.floor(fast), 0), math.ceil(slow)], [0, 1])
    else:
        slowed = kind == "linear"
    magnitude = 0.1 * math.log(rope["factor"]) + 1 if kind == "yarn" else 1
    return plain * (1 - slowed) + plain * slowed / rope.get("factor", 1), magnitude


def _llama_logits(c, w, tokens):
    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + c["rms_norm_eps"]) * w[f"{name}.weight"]

    def linear(x, name):
        return x @ w[f"{name}_proj.weight"].T + w.get(f"{name}_proj.bias", 0)

    def rope(x):
        frequencies, magnitudes = np.array([_frequency(c, pair, size) for pair in range(size // 2)]).T
        turns = magnitudes * np.exp(1j * np.outer(range(len(x)), frequencies))[:, None]
        turned = (x[..., : size // 2] + 1j * x[..., size // 2 :]) * turns
        return np.concatenate([turned.real, turned.imag], -1)

    x, size = w["model.embed_tokens.weight"][tokens], c.get("head_dim", c["hidden_size"] // c["num_attention_heads"])
    for layer in (f"model.layers.{i}" for i in range(c["num_hidden_layers"])):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (linear(h, f"{layer}.self_attn.{name}").reshape(len(x), -1, size) for name in "qkv")
        if c["model_type"] == "qwen3":
            q, k = norm(q, f"{layer}.self_attn.q_norm"), norm(k, f"{layer}.self_attn.k_norm")
        x = x + linear(_attend(rope(q), rope(k), v, size**-0.5), f"{layer}.self_attn.o")
        gate, up = (linear(norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp.{n}") for n in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down")
    return norm(x, "model.norm") @ w.get("lm_head.weight", w["model.embed_tokens.weight"]).T


def _gpt2_logits(c, w, tokens):
    def norm(x, name):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w[f"{name}.weight"] + w[
            f"{name}.bias"
        ]

    def linear(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    x, size = w["wte.weight"][tokens] + w["wpe.weight"][: len(tokens)], c["n_embd"] // c["n_head"]
    for i in range(c["n_layer"]):
        q, k, v = np.split(linear(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn").reshape(len(x), -1, size), 3, 1)
        scale = size**-0.5 if c.get("scale_attn_weights", True) else 1
        scale /= i + 1 if c.get("scale_attn_by_inverse_layer_idx") else 1
        x = x + linear(_attend(q, k, v, scale), f"h.{i}.attn.c_proj")
        h = linear(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
        x = x + linear(h * (1 + np.tanh((2 / math.pi) ** 0.5 * (h + 0.044715 * h**3))) / 2, f"h.{i}.mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


def textbook_logits(config, tensors, tokens):
    return (_gpt2_logits if config["model_type"] == "gpt2" else _llama_logits)(config, tensors, list(tokens))
