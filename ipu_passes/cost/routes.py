"""Chooses how each piece of a move travels, and prices it, without listing its boxes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ipu_device import runtime
from ipu_device.kernels import copy
from ipu_dialects.layout import PARTIAL, REPLICA, Layout, tile_offsets
from ipu_dialects.moves import Loop, Move, Piece, Take
from ipu_target.numbers import itemsize
from ipu_target.runs import distinct

TABLE_BYTE_CYCLES = 0.5
"""What a byte of exchange rows or descriptors is worth when it is traded against cycles."""
SEND_BYTES, RECEIVE_BYTES = 10, 11
"""Row bytes for one message at each end."""
MIN_PAIRED_BYTES, PAIRED_GAP = 800, 95
MULTICAST_GAP, UNICAST_GAP = 24, 2
"""Idle cycles that the scheduler leaves around a message. A multicast must suit receivers at many distances."""
ENDPOINT_SLACK = 1.06
"""Real schedules against the busiest endpoint's words."""


class Route(NamedTuple):
    """Whether the sender first packs its boxes into a staging buffer, and whether the receiver unpacks from one."""

    pack: bool
    unpack: bool


@dataclass(frozen=True)
class MovePrice:
    """For the busiest tile. `sent` and `received` are cycles on the wire, and `local` is all copies and fills."""

    sent: float = 0
    received: float = 0
    local: float = 0
    table_bytes: int = 0
    staging_bytes: int = 0
    rows: int = 0
    """Table rows that the expansion will have, on all tiles."""

    def __add__(self, other: "MovePrice") -> "MovePrice":
        return MovePrice(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def cycles(self) -> float:
        """Without the fixed cost of a phase, which neighbouring moves share."""
        return max(self.sent, self.received) + self.local

    @property
    def weight(self) -> float:
        return self.cycles + TABLE_BYTE_CYCLES * self.table_bytes


def by_source(loops: tuple[Loop, ...]) -> tuple[Loop, ...]:
    """Innermost in the source first. Broadcast and backward loops go last, as they can start no run."""
    return tuple(sorted(loops, key=lambda loop: loop.source_stride if loop.source_stride > 0 else math.inf))


def _run(loops: tuple[Loop, ...], items: int, in_source: bool, in_target: bool) -> int:
    """How many of the first loops make one contiguous run."""
    size = items
    for count, loop in enumerate(loops):
        if (in_source and loop.source_stride != size) or (in_target and loop.stride != size):
            return count
        size *= loop.longest
    return len(loops)


def _aligned(piece: Piece, route: Route) -> bool:
    """Whether the runs that the route puts on the wire are whole words at each end that has no staging."""
    if piece.itemsize == 4 or (route.pack and route.unpack):
        return True
    loops = by_source(piece.loops) if route.unpack else piece.loops
    inner = min(_run(loops, piece.itemsize, not route.pack, not route.unpack), 1)
    # A staging buffer at the receiver has room for the stray bytes that complete a run's last word.
    bits = 0 if route.unpack else piece.itemsize * (loops[0].divisor if inner else 1)
    for side, direct in enumerate((not route.pack, not route.unpack)):
        for value in [s.low_bits[side] for s in piece.segments] + [loop[2 + side] for loop in loops[inner:]]:
            bits |= value * direct
    return bits % 4 == 0


@lru_cache(maxsize=1 << 14)
def _box_cycles(row: tuple[int, ...], items: int) -> int:
    return int(copy.box_cycles(np.array([row]), items)[0]) - copy.DECODE


def _dense(loops: tuple[Loop, ...], items: int) -> dict[Loop, int]:
    return {loop: items * math.prod(inner.longest for inner in loops[:i]) for i, loop in enumerate(loops)}


def _element_cycles(piece: Piece, source: dict[Loop, int] | None, target: dict[Loop, int] | None) -> float:
    """What copying an element of the largest box costs. A side with strides of its own is a staging buffer."""
    merged: list[list[int]] = []
    for loop in piece.loops:
        # Some box has an odd count if the divisor is odd, and the slowest box sets the pace.
        odd = loop.divisor % 2 and piece.itemsize in loop[2:4] and piece.itemsize < 4
        count = loop.longest | odd
        strides = [source[loop] if source else loop.source_stride, target[loop] if target else loop.stride]
        if merged and strides == [merged[-1][0] * stride for stride in merged[-1][1:]]:
            merged[-1][0] *= count
        else:
            merged.append([count, *strides])
    merged = (merged + [[1, 0, 0]] * copy.LOOPS)[: copy.LOOPS]
    starts = [0, 0]
    for side, staged in enumerate((source, target)):
        for segments in () if staged else piece.segments:
            starts[side] |= segments.low_bits[side] % 8
    row = (*starts, *(field for loop in merged for field in loop))
    return _box_cycles(row, piece.itemsize) / math.prod(loop[0] for loop in merged)


def pairs_up(target: Layout, message_bytes: float) -> bool:
    """Whether nearly all of a multicast can go 8 bytes a cycle."""
    replicas = target.axes(REPLICA)
    whole_pairs = any(axis.stride == 1 and axis.count % 2 == 0 for axis in replicas) and target.base % 2 == 0
    return whole_pairs and target.parts(REPLICA) >= 8 and message_bytes >= MIN_PAIRED_BYTES


def _keeps_groups_apart(piece: Piece) -> bool:
    """Whether each sender is among its own receivers, or receives nothing.

    A paired message ties up its sender's partner. If that is in another group, all groups wait for each other, and real
    schedules come out slower than unpaired ones.
    """
    source, target = piece.source, piece.target
    if source.end <= target.base or target.end <= source.base or 4 * source.tile_count <= target.tile_count:
        return True
    members, distances = tile_offsets(target.axes(REPLICA)), np.array([source.base - target.base])
    for segments in piece.segments:
        if len(distances) * len(segments.distances) > 4 * len(members):
            return False
        distances = np.add.outer(distances, segments.distances).ravel()
    return set(distances.tolist()) <= set(members.tolist())


def _local_price(piece: Piece) -> MovePrice:
    elements, boxes = piece.totals(piece.loops), piece.totals(())
    cycles = copy.LAUNCH + copy.DECODE * boxes.received + elements.received * _element_cycles(piece, None, None)
    rows = boxes.total * piece.target.parts(REPLICA)
    return MovePrice(local=cycles, table_bytes=copy.DESCRIPTOR_BYTES * boxes.received, rows=rows)


def _route_price(piece: Piece, route: Route, paired: bool, with_own: bool) -> MovePrice:
    """A tile's own share of a multicast saves it no time, as it must sit idle while the others receive that share."""
    items, replicas = piece.itemsize, piece.target.parts(REPLICA)
    loops = by_source(piece.loops) if route == Route(False, True) else piece.loops
    inner = len(loops) if all(route) else _run(loops, items, not route.pack, not route.unpack)
    elements, boxes, messages = piece.totals(loops), piece.totals(()), piece.totals(loops[inner:])
    swap = replicas == 2 == boxes.received and with_own and piece.source.tile_count == piece.target.tile_count
    paired = paired and pairs_up(piece.target, elements.received * items / messages.received)
    word = 8 if paired and _keeps_groups_apart(piece) else 4
    gap = PAIRED_GAP if word == 8 else MULTICAST_GAP if replicas > 1 else UNICAST_GAP
    sent = elements.sent * items / 4 * ENDPOINT_SLACK + gap * messages.sent
    received = (elements.received * items / word * ENDPOINT_SLACK + gap * messages.received) / (1 + swap)
    if word == 8:
        # A pair's own two messages go once paired to the others, and once unpaired to the partner.
        received += 2 * elements.sent * items / 4
    local = table = staging = 0
    if with_own:
        own = elements.received / boxes.received
        local, table = copy.LAUNCH + copy.DECODE + own * _element_cycles(piece, None, None), copy.DESCRIPTOR_BYTES
    dense = _dense(loops, items)
    for side, strides in enumerate([(None, dense), (dense, None)]):
        if route[side]:
            local += copy.LAUNCH + copy.DECODE * boxes[side] + elements[side] * _element_cycles(piece, *strides)
            table += copy.DESCRIPTOR_BYTES * boxes[side]
            staging += elements[side] * items + 8 * messages[side]
    table += 8 + SEND_BYTES * messages.sent + RECEIVE_BYTES * messages.received * word // 4
    rows = (messages.total + boxes.total * sum(route)) * replicas + boxes.total
    return MovePrice(sent, received, local, table, staging, rows)


@lru_cache(maxsize=1 << 13)
def choose_route(piece: Piece) -> Route:
    routes = [Route(pack, unpack) for pack in (False, True) for unpack in (False, True)]
    valid = [route for route in routes if _aligned(piece, route)]
    direct_runs = piece.totals(piece.loops[_run(piece.loops, piece.itemsize, True, True) :])
    if valid[0] == routes[0] and max(direct_runs[:2]) <= 32:
        return valid[0]  # A copy's launch alone costs more than so few messages.
    return min(valid, key=lambda route: _route_price(piece, route, False, False).weight)


def _partials_price(piece: Piece, take: Take, count: int) -> MovePrice:
    """The piece describes one partial sum for every owner."""
    if take.first == 0 and count == 1:
        return _local_price(piece)
    one, partials = _route_price(piece, choose_route(piece), False, False), piece.source.parts(PARTIAL)
    owners = piece.totals(()).sent
    # In ascending order all owners want the same few senders, and each of those sends its whole block.
    busiest = min(1, count / owners) if take.rotated else 1 - (owners == partials == count + 1) / partials
    table = one.table_bytes + (count - 1) * RECEIVE_BYTES * one.rows // piece.target.tile_count
    return MovePrice(
        one.sent * busiest, one.received * count, one.local, table, one.staging_bytes * count, one.rows * count
    )


def fill_span(move: Move) -> tuple[int, int]:
    """The bytes to clear before anything arrives: all of a target with holes, or else around its unfilled padding."""
    target = move.target
    if move.has_holes or (move.unfilled_axes and target.stack):
        return 0, target.nbytes
    start = target.nbytes
    for axis in move.unfilled_axes:
        used = target.shape[axis] - target.bounds(axis)[-2]
        padding = range(used, used + -used % target.grains[axis])
        digits = target.block.digits(axis)
        first = min(sum(place // unit % count * stride for unit, count, stride in digits) for place in padding)
        start = min(start, first * itemsize(target.dtype))
    return start // 8 * 8, target.nbytes


def _piece_price(piece: Piece, move: Move, paired: bool) -> MovePrice:
    if move.take:
        return _partials_price(piece, move.take, max(move.target.stack, 1))
    if piece.is_local:
        return _local_price(piece)
    return _route_price(piece, choose_route(piece), paired, piece.has_local_boxes)


def _tiles_reached(layout: Layout, offsets: Iterable[np.ndarray]) -> np.ndarray:
    """The tiles at one end of a piece, from what each of its factors adds to a tile's number."""
    tiles = layout.base + tile_offsets(layout.axes(REPLICA))
    for more in offsets:
        tiles = distinct(np.add.outer(tiles, distinct(more)))
    return tiles


def _side_by_side(priced: Sequence[tuple[Piece, MovePrice]]) -> MovePrice:
    """The pieces of a concatenation or a shift mostly reach different tiles, and only what meets on a tile adds up."""
    loads = np.zeros((5, max(layout.end for piece, _ in priced for layout in (piece.source, piece.target))))
    for piece, price in priced:
        senders = _tiles_reached(piece.source, (segments.source_tile for segments in piece.segments))
        receivers = _tiles_reached(piece.target, (segments.tile for segments in piece.segments))
        both = distinct(np.concatenate((senders, receivers)))
        copiers = both if not piece.is_local and choose_route(piece).pack else receivers
        loads[0, senders] += price.sent
        loads[1, receivers] += price.received
        loads[2, copiers] += price.local
        loads[3, both] += price.table_bytes
        loads[4, copiers] += price.staging_bytes
    sent, received, local, table, staging = loads.max(axis=1).tolist()
    return MovePrice(sent, received, local, int(table), int(staging), sum(price.rows for _, price in priced))


@lru_cache(maxsize=1 << 15)
def price_move(move: Move, paired: bool) -> MovePrice:
    """`paired` says whether the target has 64-bit transfers."""
    if move.is_alias:
        return MovePrice()
    start, end = fill_span(move)
    fill = MovePrice(local=int(runtime.fill_cycles((end - start) // 8)) if end > start else 0)
    priced = [(piece, _piece_price(piece, move, paired)) for piece in move.pieces if piece]
    return fill + _side_by_side(priced) if len(priced) > 1 else sum((price for _, price in priced), fill)
