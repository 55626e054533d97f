"""Rewrites written in MLIR's pattern language."""

from dataclasses import dataclass

from xdsl.dialects import pdl
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreters.pdl import PDLRewritePattern
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.utils.exceptions import InterpretationError

from ipu_dialects.base import error_at, place_of
from ipu_dialects.parsing import parse_module
from ipu_dialects.registry import new_context
from ipu_passes.manager import Pass, PassContext, linear
from ipu_target.files import read_text

_MISTAKES = (AssertionError, InterpretationError, LookupError, NotImplementedError, TypeError, ValueError)
"""How xDSL's interpreter refuses a pattern that it cannot carry out."""
REWRITTEN = linear(16, workspace=8192, retained=4096, name="pdl-rewrites")


class _Located(RewritePattern):
    def __init__(self, pattern: pdl.PatternOp):
        self.pattern, rewrite, context = pattern, pattern.body.block.last_op, new_context()
        assert isinstance(rewrite, pdl.RewriteOp)
        for op in pattern.walk():
            if isinstance(op, pdl.OperationOp) and op.opName and not context.get_optional_op(op.opName.data):
                raise error_at(op, f"the op '{op.opName.data}' is not registered")
        self.inner = PDLRewritePattern(rewrite, context)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        try:
            self.inner.match_and_rewrite(op, rewriter)
        except _MISTAKES as error:
            cause = str(error).partition("\n")[0] or "xDSL's interpreter does not support one of its ops"
            raise error_at(self.pattern, f"the pattern failed on '{op.name}' at {place_of(op)}: {cause}") from None


@dataclass(frozen=True)
class ApplyPdlPass(Pass):
    """Applies the pdl.pattern ops of `pdl-file`, or else those in the module, in order of benefit."""

    name = "apply-pdl"
    contract = linear(3, workspace=256, retained=0, models=("pdl_file",))

    pdl_file: str | None = None

    def run(self, module: ModuleOp, context: PassContext) -> None:
        source = module if self.pdl_file is None else parse_module(read_text(self.pdl_file), self.pdl_file)
        found = [op for op in context.walk(source) if isinstance(op, pdl.PatternOp)]
        if not found:
            context.warn(source, "there is no pdl.pattern here to apply; write apply-pdl{pdl-file=FILE}")
            return
        context.admit(REWRITTEN, ops=len(context.walk(module)))
        for pattern in found:
            pattern.detach()
        rules = ModuleOp(found)
        ranked = sorted(found, key=lambda pattern: -pattern.benefit.value.data)
        context.rewrite(module, [_Located(pattern) for pattern in ranked])
        rules.erase()
