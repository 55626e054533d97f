"""Canonicalisation, common subexpressions and dead code on mid."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ipu_dialects import mid
from ipu_dialects.layout import SHARE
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
    contract = linear(visits=2, workspace=2048, retained=2048)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        context.rewrite(module, [DropIdentityMove(), ReadThroughAlias()])


@dataclass(frozen=True)
class DcePass(Pass):
    """Erases mid ops whose results nothing reads. Inputs stay."""

    name = "mid-dce"
    stage = "mid"
    contract = linear(1)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        for op in reversed(context.walk(module)):
            if isinstance(op, mid.MidOp) and is_trivially_dead(op):
                Rewriter.erase_op(op)


@dataclass(frozen=True)
class CsePass(Pass):
    """Does equal moves and kernels once, and stores equal parameters once.

    A tensor over `reach` ops old is made again instead, as keeping it could take more memory than the plan allowed.
    """

    name = "mid-cse"
    stage = "mid"
    contract = linear(1, models=("reach",))
    reach: int = 12

    def run(self, module: ModuleOp, context: PassContext) -> None:
        seen: dict[Hashable, tuple[int, mid.MidOp]] = {}
        for position, op in enumerate(context.walk(module)):
            if not isinstance(op, mid.ParameterOp | mid.MoveOp | mid.ComputeOp):
                continue
            properties = frozenset(item for item in op.properties.items() if item[0] != "label")
            key = (op.parent, op.name, properties, tuple(op.operands), tuple(op.result_types))
            place, first = seen.get(key, (0, None))
            if first and (isinstance(op, mid.ParameterOp) or position - place <= self.reach):
                Rewriter.replace_op(op, [], first.results)
                op = first
            seen[key] = (position, op)
