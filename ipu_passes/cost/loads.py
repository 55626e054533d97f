"""What an exchange asks of each tile, worked out from its table before anything is placed or scheduled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ipu_dialects import low
from ipu_passes.manager import PassContext, analysis, linear
from ipu_target.topology import TILES

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Load:
    """The words sent, the words received and the messages sent, each indexed by [operand, tile]."""

    sent: Counts
    received: Counts
    messages: Counts
    row_bytes: Counts
    """An estimate of each tile's row."""


@analysis(
    "exchange-load",
    linear(rows=1, row_bytes=64, keeps=0, workspace=1 << 16, retained=40_000),
    local=True,
    ignores=("origin",),
)
def load_of(op: low.ExchangeOp, context: PassContext) -> Load:
    table, first = op.table, op.first_rows()
    context.visit(len(table))

    def total(buffer: NDArray[np.int32], tile: NDArray[np.int32], words: NDArray[np.integer] | None = None) -> Counts:
        sums = np.bincount(buffer * TILES + tile, words, len(op.buffers) * TILES)
        return sums.astype(np.int64).reshape(-1, TILES)

    sender, words = (table["source_buffer"][first], table["source"][first]), table["words"][first]
    messages, long_sends = total(*sender), total(*sender, (words > 64).astype(np.int32))
    receives = np.bincount(table["tile"], minlength=TILES)
    instructions = 2 * messages.sum(0) + long_sends.sum(0) + 2 * receives
    received = total(table["buffer"], table["tile"], table["words"])
    return Load(total(*sender, words), received, messages, 4 * instructions + 12 * (instructions > 0))


def strides_of(op: low.ExchangeOp) -> Counts:
    """How far each operand moves from one iteration to the next."""
    loop = op.parent_op()
    moves = isinstance(loop, low.RepeatOp) and loop.count.value.data > 1
    return np.array([low.size_of(value) * (moves and isinstance(value.owner, low.StepOp)) for value in op.buffers])


def base_strides(messages: Counts, strides: Sequence[int] | Counts, stepping: bool) -> Counts:
    """For each tile, the stride that all its sources share, which its base register can follow. Otherwise 0."""
    if not stepping:
        return np.zeros(messages.shape[1], np.int64)
    column = np.asarray(strides)[:, None]
    highest = (column * (messages > 0)).max(0)
    return highest * ((column == highest) | (messages == 0)).all(0)


def patched_words(messages: Counts, strides: Counts, stepping: bool) -> Counts:
    """About how many words of each tile's row must be rewritten in every iteration."""
    return messages[strides != 0].sum(0) * (base_strides(messages, strides, stepping) == 0)
