"""Checkpoints of the transformers library, from a folder or the hub, as a PyTorch module with example inputs."""

import inspect
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ipu.frontends.hub import Repository
from ipu.frontends.pytorch import quietly, require
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError, UsageError
from ipu_target.files import read_text

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
TOKENS, SAMPLES, PIXELS = 128, 16_000, 224
"""The length of a text, the length of a sound and the side of an image, where nothing else gives them."""

Place = Path | Repository


def find(place: Place, file: str) -> Path | None:
    if isinstance(place, Repository):
        return place.find(file)
    return place / file if (place / file).is_file() else None


def load_module(name: str, place: Place) -> Any:
    """The class that the checkpoint was saved from, in f32. Of a model that decodes a sequence, only the encoder."""
    reason = "it has no ONNX file, so it must be read with PyTorch"
    torch, transformers = require(name, "torch", reason), require(name, "transformers", reason)
    source, revision = (place.name, place.commit) if isinstance(place, Repository) else (place, None)
    options = {"revision": revision or "main", "trust_remote_code": False}
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    with quietly(name, "transformers cannot load this checkpoint"):
        config = transformers.AutoConfig.from_pretrained(source, **options)
        kind = getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)
        module, report = kind.from_pretrained(source, dtype=torch.float32, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise IpuError(f"{name}: the checkpoint lacks {len(missing)} of the model's weights, such as '{missing[0]}'")
    return module.get_encoder() if "decoder_input_ids" in inspect.signature(module.forward).parameters else module


def _image_size(place: Place, config: Any) -> tuple[int, int]:
    """What the checkpoint's preprocessor makes of a square image, or else what the model was built for."""
    try:
        settings = json.loads(read_text(path)) if (path := find(place, PREPROCESSOR)) else {}
    except ValueError as error:
        raise IpuError(f"{place}: cannot read {PREPROCESSOR}: {error}") from None
    crop = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    match crop or settings.get("size") or getattr(config, "image_size", None):
        case {"height": height, "width": width} | [height, width]:
            return height, width
        case int(side) | {"shortest_edge": side}:
            return side, side
    return PIXELS, PIXELS


def _ports(name: str, place: Place, module: Any) -> tuple[dict[str, list[int | str]], dict[str, int]]:
    """The shape of each input, and the default of each named dimension."""
    config, takes = module.config, inspect.signature(module.forward).parameters
    text, vision = getattr(config, "text_config", None), getattr(config, "vision_config", None)
    kinds = ["input_ids", "pixel_values"] if text and vision else [module.main_input_name]
    shapes: dict[str, list[int | str]] = {}
    sizes = {"batch_size": 1}
    for kind in kinds:
        if kind == "input_ids":
            names = ["input_ids", "attention_mask"]
            if getattr(text or config, "type_vocab_size", 0) > 1:
                names.append("token_type_ids")
            shapes |= {port: ["batch_size", "sequence_length"] for port in names if port in takes}
            sizes["sequence_length"] = min(TOKENS, _positions(text or config))
        elif kind == "pixel_values":
            shapes[kind] = ["batch_size", getattr(vision or config, "num_channels", 3), "height", "width"]
            sizes["height"], sizes["width"] = _image_size(place, vision or config)
        elif kind == "input_values":
            shapes[kind], sizes["sequence_length"] = ["batch_size", "sequence_length"], SAMPLES
        elif kind == "input_features" and hasattr(config, "max_source_positions") and hasattr(config, "num_mel_bins"):
            shapes[kind] = ["batch_size", config.num_mel_bins, 2 * config.max_source_positions]
        else:
            raise IpuError(f"{name}: the shape of the input '{kind}' is not known; pass --inputs")
    return shapes, sizes


def _positions(config: Any) -> int:
    """How many tokens the model has positions for. RoBERTa and its kin count them from after the padding token."""
    count = getattr(config, "max_position_embeddings", 0) or TOKENS
    if "roberta" in config.model_type or config.model_type in ("camembert", "mpnet"):
        count -= config.pad_token_id + 1
    return count if count > 0 else TOKENS


def example_inputs(
    name: str, place: Place, module: Any, dims: Mapping[str, int], given: Mapping[str, Array]
) -> dict[str, Array]:
    """Arrays for `forward`, of which only the shapes and types matter. Any that are `given` decide the inputs."""
    if given:
        arrays = {port or module.main_input_name: array for port, array in given.items()}
        return {port: x.astype(np.float32 if x.dtype.kind == "f" else np.int64) for port, x in arrays.items()}
    shapes, sizes = _ports(name, place, module)
    for dim, size in dims.items():
        if dim not in sizes:
            raise UsageError(f"{name} has no dimension '{dim}'; it has {', '.join(sizes)}")
        if size < 1:
            raise UsageError(f"--dim {dim} must be at least 1, got {size}")
    sizes |= dims
    return {
        port: np.ones(
            [sizes[dim] if isinstance(dim, str) else dim for dim in shape],
            np.int64 if port.endswith(("_ids", "_mask")) else np.float32,
        )
        for port, shape in shapes.items()
    }
