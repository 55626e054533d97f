"""Evaluates a node whose inputs are known at import.

onnxruntime does the work, so a folded node gives what the reference gives for the same node on an input.
"""

import functools
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, defs, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from ipu.frontends.onnx.files import subgraphs
from ipu.frontends.onnx.reference import open_session, session_options
from ipu.graph import Tensor
from ipu_target.errors import IpuError
from ipu_target.host_memory import admit_bytes

MAX_FOLDED_ELEMENTS = 1 << 28
MAX_FOLDED_PRODUCTS = 1 << 38
MAX_UNSIZED_BYTES = 1 << 30
MAX_UNSIZED_SECONDS = 20
"""A node whose size cannot be inferred, such as a loop, runs within this memory and time."""
MAX_SHAPE_ELEMENTS = 64

_RANDOM = ("Random", "Bernoulli", "Multinomial")
_FREE = {"Constant", "Shape", "Size", "Identity", "Reshape", "Transpose"}
"""onnx's evaluator gives these without copying a weight, and they have had one meaning in every opset."""
_MISREAD = ("BatchNormalization", "Softmax", "Hardmax", "Pool", "Unsqueeze")
"""onnx's evaluator gets some forms of these wrong, so it never stands in for them."""
_PRODUCTS = ("MatMul", "Gemm", "Conv", "Einsum")


def _type_of(value: Any, shaped: bool = True) -> TypeProto:
    if isinstance(value, list):
        return helper.make_sequence_type_proto(_type_of(value[0] if value else np.float32(0), shaped=False))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape if shaped else None)


def _inferred_size(node: NodeProto, schema: Any, feeds: Mapping[str, Any]) -> tuple[int, int] | None:
    """The elements of the largest result and the bytes of all, if the standard's shape inference can tell."""
    small = {name: item for name, item in feeds.items() if isinstance(item, np.ndarray)}
    data = {name: numpy_helper.from_array(item) for name, item in small.items() if item.size <= MAX_SHAPE_ELEMENTS}
    try:
        types = shape_inference.infer_node_outputs(schema, node, {k: _type_of(v) for k, v in feeds.items()}, data)
    except Exception:  # What is wrong with the node will be said when it is run.
        return None
    tensors = [types.get(name, TypeProto()).tensor_type for name in node.output if name]
    if all(item.HasField("shape") and all(dim.HasField("dim_value") for dim in item.shape.dim) for item in tensors):
        counts = [math.prod(dim.dim_value for dim in item.shape.dim) for item in tensors]
        widths = [helper.tensor_dtype_to_np_dtype(item.elem_type or TensorProto.FLOAT).itemsize for item in tensors]
        return max(counts), sum(count * width for count, width in zip(counts, widths, strict=True))
    return None


def _check_size(node: NodeProto, size: int, feeds: Mapping[str, Any]) -> None:
    if size > MAX_FOLDED_ELEMENTS:
        raise IpuError(f"the constant has {size:,} elements, above the limit of {MAX_FOLDED_ELEMENTS:,} elements")
    if any(word in node.op_type for word in _PRODUCTS):
        first, second = (feeds[name].size for name in (*node.input, node.input[0])[:2])
        per_result = second // len(feeds[node.input[1]]) if node.op_type == "Conv" else 0
        if max(math.isqrt(first * second * size), size * per_result) > MAX_FOLDED_PRODUCTS:
            raise IpuError(f"the constant takes more than the limit of {MAX_FOLDED_PRODUCTS:,} multiplications")


@functools.cache
def _register_capped_allocator() -> None:
    import onnxruntime as ort

    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg(MAX_UNSIZED_BYTES, -1, -1, -1))


@functools.lru_cache(maxsize=256)
def _session(model: bytes, sized: bool) -> Any:
    """None if onnxruntime has no kernel for the node's types or opset."""
    options = session_options()
    options.intra_op_num_threads = 1
    if sized:
        options.enable_cpu_mem_arena = False
    else:
        _register_capped_allocator()
        options.add_session_config_entry("session.use_env_allocators", "1")
    try:
        return open_session(model, options)
    except Exception:  # onnxruntime's errors have no base class of their own.
        return None


