"""The Llama family. Mistral adds a sliding window, Qwen2 biases on Q, K and V, and Qwen3 a norm on each head."""

import numpy as np

from ipu.frontends.checkpoints.architecture import Architecture, Recipe
from ipu.frontends.checkpoints.config import ACTIVATIONS, Config
from ipu.frontends.checkpoints.files import Folder, Tensors
from ipu.frontends.checkpoints.rope import rotation_table
from ipu_dialects.graph import Shape


def _window(config: Config, kind: str, layers: int) -> int | None:
    """The sliding window, if any layer has one. It changes nothing in a context that is no longer."""
    if kind == "mistral":
        slides = config.data.get("sliding_window", 4096) is not None
    elif isinstance(types := config.get("layer_types"), list):
        slides = any(each != "full_attention" for each in types)
    else:
        full_layers = config.get("max_window_layers", 28)
        slides = config.flag("use_sliding_window") and not (isinstance(full_layers, int) and full_layers >= layers)
    return config.count("sliding_window", 4096) if slides else None


def llama(config: Config, folder: Folder) -> Architecture:
    kind, tensors = config.get("model_type"), Tensors(folder, "model.")
    width, hidden, words = config.count("hidden_size"), config.count("intermediate_size"), config.count("vocab_size")
    layers, heads = config.count("num_hidden_layers"), config.count("num_attention_heads")
    groups = config.count("num_key_value_heads", heads)
    size = config.count("head_dim", 128 if kind == "qwen3" else width // heads)
    if heads % groups:
        raise config.refusal("num_key_value_heads", f"it must divide num_attention_heads, which is {heads}")

    def joined(shape: Shape, parts: dict[str, Shape]) -> Recipe:
        """Tensors of a layer, end to end."""
        tensors.expected |= {f"layers.{i}.{name}": part for i in range(layers) for name, part in parts.items()}
        return Recipe(shape, lambda i: np.concatenate([tensors[f"layers.{i}.{name}"] for name in parts]).reshape(shape))

    def vector(name: str, length: int) -> Recipe:
        return joined((length,), {f"{name}.weight": (length,)})

    def linear(name: str, outputs: Shape, inputs: int, parts: dict[str, int], biased: bool) -> dict[str, Recipe]:
        recipes = {name: joined((*outputs, inputs), {f"{part}.weight": (n, inputs) for part, n in parts.items()})}
        if biased:
            recipes[f"{name}.bias"] = joined(outputs, {f"{part}.bias": (n,) for part, n in parts.items()})
        return recipes

    def whole(name: str, *shape: int) -> Recipe:
        tensors.expected[name] = shape
        return Recipe(shape, lambda _: tensors[name])

    attention_bias = kind in ("llama", "qwen3") and config.flag("attention_bias")
    mlp_bias = kind == "llama" and config.flag("mlp_bias")
    qkv = {"self_attn.q_proj": heads * size, "self_attn.k_proj": groups * size, "self_attn.v_proj": groups * size}
    layer = {
        "qkv.norm": vector("input_layernorm", width),
        "up.norm": vector("post_attention_layernorm", width),
        **linear("qkv", (sum(qkv.values()),), width, qkv, attention_bias or kind == "qwen2"),
        **linear("out", (width,), heads * size, {"self_attn.o_proj": width}, attention_bias),
        **linear("up", (2, hidden), width, {"mlp.gate_proj": hidden, "mlp.up_proj": hidden}, mlp_bias),
        **linear("down", (width,), hidden, {"mlp.down_proj": width}, mlp_bias),
    }
    if kind == "qwen3":
        layer |= {"q.norm": vector("self_attn.q_norm", size), "k.norm": vector("self_attn.k_norm", size)}
    outer = {"embedding": whole("embed_tokens.weight", words, width), "head.norm": whole("norm.weight", width)}
    if not config.flag("tie_word_embeddings"):
        outer["head"] = whole("lm_head.weight", words, width)
    trained, window = config.count("max_position_embeddings", 2048), _window(config, kind, layers)
    longest, limit = (window, "sliding_window") if window and window < trained else (trained, "max_position_embeddings")
    activation, epsilon = config.choice("hidden_act", ACTIVATIONS, "silu"), config.number("rms_norm_eps", 1e-6)
    rotation = rotation_table(config, size, trained)
    return Architecture(
        tensors, layers, heads, groups, size, activation, epsilon, longest, limit, layer, outer, rotation
    )
