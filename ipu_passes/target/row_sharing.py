"""Lets phases whose rows differ only in addresses keep one copy, which is patched before each use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from ipu_dialects.table import Table

if TYPE_CHECKING:
    from ipu_target.exchange.scheduler import Schedule

# The five instructions that call the patching routine.
PATCH_CALL_WORDS = 5


class Sharing(IntEnum):
    """Patching costs cycles, so each level is tried only if the one before does not fit."""

    NEVER = 0
    TO_SAVE_BYTES = 1
    TO_SAVE_CODE = 2
    """Patch tables may be larger than the rows that they replace, but need no executable memory."""


@dataclass(frozen=True)
class StoredRows:
    """The (tile, word) table that a phase runs from, and the (tile, index, word, step) patches that it needs first."""

    words: Table
    patches: Table


def _tile_of_word(schedule: Schedule) -> np.ndarray:
    return np.repeat(np.arange(len(schedule.first) - 1), np.diff(schedule.first))


def own_rows(schedule: Schedule, stepping: np.ndarray) -> StoredRows:
    """A phase's own rows, patched where a source moves, except on the tiles that are `stepping` their base register."""
    tile, index, values = schedule.patches
    values = values.astype(np.int64)
    step = values[:, 1] - values[:, 0] if values.shape[1] > 1 else np.zeros(len(tile), np.int64)
    patches = Table.of(tile=tile, index=index, word=values[:, 0].astype(np.uint32), step=step).take(~stepping[tile])
    return StoredRows(Table.of(tile=_tile_of_word(schedule), word=schedule.words), patches)


def _share(group: Sequence[Schedule], sharing: Sharing) -> list[StoredRows] | None:
    leader, tiles = group[0], len(group[0].first) - 1
    tile = _tile_of_word(leader)
    differs = np.flatnonzero(np.any([member.words != leader.words for member in group], axis=0))
    counts, lengths = np.bincount(tile[differs], minlength=tiles), np.diff(leader.first)
    shared = lengths + counts + len(group) * (counts + PATCH_CALL_WORDS * (counts > 0))
    if len(group) == 1 or (sharing == Sharing.TO_SAVE_BYTES and shared.max() >= len(group) * lengths.max()):
        return None
    words, index = Table.of(tile=tile, word=leader.words), differs - leader.first[tile[differs]]
    return [
        StoredRows(words, Table.of(tile=tile[differs], index=index, word=member.words[differs], step=0))
        for member in group
    ]


def share_rows(schedules: Sequence[Schedule], stored: Sequence[StoredRows], sharing: Sharing) -> list[StoredRows]:
    """`stored`, with rows shared as far as `sharing` goes. Phases with moving sources keep their own."""
    groups: dict[tuple[bytes, bytes], list[int]] = defaultdict(list)
    for number, schedule in enumerate(schedules):
        if sharing and not stored[number].patches:
            groups[schedule.first.tobytes(), (schedule.words & ~schedule.address_masks()).tobytes()].append(number)
    result = list(stored)
    for numbers in groups.values():
        for number, rows in zip(
            numbers, _share([schedules[number] for number in numbers], sharing) or (), strict=False
        ):
            result[number] = rows
    return result
