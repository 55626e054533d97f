"""Common subexpressions and dead code, each in one sweep."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ipu_dialects.graph import GraphOp
from ipu_passes.graph.pins import pinned_labels
from ipu_passes.manager import Pass, PassContext, linear


def erase_dead(module: Operation, context: PassContext) -> None:
    for op in reversed(context.walk(module)):
        if isinstance(op, GraphOp) and not op.is_root and not any(result.first_use for result in op.results):
            Rewriter.erase_op(op)


def structure(op: GraphOp) -> Hashable:
    """What two ops must share to compute the same function in the same way. Labels do not count."""
    return op.name, frozenset(op.properties.items()), op.attributes.get("plan"), tuple(op.result_types)


@dataclass(frozen=True)
class DcePass(Pass):
    """Erases graph ops whose results reach no output. Inputs stay."""

    name = "graph-dce"
    stage = "graph"
    contract = linear(1)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        erase_dead(module, context)


@dataclass(frozen=True)
class CsePass(Pass):
    """Computes equal graph ops once, unless a pin names the later one."""

    name = "graph-cse"
    stage = "graph"
    contract = linear(1)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        pinned = pinned_labels(context.settings)
        seen: dict[Hashable, GraphOp] = {}
        for op in context.walk(module):
            if not isinstance(op, GraphOp) or op.is_root or op.regions:
                continue
            first = seen.setdefault((op.parent, structure(op), tuple(op.operands)), op)
            if first is not op and (op.label not in pinned or op.label == first.label):
                Rewriter.replace_op(op, [], first.results)
