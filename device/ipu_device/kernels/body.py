"""The machine code of a kernel, as the linker takes it.

The units of a body together define the symbol `spec.symbol`, which is supervisor code. It is entered with the
addresses of the results and inputs from m2 on, then the index of the tile's variant, then any origins. It returns to
m10 once its workers have finished, may overwrite m0 to m10, and leaves m11 as it was.

Sections named `.text*` are placed with the code. All others, the stack below m11 and each worker's area at m12 lie
outside every bank that code is fetched from. Every unit is at the same address on all tiles. A kernel finds the
accumulators and the f8 format and scale as the last kernel left them.
"""

from typing import NamedTuple

STACK_BYTES = 256
"""A kernel may use this much below m11, which is 8-byte aligned."""
WORKER_AREA_BYTES = 256
"""Each worker may use this much from its m12, which is 16-byte aligned."""


class Unit(NamedTuple):
    """Assembly text, or the bytes of an ELF object. Units of one name are linked once, so they must be equal."""

    name: str
    source: str | bytes


Body = tuple[Unit, ...]
"""A kernel's machine code: the units that define its symbol."""
