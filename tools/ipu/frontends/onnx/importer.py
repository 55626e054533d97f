"""Walks a model's nodes. What depends only on shapes and constants is folded; the rest goes through the table."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, defs, helper
from xdsl.dialects.builtin import NameLoc, NoneAttr, StringAttr

from ipu.frontends.imported import ImportedGraph
from ipu.frontends.onnx import elements, functions, ordering, ports
from ipu.frontends.onnx.constants import Constants
from ipu.frontends.onnx.folding import Folder
from ipu.frontends.onnx.integers import keep_types
from ipu.frontends.onnx.node import NEVER_FOLDED, OPERATORS, Node, Surroundings, is_built_in, recording
from ipu.frontends.onnx.reference import opsets_of
from ipu.graph import Graph, Tensor
from ipu_dialects import graph
from ipu_dialects.graph import Array
from ipu_target.errors import IpuError

OLDEST_OPSET = 11
MAX_DEPTH = 32
MAX_NODES = 500_000
MAX_LISTED_NODES = 5
_SHAPE_ONLY = ("Shape", "Size", "EyeLike")


@dataclass(frozen=True)
class Unknown:
    """A value behind a problem that has been noted. `dynamic` is whether it depends on an input's data."""

    dynamic: bool


@dataclass
class Scope:
    values: dict[str, Any]
    opsets: Mapping[str, int]
    prefix: str = ""
    depth: int = 0
    readers: ordering.Readers = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        if name and name not in self.values:
            raise IpuError(f"it reads '{name}', which nothing before it defines")
        return self.values[name] if name else None

    def wanted(self, node: NodeProto) -> list[bool]:
        return [output in self.readers for output in node.output]

    def inside(self, node: NodeProto, prefix: str) -> "Scope":
        """The scope of one of the node's subgraphs."""
        return Scope({name: self[name] for name in ordering.reads(node)}, self.opsets, prefix, self.depth + 1)


def _attribute(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _is_dynamic(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_dynamic, value))
    return isinstance(value, Tensor) or (isinstance(value, Unknown) and value.dynamic)


