"""Turns a phase's transfers into rows."""

from collections.abc import MutableMapping
from dataclasses import dataclass, replace

import numpy as np

from ipu_target.exchange.controls import Controls, derive_controls
from ipu_target.exchange.dependencies import find_dependencies
from ipu_target.exchange.encoder import CrowdedRowsError, Patches, encode_rows
from ipu_target.exchange.messages import Messages, Timing
from ipu_target.exchange.rewrites import pair, to_messages
from ipu_target.exchange.rows import Rows
from ipu_target.exchange.search import Problem, search
from ipu_target.exchange.transfers import Transfers
from ipu_target.exchange.validator import find_violation
from ipu_target.topology import POINTER_DELAY, TILES

KnownTimings = MutableMapping[bytes, tuple[Timing, int]]
"""The result of `search` for each `Problem.shape`."""

_PAIRING_HANDICAP = 1.02  # Paired receives take more words of row, so they must win by something.
_SHORTEST_BESIDE_SENDPICP = 4  # Among shorter messages there is often no room to align one.


@dataclass(frozen=True, eq=False)
class Schedule(Rows):
    """A row for each logical tile, with absolute addresses, for base registers of 0 and the first iteration.

    `lower_bound` is at the widths scheduled. `work` is the same whether or not a known timing was reused.
    """

    tile_horizons: np.ndarray
    patches: Patches
    lower_bound: int
    paired: bool
    work: int

    @property
    def horizon(self) -> int:
        return int(self.tile_horizons.max())


def schedule(
    transfers: Transfers,
    *,
    gapless: bool = True,
    paired: bool = True,
    effort: int = 1,
    known: KnownTimings | None = None,
) -> Schedule:
    """Rows that leave memory as `transfers` would. They depend on nothing but the transfers and the three options.

    `gapless` lets a tile switch source from one event to the next, and `paired` allows 64-bit items.
    """
    transfers.check()
    if not len(transfers):
        none, tiles = np.zeros(0, np.int64), np.zeros(TILES + 1, np.int64)
        patches = Patches(none, none, np.zeros((0, transfers.iterations), np.uint32))
        return Schedule(np.zeros(0, np.uint32), tiles, tiles[1:], patches, 0, False, 0)
    narrow = to_messages(transfers)
    first, *others = sorted(dict.fromkeys((narrow, pair(narrow) if paired else narrow)), key=_optimistic_cost)
    best = _schedule(first, gapless, effort, known)
    for messages in others:
        if _optimistic_cost(messages) < _cost(best):
            other = _schedule(messages, gapless, effort, known)
            best = replace(min(best, other, key=_cost), work=best.work + other.work)
    return best


def warm_up() -> None:
    """Compiles or loads the scheduler's inner loops, so that a timed run does not have to."""
    schedule(Transfers.of([(0, 0x60000, 1, [(1, 0x60000)]), (1, 0x60000, 1, [(2, 0x60000)])]))


def _cost(result: Schedule) -> float:
    return result.horizon * (_PAIRING_HANDICAP if result.paired else 1)


def _optimistic_cost(messages: Messages) -> float:
    """The lower bound, raised by the time for which each paired receive holds its tiles beyond its items."""
    if not messages.wide.any():
        return messages.lower_bound
    held = np.bincount(messages.transfers.tile[messages.receives_wide], minlength=TILES) * (POINTER_DELAY + 1)
    return max(messages.lower_bound, int((messages.loads[1] + held).max())) * _PAIRING_HANDICAP


def _one_control_tiles(messages: Messages) -> np.ndarray:
    """The tiles that do without `sendpicp`. Inside a message with a moving source, each would need its own patch."""
    transfers, short = messages.transfers, messages.items < _SHORTEST_BESIDE_SENDPICP
    tiles = np.zeros(TILES, bool)
    tiles[transfers.source[transfers.moving | short]] = True
    tiles[transfers.tile[short[transfers.owner]]] = True
    return tiles


def _schedule(messages: Messages, gapless: bool, effort: int, known: KnownTimings | None) -> Schedule:
    problem, work = Problem(messages, find_dependencies(messages), _one_control_tiles(messages), gapless, effort), 0
    while True:
        timing, controls, spent = _valid_timing(problem, known)
        work += spent
        try:
            rows, patches = encode_rows(messages, timing, controls)
        except CrowdedRowsError as error:
            problem = replace(problem, one_control=problem.one_control | error.tiles)
            continue
        horizons, paired = timing.horizons(messages), bool(messages.wide.any())
        return Schedule(rows.words, rows.first, horizons, patches, messages.lower_bound, paired, work)


def _valid_timing(problem: Problem, known: KnownTimings | None) -> tuple[Timing, Controls, int]:
    """Every timing is validated at the real addresses. A known one that fails is found afresh."""
    known, shape = ({}, b"") if known is None else (known, problem.shape())
    timing, work = known.get(shape) or search(problem)
    controls = derive_controls(problem.messages, timing, trim_mux=problem.gapless)
    if violation := find_violation(problem.messages, problem.dependencies, timing, controls, gapless=problem.gapless):
        assert shape in known, f"the scheduler broke a rule on {violation}"
        timing, controls, work = _valid_timing(problem, None)
    known[shape] = timing, work
    return timing, controls, work
