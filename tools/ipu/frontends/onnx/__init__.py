"""Imports ONNX models. `OPERATORS` is the table that plug-ins add to."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ipu.frontends.onnx import (  # noqa: F401 (they fill the table)
    control,
    convolution,
    einsum,
    fused,
    fused_attention,
    indexing,
    integers,
    networks,
    pointwise,
    quantisation,
    quantised_layers,
    recurrent,
    reductions,
    resizing,
    selection,
    shapes,
    signals,
    trigonometry,
)
from ipu.frontends.onnx.files import read_model
from ipu.frontends.onnx.importer import import_model
from ipu.frontends.onnx.node import OPERATORS, Node, operator
from ipu.frontends.onnx.ports import bind, fed_inputs, override_initializers
from ipu.frontends.onnx.reference import run_reference
from ipu.graph import Graph
from ipu_dialects.graph import Array
from ipu_dialects.settings import store_settings

__all__ = ["OPERATORS", "Node", "load_onnx", "operator"]

Arrays = Mapping[str, Array]


def load_onnx(source: Any, dims: Mapping[str, int], inputs: Arrays) -> tuple[str, Graph, Callable[[Arrays], Arrays]]:
    """The model's name, its graph, and a reference that does not pass through the importer."""
    name, model = read_model(source)
    override_initializers(model, inputs)
    sizes = bind(name, fed_inputs(model), dims, inputs)
    graph = import_model(name, model, sizes)
    store_settings(graph.module, precision="f16")
    return name, graph, partial(run_reference, name, model, sizes)
