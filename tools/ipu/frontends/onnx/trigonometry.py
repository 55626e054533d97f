"""ONNX's circular and hyperbolic functions."""

import numpy as np

from ipu.frontends.onnx.elements import element_of
from ipu.frontends.onnx.node import Node, operator
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import formulas
from ipu_target.errors import IpuError

_NAMES = ("Tan", "Atan", "Asin", "Acos", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Expm1", "Log1p")


@operator(*_NAMES)
def function(g: Graph, node: Node) -> Tensor:
    if node.op_type == "Log1p" and element_of(node.value(0)) == np.float64:
        raise IpuError("doubles are held in f32, which cannot tell those near -1 apart; cast the input to float")
    return getattr(formulas, node.op_type.lower())(g, node[0])
