"""Pretrained models against onnxruntime. Cycles are simulated.

    python benchmarks/models.py [minilm] [vit] [distilgpt2]

MiniLM is downloaded. The other two come from benchmarks/export_models.py, and are skipped until that has run.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import ipu
from ipu.checking.comparison import compare_array

FOLDER = Path.home() / ".cache" / "ipu-compiler" / "models"
MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "How do I keep bread from going stale?",
    "Store the loaf in a paper bag, or slice it and freeze it.",
    "Sourdough needs a long, cool rise before it is baked in a very hot oven.",
    "The night train to Vienna leaves from platform four.",
]

Arrays = dict[str, np.ndarray]


def run(path: Path | str, inputs: Arrays, **options: Any) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """Figures, then the first output as we compute it and as onnxruntime does."""
    session = onnxruntime.InferenceSession(str(path))
    name = session.get_outputs()[0].name
    expected = np.asarray(session.run([name], inputs)[0])
    start = time.process_time()
    executable = ipu.compile(path, **options)
    compile_seconds = time.process_time() - start
    result = executable.run(inputs)
    figures = {
        "cosine": round(compare_array(name, result.outputs[name], expected, 0, 1).cosine, 6),
        "cycles": result.cycles,
        "max_tile_bytes": executable.figures["max_tile_bytes"],
        "compile_cpu_seconds": round(compile_seconds, 1),
    }
    return figures, np.asarray(result.outputs[name], np.float32), expected


def ranking(states: np.ndarray, mask: np.ndarray) -> list[int]:
    """The other sentences, by falling similarity of their mean token to the first one's."""
    embeddings = (states * mask[..., None]).sum(1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    return (1 + np.argsort(-embeddings[1:] @ embeddings[0])).tolist()


def minilm() -> dict[str, Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()  # It pads to 128 tokens.
    encodings, path = [tokenizer.encode(text) for text in SENTENCES], hf_hub_download(MINILM, "onnx/model.onnx")
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {name: np.array([getattr(item, field) for item in encodings], np.int64) for name, field in fields.items()}
    first = {name: array[:1] for name, array in inputs.items()}
    single = run(path, first, dims={"batch_size": 1, "sequence_length": 128})[0]
    batch, ours, theirs = run(path, inputs, dims={"batch_size": len(SENTENCES), "sequence_length": 128})
    mask = inputs["attention_mask"]
    return {"batch_1": single, "padded_batch_4": batch | {"same_ranking": ranking(ours, mask) == ranking(theirs, mask)}}


def vit() -> dict[str, Any]:
    """The f8 scales come from other photographs than the one that is classified."""
    inputs, results = dict(np.load(FOLDER / "vit.inputs.npz")), {}
    for precision, options in (("f16", {}), ("f8", {"calibrate": str(FOLDER / "vit.calibration.npz")})):
        figures, ours, theirs = run(FOLDER / "vit.onnx", inputs, precision=precision, **options)
        results[precision] = figures | {"same_class": bool(ours.argmax() == theirs.argmax())}
    return results


def distilgpt2() -> dict[str, Any]:
    figures, ours, theirs = run(FOLDER / "distilgpt2.onnx", dict(np.load(FOLDER / "distilgpt2.inputs.npz")))
    same = ours.argmax(-1) == theirs.argmax(-1)
    return figures | {"positions": same.size, "same_next_token": round(float(same.mean()), 4)}


def measure(*names: str) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for model in (minilm, vit, distilgpt2):
        if not names or model.__name__ in names:
            ready = model is minilm or (FOLDER / f"{model.__name__}.onnx").exists()
            results[model.__name__] = model() if ready else "skipped: run benchmarks/export_models.py first"
    return results


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:]), indent=2))
