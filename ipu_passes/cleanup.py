"""Common subexpressions and dead code in any dialect. An op's traits say whether it may go."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter
from xdsl.traits import IsTerminator, is_side_effect_free
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ipu_dialects.base import BeginsProgram, CostlyToKeep
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.options import pinned_labels


def erase_dead(root: Operation, context: PassContext) -> None:
    for op in reversed(context.walk(root)[1:]):
        if is_trivially_dead(op):
            Rewriter.erase_op(op)


def structure(op: Operation) -> Hashable:
    """What two ops must share to compute the same function in the same way. Labels do not count."""
    named = frozenset(item for item in (*op.properties.items(), *op.attributes.items()) if item[0] != "label")
    return op.name, named, tuple(op.result_types)


def _label(op: Operation) -> str | None:
    return label.data if isinstance(label := op.get_attr_or_prop("label"), StringAttr) else None


@dataclass(frozen=True)
class DcePass(Pass):
    """Erases ops that have no effect and whose results nothing reads. Inputs stay."""

    name = "dce"
    contract = linear(1)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        erase_dead(module, context)


@dataclass(frozen=True)
class CsePass(Pass):
    """Computes equal ops that have no effects once, unless a pin names the later graph op.

    A distributed tensor over `reach` ops old is made again, as keeping it could take more memory than the plan allowed.
    """

    name = "cse"
    contract = linear(1, models=("reach",))
    reach: int = 12

    def run(self, module: ModuleOp, context: PassContext) -> None:
        pinned = pinned_labels(context.settings)
        seen: dict[Hashable, tuple[int, Operation]] = {}
        for position, op in enumerate(context.walk(module)):
            if op.has_trait(BeginsProgram):
                seen = {key: entry for key, entry in seen.items() if not entry[1].operands}
            if op.regions or not op.results or op.has_trait(IsTerminator) or not is_side_effect_free(op):
                continue
            key = (op.parent, structure(op), tuple(op.operands))
            last_seen, first = seen.get(key, (position, op))
            if op.has_trait(CostlyToKeep) and position - last_seen > self.reach:
                first = op
            # Pins name graph ops, which hold their label as an attribute and not as a property.
            is_pinned = "label" in op.attributes and _label(op) in pinned and _label(op) != _label(first)
            if first is not op and not is_pinned:
                Rewriter.replace_op(op, [], first.results)
            seen[key] = position, first
