"""Reads decoders as the hub keeps them: a config.json beside safetensors."""

from dataclasses import dataclass

import numpy as np

from ipu.frontends.checkpoints.architecture import Architecture
from ipu.frontends.checkpoints.config import Config
from ipu.frontends.checkpoints.files import Folder
from ipu.frontends.checkpoints.gpt2 import gpt2
from ipu.frontends.checkpoints.llama import llama
from ipu.frontends.checkpoints.network import Network
from ipu.graph import Graph
from ipu_dialects.graph import Array

FAMILIES = {"gpt2": gpt2, "llama": llama, "mistral": llama, "qwen2": llama, "qwen3": llama}
CONFIG = "config.json"


@dataclass(frozen=True)
class Checkpoint:
    """A decoder for `ipu.frontends.decoders`. Only its config.json has been read."""

    name: str
    folder: Folder
    model: Architecture

    @property
    def vocabulary(self) -> int:
        return self.model.outer["embedding"].shape[0]

    @property
    def longest(self) -> tuple[int, str]:
        return self.model.longest, self.model.limit

    def check_weights(self) -> None:
        self.model.tensors.check()

    def network(self, g: Graph, context: int, dtype: str, bits: int) -> Network:
        return Network(self.model, g, context, dtype, bits)

    def reference(self, tokens: list[int], bits: int) -> Array:
        g = Graph()
        forward = self.network(g, len(tokens), "f32", bits)
        g.output("logits", forward(g.input("tokens", [len(tokens)], "i32"), g.constant([0])))
        return g.evaluate(tokens=np.array(tokens))["logits"]


def read_checkpoint(folder: Folder) -> Checkpoint:
    if folder.find(CONFIG) is None:
        raise folder.missing([CONFIG], f"there is no {CONFIG}; a checkpoint is a folder with one, and safetensors")
    config = Config(f"{folder.name}/{CONFIG}", folder.json(CONFIG))
    family = config.choice("model_type", FAMILIES)
    if config.get("quantization_config"):
        raise config.refusal("quantization_config", "take the unquantised checkpoint, and pass --weight-bits")
    kinds = config.get("architectures", [])
    if kinds and not any(str(kind).endswith(("ForCausalLM", "LMHeadModel", "Model")) for kind in np.ravel(kinds)):
        raise config.refusal("architectures", "expected a causal language model")
    return Checkpoint(folder.name, folder, family(config, folder))
