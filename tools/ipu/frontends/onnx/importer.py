"""Walks a model's nodes. What depends only on shapes and constants is folded; the rest goes through the table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, defs, helper
from xdsl.dialects.builtin import NameLoc, NoneAttr, StringAttr

from ipu.frontends.onnx import functions, ports
from ipu.frontends.onnx.constants import Constants, fold
from ipu.frontends.onnx.node import DTYPES, NARROW_INTEGERS, OPERATORS, Node, type_name
from ipu.frontends.onnx.reference import opsets_of
from ipu.graph import Graph, Tensor
from ipu_dialects import graph
from ipu_target.errors import IpuError

OLDEST_OPSET = 11
MAX_DEPTH = 32
MAX_NODES = 500_000
MAX_LISTED_NODES = 5
_WRAPPING = {"Add", "Sub", "Mul", "Neg", "Abs", "Pow", "Sum", "CumSum", "ReduceSum", "CastLike"}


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

    def __getitem__(self, name: str) -> Any:
        if name and name not in self.values:
            raise IpuError(f"it reads '{name}', which nothing before it defines")
        return self.values[name] if name else None


def _attribute(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _is_dynamic(value: Any) -> bool:
    return isinstance(value, Tensor) or (isinstance(value, Unknown) and value.dynamic)


class _Importer:
    def __init__(self, model: ModelProto):
        self.g = Graph()
        self.constants = Constants(self.g)
        self.functions = {(item.domain, item.name, item.overload): item for item in model.functions}
        self.problems: dict[str, list[str]] = {}
        self.narrow: set[Tensor] = set()
        self.node_count = 0

    def note(self, problem: str, place: str) -> None:
        self.problems.setdefault(problem, []).append(place)

    def input(self, value: ValueInfoProto, sizes: Mapping[str, int]) -> Any:
        element = value.type.tensor_type.elem_type
        if not value.type.tensor_type.HasField("shape"):
            self.note("an input must be a tensor of known rank", value.name)
        elif element not in (*DTYPES, *NARROW_INTEGERS):
            self.note(f"inputs of type {type_name(element)} are not supported", value.name)
        elif (shape := ports.shape_of(value, sizes)) is not None:
            if not math.prod(shape):
                return np.zeros(shape, helper.tensor_dtype_to_np_dtype(element))
            tensor = self.g.input(value.name, shape, DTYPES.get(element, "i32"))
            self.narrow |= {tensor} if element in NARROW_INTEGERS else set()
            return tensor
        return Unknown(True)

    def graph(self, proto: GraphProto, scope: Scope) -> list[Any]:
        for tensor in proto.initializer:
            scope.values[tensor.name] = self.constants.initializer(tensor)
        return self.nodes(proto.node, [value.name for value in proto.output], scope)

    def nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> list[Any]:
        live, used = functions.live_nodes(nodes, outputs)
        self.node_count += len(live)
        if scope.depth > MAX_DEPTH or self.node_count > MAX_NODES:
            raise IpuError(f"above the limit of {MAX_NODES:,} nodes, nested {MAX_DEPTH} deep")
        for node in live:
            name = f"{scope.prefix}{node.name or next(filter(None, node.output))}"
            try:
                results = self.node(node, name, [output in used for output in node.output], scope)
            except Exception as error:  # A malformed node can make numpy or onnx's evaluator raise anything.
                reason = error if isinstance(error, IpuError) else f"the node is malformed ({error!r:.200})"
                self.note(f"{node.op_type}: {reason}", name)
                results = [Unknown(True)] * len(node.output)
            scope.values.update(zip(node.output, results, strict=False))
        return [scope[name] for name in outputs]

    def node(self, node: NodeProto, name: str, wanted: list[bool], scope: Scope) -> Sequence[Any]:
        domain = "" if node.domain == "ai.onnx" else node.domain
        key, opset = f"{domain}.{node.op_type}".lstrip("."), scope.opsets.get(domain, 0)
        inputs, reads = [scope[item] for item in node.input], {item: scope[item] for item in functions.reads(node)}
        if key not in OPERATORS and (function := self.functions.get((node.domain, node.op_type, node.overload))):
            return self.call(function, node, name, inputs, wanted, scope)
        schema = functions.schema_of(node.op_type, domain, opset)
        sees_data = key not in ("Shape", "Size") and any(map(_is_dynamic, reads.values()))
        if key == "If" and isinstance(inputs[0], np.ndarray):
            branch = {item.name: item.g for item in node.attribute}["then_branch" if inputs[0] else "else_branch"]
            return self.graph(branch, Scope(reads, scope.opsets, scope.prefix, scope.depth + 1))
        handled = key in OPERATORS or functions.has_body(schema) or (key == "If" and not _is_dynamic(inputs[0]))
        if not handled and (sees_data or schema is None):
            raise IpuError(f"this operator{f' of {domain}' if domain else ''} is not supported")
        if any(isinstance(value, Unknown) for value in reads.values()):
            return [Unknown(sees_data)] * len(node.output)
        if schema is not None and not sees_data:
            return fold(node, scope.opsets, reads)
        if not domain:
            _check_opset(node.op_type, opset)
        if key in _WRAPPING and self.narrow.intersection(value for value in inputs if isinstance(value, Tensor)):
            raise IpuError("integer arithmetic is supported on int32 and int64 only")
        results = self.apply(key, node, name, opset, inputs, wanted) if key in OPERATORS else NotImplemented
        if results is not NotImplemented:
            return results
        if schema is None or not functions.has_body(schema):
            raise IpuError("this form of the operator is not supported")
        return self.call(functions.standard_body(schema, node, inputs), node, name, inputs, wanted, scope)

    def call(
        self, function: FunctionProto, node: NodeProto, name: str, inputs: list[Any], wanted: list[bool], scope: Scope
    ) -> list[Any]:
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        inner = Scope(values, {**scope.opsets, **opsets_of(function)}, f"{name}/", scope.depth + 1)
        outputs = [output if used else "" for output, used in zip(function.output, wanted, strict=False)]
        return self.nodes(functions.instantiate(function, node), outputs, inner)

    def apply(self, key: str, proto: NodeProto, name: str, opset: int, inputs: list[Any], wanted: list[bool]) -> Any:
        attributes = {attribute.name: _attribute(attribute) for attribute in proto.attribute}
        node = Node(key, opset, inputs, wanted, attributes, lambda i: self.constants.tensor(inputs[i], proto.input[i]))
        self.g.location = NameLoc(StringAttr(name), NoneAttr())
        end = graph.main_block(self.g.module).last_op
        assert end is not None
        before = end.prev_op
        if (results := OPERATORS[key](self.g, node)) is NotImplemented:
            return results
        results = list(results) if isinstance(results, list | tuple) else [results]
        if unread := sorted(attributes.keys() - node.asked):
            raise IpuError(f"the attribute '{unread[0]}' is not supported")
        if any(wanted[len(results) :]):
            raise IpuError(f"output {wanted.index(True, len(results))} is not supported")
        made = []
        while (end := end.prev_op) is not before and isinstance(end, graph.GraphOp):
            made.append(end)
        _label([op for op in made if op.operands], name)
        if key != "Cast" and self.narrow.intersection(value for value in inputs if isinstance(value, Tensor)):
            self.narrow.update(item for item in results if isinstance(item, Tensor) and item.dtype == "i32")
        return results


def _check_opset(op_type: str, opset: int) -> None:
    """An older opset will do for an operator that had its opset 11 meaning by then."""
    if opset > defs.onnx_opset_version():
        raise IpuError(f"opset {opset} is newer than {defs.onnx_opset_version()}, the last that the onnx package knows")
    schema, oldest = functions.schema_of(op_type, "", opset), functions.schema_of(op_type, "", OLDEST_OPSET)
    if oldest is not None and (schema is None or schema.since_version < oldest.since_version):
        raise IpuError(f"its form in opset {opset} is not supported; export with opset {OLDEST_OPSET} or later")


def _label(ops: Sequence[graph.GraphOp], name: str) -> None:
    """The op that does the node's main work takes its name. `ops` are latest first."""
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
    importer, inputs = _Importer(model), ports.fed_inputs(model)
    try:
        scope = Scope({value.name: importer.input(value, sizes) for value in inputs}, opsets_of(model))
        for output, result in zip(model.graph.output, importer.graph(model.graph, scope), strict=True):
            if not isinstance(result, Unknown):
                importer.g.location = NameLoc(StringAttr(output.name), NoneAttr())
                tensor = result if isinstance(result, Tensor) else importer.constants.tensor(result, output.name)
                importer.g.output(output.name, tensor)
    except (IpuError, ValueError, TypeError) as error:
        importer.note(str(error), "the graph")
    if problems := [_listing(*item) for item in importer.problems.items()] + ports.unbound(inputs, sizes):
        raise IpuError("\n  ".join([f"{name}: cannot import this model:", *problems]))
    return importer.g