def _model(node: NodeProto, opsets: Mapping[str, int], feeds: Mapping[str, Any]) -> Any:
    inputs = [helper.make_value_info(name, _type_of(value, shaped=False)) for name, value in feeds.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    imports = [helper.make_opsetid(*item) for item in opsets.items()]
    return helper.make_model(helper.make_graph([node], "fold", inputs, outputs), opset_imports=imports, ir_version=10)


def _anonymous(node: NodeProto, feeds: Mapping[str, Any]) -> tuple[NodeProto, dict[str, Any]]:
    """With plain names, the many like nodes of a model share one session."""
    names = {"": ""} | {name: f"input{index}" for index, name in enumerate(feeds)}
    outputs = [name and f"output{index}" for index, name in enumerate(node.output)]
    copy = helper.make_node(node.op_type, [names[name] for name in node.input], outputs, domain=node.domain or None)
    copy.attribute.extend(node.attribute)
    return copy, {names[name]: value for name, value in feeds.items()}


def _run(session: Any, feeds: Mapping[str, Any], sized: bool) -> Sequence[Any]:
    import onnxruntime

    options = onnxruntime.RunOptions()
    timer = threading.Timer(MAX_UNSIZED_SECONDS, setattr, (options, "terminate", True))
    if not sized:
        timer.start()
    try:
        return session.run(None, feeds, options)
    except Exception as error:
        limits = f"{MAX_UNSIZED_BYTES:,} bytes and {MAX_UNSIZED_SECONDS} s"
        cause = str(error).rpartition("Status Message: ")[2].strip()
        raise IpuError(f"the constant cannot be evaluated{'' if sized else f' in {limits}'}: {cause:.300}") from None
    finally:
        timer.cancel()


def _is_plain(node: NodeProto, feeds: Mapping[str, Any]) -> bool:
    """Whether only numpy's own types go in and out. onnxruntime takes no others from Python."""
    made = [
        helper.tensor_dtype_to_np_dtype(item.i)
        for item in node.attribute
        if item.name in ("to", "output_dtype") and item.i
    ]
    return all(dtype.isbuiltin == 1 for dtype in made + [getattr(v, "dtype", np.dtype(int)) for v in feeds.values()])


def _as_array(value: Any) -> Any:
    if isinstance(value, Tensor):
        return np.broadcast_to(False, value.shape)
    return np.asarray(value) if np.isscalar(value) else value


def _evaluate(
    node: NodeProto, opsets: Mapping[str, int], feeds: Mapping[str, Any], admit: Callable[[int], None]
) -> Sequence[Any]:
    if node.op_type not in _FREE:
        domain = "" if node.domain == "ai.onnx" else node.domain
        schema, nested, size = defs.get_schema(node.op_type, opsets[domain], domain), any(subgraphs(node)), None
        if not nested:
            # The opset that last changed the operator says the same, and onnxruntime is sure to know more of those.
            opsets = {domain: opsets[domain] if domain else max(schema.since_version, min(opsets[""], 7))}
            node, feeds = _anonymous(node, feeds)
            if (size := _inferred_size(node, schema, feeds)) is not None:
                _check_size(node, size[0], feeds)
                admit(size[1])
        sized = size is not None
        if _is_plain(node, feeds) and (session := _session(_model(node, opsets, feeds).SerializeToString(), sized)):
            return _run(session, feeds, sized)
        if not sized or any(word in node.op_type for word in _MISREAD):
            raise IpuError("the constant cannot be evaluated: the node is malformed, or onnxruntime lacks its types")
    with np.errstate(all="ignore"):
        return list(ReferenceEvaluator(_model(node, opsets, feeds)).run(None, dict(feeds)))


class Folder:
    """Folds the nodes of one model. Their results are held until the import ends, so it also limits their sum."""

    def __init__(self) -> None:
        self.held_bytes = 0

    def __call__(self, node: NodeProto, opsets: Mapping[str, int], values: Mapping[str, Any]) -> list[Any]:
        """The outputs of a node. A tensor among `values` lends only its shape."""
        if node.op_type.startswith(_RANDOM):
            raise IpuError("random operators are not supported")
        feeds = {name: _as_array(item) for name, item in values.items()}
        results = map(_as_array, _evaluate(node, opsets, feeds, self._admit))
        named = dict(zip(filter(None, node.output), results, strict=True))
        return [named.get(name) for name in node.output]

    def _admit(self, size: int) -> None:
        """`size` is the bytes of a result that is about to be made. Bringing it into the graph takes a copy."""
        admit_bytes(2 * (self.held_bytes + size), "this constant and those folded before it")
        self.held_bytes += size
