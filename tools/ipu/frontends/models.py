"""Turns a MODEL argument into IR, weights and a reference to check against."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ipu.frontends.examples import example_module
from ipu.frontends.foreign import is_foreign, load_foreign
from ipu.frontends.imported import ImportedGraph
from ipu.frontends.stablehlo import import_upstream, is_upstream
from ipu.graph import Graph
from ipu_dialects.graph import Array, ParameterOp, evaluate, graph_ops
from ipu_dialects.parsing import print_module, read_module
from ipu_dialects.settings import store_settings, stored_settings
from ipu_dialects.stages import stage_of
from ipu_dialects.weights import Weights
from ipu_target.errors import IpuError, UsageError
from ipu_target.files import PathLike, write_text

Arrays = Mapping[str, Array]


@dataclass(frozen=True)
class Model:
    """Compiling edits `module` in place. `reference` maps inputs to f32 outputs regardless; lowered IR has none."""

    name: str
    module: ModuleOp
    weights: Weights
    reference: Callable[[Arrays], Arrays] | None
    reference_name: str = "f32"

    def save(self, path: PathLike) -> None:
        """Writes the graph, and beside it a safetensors file with all its weights, seeded ones too."""
        module, arrays = self.module.clone(), {}
        for op in _parameters(module):
            if op.seed is None:
                arrays[op.tensor_name] = self.weights.load(op.tensor_name, op.shape)
            elif op.tensor_name not in arrays:
                arrays[op.tensor_name] = op.unscaled()
                _drop_seed(op)
        store_settings(module, weights=None)
        if arrays:
            Weights(arrays).save(Path(path).with_suffix(".safetensors"))
        write_text(path, print_module(module))


def _parameters(module: ModuleOp) -> list[ParameterOp]:
    return [op for op in graph_ops(module) if isinstance(op, ParameterOp)]


def _drop_seed(op: ParameterOp) -> None:
    op.seed, op.mean, op.std = None, 0.0, 1.0


def _from_ir(name: str, module: ModuleOp, weights: Weights) -> Model:
    if stage_of(module) != "graph":
        return Model(name, module, weights, None)
    if is_upstream(module):
        reference = import_upstream(module, weights)
        return Model(name, module, weights, reference, "the source as written, interpreted op by op in numpy at f32")
    original = module.clone()
    return Model(name, module, weights, lambda inputs: evaluate(original, inputs, weights))


def load_model(
    source: Any,
    dims: Mapping[str, int] | None = None,
    weights: PathLike | None = None,
    inputs: Arrays | None = None,
    example_inputs: Any = None,
) -> Model:
    """Loads a path, `example:NAME`, `hf:OWNER/NAME`, a `Graph`, an `onnx.ModelProto` or a PyTorch model.

    The file `weights` replaces the model's own, and the seeds of the parameters it names. Symbolic dimensions that
    `dims` leaves out are taken from the shapes of `inputs`, or of `example_inputs`, which a PyTorch module needs.
    """
    if is_foreign(source):
        if weights is not None:
            raise UsageError("an ONNX or PyTorch model holds its own weights; to replace them, run 'ipu import' first")
        name, graph, reference = load_foreign(source, dims or {}, inputs or {}, example_inputs)
        if isinstance(graph, ImportedGraph) and graph.plugin_operators:
            against = f"the imported graph at f32, as onnxruntime has no {min(graph.plugin_operators)}"
            return replace(_from_ir(name, graph.module, graph.weights), reference_name=against)
        return Model(name, graph.module, graph.weights, reference)
    is_example = isinstance(source, str) and source.startswith("example:")
    if dims and not is_example:
        raise UsageError("--dim applies to ONNX models and examples; this model's shapes are fixed")
    if is_example:
        name, module, store = str(source), example_module(str(source).removeprefix("example:"), dims), Weights()
    elif isinstance(source, Graph):
        name, module, store = "graph", source.module.clone(), source.weights
    elif isinstance(source, str | os.PathLike):
        name, module = str(source), read_module(source)
        store = Weights(path=stored_settings(module).get("weights"))
    else:
        raise IpuError(
            f"expected a path, an ipu.Graph, an onnx.ModelProto or a PyTorch model, got {type(source).__name__}"
        )
    if weights is not None:
        store = Weights(path=weights)
        store_settings(module, weights=os.path.abspath(weights))
        given = set(store.names())
        for op in _parameters(module):
            if is_example or op.tensor_name in given:
                _drop_seed(op)
    return _from_ir(name, module, store)
