"""Code as text, an instruction to a line."""

from collections.abc import Iterator

from ipu_target.isa.forms import BUNDLED
from ipu_target.isa.objects import RELOCATIONS, Object, Relocation, Section
from ipu_target.isa.words import FNOP, NOP, decode, disassemble

_PADDING = {NOP: "nop", FNOP: "fnop"}
_DATA = {1: ".byte", 2: ".short", 4: ".word", 8: ".quad"}


def listed(word: int, symbol: str = "") -> str | None:
    """A word as `disassemble` gives it, with the brace of its bundle, if it has one."""
    if not (instruction := decode(word)):
        return None
    text = (not symbol and _PADDING.get(word & ~BUNDLED)) or disassemble(word, symbol)
    if not instruction.bundled:
        return f"  {text}"
    return f"{{ {text}" if instruction.form.pipeline == "main" else f"  {text} }}"


class Listing:
    """An object in the syntax of its source. `unknown` collects the words of its code that are no instruction."""

    def __init__(self, unit: Object):
        self.unit, self.unknown = unit, list[int]()
        self._labels: dict[tuple[Section | None, int], list[str]] = {}
        for symbol in unit.symbols:
            self._labels.setdefault((symbol.section, symbol.value), []).append(symbol.name)
        for section in unit.sections:
            for _, _, symbol, addend in section.relocations:
                if not symbol.name and symbol.section and 0 <= addend <= len(symbol.section.data):
                    self._labels.setdefault((symbol.section, addend), [f".L{len(self._labels)}"])

    def _target(self, relocation: Relocation) -> str:
        names = self._labels.get((relocation.symbol.section, relocation.addend))
        return names[0] if names and not relocation.symbol.name else relocation.target

    def _item(self, section: Section, offset: int, relocation: Relocation | None) -> tuple[str, int]:
        """The text of what starts at an offset, and its size."""
        word, target = int.from_bytes(section.data[offset : offset + 4], "little"), ""
        inner = any((section, offset + step) in self._labels for step in (1, 2, 3))
        whole = offset % 4 == 0 and offset + 4 <= len(section.data) and not inner
        if relocation:
            target = self._target(relocation)
        if section.executable and whole and not (relocation and relocation.kind in ("32", "64")):
            if text := listed(word, target):
                return text, 4
            self.unknown.append(word)
        if relocation:
            kind = RELOCATIONS[relocation.kind]
            return f"  {_DATA[kind.size]} {target}{kind.suffix}", kind.size
        return (f"  .word {word:#010x}", 4) if whole else (f"  .byte {word & 255:#04x}", 1)

    def _section(self, section: Section) -> Iterator[str]:
        flags = "a" + ("w" if section.writable else "") + ("x" if section.executable else "")
        yield f'.section {section.name}, "{flags}", @{"nobits" if section.zeroed else "progbits"}'
        yield f".align {section.alignment}"
        relocations, offset = {relocation.offset: relocation for relocation in section.relocations}, 0
        while offset <= len(section.data):
            yield from (f"{name}:" for name in self._labels.get((section, offset), []))
            if offset == len(section.data):
                return
            text, size = self._item(section, offset, relocations.get(offset))
            if offset not in relocations and any(offset + step in relocations for step in range(1, size)):
                text, size = f"  .byte {section.data[offset]:#04x}", 1
            yield f"  {text:56} # {offset:5x}  {section.data[offset : offset + size][::-1].hex()}"
            offset += size

    def __iter__(self) -> Iterator[str]:
        for symbol in self.unit.symbols:
            if symbol.binding == "weak" or (symbol.binding == "global" and symbol.defined):
                yield f".{symbol.binding} {symbol.name}"
            if symbol.defined and not symbol.section:
                yield f".set {symbol.name}, {symbol.value:#x}"
        for section in self.unit.sections:
            yield from self._section(section)
