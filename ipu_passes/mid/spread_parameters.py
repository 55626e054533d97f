"""Moves the resting places of small weights apart, so that no tile fills up first."""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from ipu_dialects import mid
from ipu_passes.manager import Pass, PassContext, linear

SMALLEST_BYTES = 512
"""Less than this is not worth taking away from the tiles that use it."""


def _views(parameter: SSAValue) -> list[SSAValue] | None:
    """The parameter and the loop arguments that stand for it, if only real moves read them."""
    values = [parameter]
    for value in values:
        for use in value.uses:
            user = use.operation
            if isinstance(user, mid.RepeatOp) and use.index >= len(user.results):
                values.append(user.body.block.args[use.index])
            elif not isinstance(user, mid.MoveOp) or user.move.is_alias:
                return None
    return values


@dataclass(frozen=True)
class SpreadParametersPass(Pass):
    """Slides each parameter that leaves much of the chip free to the tiles that hold the least so far."""

    name = "mid-spread-parameters"
    stage = "mid"
    contract = linear(visits=1, tile_bytes=2, workspace=1024, keeps=0)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        tiles, movable = context.settings.tiles, []
        parameters = [op for op in context.walk(module) if isinstance(op, mid.ParameterOp)]
        load = np.zeros(max([tiles, *(op.layout.end for op in parameters)]), np.int64)
        for op in parameters:
            layout = op.layout
            if (
                2 * (layout.end - layout.base) <= tiles
                and layout.nbytes >= SMALLEST_BYTES
                and (values := _views(op.result))
            ):
                movable.append((layout, values))
            else:
                load[layout.base : layout.end] += layout.nbytes
        for layout, values in sorted(movable, key=lambda entry: -entry[0].nbytes * entry[0].tile_count):
            span = layout.end - layout.base
            base = int(np.lib.stride_tricks.sliding_window_view(load[:tiles], span).max(axis=1).argmin())
            load[base : base + span] += layout.nbytes
            for value in values:
                Rewriter.replace_value_with_new_type(value, mid.TensorType(replace(mid.layout_of(value), base=base)))
