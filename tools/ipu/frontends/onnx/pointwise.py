"""ONNX operators on elements."""

from functools import reduce

import numpy as np

from ipu.frontends.onnx.node import DTYPES, Node, operator, type_name
from ipu.graph import Graph, Tensor
from ipu_dialects import graph as ops
from ipu_target.errors import IpuError

MAX_INTEGER_EXPONENT = 31
_DIRECT = "Abs Add And Cos Div Erf Exp Floor Log Mul Neg Not Or Reciprocal Relu Sigmoid Sin Sqrt Sub Tanh"
_KINDS = {name: getattr(ops, f"{name}Op") for name in _DIRECT.split()} | {"IsNaN": ops.IsNanOp}
_VARIADIC = {"Max": ops.MaxOp, "Min": ops.MinOp, "Sum": ops.AddOp, "Mean": ops.AddOp}
_PREDICATES = {"Equal": "eq", "Xor": "ne", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge"}


@operator(*_KINDS)
def direct(g: Graph, node: Node) -> Tensor:
    return g.apply(_KINDS[node.op_type], *node.tensors())


@operator(*_VARIADIC)
def variadic(g: Graph, node: Node) -> Tensor:
    total = reduce(lambda a, b: g.apply(_VARIADIC[node.op_type], a, b), node.tensors())
    return total / len(node.inputs) if node.op_type == "Mean" else total


@operator(*_PREDICATES)
def compare(g: Graph, node: Node) -> Tensor:
    return g.compare(_PREDICATES[node.op_type], node[0], node[1])


@operator("Where")
def where(g: Graph, node: Node) -> Tensor:
    return g.select(*node.tensors())


@operator("Identity")
def identity(g: Graph, node: Node) -> Tensor:
    return node[0]


@operator("Dropout")
def dropout(g: Graph, node: Node) -> list[object]:
    node.ignore("ratio", "seed")
    if node.has(2) and node.constant(2).item():
        raise IpuError("training mode is not supported; export the model in eval mode")
    return [node[0], np.ones(node[0].shape, bool)]


@operator("Cast")
def cast(g: Graph, node: Node) -> Tensor:
    node.ignore("saturate", "round_mode")  # They apply to 8-bit floats only.
    if (to := node.attribute("to")) not in DTYPES:
        raise IpuError(f"a cast to {type_name(to)} is not supported")
    return g.cast(node[0], DTYPES[to])


@operator("CastLike")
def cast_like(g: Graph, node: Node) -> object:
    node.ignore("saturate", "round_mode")
    value, like = node.value(0), node.value(1)
    dtype = like.dtype if isinstance(like, Tensor) else _NUMPY_DTYPES.get(like.dtype.name)
    if dtype is None:
        raise IpuError(f"a cast to {like.dtype} is not supported")
    return g.cast(value, dtype) if isinstance(value, Tensor) else value.astype(_WIDEST[dtype])


_NUMPY_DTYPES = {"float32": "f32", "float64": "f32", "int32": "i32", "int64": "i32", "bool": "i1"}
_WIDEST = {"f32": np.float32, "i32": np.int64, "i1": np.bool_}


@operator("Pow")
def power(g: Graph, node: Node) -> Tensor:
    base, exponent = node[0], node.value(1)
    if base.dtype != "i32":
        return base ** g.cast(node[1], base.dtype)
    if isinstance(exponent, Tensor) or exponent.ndim or exponent.item() not in range(1, MAX_INTEGER_EXPONENT + 1):
        raise IpuError("an integer base needs one small, constant, positive exponent")
    return reduce(g.mul, [base] * int(exponent.item()))


@operator("Clip")
def clip(g: Graph, node: Node) -> Tensor:
    x = g.maximum(node[0], node[1]) if node.has(1) else node[0]
    return g.minimum(x, node[2]) if node.has(2) else x


@operator("Gelu")
def gelu(g: Graph, node: Node) -> Tensor:
    return g.gelu(node[0], exact=node.attribute("approximate", "none") == "none")


@operator("Ceil")
def ceil(g: Graph, node: Node) -> Tensor:
    return -g.floor(-node[0])


@operator("Sign")
def sign(g: Graph, node: Node) -> Tensor:
    return g.select(node[0] > 0, g.constant(1, node[0].dtype), g.select(node[0] < 0, -1, node[0]))


@operator("Softplus")
def softplus(g: Graph, node: Node) -> Tensor:
    return g.relu(node[0]) + g.log(1 + g.exp(-g.abs(node[0])))  # The standard's own body overflows.


@operator("IsInf")
def is_inf(g: Graph, node: Node) -> Tensor:
    signs = (("detect_positive", np.inf), ("detect_negative", -np.inf))
    tests = [g.compare("eq", node[0], value) for name, value in signs if node.attribute(name, 1)]
    return reduce(Tensor.__or__, tests, g.constant(False, shape=node[0].shape))
