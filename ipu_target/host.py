"""The headers of packets between tiles and the host, as the osmarks/ipu-stack project recovered them.

Tiles are physical.
"""

from collections.abc import Iterable
from typing import Any

from ipu_target.errors import IpuError

WINDOW_START, WINDOW_END = 0x50000, 0x54000
PAGE_BYTES = 4096
SHORT_UNIT, LONG_UNIT = 4, 64
LONGEST_READ, LONGEST_WRITE = 1024, 256
HEADER_WORDS = 2
_WRITE, _READ, _LAST_READ, _LONG = 0x80000000, 0xC0000200, 0xCC000200, 0x20000000
# A tile's mux listens to the host at HOST_MUX plus the number of its requester.
HOST_MUX, REQUESTER_MASK = 0x600, 0x3D


def _header(kind: int, tile: int, host_offset: int, size: int) -> list[int]:
    unit = LONG_UNIT if size >= LONG_UNIT else SHORT_UNIT
    if host_offset % unit or size % unit or not 0 <= size <= LONGEST_READ or not 0 <= host_offset < unit << 27:
        raise IpuError(f"no host packet holds {size} bytes at offset {host_offset}")
    first = kind | _LONG * (unit == LONG_UNIT) | tile >> 1 << 16 | (tile & 1) << 15
    return [first, (tile & 1) << 31 | host_offset // unit << 4 | size // unit & 15]


def write_header(tile: int, host_offset: int, size: int) -> list[int]:
    return _header(_WRITE, tile, host_offset, size)


def read_header(tile: int, address: int, host_offset: int, size: int, last: bool = True) -> list[int]:
    if address % 32 or not WINDOW_START <= address < WINDOW_END:
        raise IpuError(f"the host cannot write to {address:#x}, which is not a 32-byte step into its window")
    return _header((_LAST_READ if last else _READ) | (address - WINDOW_START) // 32, tile, host_offset, size)


def requester(tile: Any) -> Any:
    """The tile that asks the host to serve this one."""
    return tile & REQUESTER_MASK


def request_bitmap(tiles: Iterable[int]) -> list[int]:
    """The two words with which a requester names the tiles that it serves."""
    bits = sum({1 << 2 * (tile >> 6) + (tile >> 1 & 1) for tile in tiles})
    return [bits & 0xFFFFFF, bits >> 24]