class _Importer:
    def __init__(self, model: ModelProto, sizes: Mapping[str, int]):
        self.g, self.sizes = ImportedGraph(), sizes
        self.constants, self.fold = Constants(self.g), Folder()
        self.functions = {(item.domain, item.name, item.overload): item for item in model.functions}
        self.shapes = {value.name: ports.shape_of(value, sizes) for value in model.graph.output}
        self.problems: dict[str, list[str]] = {}
        self.memo: dict[Hashable, Any] = {}
        self.node_count = 0

    def note(self, problem: str, place: str) -> None:
        self.problems.setdefault(problem, []).append(place)

    def store(self, array: Array, name: str) -> Tensor:
        return self.constants.tensor(elements.standard(array), name)

    def input(self, value: ValueInfoProto) -> Any:
        number = value.type.tensor_type.elem_type
        if not value.type.tensor_type.HasField("shape"):
            self.note("an input must be a tensor of known rank", value.name)
        elif (element := elements.element_named(number)) is None:
            self.note(f"inputs of type {elements.type_name(number)} are not supported", value.name)
        elif (shape := ports.shape_of(value, self.sizes)) is not None:
            if not math.prod(shape):
                return np.zeros(shape, element)
            dtype = "u8" if element == np.uint8 else elements.holder(element)
            return elements.typed(self.g.input(value.name, shape, dtype), element)
        return Unknown(True)

    def graph(self, proto: GraphProto, scope: Scope) -> list[Any]:
        for tensor in proto.initializer:
            scope.values[tensor.name] = self.constants.initializer(tensor)
        return self.nodes(proto.node, [value.name for value in proto.output], scope)

    def body(self, proto: GraphProto, arguments: Sequence[Any], scope: Scope) -> list[Any]:
        """A loop's body. Its problems are raised rather than noted, so that the loop may try another way."""
        scope.values.update(zip((value.name for value in proto.input), arguments, strict=True))
        outer, location, self.problems = self.problems, self.g.location, {}
        try:
            results = self.graph(proto, scope)
            if self.problems:
                raise IpuError("in its body, " + "; ".join(_listing(*item) for item in self.problems.items()))
        finally:
            self.problems, self.g.location = outer, location
        return results

    def nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> list[Any]:
        dynamic = {name for name, value in scope.values.items() if _is_dynamic(value)}
        live, scope.readers = ordering.schedule(nodes, outputs, dynamic)
        self.node_count += len(live) or 1
        if scope.depth > MAX_DEPTH or self.node_count > MAX_NODES:
            raise IpuError(f"above the limit of {MAX_NODES:,} nodes, nested {MAX_DEPTH} deep")
        for node in live:
            name = f"{scope.prefix}{node.name or next(filter(None, node.output))}"
            try:
                results = self.node(node, name, scope)
            except Exception as error:  # A node that we did not foresee can make numpy or onnx raise anything.
                reason = error if isinstance(error, IpuError) else functions.diagnosis(node, scope.opsets, error)
                self.note(f"{node.op_type}: {reason}", name)
                results = [Unknown(True)] * len(node.output)
            scope.values.update(zip(node.output, results, strict=False))
        return [scope[name] for name in outputs]

    def node(self, node: NodeProto, name: str, scope: Scope) -> Sequence[Any]:
        domain = "" if node.domain == "ai.onnx" else node.domain
        key, opset = f"{domain}.{node.op_type}".lstrip("."), scope.opsets.get(domain, 0)
        inputs, reads = [scope[item] for item in node.input], {item: scope[item] for item in ordering.reads(node)}
        function = self.functions.get((node.domain, node.op_type, node.overload))
        if key not in OPERATORS and function:
            return self.call(function, node, name, scope)
        schema = functions.schema_of(node.op_type, domain, opset)
        if schema is None and not function and key in OPERATORS and not is_built_in(OPERATORS[key]):
            self.g.plugin_operators.add(key)
        sees_data = key not in _SHAPE_ONLY and any(map(_is_dynamic, reads.values()))
        if key == "If" and isinstance(inputs[0], np.ndarray):
            branch = {item.name: item.g for item in node.attribute}["then_branch" if inputs[0] else "else_branch"]
            return self.graph(branch, scope.inside(node, scope.prefix))
        handled = key in OPERATORS or functions.has_body(schema) or (key == "If" and not _is_dynamic(inputs[0]))
        if not handled and (sees_data or schema is None):
            raise IpuError(f"this operator{f' of {domain}' if domain else ''} is not supported")
        if any(isinstance(value, Unknown) for value in reads.values()):
            return [Unknown(sees_data)] * len(node.output)
        if schema is not None and not sees_data and key not in NEVER_FOLDED:
            return self.fold(node, scope.opsets, reads)
        if not domain:
            _check_opset(node.op_type, opset)
        results = self.apply(key, node, name, opset, scope) if key in OPERATORS else NotImplemented
        if results is not NotImplemented:
            return results
        if schema is None or not functions.has_body(schema):
            raise IpuError("this form of the operator is not supported")
        return self.call(functions.standard_body(schema, node, inputs), node, name, scope)

    def call(self, function: FunctionProto, node: NodeProto, name: str, scope: Scope) -> list[Any]:
        given = {formal: scope[actual] for formal, actual in zip(function.input, node.input, strict=False)}
        opsets = {**scope.opsets, **opsets_of(function)}
        inner = Scope(dict.fromkeys(function.input) | given, opsets, f"{name}/", scope.depth + 1)
        outputs = [output if used else "" for output, used in zip(function.output, scope.wanted(node), strict=False)]
        return self.nodes(functions.instantiate(function, node), outputs, inner)

    def apply(self, key: str, proto: NodeProto, name: str, opset: int, scope: Scope) -> Any:
        def run(body: GraphProto, arguments: Sequence[Any]) -> list[Any]:
            return self.body(body, arguments, scope.inside(proto, f"{name}/"))

        shapes = [None if scope.depth else self.shapes.get(output) for output in proto.output]
        around = Surroundings(self.store, run, scope.readers.get(proto.output[0], ()), shapes, self.memo)
        attributes = {attribute.name: _attribute(attribute) for attribute in proto.attribute}
        inputs, wanted = [scope[item] for item in proto.input], scope.wanted(proto)
        node = Node(key, opset, inputs, wanted, attributes, proto.input, around)
        self.g.location = NameLoc(StringAttr(name), NoneAttr())
        with recording(self.g) as made:
            if (results := OPERATORS[key](self.g, node)) is NotImplemented:
                return results
            results = list(results) if isinstance(results, list | tuple) else [results]
            results = keep_types(self.g, node, functions.schema_of(key, "", opset), results)
        if unread := sorted(attributes.keys() - node.asked):
            raise IpuError(f"the attribute '{unread[0]}' is not supported")
        if missing := [i for i, used in enumerate(wanted) if used and (i >= len(results) or results[i] is None)]:
            raise IpuError(f"output {missing[0]} is not supported")
        _label(made, name)
        return results


