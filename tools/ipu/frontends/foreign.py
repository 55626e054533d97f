"""Models that reach the graph as ONNX: ONNX itself, PyTorch, and the checkpoints of transformers."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ipu.frontends import pretrained, pytorch
from ipu.frontends.hub import Repository, parse_name
from ipu.graph import Graph
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError, UsageError

if TYPE_CHECKING:
    from onnx import ModelProto

    from ipu.frontends.onnx.files import HubFile

ONNX_FILES = ("onnx/model.onnx", "model.onnx")
MAX_LISTED_FILES = 8

Arrays = Mapping[str, Array]
Loaded = tuple[str, Graph, Callable[[Arrays], Arrays]]


def is_foreign(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return str(source).startswith("hf:") or str(source).lower().endswith((".onnx", ".pt2")) or os.path.isdir(source)
    return type(source).__name__ == "ModelProto" or pytorch.is_pytorch(source)


def _arrays(examples: Any, inputs: Arrays) -> Arrays:
    if examples is None:
        return inputs
    if not isinstance(examples, Mapping):
        raise UsageError("for this model, example_inputs must map the names of inputs to arrays")
    return {name: np.asarray(array) for name, array in examples.items()}


def _other_onnx_files(place: pretrained.Place) -> str:
    """Advice that names the ONNX files which are not where we look, if there are any."""
    files = place.files() if isinstance(place, Repository) else [path.name for path in place.glob("*.onnx")]
    if not (found := sorted(file for file in files if file.endswith(".onnx"))):
        return ""
    more = ", ..." if len(found) > MAX_LISTED_FILES else ""
    return f"; name one of its other ONNX files, as in {place}/{found[0]}: {', '.join(found[:MAX_LISTED_FILES])}{more}"


def _export_checkpoint(name: str, place: pretrained.Place, dims: Mapping[str, int], inputs: Arrays) -> "ModelProto":
    if pretrained.find(place, pretrained.CONFIG) is None:
        cause = f"it has no ONNX file at {' or '.join(ONNX_FILES)}, and no {pretrained.CONFIG} of a checkpoint"
        cause += _other_onnx_files(place)
        files = [*ONNX_FILES, pretrained.CONFIG]
        raise place.missing(files, cause) if isinstance(place, Repository) else IpuError(f"{name}: {cause}")
    try:
        module = pretrained.load_module(name, place)
    except IpuError as error:
        raise IpuError(f"{error}{_other_onnx_files(place)}") from None
    return pytorch.export(name, module, pretrained.example_inputs(name, place, module, dims, inputs))


def onnx_file(name: str) -> "HubFile | Path | None":
    """The ONNX file that a path or an `hf:` name means, if it is one or holds one in the usual place."""
    from ipu.frontends.onnx.files import HubFile

    if not name.startswith("hf:") and not os.path.isdir(name):
        return Path(name) if name.lower().endswith(".onnx") else None
    place, file = parse_name(name) if name.startswith("hf:") else (Path(name), None)
    if file := file or next((file for file in ONNX_FILES if pretrained.find(place, file)), None):
        return HubFile(name, place, file) if isinstance(place, Repository) else place / file
    return None


def without_weights(name: str) -> Any:
    """What to load for a model whose shapes are all that matter. An ONNX model is read without its weights."""
    from ipu.frontends.onnx.files import read_model

    if not is_foreign(name) or (file := onnx_file(name)) is None:
        return name
    model = read_model(file, shapes_only=True)[1]
    model.graph.name = name
    return model


def _load_collection(name: str, dims: Mapping[str, int], inputs: Arrays) -> Loaded:
    """A folder or a repository: the ONNX file that it holds, or else its checkpoint."""
    from ipu.frontends.onnx import load_onnx

    if file := onnx_file(name):
        return load_onnx(file, dims, inputs)
    place = parse_name(name)[0] if name.startswith("hf:") else Path(name)
    return load_onnx(_export_checkpoint(name, place, dims, inputs), {}, {})


def _load_pytorch(name: str, source: Any, dims: Mapping[str, int], inputs: Arrays, examples: Any) -> Loaded:
    """A dynamic dimension of a program that nothing else binds has the size that it has in the examples."""
    from ipu.frontends.onnx import load_onnx
    from ipu.frontends.onnx.ports import dimensions, fed_inputs

    model, sizes = pytorch.export(name, source, examples), {}
    if hasattr(source, "graph_signature") and not inputs:
        for value, shape in zip(fed_inputs(model), pytorch.example_shapes(source, examples), strict=False):
            pairs = zip(dimensions(value), shape, strict=False)
            sizes |= {dim: size for dim, size in pairs if isinstance(dim, str) and dim.isidentifier()}
    return load_onnx(model, sizes | dict(dims), inputs)


def load_foreign(source: Any, dims: Mapping[str, int], inputs: Arrays, examples: Any = None) -> Loaded:
    """The model's name, its graph, and a reference that does not pass through the importer."""
    from ipu.frontends.onnx import load_onnx

    if pytorch.is_pytorch(source):
        return _load_pytorch(type(source).__name__, source, dims, inputs, examples)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    if name.startswith("hf:") or os.path.isdir(name):
        return _load_collection(name, dims, _arrays(examples, inputs))
    if name.lower().endswith(".pt2"):
        return _load_pytorch(name, pytorch.read_program(name), dims, inputs, examples)
    return load_onnx(source, dims, _arrays(examples, inputs))
