"""Applying rewrite patterns so that locations survive, visits are counted and a loop of rewrites ends."""

from collections.abc import Callable, Sequence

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


class _Tracked(RewritePattern):
    def __init__(self, inner: RewritePattern, allowance: int):
        self.inner, self.allowance, self.visits = inner, allowance, 0
        self.inserted: list[Operation] = []

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        self.visits += 1
        self.inner.match_and_rewrite(op, rewriter)
        if not rewriter.has_done_action:
            return
        for new in self.inserted:
            for part in nested_ops(new):
                if isinstance(part.location, UnknownLoc):
                    part.location = op.location
        self.inserted.clear()
        self.allowance -= 1
        if self.allowance < 0:
            raise error_at(op, f"the rewrite patterns do not converge: they still change '{op.name}'")


def apply_patterns(
    root: Operation, patterns: Sequence[RewritePattern], recursive: bool, count: Callable[[int], None]
) -> bool:
    applier = GreedyRewritePatternApplier(list(patterns), dce_enabled=recursive)
    tracked = _Tracked(applier, REWRITES_PER_OP * (10 + len(nested_ops(root))))
    listener = PatternRewriterListener(operation_insertion_handler=[tracked.inserted.append])
    walker = PatternRewriteWalker(tracked, apply_recursively=recursive, listener=listener)
    changed = [walker.rewrite_region(region) for region in root.regions]
    count(tracked.visits)
    return any(changed)
