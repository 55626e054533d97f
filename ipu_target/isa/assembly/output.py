"""The object under construction: its sections, its symbols, and the fields that wait for the end of the source."""

from collections.abc import Callable

from ipu_target.errors import IpuError
from ipu_target.isa.assembly import expressions
from ipu_target.isa.assembly.expressions import Address, Expression
from ipu_target.isa.assembly.source import Statement
from ipu_target.isa.assembly.symbols import Symbols
from ipu_target.isa.objects import Object, Relocation, Section
from ipu_target.isa.words import NOP
from ipu_target.memory import SRAM_BYTES

MAX_OBJECT_BYTES = 1 << 24
_DEFAULT_FLAGS = {".text": "x", ".data": "w", ".bss": "w"}


class Output:
    """`statement` is the one being assembled. `options` holds the `.allow_` directives that have been seen."""

    def __init__(self, name: str, symbols: Symbols):
        self.name, self.symbols = name, symbols
        self.statement = Statement("", name, 1, 1)
        self.options: set[str] = set()
        self._sections: dict[str, Section] = {}
        self._later: list[tuple[Statement, Callable[[], None]]] = []
        self._last: list[tuple[Statement, Callable[[], None]]] = []
        self._bytes = 0
        self.section = self.previous = self.open(".text")
        self.pushed: list[tuple[Section, Section]] = []

    def open(self, name: str, flags: str = "", zeroed: bool = False) -> Section:
        if name not in self._sections:
            family = "." + name[1:].partition(".")[0]
            flags += _DEFAULT_FLAGS.get(family, "")
            section = Section(name, executable="x" in flags, writable="w" in flags, zeroed=zeroed or family == ".bss")
            self._sections[name] = section
        return self._sections[name]

    def switch(self, section: Section) -> None:
        self.previous, self.section = self.section, section

    def _lookup(self, name: str) -> Expression:
        return Address(". ", self.section, len(self.section.data)) if name == "." else self.symbols.current(name)

    def value(self, expression: Expression) -> Expression:
        """As much as is known of an expression at this point."""
        return expressions.evaluate(expression, self._lookup)

    def number(self, text: str) -> int:
        if not isinstance(value := self.value(expressions.parse(text)), int):
            raise IpuError(f"'{text}' must be a number that is known by this line")
        return value

    def append(self, data: bytes, count: int = 1) -> None:
        self._bytes += len(data) * count
        if count < 0:
            raise IpuError(f"the count is negative: {count}")
        if len(self.section.data) + len(data) * count > SRAM_BYTES or self._bytes > MAX_OBJECT_BYTES:
            raise IpuError(f"{self.section.name} grows beyond what a tile can hold")
        if self.section.zeroed and any(data):
            raise IpuError(f"{self.section.name} can only hold zeros")
        self.section.data += data * count

    def align(self, alignment: int, fill: int | None = None, most: int | None = None) -> None:
        """Pads with `fill`, or else code with `nop` and data with zeros, unless that takes more than `most` bytes."""
        if alignment & alignment - 1 or not 0 < alignment <= SRAM_BYTES:
            raise IpuError(f"an alignment must be a power of two that a tile can hold, got {alignment}")
        self.section.alignment = max(self.section.alignment, alignment)
        gap = -len(self.section.data) % alignment
        if most is not None and gap > most:
            return
        nops = gap // 4 if fill is None and self.section.executable else 0
        self.append(bytes([(fill or 0) & 255]), gap - 4 * nops)
        if nops:
            self.append(NOP.to_bytes(4, "little"), nops)

    def relocate(self, section: Section, offset: int, kind: str, address: Address) -> None:
        if section.zeroed:
            raise IpuError(f"{section.name} can only hold zeros")
        symbol, addend = self.symbols.relative(address)
        if not -(1 << 31) <= addend < 1 << 31:
            raise IpuError(f"the offset {addend} from an address does not fit 32 bits")
        section.relocations.append(Relocation(offset, kind, symbol, addend))

    def later(self, action: Callable[[], None]) -> None:
        """Runs `action` once every name is known. Its errors are those of the present statement."""
        self._later.append((self.statement, action))

    def last(self, action: Callable[[], None]) -> None:
        """The same, once every field is filled in as well."""
        self._last.append((self.statement, action))

    def finish(self) -> Object:
        for statement, action in self._later + self._last:
            try:
                action()
            except (IpuError, RecursionError) as error:
                raise statement.error(error) from None
        for symbol in self.symbols.table:
            self.symbols.settle(symbol)
        used = {symbol.section for symbol in self.symbols.table}
        used |= {each.symbol.section for section in self._sections.values() for each in section.relocations}
        sections = [section for section in self._sections.values() if section.data or section in used]
        return Object(self.name, sections, self.symbols.table)