def _check_opset(op_type: str, opset: int) -> None:
    """An older opset will do for an operator that had its opset 11 meaning by then."""
    if opset > defs.onnx_opset_version():
        raise IpuError(f"opset {opset} is newer than {defs.onnx_opset_version()}, the last that the onnx package knows")
    schema, oldest = functions.schema_of(op_type, "", opset), functions.schema_of(op_type, "", OLDEST_OPSET)
    if oldest is not None and (schema is None or schema.since_version < oldest.since_version):
        raise IpuError(f"its form in opset {opset} is not supported; export with opset {OLDEST_OPSET} or later")


def _label(made: Sequence[graph.GraphOp], name: str) -> None:
    """The op that does the node's main work takes its name. Those of a subgraph have their own."""
    every = (op for top in reversed(made) for op in top.walk() if isinstance(op, graph.GraphOp))
    ops = [op for op in every if op.operands and op.results and not op.label]
    main = max(
        ops,
        key=lambda op: (bool(op.flops), isinstance(op, graph.NormOp), not isinstance(op, graph.ViewOp)),
        default=None,
    )
    for op in ops:
        op.label = name if op is main else f"{name}.{op.name.rpartition('.')[2]}"


def _listing(problem: str, places: Sequence[str]) -> str:
    more = f" and {len(places) - MAX_LISTED_NODES} more" if len(places) > MAX_LISTED_NODES else ""
    return f"{problem} (at {', '.join(map(repr, places[:MAX_LISTED_NODES]))}{more})"


def import_model(name: str, model: ModelProto, sizes: Mapping[str, int]) -> Graph:
    """The model as a graph in f32, i32 and i1. Everything that stands in the way is listed in one error."""
    importer, inputs = _Importer(model, sizes), ports.fed_inputs(model)
    try:
        scope = Scope({value.name: importer.input(value) for value in inputs}, opsets_of(model))
        for output, result in zip(model.graph.output, importer.graph(model.graph, scope), strict=True):
            if not isinstance(result, Unknown):
                importer.g.location = NameLoc(StringAttr(output.name), NoneAttr())
                tensor = result if isinstance(result, Tensor) else importer.store(result, output.name)
                importer.g.output(output.name, tensor)
    except (IpuError, ValueError, TypeError) as error:
        importer.note(str(error), "the graph")
    if problems := [_listing(*item) for item in importer.problems.items()] + ports.unbound(inputs, sizes):
        raise IpuError("\n  ".join([f"{name}: cannot import this model:", *problems]))
    return importer.g
