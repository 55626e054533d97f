"""What the assembler makes and the linker takes: sections, symbols and relocations."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_START


class RelocationKind(NamedTuple):
    """Writes `(address - origin) / divisor` to the bits of `mask`, in `size` bytes. `number` is the ELF type.

    `suffix` asks for it after an address in a data directive.
    """

    number: int
    size: int
    mask: int
    divisor: int = 1
    origin: int = 0
    suffix: str = ""

    def apply(self, data: bytearray, offset: int, address: int) -> None:
        value, remainder = divmod(address - self.origin, self.divisor)
        if remainder:
            raise IpuError(f"{address:#x} is not a multiple of {self.divisor}")
        if not 0 <= value < 1 << self.mask.bit_count():
            raise IpuError(f"{address:#x} does not fit a field of {self.mask.bit_count()} bits")
        low = self.mask & ~(self.mask + 1)  # Only the field of `run` has a second piece, from bit 16.
        bits = value & low | value >> low.bit_length() << 16
        old = int.from_bytes(data[offset : offset + self.size], "little")
        data[offset : offset + self.size] = (old & ~self.mask | bits).to_bytes(self.size, "little")


# By the vendor's names, less their `R_COLOSSUS_`.
RELOCATIONS = {
    "8": RelocationKind(1, 1, 0xFF),
    "16": RelocationKind(2, 2, 0xFFFF),
    "20": RelocationKind(3, 4, 0xFFFFF),
    "21": RelocationKind(17, 4, 0x1FFFFF),
    "32": RelocationKind(4, 4, (1 << 32) - 1),
    "64": RelocationKind(5, 8, (1 << 64) - 1),
    "RELATIVE_16_S2": RelocationKind(6, 2, 0xFFFF, 4, SRAM_START, "@relative@16@s2"),
    "18_S2": RelocationKind(7, 4, 0x3FFFF, 4, suffix="@abs18@s2"),
    "19_S2": RelocationKind(8, 4, 0x7FFFF, 4, suffix="@abs19@s2"),
    "RUN": RelocationKind(9, 4, 0xF0FFF, 4, SRAM_START),
    "16_S3": RelocationKind(14, 2, 0xFFFF, 8),
    "16_S4": RelocationKind(15, 2, 0xFFFF, 16),
    "16_S5": RelocationKind(16, 2, 0xFFFF, 32),
}


@dataclass(eq=False)
class Section:
    """Bytes that are placed together. An object file does not store those of a `zeroed` section."""

    name: str
    data: bytearray = field(default_factory=bytearray, repr=False)
    alignment: int = 1
    executable: bool = False
    writable: bool = False
    zeroed: bool = False
    relocations: list["Relocation"] = field(default_factory=list, repr=False)


@dataclass(eq=False)
class Symbol:
    """`value` is an offset in `section`, or with no section a plain number. A symbol with no name is its section.

    `binding` is local, global or weak, and `kind` is function, object or empty.
    """

    name: str
    section: Section | None = None
    value: int = 0
    size: int = 0
    binding: str = "local"
    kind: str = ""
    defined: bool = True


class Relocation(NamedTuple):
    """`kind` is a key of RELOCATIONS."""

    offset: int
    kind: str
    symbol: Symbol
    addend: int

    @property
    def target(self) -> str:
        name = self.symbol.name or (self.symbol.section.name if self.symbol.section else "0")
        return f"{name}{self.addend:+#x}" if self.addend else name


@dataclass(eq=False)
class Object:
    """`symbols` holds those with names, undefined ones included."""

    name: str
    sections: list[Section]
    symbols: list[Symbol]
