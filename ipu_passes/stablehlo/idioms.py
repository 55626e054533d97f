"""The graph ops that JAX writes as several: a mean, a sigmoid, a ReLU. Larger ones are left to the recovery passes."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import FLOATS, GraphOp, shape_of
from ipu_dialects.graph.builder import Graph, Tensor
from ipu_passes.graph.rules import made_by, splat_of


def _other(op: GraphOp | None, number: float) -> SSAValue | None:
    """The operand beside the constant `number`."""
    pairs = [] if op is None else [op.operands, op.operands[::-1]]
    return next((value for constant, value in pairs if splat_of(constant) == number), None)


def _quotient(g: Graph, a: Tensor, b: Tensor) -> Tensor | None:
    total = made_by(a.value, graph.ReduceOp)
    if total and total.kind == "sum" and splat_of(b.value) == graph.size_of(total.input) // graph.size_of(a.value):
        return g.apply(graph.ReduceOp, Tensor(g, total.input), kind="mean", axes=total.axes, keepdims=total.keepdims)
    term = _other(made_by(b.value, graph.AddOp), 1)
    power = None if term is None else made_by(term, graph.ExpOp)
    if splat_of(a.value) == 1 and power and (negated := made_by(power.operands[0], graph.NegOp)):
        return g.sigmoid(Tensor(g, negated.operands[0]))
    return None


def _bias_before_split(g: Graph, x: Tensor, bias: Tensor) -> Tensor | None:
    """A projection onto heads adds its bias after splitting them. Beside the GEMM, it can be fused."""
    split = made_by(x.value, graph.ReshapeOp)
    if split is None or not isinstance(split.input.owner, graph.GemmOp):
        return None
    columns = shape_of(split.input)[-1]
    if math.prod(bias.shape) != columns or x.rank - bias.rank < 1 or x.shape[-bias.rank :] != bias.shape:
        return None
    return g.reshape(Tensor(g, split.input) + g.reshape(bias, [columns]), x.shape)


def simplify(g: Graph, kind: type[GraphOp], operands: Sequence[Tensor]) -> Tensor | None:
    """A shorter way to compute a pointwise op, if there is one. The result may still need broadcasting."""
    splats = [splat_of(operand.value) for operand in operands]
    if kind is graph.SelectOp and splats[0] is not None:
        return operands[1 if splats[0] else 2]
    if operands[0].dtype not in FLOATS:
        return None
    if kind is graph.DivOp:
        return _quotient(g, *operands)
    if kind is graph.AddOp:
        return _bias_before_split(g, *operands)
    if kind is graph.MaxOp:
        for constant, x in zip(splats, reversed(operands), strict=True):
            if constant in (-np.inf, 0):
                return g.relu(x) if constant == 0 else x
    return None
