"""The host's end of the link. It sees only the words that tiles send, and answers from its pages.

The packet formats are those that osmarks/ipu-stack recovered. They are decoded here apart from the code that builds
them, so that a mistake there shows. Tiles are logical, and `physical` is what a packet names.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ipu_device.simulator.tile import Machine
from ipu_target import topology
from ipu_target.isa.registers import SUPERVISOR_CSRS
from ipu_target.memory import FETCH_AHEAD_BYTES, SRAM_END, SRAM_START, element

_WINDOW_START, _WINDOW_END = 0x50000, 0x54000
_HOST_MUX, _REQUESTER_BITS, _HOST_PAGE = 0x600, 0x3D, 4096
_MUX, _COUNT, _BASE = (SUPERVISOR_CSRS[name] for name in ("INCOMING_MUX", "INCOMING_DCOUNT", "OUTGOING_BASE"))
_KINDS = {0x80000000: "write", 0xC0000200: "read", 0xCC000200: "last read"}
_LONG, _SENDER_BITS, _TARGET_BITS = 1 << 29, 0x03FF8000, 0x1FF


class PacketFault(Exception):
    def __init__(self, tile: int, reason: str):
        self.tile, self.reason = tile, reason


class Header(NamedTuple):
    """`offset` and `size` are in the host's pages, and `target` is where on the tile a read goes."""

    kind: str
    offset: int
    size: int
    target: int


def _require(condition: object, tile: int, reason: str) -> None:
    if not condition:
        raise PacketFault(tile, reason)


def _header(tile: int, physical: int, first: int, second: int) -> Header:
    name, long = f"the packet header {first:#010x} {second:#010x}", bool(first & _LONG)
    kind = _KINDS.get(first & ~(_LONG | _SENDER_BITS | _TARGET_BITS), "")
    _require(kind and not (kind == "write" and first & _TARGET_BITS), tile, f"{name} is of no known kind")
    sender = (first >> 16 & 0x3FF) << 1 | first >> 15 & 1
    _require(sender == physical and second >> 31 == physical & 1, tile, f"{name} names another tile")
    unit, length = 64 if long else 4, second & 15
    offset, size = unit * (second >> 4 & 0x7FFFFFF), unit * (length or 16 * long)
    _require(offset % _HOST_PAGE + size <= _HOST_PAGE, tile, f"{name} crosses a boundary of {_HOST_PAGE} host bytes")
    return Header(kind, offset, size, _WINDOW_START + 32 * (first & _TARGET_BITS))


class Link:
    """`pages` are the attached pages, end to end."""

    def __init__(self, machine: Machine, pages: np.ndarray):
        self._machine, self._pages = machine, pages
        self._physical: list[int] = topology.physical(machine.tiles).tolist()
        self._sent: dict[int, bytearray] = defaultdict(bytearray)
        self._stream_ends: dict[int, int] = {}
        self._to_request: set[int] = set()
        self._requested: set[int] = set()
        self._served: set[int] = set()

    def next_phase(self, requesters: np.ndarray) -> None:
        """A host barrier has fired. The first words that the `requesters` now send say which tiles to serve."""
        for tile in sorted(self._served | self._sent.keys()):
            physical = self._physical[tile]
            _require(tile not in self._sent, tile, "it sent words to the host, and did not wait for the answer")
            reason = f"physical tile {physical & _REQUESTER_BITS} did not ask the host to serve it"
            _require(physical in self._requested, tile, reason)
        for tile in sorted(self._to_request):
            raise PacketFault(tile, "it entered a host phase with `sync 15`, and sent no request")
        self._to_request, self._requested, self._served, self._stream_ends = set(requesters.tolist()), set(), set(), {}

    def _bytes(self, tile: int, address: int, size: int) -> np.ndarray:
        inside = SRAM_START <= address <= SRAM_END - size and address % 4 == 0
        _require(inside, tile, f"bad address: {size} bytes at {address:#x} are not words of tile memory")
        pc = int(self._machine.pc[tile])
        apart = element(pc + FETCH_AHEAD_BYTES) < element(address) or element(address + size - 1) < element(pc)
        _require(apart, tile, f"memory conflict: {address:#x} is in the element of the code that exchanges it")
        return self._machine.memory[tile, address - SRAM_START :][:size]

    def send(self, tile: int) -> None:
        """Executes the `send` or `sendoff` at which the tile has stopped."""
        machine, physical = self._machine, self._physical[tile]
        word, csr = machine.word_at(tile, int(machine.pc[tile])), machine.csr[tile]
        _require(word & 7 == 3, tile, f"the send {word:#010x} does not drive both directions with 32-bit items")
        _require(csr[_MUX] == _HOST_MUX + (physical & _REQUESTER_BITS), tile, "its mux does not select its host link")
        if word >> 27 & 1:
            address, words = int(csr[_BASE]) + 4 * (word >> 3 & 0x3FFFF), (word >> 21 & 63) + 1
        else:
            _require(not word & 0x103FF8 and tile in self._stream_ends, tile, f"{word:#010x} continues no stream")
            address, words = self._stream_ends[tile], (word >> 21 & 63 | word >> 8 & 0xFC0) + 1
        data, self._stream_ends[tile] = self._bytes(tile, address, 4 * words), address + 4 * words
        if tile in self._to_request:
            self._request(tile, data.view("<u4").tolist())
        else:
            self._sent[tile] += data.data

    def _request(self, tile: int, words: list[int]) -> None:
        physical = self._physical[tile]
        _require(physical == physical & _REQUESTER_BITS, tile, "it cannot send requests to the host")
        _require(len(words) == 2 and not (words[0] >> 24 or words[1] >> 22), tile, "its request is not a bitmap")
        bitmap = words[0] | words[1] << 24
        self._requested |= {physical | bit >> 1 << 6 | (bit & 1) << 1 for bit in range(46) if bitmap >> bit & 1}
        self._to_request.remove(tile)

    def _answer(self, tile: int, header: Header) -> int:
        """Returns the words that the tile counts. The reply to an empty read counts as one."""
        _require(header.target + header.size <= _WINDOW_END, tile, "a read from the host leaves the host window")
        if header.size:
            self._bytes(tile, header.target, header.size)[:] = self._pages[header.offset :][: header.size]
        return header.size // 4 or 1

    def complete(self, tile: int) -> None:
        """Serves the packets of a tile that waits for the host in `sync 0`."""
        stream, at, received, kind = np.frombuffer(self._sent.pop(tile, b""), np.uint8), 0, 0, "last read"
        while at < len(stream):
            _require(at + 8 <= len(stream), tile, "its last packet header is cut short")
            header = _header(tile, self._physical[tile], *stream[at : at + 8].view("<u4").tolist())
            kind, at = header.kind, at + 8
            _require(header.offset + header.size <= len(self._pages), tile, "a packet lies outside the host's pages")
            if kind == "write":
                _require(at + header.size <= len(stream), tile, "a write has less data than its header says")
                self._pages[header.offset :][: header.size], at = stream[at:][: header.size], at + header.size
            else:
                _require((kind == "read") == (at < len(stream)), tile, "only the last read of a run may say it is last")
                received += self._answer(tile, header)
            self._served.add(tile)
        _require(kind == "last read", tile, "its packets do not end with a closing read")
        expected = int(self._machine.csr[tile, _COUNT])
        _require(received == expected, tile, f"it waits for {expected:,} words, and the host sends {received:,}")
        self._machine.csr[tile, _COUNT] = 0
