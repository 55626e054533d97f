"""Applying rewrite patterns so that locations survive, visits are counted and a loop of rewrites ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)

from ipu_dialects.base import error_at
from ipu_passes.manager.snapshot import nested_ops

REWRITES_PER_OP = 100
BUILT_IN_BENEFIT = 1


class AddedPattern(NamedTuple):
    pattern: RewritePattern
    benefit: int

    @property
    def outranks(self) -> bool:
        """Whether it is tried before the built-in patterns."""
        return self.benefit > BUILT_IN_BENEFIT


ADDED_PATTERNS: dict[str, tuple[AddedPattern, ...]] = {}
"""For the name of a pass, the patterns that plug-ins have added to it, the highest benefit first."""


def add_pattern(name: str, pattern: RewritePattern, benefit: int) -> None:
    added = [*ADDED_PATTERNS.get(name, ()), AddedPattern(pattern, benefit)]
    ADDED_PATTERNS[name] = tuple(sorted(added, key=lambda each: -each.benefit))


def added_to(name: str, built_in: Sequence[RewritePattern]) -> list[RewritePattern]:
    """All the patterns of a pass, in the order in which they are tried."""
    added = ADDED_PATTERNS.get(name, ())
    return [*(a.pattern for a in added if a.outranks), *built_in, *(a.pattern for a in added if not a.outranks)]


class Tracker:
    """Follows the rewrites under one op. New ops take the location of the op that was matched."""

    def __init__(self, root: Operation):
        self.allowance = REWRITES_PER_OP * (10 + len(nested_ops(root)))
        self.inserted: list[Operation] = []
        self.listener = PatternRewriterListener(operation_insertion_handler=[self.inserted.append])

    def rewritten(self, op: Operation) -> list[Operation]:
        """Notes that a pattern has matched `op`, and returns the ops that it inserted."""
        new = [part for inserted in self.inserted for part in nested_ops(inserted)]
        self.inserted.clear()
        for part in new:
            if isinstance(part.location, UnknownLoc):
                part.location = op.location
        self.allowance -= 1
        if self.allowance < 0:
            raise error_at(op, f"the rewrite patterns do not converge: they still change '{op.name}'")
        return new


@dataclass
class _Tracked(RewritePattern):
    inner: RewritePattern
    tracker: Tracker
    visits: int = 0

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        self.visits += 1
        self.inner.match_and_rewrite(op, rewriter)
        if rewriter.has_done_action:
            self.tracker.rewritten(op)


def apply_patterns(
    root: Operation, patterns: Sequence[RewritePattern], recursive: bool, count: Callable[[int], None]
) -> bool:
    tracked = _Tracked(GreedyRewritePatternApplier(list(patterns), dce_enabled=recursive), Tracker(root))
    walker = PatternRewriteWalker(tracked, apply_recursively=recursive, listener=tracked.tracker.listener)
    changed = [walker.rewrite_region(region) for region in root.regions]
    count(tracked.visits)
    return any(changed)
