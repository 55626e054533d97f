"""Names for ops, by which pins, plans and profiles refer to them."""

from collections import Counter
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ipu_dialects.graph import GraphOp, NamedOp, YieldOp, inputs_of, outputs_of
from ipu_passes.manager import Pass, PassContext, linear


@dataclass(frozen=True)
class LabelPass(Pass):
    """Gives every graph op a label of its own. A label that the user wrote stays with the first op that has it."""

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
            kind = op.name.rpartition(".")[2]
            label = stem = op.label or (op.tensor_name if isinstance(op, NamedOp) else kind)
            if label in owners and isinstance(op, NamedOp):
                label = stem = f"{stem}.{kind}"
            while label in owners:
                counts[stem] += 1
                label = f"{stem}_{counts[stem]}"
            op.label, owners[label] = label, op
