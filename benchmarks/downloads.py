"""Models as they are downloaded, against the library that they were made for. Cycles are simulated.

    python benchmarks/downloads.py [--effort N] [--engine code|models] [NAME ...]

The checkpoints hold only safetensors, and are compiled by their hub names alone. This needs the `torch` extra.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download

import ipu
from ipu.checking.comparison import compare_array

MINILM = "Xenova/all-MiniLM-L6-v2"
TEXT = "The night train to Vienna leaves from platform four, and reaches the mountains before it is light. " * 5
CHECKPOINTS = {
    "vit": ("google/vit-base-patch16-224", "AutoModelForImageClassification"),
    "dinov2": ("facebook/dinov2-small", "AutoModel"),
    "resnet": ("microsoft/resnet-50", "AutoModelForImageClassification"),
    "bert": ("google-bert/bert-base-uncased", "AutoModelForMaskedLM"),
    "whisper": ("openai/whisper-tiny", "AutoModel"),
    "t5": ("google-t5/t5-small", "AutoModel"),
}

Arrays = Mapping[str, np.ndarray]


def inputs_for(repository: str, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
    """A padded text from the model's own tokenizer, or smooth noise for an image or a spectrogram."""
    if "input_ids" in shapes:
        tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
        tokens = tokenizer(TEXT, padding="max_length", truncation=True, max_length=shapes["input_ids"][1])
        return {name: np.array([tokens.get(name, [0] * shape[1])], np.int64) for name, shape in shapes.items()}
    ((name, shape),) = shapes.items()
    noise = np.random.default_rng(0).standard_normal(shape)
    return {name: np.sin(np.cumsum(noise, -1) / 8).astype(np.float32)}


def run(
    source: str, repository: str, reference: Callable[[Arrays], Arrays], engine: str, **options: Any
) -> dict[str, Any]:
    start = time.process_time()
    executable = ipu.compile(source, **options).using(engine)
    seconds = time.process_time() - start
    inputs = inputs_for(repository, {name: port.shape for name, port in executable.simulator.inputs.items()})
    result, expected = executable.run(inputs), reference(inputs)
    cosines = {name: compare_array(name, ours, expected[name], 0, 1).cosine for name, ours in result.outputs.items()}
    return {
        "cosine": {name: round(cosine, 6) for name, cosine in cosines.items()},
        "cycles": result.cycles,
        "max_tile_bytes": executable.figures["max_tile_bytes"],
        "compile_cpu_seconds": round(seconds, 1),
    }


def checkpoint(repository: str, kind: str, **options: Any) -> dict[str, Any]:
    def reference(inputs: Arrays) -> Arrays:
        model = getattr(transformers, kind).from_pretrained(repository, dtype=torch.float32)
        model = model.get_encoder() if model.config.is_encoder_decoder else model
        with torch.no_grad():
            outputs = model(**{name: torch.from_numpy(array) for name, array in inputs.items()})
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    return run(f"hf:{repository}", repository, reference, **options)


def minilm(source: str, path: str, **options: Any) -> dict[str, Any]:
    def reference(inputs: Arrays) -> Arrays:
        return {"last_hidden_state": np.asarray(onnxruntime.InferenceSession(path).run(None, dict(inputs))[0])}

    return run(source, MINILM, reference, dims={"batch_size": 1, "sequence_length": 128}, **options)


def quantised(**options: Any) -> dict[str, Any]:
    file = "onnx/model_quantized.onnx"
    return minilm(f"hf:{MINILM}/{file}", hf_hub_download(MINILM, file), **options)


def optimised(**options: Any) -> dict[str, Any]:
    """The float model after onnxruntime's transformer optimiser, which fuses attention, norms and GELU."""
    from onnxruntime.transformers.optimizer import optimize_model

    with tempfile.TemporaryDirectory() as folder:
        model = optimize_model(hf_hub_download(MINILM, "onnx/model.onnx"), "bert", num_heads=12, hidden_size=384)
        model.save_model_to_file(path := f"{folder}/model.onnx")
        return minilm(path, path, **options)


MODELS: dict[str, Callable[..., dict[str, Any]]] = {
    "minilm-quantised": quantised,
    "minilm-optimised": optimised,
    **{name: partial(checkpoint, *entry) for name, entry in CHECKPOINTS.items()},
}


def measure() -> dict[str, Any]:
    return {name: model(engine="code", effort=0) for name, model in MODELS.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODELS)}; all by default")
    parser.add_argument("--effort", type=int, help="as for 'ipu compile'")
    parser.add_argument("--engine", choices=("code", "models"), default="code", help="as for 'ipu run'")
    args = parser.parse_args()
    given = {} if args.effort is None else {"effort": args.effort}
    for model_name in args.names or MODELS:
        print(json.dumps({model_name: MODELS[model_name](engine=args.engine, **given)}), flush=True)
