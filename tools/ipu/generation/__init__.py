"""Generating text from Python."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from ipu import api
from ipu.extension import loading
from ipu.frontends.decoders import Decoder, choose_context, decoder_model, read_decoder
from ipu.frontends.models import Model
from ipu.generation.generator import MAX_NEW_TOKENS, Generation, Generator, check_room
from ipu.generation.sampling import Sampling
from ipu.generation.text import Text
from ipu_passes.manager import PassManager
from ipu_passes.options import check_options
from ipu_target.errors import UsageError

Build = Callable[[Model, Mapping[str, Any]], api.Executable]


def model_and_options(
    decoder: Decoder, context: int, bits: int, options: Mapping[str, Any]
) -> tuple[Model, dict[str, Any]]:
    """The precision is built into the programs, whose logits stay in f32."""
    for name in ("weights", "calibrate"):
        if name in options:
            raise UsageError(f"--{name} does not apply to generating text")
    model = decoder_model(decoder, context, options.get("precision"), bits)
    return model, {name: value for name, value in options.items() if name != "precision"}


def compile_decoder(
    decoder: Decoder, text: Text, context: int, bits: int, options: Mapping[str, Any], build: Build
) -> Generator:
    model, options = model_and_options(decoder, context, bits, options)
    decoder.check_weights()
    executable = build(model, options)
    executable.package.attachments.append(text.attachment(context, bits))
    return Generator(executable)


def _open(
    model: Any, prompt: Any, new_tokens: int, context: int | None, bits: int | None, options: dict[str, Any]
) -> Generator:
    start, options = time.perf_counter(), check_options(options)
    loading.load_installed()
    if isinstance(model, api.Executable) or os.fspath(model).endswith(".ipuexe"):
        if options or context or bits:
            raise UsageError("a package is already compiled, so it takes no context, weight bits or compile options")
        return Generator(model if isinstance(model, api.Executable) else api.load(model))
    decoder = read_decoder(model)
    text = Text.beside(decoder.folder, decoder.vocabulary)
    tokens = [] if prompt is None else text.encode(prompt)
    context = choose_context(decoder, context, len(tokens) + new_tokens)
    check_room(tokens, context, new_tokens)

    def build(model: Model, options: Mapping[str, Any]) -> api.Executable:
        return api.build(model, options, PassManager(model.weights), start)

    return compile_decoder(decoder, text, context, 16 if bits is None else bits, options, build)


def generator(model: Any, *, context: int | None = None, weight_bits: int | None = None, **options: Any) -> Generator:
    """Compiles a checkpoint's folder, `hf:OWNER/NAME` or an ONNX decoder once for many prompts, or opens a package.

    `options` are those of `ipu.compile`.
    """
    return _open(model, None, 0, context, weight_bits, options)


def generate(
    model: Any,
    prompt: Any,
    max_new_tokens: int = MAX_NEW_TOKENS,
    *,
    context: int | None = None,
    weight_bits: int | None = None,
    stream: Callable[[str], object] | None = None,
    **options: Any,
) -> Generation:
    """`ipu generate` in one call. It takes the arguments of `generator` and of `Generator.generate`."""
    sampling = {each.name: options.pop(each.name) for each in fields(Sampling) if each.name in options}
    Sampling(**sampling)
    prompt = prompt if isinstance(prompt, str) else list(prompt)
    opened = _open(model, prompt, max_new_tokens, context, weight_bits, options)
    return opened.generate(prompt, max_new_tokens, stream=stream, **sampling)
