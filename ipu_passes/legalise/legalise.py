from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ipu_dialects import graph
from ipu_dialects.base import error_at
from ipu_passes.legalise.decompositions import decompose, lacks_kernel
from ipu_passes.legalise.support import OP_CLASSES, classes_of, matrix_format, misfit, sum_length
from ipu_passes.manager import Pass, PassContext, linear
from ipu_target.description import Target

MAX_PIECES = 64
"""How many pieces a product's sum may be cut into."""

EXPANSION = linear(64, workspace=1 << 16, retained=1 << 15, copies=4, name="decompose")


def _refusal(op: graph.GraphOp, target: Target) -> str | None:
    """Why the target can run `op` neither whole nor in parts."""
    for support in map(target.support, classes_of(op)):
        if support.answer == "refuse":
            return support.reason
    if not isinstance(op, graph.ProductOp) or not (reason := misfit(op, target)):
        return None
    format = matrix_format(op, target)
    return reason if format is None or sum_length(op) > MAX_PIECES * target.longest_sum(format) else None


@dataclass
class Legalise(RewritePattern):
    context: PassContext

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, is_part: bool = False) -> None:
        if isinstance(op, graph.GraphOp) and self._must_expand(op, is_part):
            parts, results = decompose(op)
            self.context.visit(len(parts))
            rewriter.replace(op, parts, results)
            for part in parts:
                part.location = op.location
                self.match_and_rewrite(part, rewriter, is_part=True)

    def _must_expand(self, op: graph.GraphOp, is_part: bool) -> bool:
        target, name = self.context.settings.target, OP_CLASSES.get(type(op))
        if reason := _refusal(op, target):
            raise error_at(op, f"{target.name} cannot run '{op.name}': {reason}")
        if not lacks_kernel(op) and all(target.support(each).native for each in classes_of(op)):
            if (reason := misfit(op, target)) is None:
                return False
            if not is_part:
                self.context.remark(op, f"'{op.name}' is expanded into its parts on {target.name}: {reason}")
        positions = sum(graph.shape_of(value)[2] for value in op.operands[:2]) if name == "flash_attention" else 0
        self.context.admit(EXPANSION, ops=1, bytes=8 * positions)
        return True


@dataclass(frozen=True)
class LegalisePass(Pass):
    """Keeps the ops that the target runs whole, expands the others into their parts, and reports refusals."""

    name = "graph-legalise"
    stage = "graph"
    contract = linear(1, workspace=256, retained=64)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        context.rewrite(module, [Legalise(context)], recursive=False)
