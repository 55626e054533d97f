"""The stack frame of a loop: its count, and a word for each address that moves from one iteration to the next."""

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Block, Operation

from ipu_dialects import target

BATCH = 8
"""Words that are updated together, in m0 to m7, so that the supervisor need not wait for each load."""


def moving_tiles(op: Operation) -> dict[str | int, NDArray[np.integer]]:
    """For each address of a step that moves, the tiles that keep it: a call's registers, or an exchange's `base` and
    the `values` of its patches."""
    if isinstance(op, target.CallOp):
        return {register: np.unique(op.rows.data["tile"]) for register in op.strides()}
    if not isinstance(op, target.ExchangeOp):
        return {}
    found = {"base": op.rows.data["tile"][op.rows.data["base_stride"] != 0]}
    if op.patches:
        found["values"] = np.unique(op.patches.data["tile"][op.patches.data["step"] != 0])
    return {purpose: tiles for purpose, tiles in found.items() if len(tiles)}


def frame_bytes(body: Block) -> int:
    """An exchange that moves always has room for both of its words."""
    counts = [(op, len(moving_tiles(op))) for op in body.ops]
    words = sum(2 if count and isinstance(op, target.ExchangeOp) else count for op, count in counts)
    return (words + 2) // 2 * 8
