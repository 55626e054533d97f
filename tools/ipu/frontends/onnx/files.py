"""Reads an ONNX model from disk or the Hugging Face hub, with its external data, and widens its floats to f32."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper

from ipu_target.errors import IpuError, UsageError
from ipu_target.files import read_bytes

MAX_FILE_BYTES = 1 << 31
HUB_FILES = ("onnx/model.onnx", "model.onnx")
HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


def _download(repository: str, files: Sequence[str]) -> tuple[str, Path]:
    """The first of `files` that the repository has, and its copy in the cache."""
    from huggingface_hub import errors, hf_hub_download

    offline = False
    for file in files:
        try:
            return file, Path(hf_hub_download(repository, file))
        except errors.LocalEntryNotFoundError:
            offline = True
        except errors.EntryNotFoundError:
            continue
        except Exception as error:  # The hub's client passes on the errors of whichever HTTP library it uses.
            reason = str(error).strip().partition("\n")[0]
            raise IpuError(f"hf:{repository}: cannot fetch {file}: {reason}; check the name and your access") from None
    cause = "the hub cannot be reached or does not serve it, and it is not in the cache" if offline else "no such file"
    advice = f"check the network, or name an ONNX file as hf:{repository}/PATH"
    raise IpuError(f"hf:{repository}: cannot fetch {' or '.join(files)}: {cause}; {advice}")


def _locate(source: str) -> tuple[Path, Callable[[str], Path]]:
    """The model's file, and a function that finds a file beside it."""
    if not source.startswith("hf:"):
        return Path(source), lambda location: _beside(Path(source), location)
    parts = source.removeprefix("hf:").split("/", 2)
    if len(parts) < 2 or not all(parts):
        raise UsageError(f"expected hf:OWNER/NAME or hf:OWNER/NAME/PATH, got {source}")
    repository = "/".join(parts[:2])
    file, path = _download(repository, parts[2:] or HUB_FILES)
    return path, lambda location: _download(repository, [str(PurePosixPath(file).parent / location)])[1]


def _beside(model: Path, location: str) -> Path:
    path = Path(os.path.realpath(model.parent / location))
    folders = (Path(os.path.realpath(model.parent)), Path(os.path.realpath(model)).parent)  # A cache links both files.
    if not any(path.is_relative_to(folder) for folder in folders):
        raise IpuError(f"{model}: external data '{location}' is a link to outside the model's folder")
    return path


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def _graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from _graphs(inner)


def _nodes(model: ModelProto) -> Iterator[NodeProto]:
    for owner in (*_graphs(model.graph), *model.functions):
        yield from owner.node


def _tensors(model: ModelProto) -> Iterator[TensorProto]:
    for graph in _graphs(model.graph):
        yield from graph.initializer
    for node in _nodes(model):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def _load_external(name: str, tensor: TensorProto, find: Callable[[str], Path]) -> None:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location = str(fields.get("location", ""))
    if not location or "\0" in location or os.path.isabs(location) or ".." in Path(location).parts:
        raise IpuError(f"{name}: the external data of '{tensor.name}' is outside the model's folder: '{location}'")
    if not (path := find(location)).is_file():
        raise IpuError(f"{name}: the external data file '{location}' is missing; keep it beside the model")
    try:
        size, offset = path.stat().st_size, int(fields.get("offset", 0))
        length = int(fields.get("length", size - offset))
        if not 0 <= offset <= offset + length <= size or length >= MAX_FILE_BYTES:
            raise ValueError(f"it has {size:,} bytes, and the tensor takes {length:,} from byte {offset:,}")
        with open(path, "rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
    except (OSError, ValueError) as error:
        raise IpuError(f"{name}: cannot read '{tensor.name}' from the external data '{location}': {error}") from None
    tensor.data_location = TensorProto.DEFAULT
    del tensor.external_data[:]


def _widen(model: ModelProto) -> None:
    """f16 and bf16 become f32. The reference is then f32, and `--precision` alone decides what the tiles use."""
    for tensor in _tensors(model):
        if tensor.data_type in HALVES:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for graph in _graphs(model.graph):
        del graph.value_info[:]
        for value in (*graph.input, *graph.output):
            if value.type.tensor_type.elem_type in HALVES:
                value.type.tensor_type.elem_type = TensorProto.FLOAT
    for node in _nodes(model):
        for attribute in node.attribute:
            if attribute.name in ("to", "dtype", "softmax_precision") and attribute.i in HALVES:
                attribute.i = TensorProto.FLOAT


def _no_folder(location: str) -> Path:
    raise IpuError(f"the model's external data '{location}' is not loaded; pass the model's path instead")


def read_model(source: Any) -> tuple[str, ModelProto]:
    """A name for messages, and a self-contained copy of the model at a path, at `hf:...`, or in a `ModelProto`."""
    model = ModelProto()
    if isinstance(source, ModelProto):
        name, find = source.graph.name or "model", _no_folder
        model.CopyFrom(source)
    else:
        name = os.fspath(source)
        path, find = _locate(name)
        try:
            model.ParseFromString(read_bytes(path, MAX_FILE_BYTES))
        except DecodeError:
            raise IpuError(f"{name}: not an ONNX model, or a truncated one; export or download it again") from None
    if not (model.graph.output and model.opset_import):
        raise IpuError(f"{name}: not an ONNX model, or a truncated one: it has no outputs or names no opset")
    for tensor in _tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            _load_external(name, tensor, find)
    try:
        _widen(model)
    except (ValueError, TypeError) as error:
        raise IpuError(f"{name}: a tensor is damaged: {error}") from None
    return name, model
