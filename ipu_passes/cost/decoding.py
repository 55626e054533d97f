"""The cycles of one token's projections and cached attention, by formula.

They take no account of the op's tokens or of corrections, since all programs of a package must choose the same grids.
"""

from collections.abc import Sequence
from itertools import pairwise

from ipu_device.kernels.decoding import UNIT
from ipu_device.kernels.matvec import LANES, ROW_TURNS
from ipu_dialects import graph
from ipu_passes.cost.routes import MULTICAST_GAP, UNICAST_GAP
from ipu_target.cost_model import PHASE_CYCLES
from ipu_target.numbers import ceil_div
from ipu_target.topology import WORKERS

HUB_COLUMNS = 2 * WORKERS
"""A hub's workers take two columns each, so it saves no time to give one fewer than this."""
FINISH_TURNS = 15
"""Roughly what a hub's worker takes for two columns, beyond a turn for each partial sum."""
LEVEL_CYCLES, PART_CYCLES = 900, 70
"""Roughly, a level of the tree that merges attention, and each part that it merges."""
KEY_TURNS, UNIT_TURNS = 8, 3
"""Roughly, a key's weight, and its share of 8 columns."""


def projection_cycles(grid: tuple[int, int], halves: int, outputs: int, inputs: int) -> int:
    """x goes out, the tiles multiply, the sums gather, the hubs finish, and later they send their pieces."""
    parts, inner = grid
    columns, depth = LANES * ceil_div(ceil_div(outputs, LANES), parts), ceil_div(inputs, inner)
    product = ceil_div(halves * columns, WORKERS) * (depth // LANES + ROW_TURNS)
    finish = ceil_div(columns, HUB_COLUMNS) * (halves * inner + FINISH_TURNS)
    gather = PHASE_CYCLES + inner * (halves * columns + 2 * UNICAST_GAP) if inner > 1 else 0
    return 2 * depth + WORKERS * (product + finish) + gather + MULTICAST_GAP * min(parts, 256) // 4


def attention_cycles(op: graph.CachedAttentionOp, groups: int, levels: Sequence[int]) -> int:
    """`levels` has the parts of the context, and then what each level of the tree leaves of them."""
    (_, heads, size), (_, all_groups, context, _) = op.shape, graph.shape_of(op.cache)
    keys, queries = ceil_div(context, levels[0]), heads // all_groups
    turns = queries * ceil_div(keys, WORKERS) * (size // LANES + ROW_TURNS)
    turns += keys * (KEY_TURNS * ceil_div(queries, WORKERS) + UNIT_TURNS * ceil_div(queries * size // UNIT, WORKERS))
    merging = sum(LEVEL_CYCLES + PART_CYCLES * ceil_div(*pair) for pair in pairwise(levels))
    return WORKERS * turns * ceil_div(all_groups, groups) + merging
