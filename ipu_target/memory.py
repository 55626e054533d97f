"""A tile's memory map and its elements. Addresses are in bytes, and ends are exclusive."""

from typing import Any

SRAM_START = 0x4C000
INTERLEAVED_START = 0x80000
SRAM_END = 0xE8000
SRAM_BYTES = SRAM_END - SRAM_START
LOADABLE_START = 0x4C010
LOADABLE_END = 0xE7BB0
STANDARD_ELEMENT_BYTES = 0x4000
INTERLEAVED_ELEMENT_BYTES = 0x8000
FETCH_AHEAD_BYTES = 64


def element(address: Any) -> Any:
    """The memory element of an address, or of each in an array. An interleaved pair counts as one."""
    return (address >> 14) - (address >= INTERLEAVED_START) * ((address - INTERLEAVED_START + 0x4000) >> 15)
