"""Tile numbering and route timing. Every function takes integers or integer arrays."""

from functools import cache
from typing import Any

import numpy as np

TILES = 1472
WORKERS = 6
"""The threads of a tile, beside its supervisor."""
ROWS = 23


def physical(logical: Any) -> Any:
    """The physical number of a logical tile. Logical `2k` and `2k + 1` are the physical partners `p` and `p ^ 2`."""
    block, step = divmod(logical // 2, ROWS)
    row = step + (block % 2) * (ROWS - 1 - 2 * step)
    return 64 * row + 4 * (block // 2) + block % 2 + 2 * (logical % 2)


def logical(physical: Any) -> Any:
    """The logical number of a physical tile."""
    block = 2 * ((physical >> 2) & 15) + (physical & 1)
    row = physical >> 6
    step = row + (block % 2) * (ROWS - 1 - 2 * row)
    return 2 * (ROWS * block + step) + ((physical >> 1) & 1)


def route(sender: Any, receiver: Any) -> tuple[Any, Any]:
    """Between physical tiles: the events from a send to the receiver's mux, and the direction (1 or 2) it takes."""
    sender_half, receiver_half = (sender >> 5) & 1, (receiver >> 5) & 1
    across = _position(sender) - _position(receiver)
    lane, far_side = (receiver >> 1) & 1, receiver_half ^ (receiver & 1)
    tap = 1 + lane + far_side * (4 - 2 * lane)
    distance = tap - 6 * (across + (sender_half ^ (sender & 1)))
    down = (sender >> 6) - (receiver >> 6)
    delay = 2 * down + (5 - 2 * receiver_half) * across + 16 * (sender_half > receiver_half) + abs(distance) - 30
    return delay, 1 + (distance < 0)


def _position(tile: Any) -> Any:
    """Where a physical tile lies along the fabric, 0..7. The second half runs backwards."""
    return ((tile >> 2) & 7) ^ (7 * ((tile >> 5) & 1))


def pointer_delay(receiver: Any) -> Any:
    """The events from a physical tile's mux to its write."""
    return 52 + 2 * (receiver >> 6)


PHYSICAL = physical(np.arange(TILES))
POINTER_DELAY = pointer_delay(PHYSICAL)


def logical_route(sender: np.ndarray, receiver: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`route` for long arrays of logical tiles, by table."""
    delays, directions = _route_tables()
    index = sender * TILES + receiver
    return delays[index].astype(np.int64), directions[index].astype(np.int64)


@cache
def _route_tables() -> tuple[np.ndarray, np.ndarray]:
    tiles = PHYSICAL.astype(np.int16)
    delays, directions = route(tiles[:, None], tiles[None, :])
    return delays.astype(np.int8).ravel(), directions.astype(np.int8).ravel()
