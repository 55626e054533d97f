"""The descriptor tables that copy.S walks: made from rows of boxes, and read back into boxes.

A row describes a box in bytes: `src, dst`, then `count, src stride, dst stride` for each of four loops. The boxes of
one call that have the same shape and alignment share their descriptors.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipu_device.kernels.copy_parts import BYTE, HALF, MOVERS, PACED, SQUARES, Box, Loop
from ipu_device.kernels.copy_plan import (
    CALL_CYCLES,
    DESCRIPTOR_CYCLES,
    ENTRY_WORDS,
    HEADER_WORDS,
    Header,
    plan,
    plan_cost,
    round_cycles,
)
from ipu_target.topology import WORKERS

ROUND_WORDS = WORKERS * ENTRY_WORDS


class Family(NamedTuple):
    """The calls that have the same number of boxes like `box`. `rows[i]` indexes the boxes of `calls[i]`."""

    box: Box
    calls: np.ndarray
    rows: np.ndarray


def box_of(row: list[int], itemsize: int) -> Box:
    """The box of a row, moved to the first 8 bytes of each operand."""
    loops = (Loop(*row[at : at + 3]) for at in range(2, len(row), 3))
    return Box(row[0] % 8, row[1] % 8, (Loop(itemsize, 1, 1), *loops))


def _run_starts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal columns begins."""
    return np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))


def _families(rows: np.ndarray, itemsize: int, calls: np.ndarray) -> Iterator[Family]:
    shapes = np.vstack([rows.T[:2] % 8, rows.T[2:]])
    shapes = shapes[(shapes != shapes[:, :1]).any(axis=1)]
    order = np.lexsort((calls, *shapes))
    for members in np.split(order, _run_starts(shapes[:, order])[1:]):
        box, starts = box_of(rows[members[0]].tolist(), itemsize), _run_starts(calls[None, members])
        counts = np.diff(starts, append=len(members))
        for count in set(counts.tolist()):
            chosen = members[starts[counts == count, None] + np.arange(count)]
            yield Family(box, calls[chosen[:, 0]], chosen)


def table_costs(rows: np.ndarray, itemsize: int, calls: np.ndarray, count: int, apart: bool = True) -> np.ndarray:
    """The cycles, and then the table bytes, of each of `count` calls. `calls` says which call each row belongs to."""
    costs = np.zeros((count, 2), np.int64)
    for family in _families(rows, itemsize, calls) if len(rows) else ():
        costs[family.calls] += plan_cost(family.box, family.rows.shape[1], apart)
    return np.array([costs[:, 0] + CALL_CYCLES * (costs[:, 0] > 0), 4 * costs[:, 1]])


def _header_words(header: Header, rounds: int) -> list[int]:
    """Steps count accesses, and start from an item's last access."""
    mover, (source, destination), line, (across, along) = header
    source = (source - (mover.loads - 1) * across) // mover.source_unit
    step = (destination - (mover.stores - 1) * along) // mover.unit
    if mover is PACED:
        step = source % 1024 | step % 1024 << 10
    inner = (1 << 8 * mover.source_unit) - 1 << 8 * along if mover in (HALF, BYTE) else along // mover.unit
    return [mover.number | rounds - 1 << 16, source, step, *line, across // mover.source_unit, inner]


def encode_tables(
    rows: np.ndarray, itemsize: int, calls: np.ndarray, count: int, apart: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The call that each word belongs to, the words, and each call's number of descriptors."""
    owners, words, descriptors = [], [], np.zeros(count, np.int64)
    for box, members, chosen in _families(rows, itemsize, calls):
        starts = rows[chosen, :2] & -8
        for header, entries in plan(box, chosen.shape[1], apart):
            fields = np.array(entries)
            listed = np.empty((len(members), len(entries), chosen.shape[1], ENTRY_WORDS), np.int64)
            listed[..., :2] = starts[:, None] + fields[:, None, :2]
            listed[..., 2] = (fields[:, 2] | fields[:, 3] - 1 << 16)[:, None]
            rounds = -(-listed[0].size // ROUND_WORDS)
            table = np.zeros((len(members), HEADER_WORDS + rounds * ROUND_WORDS), np.int64)
            table[:, :HEADER_WORDS] = _header_words(header, rounds)
            table[:, HEADER_WORDS:][:, : listed[0].size] = listed.reshape(len(members), -1)
            owners.append(np.repeat(members, table.shape[1]))
            words.append(table.ravel())
            descriptors[members] += 1
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    return owner[order], np.concatenate(words)[order].astype(np.uint32), descriptors


def _decode_header(words: list[int]) -> tuple[Header, list[int], int]:
    """A header, the loops that make one item out of the mover's source units, and the byte at which an item starts."""
    kind, source, step, *line, across, inner = words
    mover = MOVERS[kind & 0xFFFF]
    if mover is PACED:
        step = (step >> 10 ^ 512) - 512
    across, along, lane = across * mover.source_unit, inner * mover.unit, 0
    if mover in (HALF, BYTE):
        along, lane = 0, ((inner & -inner).bit_length() - 1) // 8
    item = source * mover.source_unit + (mover.loads - 1) * across, step * mover.unit + (mover.stores - 1) * along
    if mover is SQUARES:
        loops = [2, 1, 1, 4, across, 2, 4, 2, along]
    else:
        loops = [mover.source_unit, 1, 1, mover.loads, across, mover.source_unit, 1, 0, 0]
    return Header(mover, item, (line[0], line[1]), (across, along)), loops, lane


def decode_table(words: np.ndarray, descriptors: int) -> tuple[list[list[int]], int]:
    """The boxes of bytes, with five loops each, in a table that starts `words`, and its cycles.

    Raises ValueError or IndexError if the words are no table.
    """
    boxes, cycles, at = [], CALL_CYCLES, 0
    for _ in range(descriptors):
        header, loops, lane = _decode_header(words[at : at + HEADER_WORDS].tolist())
        rounds, at = (int(words[at]) >> 16 & 0xFFFF) + 1, at + HEADER_WORDS
        cycles += DESCRIPTOR_CYCLES
        for entries in words[at : at + rounds * ROUND_WORDS].reshape(rounds, WORKERS, ENTRY_WORDS).tolist():
            work = [(*starts, both & 0xFFFF, (both >> 16 & 0xFFFF) + 1) for *starts, both in entries if both & 0xFFFF]
            boxes += [[at, to + lane, *loops, n, *header.item, lines, *header.line] for at, to, n, lines in work]
            cycles += max(round_cycles(header.mover, *entry[2:]) for entry in work)
        at += rounds * ROUND_WORDS
    return boxes, cycles
