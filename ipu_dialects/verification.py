"""The checks on a whole module that xDSL leaves out: dominance and stage legality."""

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import NoTerminator

from ipu_dialects.base import error_at, located
from ipu_dialects.stages import STAGES, op_stage

Verified = dict[Operation, tuple[object, ...]]
"""For each graph op that has passed its verifier, all that the verifier could read."""


def _is_new(op: Operation, before: Verified, after: Verified) -> bool:
    """The ops of later stages also read the ops that define their operands, so they always count as new."""
    if op.regions or op_stage(op) != "graph":
        return True
    values = [(value, value.type) for value in (*op.operands, *op.results)]
    after[op] = (op.parent, op.next_op is None, values, *op.properties.items(), *op.attributes.items())
    return before.get(op) != after[op]


def _verify(op: Operation, visible: set[SSAValue], before: Verified, after: Verified) -> None:
    for index, operand in enumerate(op.operands):
        if operand not in visible:
            raise error_at(op, f"operand #{index} of '{op.name}' does not dominate this use")
    for region in op.regions:
        if len(region.blocks) > 1:
            raise error_at(op, f"'{op.name}' op expected at most one block in a region, got {len(region.blocks)}")
        for block in region.blocks:
            if block.is_empty and not op.has_trait(NoTerminator):
                raise error_at(op, f"'{op.name}' op expected its block to end with a terminator")
            visible.update(block.args)
            for inner in block.ops:
                _verify(inner, visible, before, after)
                visible.update(inner.results)
            visible.difference_update(block.args, *(inner.results for inner in block.ops))
    try:
        if _is_new(op, before, after):
            op.verify(verify_nested_ops=False)
    except (AssertionError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # The generic syntax can spell ops that no constructor would build.
        raise error_at(op, f"'{op.name}' op is malformed: {error or type(error).__name__}") from error
    except Exception as error:
        raise located(op, error) from None


def verify(module: Operation, before: Verified | None = None) -> Verified:
    """Raises a located error for the first op that breaks its rules or uses a value before it is defined.

    Pass the result of one call to the next, and unchanged ops are not checked again.
    """
    _verify(module, set(), before or {}, after := {})
    return after


def check_legal(module: Operation, stage: str, lowering: str) -> None:
    """Raises an error if an op from before `stage` remains, or else a cast between two stages' types."""
    earlier, ops = STAGES[: STAGES.index(stage)], list(module.walk())
    left = [op for op in ops if op_stage(op) in earlier]
    for op in left or [op for op in ops if isinstance(op, UnrealizedConversionCastOp)]:
        raise error_at(op, f"'{op.name}' remains after {lowering}, which must leave only {stage} ops")
