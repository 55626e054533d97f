"""ONNX operators on elements."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from ipu.frontends.onnx.elements import converted, element_named, element_of, rounded_to_half, type_name
from ipu.frontends.onnx.files import HALVES
from ipu.frontends.onnx.integers import integer_power
from ipu.frontends.onnx.node import Node, Value, operator
from ipu.graph import Graph, Tensor
from ipu_dialects import graph as ops
from ipu_dialects.graph.pointwise import PREDICATES
from ipu_target.errors import IpuError

I32_MIN, I32_MAX = -(2**31), 2**31 - 1
_DIRECT = "Abs Add And Ceil Cos Div Erf Exp Floor Log Mul Neg Not Or Reciprocal Relu Round Sigmoid Sin Sqrt Sub Tanh"
_KINDS = {name: getattr(ops, f"{name}Op") for name in _DIRECT.split()} | {"IsNaN": ops.IsNanOp}
_VARIADIC = {"Max": ops.MaxOp, "Min": ops.MinOp, "Sum": ops.AddOp, "Mean": ops.AddOp}
_PREDICATES = {"Equal": "eq", "Xor": "ne", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge"}


@operator(*_KINDS)
def direct(g: Graph, node: Node) -> Tensor:
    return g.apply(_KINDS[node.op_type], *node.tensors())


def _beyond_i32(value: Value) -> bool:
    if isinstance(value, Tensor) or value.dtype.kind not in "iu":
        return False
    return bool(((value < I32_MIN) | (value > I32_MAX)).any())


def _bound(node: Node, index: int, op_type: str) -> Tensor:
    """An operand of Min or Max. One such as INT64_MAX, which no 32-bit integer reaches, becomes the last that does."""
    if op_type in ("Min", "Max") and _beyond_i32(node.value(index)):
        array = node.constant(index)
        bound = array.clip(max=I32_MAX) if op_type == "Min" else array.clip(min=I32_MIN)
        return node.tensor(bound, node.names[index])
    return node[index]


@operator(*_VARIADIC)
def variadic(g: Graph, node: Node) -> Tensor:
    operands = [_bound(node, index, node.op_type) for index in range(len(node.inputs))]
    total = reduce(lambda a, b: g.apply(_VARIADIC[node.op_type], a, b), operands)
    return total / len(node.inputs) if node.op_type == "Mean" else total


@operator(*_PREDICATES)
def compare(g: Graph, node: Node) -> Tensor:
    """A constant beyond 32 bits compares with any integer of a tile as it does with 0."""
    predicate, values = _PREDICATES[node.op_type], [node.value(0), node.value(1)]
    if not any(map(_beyond_i32, values)):
        return g.compare(predicate, node[0], node[1])
    (array,) = (value for value in values if not isinstance(value, Tensor))
    near = array.clip(I32_MIN, I32_MAX)
    known = PREDICATES[predicate](*(array if value is array else 0 for value in values))
    return g.select(near != array, known, g.compare(predicate, *(near if x is array else x for x in values)))


@operator("Where")
def where(g: Graph, node: Node) -> Tensor:
    return g.select(*node.tensors())


@operator("Identity")
def identity(g: Graph, node: Node) -> list[Value]:
    return [node.value(0)]


@operator("Dropout")
def dropout(g: Graph, node: Node) -> list[object]:
    node.ignore("ratio", "seed")
    if node.has(2) and node.constant(2).item():
        raise IpuError("training mode is not supported; export the model in eval mode")
    return [node[0], np.broadcast_to(True, node[0].shape)]


@operator("Cast", "CastLike")
def cast(g: Graph, node: Node) -> Value:
    node.ignore("round_mode")  # It applies to float8e8m0 only.
    saturate, to = node.attribute("saturate", 1), node.attribute("to")
    if to in HALVES:
        return rounded_to_half(g, node[0], to)
    if (element := element_of(node.value(1)) if node.has(1) else element_named(to)) is None:
        raise IpuError(f"a cast to {type_name(to)} is not supported")
    x = node.value(0)
    return converted(g, x, element, saturate) if isinstance(x, Tensor) else x.astype(element)


@operator("Pow")
def power(g: Graph, node: Node) -> Tensor:
    base = node[0]
    return integer_power(g, base, node.value(1)) if base.dtype == "i32" else base ** g.cast(node[1], base.dtype)


@operator("Clip")
def clip(g: Graph, node: Node) -> Tensor:
    x = g.maximum(node[0], _bound(node, 1, "Max")) if node.has(1) else node[0]
    return g.minimum(x, _bound(node, 2, "Min")) if node.has(2) else x


def _softplus(g: Graph, x: Tensor) -> Tensor:
    return g.relu(x) + g.log(1 + g.exp(-g.abs(x)))  # The standard's own body overflows.


def _leaky(g: Graph, x: Tensor, slope: Tensor | float) -> Tensor:
    return g.select(x < 0, x * slope, x)


_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "relu": (Graph.relu, ()),
    "tanh": (Graph.tanh, ()),
    "sigmoid": (Graph.sigmoid, ()),
    "softplus": (_softplus, ()),
    "softsign": (lambda g, x: x / (g.abs(x) + 1), ()),
    "leakyrelu": (_leaky, (0.01,)),
    "thresholdedrelu": (lambda g, x, alpha: g.select(x > alpha, x, 0), (1.0,)),
    "elu": (lambda g, x, alpha: g.select(x < 0, (g.exp(x) - 1) * alpha, x), (1.0,)),
    "affine": (lambda g, x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "scaledtanh": (lambda g, x, alpha, beta: g.tanh(x * beta) * alpha, (1.0, 1.0)),
    "hardsigmoid": (lambda g, x, alpha, beta: g.minimum(g.relu(x * alpha + beta), 1), (0.2, 0.5)),
    "clip": (lambda g, x, low, high: g.minimum(g.maximum(x, low), high), (-np.inf, np.inf)),
}


def activation(g: Graph, name: str, *supplies: Iterator[float]) -> Callable[[Tensor], Tensor]:
    """The function that an attribute names. It draws its alpha and its beta, if it has them, from `supplies`."""
    if name.lower() not in _ACTIVATIONS:
        raise IpuError(f"the activation '{name}' is not supported")
    function, defaults = _ACTIVATIONS[name.lower()]
    parameters = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
    return lambda x: function(g, x, *parameters)


@operator("LeakyRelu")
def leaky_relu(g: Graph, node: Node) -> Tensor:
    return _leaky(g, node[0], node.attribute("alpha", 0.01))


@operator("PRelu")
def prelu(g: Graph, node: Node) -> Tensor:
    return _leaky(g, node[0], node[1])


@operator("Gelu")
def gelu(g: Graph, node: Node) -> Tensor:
    return g.gelu(node[0], exact=node.attribute("approximate", "none") == "none")


@operator("Sign")
def sign(g: Graph, node: Node) -> Tensor:
    return g.select(node[0] > 0, g.constant(1, node[0].dtype), g.select(node[0] < 0, -1, node[0]))


@operator("Softplus")
def softplus(g: Graph, node: Node) -> Tensor:
    return _softplus(g, node[0])


@operator("IsInf")
def is_inf(g: Graph, node: Node) -> Tensor:
    signs = (("detect_positive", np.inf), ("detect_negative", -np.inf))
    tests = [g.compare("eq", node[0], value) for name, value in signs if node.attribute(name, 1)]
    return reduce(Tensor.__or__, tests, g.constant(False, shape=node[0].shape))
