"""Bodies of nodes: a model's own functions, and those by which the standard defines many operators."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import IR_VERSION, AttributeProto, FunctionProto, NodeProto, TypeProto, checker, defs, helper

from ipu.frontends.onnx.elements import element_of
from ipu.frontends.onnx.files import subgraphs
from ipu.frontends.onnx.node import Value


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
    if value is None or isinstance(value, list):
        return TypeProto().SerializeToString()
    element = helper.np_dtype_to_tensor_dtype(element_of(value))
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


def diagnosis(node: NodeProto, opsets: Mapping[str, int], error: Exception) -> str:
    """Why a node raised an unforeseen `error`. It is called malformed only if onnx's own checker finds it so."""
    context = checker.C.CheckerContext()
    context.ir_version, context.opset_imports = IR_VERSION, dict(opsets)
    try:
        if not any(subgraphs(node)) and schema_of(node.op_type, node.domain, opsets.get(node.domain, 0)):
            checker.check_node(node, context)
    except (checker.ValidationError, ValueError, TypeError) as fault:
        return f"the node is malformed ({str(fault).partition(chr(10))[0]:.200})"
    return f"it cannot be imported with these shapes and attributes ({error!r:.200})"
