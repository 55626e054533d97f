"""Canonicalisation, common subexpressions and dead code on mid."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ipu_dialects import mid
from ipu_dialects.layout import SHARE
from ipu_passes import cleanup
from ipu_passes.manager import Pass, PassContext, linear


class DropIdentityMove(RewritePattern):
    """move(x) -> x where the layout stays the same."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.MoveOp, rewriter: PatternRewriter) -> None:
        (value, view), *others = op.sources
        if not others and not view.steps and value.type == op.result.type:
            rewriter.replace(op, [], [value])


class ReadThroughAlias(RewritePattern):
    """move(alias(x)) -> move(x), with the views composed.

    A move that does work is left alone: a lowering that moves twice does so to relay or to repack.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.MoveOp, rewriter: PatternRewriter) -> None:
        (value, view), *others = op.sources
        inner = value.owner
        if others or not isinstance(inner, mid.MoveOp) or not inner.move.is_alias:
            return
        source, first = inner.sources[0]
        if mid.layout_of(source).parts(SHARE) == 1:
            rewriter.replace(op, mid.MoveOp(op.label.data, [(source, first.then(view))], op.layout))


@dataclass(frozen=True)
class CanonicalisePass(Pass):
    """Drops moves that change nothing, composes views that need no work, and erases dead ops."""

    name = "mid-canonicalise"
    stage = "mid"
    takes_patterns = True
    contract = linear(visits=2, workspace=2048, retained=2048)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        context.rewrite(module, [DropIdentityMove(), ReadThroughAlias()])


@dataclass(frozen=True)
class DcePass(cleanup.DcePass):
    """Runs `dce` on mid IR."""

    name = "mid-dce"
    stage = "mid"


@dataclass(frozen=True)
class CsePass(cleanup.CsePass):
    """Runs `cse` on mid IR, which also stores equal parameters once."""

    name = "mid-cse"
    stage = "mid"
