"""Canonicalisation of any dialect, under the name that MLIR and xDSL give it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import RewritePattern
from xdsl.transforms.canonicalize import CanonicalizationRewritePattern

from ipu_passes.graph.canonicalise import RULES
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.manager.rewriting import added_to
from ipu_passes.mid.cleanup import DropIdentityMove, ReadThroughAlias


def canonical_patterns() -> list[RewritePattern]:
    """Those of graph-canonicalise and mid-canonicalise, with what plug-ins have added to them."""
    return [
        *added_to("graph-canonicalise", RULES),
        *added_to("mid-canonicalise", [DropIdentityMove(), ReadThroughAlias()]),
    ]


@dataclass(frozen=True)
class CanonicalizePass(Pass):
    """Simplifies graph and mid ops, applies the patterns that other ops declare by trait, and erases dead ops."""

    name = "canonicalize"
    takes_patterns = True
    contract = linear(6, retained=2048, copies=4)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        context.rewrite(module, [*canonical_patterns(), CanonicalizationRewritePattern()])
