"""Runs an ONNX model without our importer: in onnxruntime where that is installed, or else in onnx's own evaluator."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from ipu.frontends.onnx.ports import fed_inputs, shape_of
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError


class Softmax(OpRun):
    """Before opset 13, Softmax flattens all axes from `axis` on. onnx's evaluator applies the later meaning."""

    def _run(self, x: Array, **unused: Any) -> tuple[Array]:  # pyright: ignore[reportIncompatibleMethodOverride]
        axis = next((attribute.i for attribute in self.onnx_node.attribute if attribute.name == "axis"), 1)
        axes = tuple(range(axis % x.ndim, x.ndim))
        weights = np.exp(x - x.max(axes, keepdims=True))
        return (weights / weights.sum(axes, keepdims=True),)


def evaluate_onnx(proto: Any, opsets: Mapping[str, int], feeds: Mapping[str, Any]) -> Sequence[Any]:
    """The outputs of a model or graph by onnx's evaluator."""
    corrections: list[Any] = [Softmax] if opsets.get("", 13) < 13 else []
    stated = None if isinstance(proto, ModelProto) else dict(opsets)
    with np.errstate(all="ignore"):
        return list(ReferenceEvaluator(proto, opsets=stated, new_ops=corrections).run(None, dict(feeds)))


def opsets_of(owner: Any) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in owner.opset_import}


def _session(model: ModelProto) -> Any:
    try:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception:  # It is not installed, or is older than the model.
        return None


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
        session = _session(model)
        results = session.run(None, feeds) if session else evaluate_onnx(model, opsets_of(model), feeds)
    except Exception as error:  # Neither evaluator has an error type of its own.
        raise IpuError(f"{name}: the ONNX reference cannot run this model on these inputs: {error}") from None
    return {value.name: np.asarray(result) for value, result in zip(model.graph.output, results, strict=True)}
