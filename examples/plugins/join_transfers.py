"""A peephole on low: two transfers become one where the second carries on from the first at both ends."""

from dataclasses import dataclass

import numpy as np
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ipu import plugin
from ipu.plugin import low


class JoinTransfers(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: low.ExchangeOp, rewriter: PatternRewriter):
        # A phase that sends on what it receives depends on the order of its transfers.
        if set(op.reads()) & set(op.writes()):
            return
        table = op.table
        first, second = table.take(slice(None, -1)), table.take(slice(1, None))
        starts = np.append(True, second["transfer"] != first["transfer"])
        is_unicast = starts & np.append(starts[1:], True)
        continues = is_unicast[:-1] & is_unicast[1:]
        for column in ("source", "source_buffer", "tile", "buffer"):
            continues &= second[column] == first[column]
        for column in ("source_offset", "offset"):
            continues &= second[column] == first[column] + 4 * first["words"]
        if continues.any():
            kept = np.flatnonzero(np.append(True, ~continues))
            joined = table.take(kept).replace(
                transfer=np.cumsum(starts[kept]) - 1, words=np.add.reduceat(table["words"], kept)
            )
            rewriter.replace(op, low.ExchangeOp(op.origin.data, op.buffers, joined))


@plugin.register_pass(after="mid-to-low")
@dataclass(frozen=True)
class JoinTransfersPass(plugin.Pass):
    """Joins transfers that continue each other, which shortens the exchange rows."""

    name = "join-transfers"
    stage = "low"
    contract = plugin.linear(row_bytes=128)

    def run(self, module, context):
        context.rewrite(module, [JoinTransfers()], recursive=False)
