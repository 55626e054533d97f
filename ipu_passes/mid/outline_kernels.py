"""Makes one kernel of each group of ops that the plan fuses."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ipu_dialects import mid
from ipu_passes.cost.calls import call_of
from ipu_passes.manager import Conversion, PassContext, linear
from ipu_passes.mid.schedule import WorkItem, kernel_item


class AbsorbProducers(RewritePattern):
    """g(f(x)) absorbs [0] -> one call of g's kernel on x. A producer that would pass a limit stays as it is.

    A value that both read is passed once, so that the kernel loads it once.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.ComputeOp, rewriter: PatternRewriter) -> None:
        producers = (value.owner for value in op.operands if isinstance(value.owner, mid.ComputeOp))
        item = kernel_item(op, {p: WorkItem(p, tuple(p.operands), (), call_of(p)) for p in producers})
        assert item.call
        call, inputs = item.call, list(dict.fromkeys(item.inputs))
        shared = call.declaration.share_inputs(call.largest, [inputs.index(value) for value in item.inputs])
        operands, params = (item.inputs, dict(call.params)) if shared is None else (inputs, shared)
        rewriter.replace(op, mid.ComputeOp(op.label.data, call.kernel, operands, call.results, params))
        for producer in item.fused:
            rewriter.erase(producer)


@dataclass(frozen=True)
class OutlineKernelsPass(Conversion):
    """Replaces each `mid.compute` and the producers that it absorbs by the one kernel that will run."""

    name = "mid-outline-kernels"
    stage = "mid"
    contract = linear(1)

    def is_illegal(self, op: Operation) -> bool:
        return isinstance(op, mid.ComputeOp) and bool(op.absorbed)

    def patterns(self, module: ModuleOp, context: PassContext) -> Sequence[RewritePattern]:
        return [AbsorbProducers()]
