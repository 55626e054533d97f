"""Runs an ONNX model without our importer, in onnxruntime with its optimiser off.

The optimiser's own fusions are wrong for some near misses of the patterns that they look for.
"""

import os
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from ipu.frontends.onnx.ports import fed_inputs, shape_of
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError

MAX_INLINE_BYTES = 1 << 26
"""A model with more weights than this goes to onnxruntime by path. A serialised one cannot pass 2 GiB."""
SMALL_TENSOR_BYTES = 1 << 10
"""Shapes and axes stay inside the model, where onnxruntime's shape inference reads them."""


def opsets_of(owner: Any) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in owner.opset_import}


def session_options() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # Errors are raised, and need not be printed too.
    return options


def open_session(model: bytes | str, options: Any) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _without_weights(model: ModelProto) -> ModelProto:
    """The file format's version is lowered to what the opsets need, since onnx writes newer ones than it must."""
    graph = model.graph
    bare = helper.make_graph(graph.node, graph.name or "model", graph.input, graph.output)
    bare.sparse_initializer.extend(graph.sparse_initializer)
    needed = helper.find_min_ir_version_for(list(model.opset_import), ignore_unknown=True)
    version = min(model.ir_version, max(needed, 10))
    return helper.make_model(bare, opset_imports=model.opset_import, functions=model.functions, ir_version=version)


def _write(model: ModelProto, folder: str) -> str:
    """Writes the model with its weights as external data, and gives its path."""
    copy, path = _without_weights(model), os.path.join(folder, "model.onnx")
    with open(os.path.join(folder, "weights"), "wb") as file:
        for tensor in model.graph.initializer:
            if len(data := tensor.raw_data) <= SMALL_TENSOR_BYTES:
                copy.graph.initializer.append(tensor)
                continue
            stub = copy.graph.initializer.add(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
            stub.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights", "offset": file.tell(), "length": len(data)}.items():
                stub.external_data.add(key=key, value=str(value))
            file.write(data + bytes(-len(data) % 64))
    with open(path, "wb") as file:
        file.write(copy.SerializeToString())
    return path


def _run(model: ModelProto, feeds: Mapping[str, Array]) -> list[Any]:
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) > MAX_INLINE_BYTES:
        with tempfile.TemporaryDirectory(prefix="ipu-reference-") as folder:
            return open_session(_write(model, folder), session_options()).run(None, feeds)
    copy = _without_weights(model)
    copy.graph.initializer.extend(model.graph.initializer)
    return open_session(copy.SerializeToString(), session_options()).run(None, feeds)


def run_reference(
    name: str, model: ModelProto, sizes: Mapping[str, int], inputs: Mapping[str, Array]
) -> dict[str, Array]:
    """An input of size 0, such as an empty cache of keys, need not be given: the compiled model has no such input."""
    feeds: dict[str, Array] = {}
    for value in fed_inputs(model):
        dtype, shape = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type), shape_of(value, sizes) or []
        if 0 not in shape and value.name not in inputs:
            raise IpuError(f"{name}: no array was given for input '{value.name}'")
        feeds[value.name] = np.zeros(shape, dtype) if 0 in shape else np.asarray(inputs[value.name], dtype)
    try:
        results = _run(model, feeds)
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        advice = "to check against the imported graph instead, run 'ipu import' and check the .mlir file"
        raise IpuError(f"{name}: onnxruntime, the reference, cannot run this model: {error}\n  {advice}") from None
    return {value.name: np.asarray(result) for value, result in zip(model.graph.output, results, strict=True)}
