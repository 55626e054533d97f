"""Exports the models that models.py, transformers_speed.py and convolution.py run.

torch is no dependency of this project, so give this script an environment of its own:

    python -m venv export && export/bin/pip install torch transformers onnx onnxscript pillow scikit-image
    export/bin/python benchmarks/export_models.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage import data
from transformers import (
    AutoModelForCausalLM,
    AutoModelForCTC,
    AutoModelForImageClassification,
    AutoTokenizer,
    BertConfig,
    BertModel,
)

FOLDER = Path.home() / ".cache" / "ipu-compiler" / "models"
TOKENS = 128
SAMPLE_RATE = 16_000
TEXT = """A compiler turns a description of a computation into a program for a machine. When the machine has more than a
thousand small processors, each with a little memory of its own, most of the work is deciding where the data should
live and when it should move. The arithmetic is the easy part. A good plan keeps every processor busy and sends each
number as few times as it can, while a bad plan leaves most of the chip waiting for a message that has not arrived yet.
The people who first built such machines wrote their plans by hand, and it often took them several weeks to find one
that worked well. Today we expect a program to find a better one in less than a minute, and to tell us why."""


class OneOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list[str], output: str = "logits", **fixed: object):
        super().__init__()
        self.model, self.names, self.output, self.fixed = model, names, output, fixed

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.fixed)[self.output]


def export_any_batch(path: Path, model: torch.nn.Module, inputs: dict[str, torch.Tensor], output: str) -> None:
    names = {"input_names": list(inputs), "output_names": [output], "dynamic_axes": {x: {0: "batch"} for x in inputs}}
    wrapped = OneOutput(model, list(inputs), output).eval()
    torch.onnx.export(wrapped, tuple(inputs.values()), path, **names, opset_version=17, dynamo=False)


def export(path: Path, model: torch.nn.Module, inputs: dict[str, np.ndarray], **fixed: object) -> None:
    names, arguments = list(inputs), tuple(map(torch.from_numpy, inputs.values()))
    wrapped = OneOutput(model, names, **fixed).eval()
    torch.onnx.export(wrapped, arguments, path, input_names=names, output_names=["logits"], dynamo=True, verbose=False)
    np.savez(path.with_suffix(".inputs.npz"), **inputs)


def pixels(*images: np.ndarray) -> np.ndarray:
    """Photographs that ship with scikit-image, prepared as this ViT expects."""
    resized = [Image.fromarray(image).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR) for image in images]
    return np.ascontiguousarray(np.stack(resized).transpose(0, 3, 1, 2) / 127.5 - 1, np.float32)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    vit = AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export(folder / "vit.onnx", vit, {"pixel_values": pixels(data.chelsea())})
    np.savez(folder / "vit.calibration.npz", pixel_values=pixels(data.astronaut(), data.coffee()))

    export_any_batch(folder / "vit-base.onnx", vit, {"pixel_values": torch.zeros(2, 3, 224, 224)}, "logits")

    ones = torch.ones(2, TOKENS, dtype=torch.int64)
    text = {"input_ids": ones, "attention_mask": ones.triu(), "token_type_ids": 0 * ones}
    torch.manual_seed(0)
    large = BertConfig(hidden_size=1024, num_hidden_layers=24, num_attention_heads=16, intermediate_size=4096)
    for size, bert in (
        ("base", BertModel.from_pretrained("google-bert/bert-base-uncased")),
        ("large", BertModel(large)),
    ):
        export_any_batch(folder / f"bert-{size}.onnx", bert, text, "last_hidden_state")

    name = "distilbert/distilgpt2"
    ids = np.array([AutoTokenizer.from_pretrained(name)(" ".join(TEXT.split())).input_ids[:TOKENS]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    export(folder / "distilgpt2.onnx", AutoModelForCausalLM.from_pretrained(name), inputs, use_cache=False)

    resnet = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    export_any_batch(folder / "resnet.onnx", resnet, {"pixel_values": torch.zeros(2, 3, 224, 224)}, "logits")

    noise = np.random.default_rng(0).standard_normal((1, 5 * SAMPLE_RATE), np.float32)
    speech = AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    export(folder / "wav2vec2.onnx", speech, {"input_values": noise})


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else FOLDER)
