"""Bodies of nodes: a model's own functions, and those by which the standard defines many operators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, NodeProto, TensorProto, TypeProto, defs, helper

from ipu.frontends.onnx.files import subgraphs
from ipu.frontends.onnx.node import Value
from ipu.graph import Tensor

_ELEMENT_TYPES = {"f32": TensorProto.FLOAT, "i32": TensorProto.INT64, "i1": TensorProto.BOOL}


def schema_of(op_type: str, domain: str, opset: int) -> Any:
    """The standard's `OpSchema`, or None. onnx's type stubs leave out its function bodies."""
    try:
        return defs.get_schema(op_type, opset, domain)
    except defs.SchemaError:
        return None


def has_body(schema: Any) -> bool:
    return schema is not None and bool(
        schema.function_opset_versions or schema.context_dependent_function_opset_versions
    )


def _type_of(value: Value | None) -> bytes:
    if value is None:
        return TypeProto().SerializeToString()
    element = (
        _ELEMENT_TYPES[value.dtype]
        if isinstance(value, Tensor)
        else helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype))
    )
    return helper.make_tensor_type_proto(element, value.shape).SerializeToString()


def standard_body(schema: Any, node: NodeProto, inputs: Sequence[Value | None]) -> FunctionProto:
    """The function that the standard defines `node` by, with the defaults of its attributes."""
    if versions := schema.function_opset_versions:
        data = schema.get_function_with_opset_version(min(versions))
    else:
        version, types = min(schema.context_dependent_function_opset_versions), [_type_of(value) for value in inputs]
        data = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
    function = FunctionProto.FromString(data)
    function.attribute_proto.extend(
        item.default_value for item in schema.attributes.values() if item.default_value.name
    )
    return function


def instantiate(function: FunctionProto, call: NodeProto) -> list[NodeProto]:
    """The function's nodes, with the call's attributes in place of references to them."""
    given = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
    nodes = [NodeProto.FromString(node.SerializeToString()) for node in function.node]
    for node in nodes:
        _substitute(node, given)
    return nodes


def _substitute(node: NodeProto, given: Mapping[str, AttributeProto]) -> None:
    for attribute in list(node.attribute):
        if (reference := attribute.ref_attr_name) and reference not in given:
            node.attribute.remove(attribute)
        elif reference:
            name = attribute.name
            attribute.CopyFrom(given[reference])
            attribute.name = name
    for graph in subgraphs(node):
        for inner in graph.node:
            _substitute(inner, given)


def reads(node: NodeProto) -> list[str]:
    """The names that a node reads, through its subgraphs too."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)} | {
            name for n in graph.node for name in n.output
        }
        used = [name for inner in graph.node for name in reads(inner)] + [value.name for value in graph.output]
        names += [name for name in used if name not in own]
    return names


def live_nodes(nodes: Sequence[NodeProto], outputs: Sequence[str]) -> tuple[list[NodeProto], set[str]]:
    """The nodes that the outputs depend on, and every name that is used."""
    used, live = set(outputs), []
    for node in reversed(nodes):
        if used.intersection(node.output):
            live.append(node)
            used.update(reads(node))
    return live[::-1], used
