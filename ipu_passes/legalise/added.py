"""The decompositions that plug-ins give their ops, or ours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ipu_dialects.base import error_at
from ipu_dialects.graph import GraphOp, dtype_of, shape_of
from ipu_dialects.graph.builder import Graph, Results, Tensor
from ipu_passes.lowerings.lowering import lowerings_of
from ipu_passes.manager import Pass, PassContext, linear

Decomposition = Callable[..., Tensor | Sequence[Tensor] | None]
ADDED_DECOMPOSITIONS: dict[type[GraphOp], Decomposition] = {}
PARTS = linear(32, name="added-decomposition")


class InPlace(Graph):
    """A builder that adds ops to an existing block, and notes them."""

    def __init__(self, block: Block):
        super().__init__()
        self._block = self._home = block
        self.made: list[GraphOp] = []

    def _insert(self, kind: Any, /, *arguments: Any, **parameters: Any) -> Any:
        op = super()._insert(kind, *arguments, **parameters)
        if op.parent is self._home:
            self.made.append(op)
        return op


def _has_own_lowering(op: GraphOp) -> bool:
    """Whether a plug-in lowers this very class. Its decomposition is then not needed."""
    added = (each for each in lowerings_of(op).values() if not type(each).__module__.startswith("ipu_passes."))
    return any(lowering.op is type(op) for lowering in added)


def _results(op: GraphOp, g: Graph, built: Tensor | Sequence[Tensor]) -> list[SSAValue]:
    tensors: list[Any] = list(built) if isinstance(built, list | tuple | Results) else [built]
    shapes = [list(tensor.shape) if isinstance(tensor, Tensor) else type(tensor).__name__ for tensor in tensors]
    if shapes != (wanted := [list(shape_of(result)) for result in op.results]):
        raise error_at(op, f"the decomposition of '{op.name}' must give tensors of the shapes {wanted}, not {shapes}")
    if g.weights.arrays:
        raise error_at(op, f"the decomposition of '{op.name}' cannot add parameters; use g.constant")
    pairs = zip(tensors, map(dtype_of, op.results), strict=True)
    return [(tensor if tensor.dtype == dtype else g.cast(tensor, dtype)).value for tensor, dtype in pairs]


@dataclass
class Decompose(RewritePattern):
    context: PassContext

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not isinstance(op, GraphOp) or type(op) not in ADDED_DECOMPOSITIONS or _has_own_lowering(op):
            return
        assert op.parent
        g = InPlace(op.parent)
        built = ADDED_DECOMPOSITIONS[type(op)](g, op, *(Tensor(g, value) for value in op.operands))
        if built is None:
            for part in reversed(g.made):
                op.parent.erase_op(part)
            return
        results = _results(op, g, built)
        self.context.admit(PARTS, ops=sum(1 for part in g.made for _ in part.walk()) + 1)
        for number, part in enumerate(g.made, 1):
            part.detach()
            if op.label and not part.label:
                part.label = op.label if part is results[0].owner else f"{op.label}.part{number}"
        rewriter.replace(op, g.made, results)


@dataclass(frozen=True)
class DecomposePass(Pass):
    """Replaces each op to which a plug-in has given a decomposition by its parts."""

    name = "graph-decompose"
    stage = "graph"
    contract = linear(0, workspace=64, retained=0)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        if ADDED_DECOMPOSITIONS:
            context.admit(PARTS, ops=sum(1 for _ in module.walk()))
            context.rewrite(module, [Decompose(context)])
