"""Has the host multiply the weights of a query projection by the factor that exporters put on the queries."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ipu_dialects import graph
from ipu_passes.graph.cleanup import erase_dead
from ipu_passes.graph.rules import Emitter, either_order, made_by, splat_of
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.options import pinned_labels

SMALLEST_FACTOR = 1 / 32
"""That of heads of 1,024. A smaller one would push ordinary weights below the normal numbers of f16."""
MAX_STEPS = 8

Leaf = graph.ParameterOp | graph.ConstantOp


def _leaves(value: SSAValue, steps: int = MAX_STEPS) -> list[Leaf] | None:
    """The weights that `value` is proportional to, if nothing else reads them or anything on the way."""
    op = value.owner
    if not steps or not value.has_one_use() or not isinstance(op, graph.GraphOp):
        return None
    if isinstance(op, Leaf):
        return [op]
    if isinstance(op, graph.GemmOp):
        return None if op.scales else _leaves(op.rhs, steps - 1)
    if not isinstance(op, graph.ViewOp | graph.AddOp):
        return None
    found = [_leaves(operand, steps - 1) for operand in op.operands]
    return [leaf for leaves in found for leaf in leaves or ()] if all(found) else None


def _scale(leaf: Leaf, factor: float) -> None:
    if isinstance(leaf, graph.ParameterOp):
        leaf.factor *= factor
    else:
        leaf.result.replace_all_uses_with(Emitter(leaf)(graph.ConstantOp(leaf.array * factor, leaf.dtype), leaf))


def _fold(query: SSAValue, pinned: set[str]) -> None:
    while view := made_by(query, graph.ViewOp):
        query = view.input
    if not (product := made_by(query, graph.MulOp)) or product.plan or product.label in pinned:
        return
    for x, constant in either_order(product):
        factor = splat_of(constant) or 0
        if SMALLEST_FACTOR <= factor < 1 and x.type == query.type and (leaves := _leaves(x)):
            for leaf in leaves:
                _scale(leaf, factor)
            query.replace_all_uses_with(x)
            return


@dataclass(frozen=True)
class FoldQueryScalePass(Pass):
    """Moves a constant factor on an attention's queries into the weights and the bias that make them."""

    name = "graph-fold-query-scale"
    stage = "graph"
    contract = linear(3, workspace=1024, retained=256)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        attentions = [op for op in context.walk(module) if isinstance(op, graph.AttentionOp)]
        if attentions and context.settings.fuse:
            for attention in attentions:
                _fold(attention.query, pinned_labels(context.settings))
            erase_dead(module, context)
