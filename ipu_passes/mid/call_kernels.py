"""Turns bufferized kernels into calls with a row for each tile."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ipu_device.kernels import declaration
from ipu_dialects import low, mid
from ipu_dialects.table import Table
from ipu_passes.cost.calls import call_of
from ipu_passes.manager import Conversion, PassContext, linear
from ipu_passes.mid.bufferize import copy_whole, replace_step


class CallKernel(RewritePattern):
    """mid.compute -> low.call, specialised for the shards that the tiles hold."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: mid.ComputeOp, rewriter: PatternRewriter) -> None:
        spec, scalars = call_of(op).on_tiles()
        names = ("tile", "variant", *(f"origin{index}" for index in range(scalars.shape[1] - 2)))
        buffers, count = list(mid.buffers_of(op)), len(op.results)
        if declaration(spec).updates:
            copy_whole(rewriter, op.label.data, buffers[0], buffers[count], op.layout)
            buffers[count] = buffers[0]
        call = low.CallOp(op.label.data, spec, buffers, Table.from_rows(names, scalars), count)
        replace_step(rewriter, op, [call])


@dataclass(frozen=True)
class CallKernelsPass(Conversion):
    """Replaces each bufferized `mid.compute` by a `low.call`."""

    name = "mid-call-kernels"
    stage = "mid"
    contract = linear(1, workspace=1024, retained=512, tile_bytes=32, keeps=0.25)

    def is_illegal(self, op: Operation) -> bool:
        return isinstance(op, mid.ComputeOp)

    def patterns(self, module: ModuleOp, context: PassContext) -> Sequence[RewritePattern]:
        return [CallKernel()]
