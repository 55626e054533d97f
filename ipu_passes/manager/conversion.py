"""The one driver of conversions between dialects.

A pattern replaces the op that it matches. Where the new values have other types than the old, casts stand between
them, so the module is well typed after every rewrite. The driver folds the casts that meet, and checks that no
illegal op is left.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import VerifyException

from ipu_dialects.base import error_at, located
from ipu_passes.manager.context import PassContext
from ipu_passes.manager.contracts import linear
from ipu_passes.manager.passes import Pass
from ipu_passes.manager.rewriting import ADDED_PATTERNS, Tracker
from ipu_passes.manager.snapshot import nested_ops
from ipu_target.errors import IpuError

ADDED_OPS = linear(8, name="added-pattern")
"""For the ops that a plug-in's pattern makes, which the census of the pass did not see."""


def converted(rewriter: PatternRewriter, value: SSAValue, type: Attribute) -> SSAValue:
    """`value` as a `type`: itself, or what it was cast from, or else a new cast of it."""
    if value.type == type:
        return value
    if isinstance(cast := value.owner, UnrealizedConversionCastOp) and list(cast.operand_types) == [type]:
        return cast.operands[0]
    return rewriter.insert(UnrealizedConversionCastOp.get([value], [type])).results[0]


def bridge(rewriter: PatternRewriter, old: SSAValue, new: Sequence[SSAValue], at: InsertPoint | None = None) -> None:
    """Makes the users of `old` read the values that it has become, through a cast. Those take its name."""
    for value in new:
        value.name_hint = value.name_hint or old.name_hint
    if old.first_use is None:
        return
    if [value.type for value in new] != [old.type]:
        new = rewriter.insert(UnrealizedConversionCastOp.get(new, [old.type]), at).results
    rewriter.replace_all_uses_with(old, new[0])


def replace_converted(rewriter: PatternRewriter, op: Operation, results: Sequence[SSAValue]) -> None:
    """Erases `op`, and gives its users `results`, cast back to the types that they expect."""
    if len(results) != len(op.results):
        raise error_at(op, f"'{op.name}' has {len(op.results)} results, and was replaced by {len(results)}")
    for old, new in zip(op.results, results, strict=True):
        bridge(rewriter, old, [new])
    rewriter.erase(op)


def reconcile_casts(root: Operation) -> None:
    """Folds each cast that undoes another, and erases those that nothing reads."""
    casts = [op for op in nested_ops(root) if isinstance(op, UnrealizedConversionCastOp)]
    for cast in casts:
        inner = cast.operands[0].owner if cast.operands else None
        undoes = isinstance(inner, UnrealizedConversionCastOp) and list(inner.results) == list(cast.operands)
        if undoes and isinstance(inner, Operation) and inner.operand_types == cast.result_types:
            for result, source in zip(cast.results, inner.operands, strict=True):
                result.replace_all_uses_with(source)
    for cast in reversed(casts):
        if not any(result.first_use for result in cast.results):
            Rewriter.erase_op(cast)


def _rewrite(op: Operation, patterns: Sequence[RewritePattern], tracker: Tracker) -> list[Operation]:
    """Applies the first pattern that matches, and returns the ops that it made."""
    rewriter = PatternRewriter(op)
    rewriter.extend_from_listener(tracker.listener)
    for pattern in patterns:
        try:
            pattern.match_and_rewrite(op, rewriter)
        except (IpuError, VerifyException) as error:
            raise located(op, error) from None
        if rewriter.has_done_action:
            return tracker.rewritten(op)
    return []


@dataclass(frozen=True)
class Conversion(Pass):
    """A pass that replaces every illegal op by patterns. Ops are taken in order, a loop before its body."""

    takes_patterns = True

    @abstractmethod
    def is_illegal(self, op: Operation) -> bool:
        """Whether the op must be gone when the pass ends."""

    @abstractmethod
    def patterns(self, module: ModuleOp, context: PassContext) -> Sequence[RewritePattern]:
        """The built-in patterns. Those of plug-ins have been applied, so analyses here see what is left to do."""

    def has_pattern(self, op: Operation) -> bool:
        """Whether a built-in pattern takes this illegal op. If none does, a plug-in's of any benefit is tried."""
        return True

    def run(self, module: ModuleOp, context: PassContext) -> None:
        self.apply_added_patterns(module, context)
        if any(map(self.is_illegal, context.walk(module))):
            patterns = self.patterns(module, context)
            self._sweep(module, context, lambda op: patterns)
        for op in filter(self.is_illegal, nested_ops(module)):
            raise error_at(op, f"'{op.name}' remains after {self.name}: no pattern converts it")

    def apply_added_patterns(self, module: ModuleOp, context: PassContext) -> None:
        if added := ADDED_PATTERNS.get(self.name):
            every, first = [a.pattern for a in added], [a.pattern for a in added if a.outranks]
            context.admit(ADDED_OPS, ops=len(ops := nested_ops(module)))
            context.visit(len(ops))
            self._sweep(module, context, lambda op: first if self.has_pattern(op) else every, admit=True)

    def _sweep(
        self,
        module: ModuleOp,
        context: PassContext,
        patterns_for: Callable[[Operation], Sequence[RewritePattern]],
        admit: bool = False,
    ) -> None:
        tracker, waiting = Tracker(module), nested_ops(module)[::-1]
        while waiting:
            op = waiting.pop()
            if op.parent and self.is_illegal(op):
                new = _rewrite(op, patterns_for(op), tracker)
                waiting += reversed(new)
                if admit and new:
                    context.admit(ADDED_OPS, ops=len(new))
        reconcile_casts(module)
