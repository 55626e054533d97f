"""Finds GELU in the arithmetic that exporters spell it with.

The match is by algebra and not by shape of tree: the expression is expanded into a polynomial in x and one erf or
tanh, so every order and grouping of the factors is found.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_passes.graph.pins import computed_in
from ipu_passes.graph.rules import Emitter, replaces, splat_of
from ipu_passes.manager import Pass, PassContext, linear

Polynomial = dict[tuple[int, int], float]
"""Coefficients by the power of x and the power of the erf or tanh."""

MAX_DEPTH = 6
TOLERANCES = {"f32": 5e-5, "f16": 1e-3}
"""How far a coefficient inside the erf or tanh may be off. The result then moves by under a third of that.

In f16 the constants themselves are rounded that much. The halves outside are exact in any type, and must be so.
"""
_TANH_SLOPE = math.sqrt(2 / math.pi)
_ARGUMENTS = {"erf": {(1, 0): math.sqrt(0.5)}, "tanh": {(1, 0): _TANH_SLOPE, (3, 0): 0.044715 * _TANH_SLOPE}}
_ARITHMETIC = graph.AddOp | graph.SubOp | graph.MulOp | graph.DivOp | graph.NegOp


def _times(polynomial: Polynomial, factor: float) -> Polynomial:
    return {powers: c * factor for powers, c in polynomial.items()}


def _expand(value: SSAValue, x: SSAValue, curve: SSAValue, depth: int = MAX_DEPTH) -> Polynomial | None:
    if value in (x, curve):
        return {(1, 0) if value is x else (0, 1): 1.0}
    if (constant := splat_of(value)) is not None:
        return {(0, 0): constant}
    if not depth or not isinstance(op := value.owner, _ARITHMETIC):
        return None
    a = _expand(op.operands[0], x, curve, depth - 1)
    if a is not None and isinstance(op, graph.NegOp):
        return _times(a, -1)
    if a is None or (b := _expand(op.operands[1], x, curve, depth - 1)) is None:
        return None
    if isinstance(op, graph.DivOp):
        return _times(a, 1 / b[0, 0]) if list(b) == [(0, 0)] and b[0, 0] else None
    if isinstance(op, graph.AddOp | graph.SubOp):
        sign = 1 if isinstance(op, graph.AddOp) else -1
        return {powers: a.get(powers, 0) + sign * b.get(powers, 0) for powers in a | b}
    product: Polynomial = defaultdict(float)
    for (i, j), c in a.items():
        for (k, m), d in b.items():
            product[i + k, j + m] += c * d
    return product


def _equal(actual: Polynomial | None, expected: Polynomial, tolerance: float) -> bool:
    if actual is None or actual.keys() != expected.keys():
        return False
    return all(math.isclose(actual[powers], c, rel_tol=tolerance) for powers, c in expected.items())


def _beneath(value: SSAValue, depth: int) -> list[SSAValue]:
    """`value` and what it is made of by arithmetic, nearest first."""
    found = level = [value]
    for _ in range(depth):
        level = [item for above in level if isinstance(above.owner, _ARITHMETIC) for item in above.owner.operands]
        found = found + level
    return list(dict.fromkeys(found))


@replaces(_ARITHMETIC)
def recover_gelu(op: graph.PointwiseOp, emit: Emitter) -> SSAValue | None:
    near = _beneath(op.result, 3)
    for curve in (value.owner for value in near if isinstance(value.owner, graph.ErfOp | graph.TanhOp)):
        for x in (value for value in near if value.type == op.result.type):
            argument = _expand(curve.operands[0], x, curve.result)
            tolerance = TOLERANCES[computed_in(op)]
            for sign in (1, -1):  # Both curves are odd, and erfc(-z) is 1 - erf(-z).
                if not _equal(argument, _times(_ARGUMENTS[curve.function], sign), tolerance):
                    continue
                if _equal(_expand(op.result, x, curve.result), {(1, 0): 0.5, (1, 1): 0.5 * sign}, 1e-6):
                    return emit(graph.GeluOp(x, exact=curve.function == "erf"))
    return None


@dataclass(frozen=True)
class RecoverGeluPass(Pass):
    """Turns the erf and tanh formulas of GELU into graph.gelu, unless the target refuses it."""

    name = "graph-recover-gelu"
    stage = "graph"
    contract = linear(3)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if context.settings.target.support("gelu").answer != "refuse":
            context.rewrite(module, [recover_gelu])
