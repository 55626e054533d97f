"""A version, a magic number and a CRC-32 inside a Cap'n Proto message, which has none of its own.

They are adjacent fields of the root struct, and are found by searching for the magic number, so that no damaged
pointer or segment table can hide them. The checksum covers every other byte of the file.
"""

import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from ipu_target.errors import IpuError

Bytes = bytes | bytearray
# The root struct follows the segment table, which has at most 512 entries.
_SEARCH_BYTES = 2200


def _checksum(data: Bytes, at: int) -> int:
    view = memoryview(data)
    return zlib.crc32(view[at + 4 :], zlib.crc32(view[:at]))


@dataclass(frozen=True)
class Seal:
    """On the wire: the 32-bit version, the 8 bytes of `magic`, the 32-bit checksum."""

    noun: str
    magic: bytes
    version: int

    @property
    def fields(self) -> dict[str, int]:
        return {"formatVersion": self.version, "magic": int.from_bytes(self.magic, "little")}

    def close(self, data: bytearray, rest: Iterable[Any] = ()) -> None:
        """Fills in the checksum of a message whose root holds `fields`. The buffers in `rest` are to follow it."""
        at = data.index(self.magic, 0, _SEARCH_BYTES) + 8
        struct.pack_into("<I", data, at, reduce(lambda crc, part: zlib.crc32(part, crc), rest, _checksum(data, at)))

    def check(self, data: Bytes) -> bool:
        """Whether the message is sealed. One that is damaged or too new is refused."""
        at = data.find(self.magic, 4, min(_SEARCH_BYTES, len(data) - 4))
        if at < 0:
            return False
        version, _, checksum = struct.unpack_from("<IQI", data, at - 4)
        intact = checksum == _checksum(data, at + 8)
        if version > self.version:
            raise IpuError(
                f"the {self.noun} has format version {version}, and this release reads up to {self.version}; "
                + ("upgrade ipu-compiler" if intact else "it needs a newer ipu-compiler, or is damaged")
            )
        if not intact:
            raise IpuError(f"the {self.noun} is damaged or truncated: its checksum does not match; write it again")
        return True
