"""Names for ops, by which pins, plans and profiles refer to them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, NameLoc

from ipu_dialects import graph
from ipu_dialects.graph import GraphOp, NamedOp, YieldOp, inputs_of, outputs_of
from ipu_passes.manager import Pass, PassContext, linear

_RECOVERED = graph.AttentionOp | graph.NormOp | graph.SoftmaxOp | graph.GeluOp
_LAST_STEP = re.compile(r"(?:\b|(?<=_))(?:node_)?(?:MatMul|Gemm|Einsum|BMM|Mul|Div|Add)(?:_\d+)*$", re.IGNORECASE)


def _kind(op: GraphOp) -> str:
    return op.name.rpartition(".")[2]


def given_label(op: GraphOp) -> str | None:
    """The label that an op had before it was named for its kind. Pins and saved plans may still use it."""
    if isinstance(op, _RECOVERED) and isinstance(op.location, NameLoc) and op.label:
        node = op.location.desc.data
        if _LAST_STEP.search(node) and op.label.startswith(_LAST_STEP.sub(_kind(op), node)):
            return node
    return op.label


def _name_recovered(ops: Sequence[GraphOp]) -> None:
    """An op that was recovered from several nodes has the name of the last, which makes attention `MatMul_1`."""
    taken, counts = {op.label for op in ops}, Counter[str]()
    for op in ops:
        if not (isinstance(op, _RECOVERED) and isinstance(op.location, NameLoc)):
            continue
        if op.label == (node := op.location.desc.data) and _LAST_STEP.search(node):
            label = stem = _LAST_STEP.sub(_kind(op), node)
            while label in taken:
                counts[stem] += 1
                label = f"{stem}_{counts[stem]}"
            op.label = label
            taken.add(label)


@dataclass(frozen=True)
class LabelPass(Pass):
    """Gives every graph op a label of its own. A label that the user wrote stays with the first op that has it.

    Attention, a norm, softmax or GELU that was recovered from a model's nodes is named for its kind.
    """

    name = "graph-label"
    stage = "graph"
    contract = linear(1)
    preserves = ("fusion-clusters",)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        for ports in (inputs_of, outputs_of):
            ports(module)  # Refuses a name that is used twice.
        ops = [op for op in context.walk(module) if isinstance(op, GraphOp) and not isinstance(op, YieldOp)]
        owners = {op.label: op for op in reversed(ops) if op.label}
        counts: Counter[str] = Counter()
        for op in ops:
            if owners.get(op.label) is op:
                continue
            kind = _kind(op)
            label = stem = op.label or (op.tensor_name if isinstance(op, NamedOp) else kind)
            if label in owners and isinstance(op, NamedOp):
                label = stem = f"{stem}.{kind}"
            while label in owners:
                counts[stem] += 1
                label = f"{stem}_{counts[stem]}"
            op.label, owners[label] = label, op
        _name_recovered(ops)
