"""Packets between tiles and the host, and the supervisor code that sends them. Tiles are physical.

The simulator writes bindings directly; a loader for a card would build its host programs from these. The formats were
recovered by the osmarks/ipu-stack project.
"""

from collections.abc import Iterable, Iterator

from ipu_target import supervisor
from ipu_target.errors import IpuError
from ipu_target.exchange import instructions
from ipu_target.exchange.instructions import Instruction

WINDOW_START, WINDOW_END = 0x50000, 0x54000
PAGE_BYTES = 4096
SHORT_UNIT, LONG_UNIT = 4, 64
LONGEST_READ, LONGEST_WRITE = 1024, 256
HEADER_WORDS = 2
# A write packet's data occupies the wire for at least this many cycles.
_WRITE_CYCLES = 18
_WRITE, _READ, _LAST_READ, _LONG = 0x80000000, 0xC0000200, 0xCC000200, 0x20000000
_HOST_MUX = 0x600


def split(host_offset: int, size: int, longest: int) -> Iterator[tuple[int, int]]:
    """The host offset and size of each packet of a range. None crosses a page."""
    end = host_offset + size
    while host_offset < end:
        room = min(end - host_offset, PAGE_BYTES - host_offset % PAGE_BYTES)
        if room < LONG_UNIT:
            length = room
        else:
            length = 32 if host_offset % LONG_UNIT else min(room, longest) // LONG_UNIT * LONG_UNIT
        yield host_offset, length
        host_offset += length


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


def requester(tile: int) -> int:
    """The tile that asks the host to serve this one."""
    return tile & 0x3D


def host_mux(tile: int) -> int:
    return _HOST_MUX + requester(tile)


def request_bitmap(tiles: Iterable[int]) -> list[int]:
    """The two words with which a requester names the tiles that it serves."""
    bits = sum({1 << 2 * (tile >> 6) + (tile >> 1 & 1) for tile in tiles})
    return [bits & 0xFFFFFF, bits >> 24]


def _send(op: int, words: int, address: int = 0) -> int:
    return int(instructions.encode(Instruction(op, words, address // 4, instructions.BOTH_DIRECTIONS))[0])


def _put(special: int, value: int) -> list[int]:
    return [supervisor.setzi(8, value), supervisor.put(special, 8)]


def read_body(tile: int, address: int, host_offset: int, size: int, headers_at: int) -> tuple[list[int], list[int]]:
    """The code that fetches a range from the host, and the headers that it expects at `headers_at`."""
    headers: list[int] = []
    for offset, length in split(host_offset, size, LONGEST_READ):
        last = offset + length == host_offset + size
        headers += read_header(tile, address + offset - host_offset, offset, length, last)
    sends = [_send(instructions.SEND, HEADER_WORDS, headers_at)]
    sends += [_send(instructions.SENDOFF, HEADER_WORDS)] * (len(headers) // HEADER_WORDS - 1)
    return [*_put(supervisor.INCOMING_DCOUNT, size // 4), *sends, supervisor.sync(supervisor.SYNC_HOST_DATA)], headers


def write_body(
    tile: int, address: int, host_offset: int, size: int, headers_at: int, reply_at: int
) -> tuple[list[int], list[int]]:
    """As `read_body`, to the host. It closes with an empty read, whose reply at `reply_at` shows that all arrived."""
    code, headers = _put(supervisor.INCOMING_DCOUNT, 1), list[int]()
    for offset, length in split(host_offset, size, LONGEST_WRITE):
        code.append(_send(instructions.SEND, HEADER_WORDS, headers_at + 4 * len(headers)))
        code.append(_send(instructions.SEND, length // 4, address + offset - host_offset))
        if length // 4 < _WRITE_CYCLES:
            code.append(supervisor.delay(_WRITE_CYCLES - length // 4))
        headers += write_header(tile, offset, length)
    code.append(_send(instructions.SEND, HEADER_WORDS, headers_at + 4 * len(headers)))
    return [*code, supervisor.sync(supervisor.SYNC_HOST_DATA)], headers + read_header(tile, reply_at, 0, 0)


def request_body(bitmap_at: int) -> list[int]:
    return [_send(instructions.SEND, 2, bitmap_at)]


def host_phase(tile: int, transfer: list[int], request: list[int]) -> list[int]:
    """A tile's whole code for one host phase, from its bodies, of which either or both may be empty."""
    leave = supervisor.br(supervisor.LINK)
    if not transfer and not request:
        return [supervisor.sans(1), supervisor.sync(supervisor.SYNC_WORKERS), leave]
    return [
        *_put(supervisor.INCOMING_MUX, host_mux(tile)),
        supervisor.sync(supervisor.SYNC_HOST_REQUEST if request else supervisor.SYNC_HOST),
        *transfer[:2],
        *request,
        *transfer[2:],
        supervisor.sync(supervisor.SYNC_HOST),
        *_put(supervisor.INCOMING_MUX, instructions.NEUTRAL),
        leave,
    ]
