"""Turns a phase's transfers into rows."""

from dataclasses import dataclass

import numpy as np

from ipu_target.exchange.controls import derive_controls
from ipu_target.exchange.dependencies import find_dependencies
from ipu_target.exchange.encoder import CrowdedRowsError, Patches, encode_rows
from ipu_target.exchange.messages import Messages
from ipu_target.exchange.ordering import order_in_waves
from ipu_target.exchange.placement import Policy, place
from ipu_target.exchange.rewrites import pair, to_messages
from ipu_target.exchange.rows import Rows
from ipu_target.exchange.transfers import Transfers
from ipu_target.topology import TILES


@dataclass(frozen=True, eq=False)
class Schedule(Rows):
    """A row for each logical tile."""

    tile_horizons: np.ndarray
    patches: Patches
    lower_bound: int
    work: int

    @property
    def horizon(self) -> int:
        return int(self.tile_horizons.max())


def schedule(transfers: Transfers, *, gapless: bool = True, paired: bool = True, effort: int = 1) -> Schedule:
    transfers.check()
    if not len(transfers):
        none = np.zeros(0, np.int64)
        patches = Patches(none, none, np.zeros((0, transfers.iterations), np.uint32))
        return Schedule(np.zeros(0, np.uint32), np.zeros(TILES + 1, np.int64), np.zeros(TILES, np.int64), patches, 0, 0)
    narrow = to_messages(transfers)
    variants = {narrow, pair(narrow)} if paired else {narrow}
    return min((_schedule(messages, gapless) for messages in variants), key=lambda s: (s.horizon, len(s.words)))


def _schedule(messages: Messages, gapless: bool) -> Schedule:
    dependencies = find_dependencies(messages)
    ordering = order_in_waves(messages, dependencies)
    one_control = np.zeros(TILES, bool)
    one_control[messages.transfers.source[messages.transfers.moving]] = True
    while True:
        timing, work = place(messages, dependencies, ordering, Policy(32, 0.1, 0.5), one_control, gapless)
        try:
            rows, patches = encode_rows(messages, timing, derive_controls(messages, timing, skip_neutral=gapless))
            return Schedule(rows.words, rows.first, timing.horizons(messages), patches, messages.lower_bound, work)
        except CrowdedRowsError as error:
            one_control = one_control | error.tiles
