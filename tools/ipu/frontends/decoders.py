"""Turns a decoder into the programs that generate text, with its cache as state."""

import os
import re
from collections.abc import Callable
from typing import Protocol

from ipu.frontends.checkpoints import read_checkpoint
from ipu.frontends.checkpoints.files import Folder
from ipu.frontends.models import Model
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError, UsageError

CHUNK = 8
"""The tokens of a prompt that one call of `prefill` takes."""
CANDIDATES = 64
"""The most that `candidates` gives, which is 512 bytes with their indices."""
WEIGHT_BITS = (16, 8, 4)
DEFAULT_CONTEXT = 256
LONGEST_CONTEXT = 1 << 20


class Decoder(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def folder(self) -> Folder:
        """Where its tokenizer and configuration are looked for."""
        ...

    @property
    def vocabulary(self) -> int: ...

    @property
    def longest(self) -> tuple[int, str]:
        """The longest context, and what sets it."""
        ...

    def check_weights(self) -> None:
        """Refuses, without reading them, weights that do not match."""

    def network(self, g: Graph, context: int, dtype: str, bits: int) -> Callable[[Tensor, Tensor], Tensor]:
        """A function that builds, from T tokens and the position of the first, their f32 logits and the new cache."""
        ...

    def reference(self, tokens: list[int], bits: int) -> Array:
        """The f32 logits after each of the tokens, computed on the host."""
        ...


def is_onnx_file(name: str) -> bool:
    """On the hub, a revision may follow the path."""
    return re.search(r"\.onnx(@[^/]*)?$", name, re.IGNORECASE) is not None


def read_decoder(source: str | os.PathLike[str], shapes_only: bool = False) -> Decoder:
    """A checkpoint in a folder or on the hub, or an ONNX decoder."""
    name = os.fspath(source)
    if is_onnx_file(name):
        from ipu.frontends.onnx.decoder import read_onnx_decoder

        return read_onnx_decoder(name, shapes_only)
    if not name.startswith("hf:") and not os.path.isdir(name):
        cause = (
            "this is not a decoder"
            if os.path.exists(name) or name.startswith("example:")
            else "there is no such folder"
        )
        raise IpuError(f"{name}: {cause}; give a checkpoint's folder, hf:OWNER/NAME, an .onnx file or a package")
    return read_checkpoint(Folder.of(name))


def choose_context(decoder: Decoder, given: int | None, needed: int = 0) -> int:
    """Unless it is given, the context is the default, or as much more as is `needed` and the model allows."""
    longest, limit = decoder.longest
    if given is None:
        return min(longest, max(DEFAULT_CONTEXT, needed + -needed % 64))
    if not 2 <= given <= LONGEST_CONTEXT:
        raise UsageError(f"the context must be from 2 to {LONGEST_CONTEXT:,} tokens, got {given}")
    if given > longest:
        raise IpuError(f"{decoder.name}: a context of {given} tokens is more than the model's {limit}, {longest}")
    return given


def decoder_model(decoder: Decoder, context: int, precision: str | None, bits: int) -> Model:
    """The programs of a package for `ipu generate`. `decode` comes first, so that it decides where weights rest."""
    if bits not in WEIGHT_BITS:
        raise UsageError(f"weights can have 16, 8 or 4 bits, not {bits}")
    if precision == "f8":
        raise UsageError("text is generated at f16 or f32; for smaller weights, pass --weight-bits 8")
    g = Graph()
    forward = decoder.network(g, context, precision or "f16", bits)

    def logits_of(count: int) -> Tensor:
        return forward(g.input("tokens", [count], "i32"), g.input("position", [1], "i32"))

    def last_logits() -> Tensor:
        return g.state("logits", [decoder.vocabulary], "f32")

    with g.program("decode"):
        logits = logits_of(1).reshape(-1)
        g.assign("logits", logits)
        g.output("token", g.top_k(logits, 1, label="best")[1])
    if context > CHUNK:
        with g.program("prefill"):
            logits_of(CHUNK)
    with g.program("candidates"):
        values, tokens = g.top_k(last_logits(), min(CANDIDATES, decoder.vocabulary), label="candidates")
        g.output("logits", values)
        g.output("tokens", tokens)
    with g.program("logits"):
        g.output("logits", last_logits())
    return Model(decoder.name, g.module, g.weights, None)
