"""Reads an ONNX model from disk or the Hugging Face hub, with its external data, and widens its floats to f32."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    helper,
    numpy_helper,
)

from ipu.frontends.hub import Repository, cache_folders
from ipu.frontends.onnx.skimming import skim
from ipu_target.errors import IpuError
from ipu_target.files import read_bytes

MAX_FILE_BYTES = 1 << 31
HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


@dataclass(frozen=True)
class HubFile:
    name: str
    """What the user called it."""
    repository: Repository
    path: str


def _locate(source: str | HubFile) -> tuple[Path, Callable[[str], Path]]:
    """The model's file, and a function that finds a file beside it."""
    if isinstance(source, str):
        return Path(source), lambda location: _beside(Path(source), location)
    fetch, folder = source.repository.fetch, PurePosixPath(source.path).parent
    return fetch(source.path), lambda location: fetch(str(folder / location))


def _beside(model: Path, location: str) -> Path:
    path, home = Path(os.path.realpath(model.parent / location)), Path(os.path.realpath(model.parent))
    folders = (home, Path(os.path.realpath(model)).parent, *cache_folders(home))  # A cache links both files.
    if not any(path.is_relative_to(os.path.realpath(folder)) for folder in folders):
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
        yield from (part for tensor in graph.sparse_initializer for part in (tensor.values, tensor.indices))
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


def _dense(tensor: SparseTensorProto) -> TensorProto:
    """Each value has one index into the flattened tensor, or a row of coordinates."""
    values, places = numpy_helper.to_array(tensor.values), numpy_helper.to_array(tensor.indices)
    if math.prod(tensor.dims) * values.itemsize >= MAX_FILE_BYTES:
        raise ValueError(f"'{tensor.values.name}' would take over {MAX_FILE_BYTES:,} bytes once it is dense")
    array = np.zeros(tuple(tensor.dims), values.dtype)
    array.flat[np.ravel_multi_index(tuple(places.T), array.shape) if places.ndim == 2 else places] = values
    return numpy_helper.from_array(array, tensor.values.name)


def _make_dense(model: ModelProto) -> None:
    for graph in _graphs(model.graph):
        graph.initializer.extend(map(_dense, graph.sparse_initializer))
        del graph.sparse_initializer[:]
    for node in _nodes(model):
        for attribute in node.attribute:
            if node.op_type == "Constant" and attribute.name == "sparse_value":
                value = _dense(attribute.sparse_tensor)
                attribute.CopyFrom(AttributeProto(name="value", type=AttributeProto.TENSOR, t=value))


def _keep_roundings(owner: GraphProto | FunctionProto, native: set[int]) -> None:
    """A cast to f16 or bf16 still rounds, and a second cast widens it again.

    In a model that computes in that type, it only marks where f32 work ends, unless it is cast straight back.
    """
    recast = {node.input[0] for node in owner.node if node.op_type == "Cast" and node.input}
    for index, node in reversed(list(enumerate(owner.node))):
        for attribute in node.attribute:
            if attribute.name not in ("to", "dtype", "softmax_precision") or attribute.i not in HALVES:
                continue
            if node.op_type == "Cast" and node.output and (attribute.i not in native or node.output[0] in recast):
                wide, node.output[0] = node.output[0], f"{node.output[0]}.rounded"
                owner.node.insert(index + 1, helper.make_node("Cast", node.output, [wide], to=TensorProto.FLOAT))
            else:
                attribute.i = TensorProto.FLOAT


def _widen(model: ModelProto) -> None:
    """f16 and bf16 become f32. The reference is then f32, and `--precision` alone decides what the tiles use."""
    native = {tensor.data_type for tensor in _tensors(model)}
    native |= {value.type.tensor_type.elem_type for value in model.graph.input}
    for tensor in _tensors(model):
        if tensor.data_type in HALVES:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for graph in _graphs(model.graph):
        del graph.value_info[:]
        for value in (*graph.input, *graph.output):
            if value.type.tensor_type.elem_type in HALVES:
                value.type.tensor_type.elem_type = TensorProto.FLOAT
    for owner in [*_graphs(model.graph), *model.functions][::-1]:
        _keep_roundings(owner, native)


def _no_folder(location: str) -> Path:
    raise IpuError(f"the model's external data '{location}' is not loaded; pass the model's path instead")


def read_model(source: Any, shapes_only: bool = False) -> tuple[str, ModelProto]:
    """A name for messages, and a self-contained copy of the model at a path, on the hub, or in a `ModelProto`.

    With `shapes_only`, the large float weights of a file are left blank.
    """
    model = ModelProto()
    if isinstance(source, ModelProto):
        name, find = source.graph.name or "model", _no_folder
        model.CopyFrom(source)
    else:
        name = source.name if isinstance(source, HubFile) else os.fspath(source)
        path, find = _locate(source if isinstance(source, HubFile) else name)
        try:
            model = (
                skim(path)
                if shapes_only and path.is_file()
                else ModelProto.FromString(read_bytes(path, MAX_FILE_BYTES))
            )
        except (DecodeError, IndexError, ValueError):
            raise IpuError(f"{name}: not an ONNX model, or a truncated one; export or download it again") from None
    if not (model.graph.output and model.opset_import):
        raise IpuError(f"{name}: not an ONNX model, or a truncated one: it has no outputs or names no opset")
    for tensor in _tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL:
            _load_external(name, tensor, find)
    try:
        _make_dense(model)
        _widen(model)
    except (ValueError, TypeError, IndexError, KeyError) as error:
        raise IpuError(f"{name}: a tensor is damaged: {error}") from None
    return name, model
