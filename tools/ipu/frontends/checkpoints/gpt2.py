"""GPT-2.

Its layer norms become RMS norms, which fuse into the product that follows. That is exact: only norms read the
residual stream, so all that is added to it may be centred first, and a norm's bias can join that product's.
"""

import numpy as np

from ipu.frontends.checkpoints.architecture import Architecture, Recipe
from ipu.frontends.checkpoints.config import ACTIVATIONS, Config
from ipu.frontends.checkpoints.files import Folder, Tensors
from ipu_dialects.graph import Array


def _centred(array: Array) -> Array:
    return array - array.mean(0)


def gpt2(config: Config, folder: Folder) -> Architecture:
    config.only("add_cross_attention", False)
    config.only("pruned_heads", {})
    width, heads, layers = config.count("n_embd", 768), config.count("n_head", 12), config.count("n_layer", 12)
    hidden, words = config.count("n_inner", 4 * width), config.count("vocab_size", 50257)
    longest, tensors = config.count("n_positions", 1024), Tensors(folder, "transformer.")
    if width % heads:
        raise config.refusal("n_head", f"it must divide n_embd, which is {width}")
    scaled, by_layer = config.flag("scale_attn_weights", True), config.flag("scale_attn_by_inverse_layer_idx")
    layer: dict[str, Recipe] = {}

    def query_factors(i: int) -> Array:
        """Attention always divides by the root of the head size, so any other scale goes into the queries."""
        factor = (1 if scaled else (width // heads) ** 0.5) / (i + 1 if by_layer else 1)
        return np.repeat(np.array([factor, 1, 1], np.float32), width)

    def linear(name: str, theirs: str, outputs: int, inputs: int, norm: str | None) -> None:
        shapes = {f"{theirs}.weight": (inputs, outputs), f"{theirs}.bias": (outputs,)}
        if norm:
            shapes |= {f"{norm}.weight": (inputs,), f"{norm}.bias": (inputs,)}
            layer[f"{name}.norm"] = Recipe((inputs,), lambda i: tensors[f"h.{i}.{norm}.weight"])
        tensors.expected |= {f"h.{i}.{key}": shape for i in range(layers) for key, shape in shapes.items()}

        def finished(array: Array, i: int) -> Array:
            if name == "qkv":
                return (array.T * query_factors(i)).T
            return array if norm else _centred(array)

        def bias(i: int) -> Array:
            own = tensors[f"h.{i}.{theirs}.bias"]
            return own + tensors[f"h.{i}.{norm}.bias"] @ tensors[f"h.{i}.{theirs}.weight"] if norm else own

        layer[name] = Recipe((outputs, inputs), lambda i: finished(tensors[f"h.{i}.{theirs}.weight"].T, i))
        layer[f"{name}.bias"] = Recipe((outputs,), lambda i: finished(bias(i), i))

    linear("qkv", "attn.c_attn", 3 * width, width, "ln_1")
    linear("out", "attn.c_proj", width, width, None)
    linear("up", "mlp.c_fc", hidden, width, "ln_2")
    linear("down", "mlp.c_proj", width, hidden, None)
    head = "wte.weight" if config.flag("tie_word_embeddings", True) else "lm_head.weight"
    tensors.expected |= {"wte.weight": (words, width), head: (words, width), "wpe.weight": (longest, width)}
    tensors.expected |= {"ln_f.weight": (width,), "ln_f.bias": (width,)}
    outer = {
        "embedding": Recipe((words, width), lambda _: tensors["wte.weight"]),
        "positions": Recipe((longest, width), lambda _: tensors["wpe.weight"]),
        "head.norm": Recipe((width,), lambda _: tensors["ln_f.weight"]),
        "head.bias": Recipe((words,), lambda _: tensors[head] @ tensors["ln_f.bias"]),
    }
    if head != "wte.weight":
        outer["head"] = Recipe((words, width), lambda _: tensors[head])
    return Architecture(
        tensors,
        layers,
        heads,
        heads,
        width // heads,
        config.choice("activation_function", ACTIVATIONS, "gelu_new"),
        config.number("layer_norm_epsilon", 1e-5),
        longest,
        "n_positions",
        layer,
        outer,
        centred=True,
    )
