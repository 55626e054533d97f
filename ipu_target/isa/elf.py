"""Objects as the vendor's ELF files: 32-bit, little-endian and relocatable."""

import io
import os
import struct
from collections.abc import Mapping
from typing import Any

from ipu_target.errors import IpuError, prefixed
from ipu_target.files import PathLike, decode_text, read_bytes
from ipu_target.isa.amp import AmpFlags
from ipu_target.isa.assembly.assembler import assemble
from ipu_target.isa.objects import RELOCATIONS, Object, Relocation, Section, Symbol
from ipu_target.memory import SRAM_BYTES

MAGIC = b"\x7fELF"
MACHINE, IPU1, IPU2, IPU21 = 248, 0x01, 0x02, 0x21
MAX_FILE_BYTES = 1 << 26
_HEADER, _SECTION = struct.Struct("<16sHHIIIIIHHHHHH"), struct.Struct("<10I")
_SYMBOL, _RELOCATION = struct.Struct("<IIIBBH"), struct.Struct("<IIi")
_PROGBITS, _SYMTAB, _STRTAB, _RELA, _NOBITS = 1, 2, 3, 4, 8
_WRITE, _ALLOC, _EXECUTE, _INFO_LINK = 1, 2, 4, 0x40
_RESERVED, _ABSOLUTE = 0xFF00, 0xFFF1
_BINDINGS, _KINDS = ("local", "global", "weak"), ("", "object", "function", "section")
_NUMBERED = {kind.number: name for name, kind in RELOCATIONS.items()}


class _Writer:
    def __init__(self) -> None:
        self.body, self.strings = bytearray(_HEADER.size), bytearray(1)
        self.headers = [bytes(_SECTION.size)]

    def name(self, text: str) -> int:
        start = len(self.strings)
        self.strings += text.encode() + b"\0" if text else b""
        return start if text else 0

    def add(self, name: int, kind: int, flags: int, data: bytes | bytearray, *tail: int) -> None:
        """`tail` is the header's link, info, alignment and entry size."""
        self.body += bytes(-len(self.body) % 8)
        self.headers.append(_SECTION.pack(name, kind, flags, 0, len(self.body), len(data), *tail))
        self.body += b"" if kind == _NOBITS else data

    def finish(self) -> bytes:
        self.add(self.name(".strtab"), _STRTAB, 0, self.strings, 0, 0, 1, 0)
        self.body += bytes(-len(self.body) % 4)
        sizes = (_HEADER.size, 0, 0, _SECTION.size, len(self.headers), len(self.headers) - 1)
        _HEADER.pack_into(self.body, 0, MAGIC + b"\1\1\1", 1, MACHINE, 1, 0, 0, len(self.body), IPU21, *sizes)
        return bytes(self.body) + b"".join(self.headers)


def write_object(unit: Object) -> bytes:
    """The sections come first, then the symbols, the relocations and one table of all names."""
    relocated = [section for section in unit.sections if section.relocations]
    if (strings := len(unit.sections) + len(relocated) + 2) >= _RESERVED:
        raise IpuError(f"{unit.name}: {len(unit.sections):,} sections are too many for an ELF file")
    out, numbers = _Writer(), {section: number for number, section in enumerate(unit.sections, 1)}
    for section in unit.sections:
        flags = _ALLOC | (_WRITE if section.writable else 0) | (_EXECUTE if section.executable else 0)
        kind = _NOBITS if section.zeroed else _PROGBITS
        out.add(out.name(section.name), kind, flags, section.data, 0, 0, section.alignment, 0)
    # Symbol n stands for section n, and ELF wants the local symbols before the others.
    symbols = [Symbol("", section, kind="section") for section in unit.sections]
    symbols += sorted(unit.symbols, key=lambda symbol: symbol.binding != "local")
    table = bytearray(_SYMBOL.size)
    for symbol in symbols:
        info = _BINDINGS.index(symbol.binding) << 4 | _KINDS.index(symbol.kind)
        home = numbers[symbol.section] if symbol.section else _ABSOLUTE if symbol.defined else 0
        table += _SYMBOL.pack(out.name(symbol.name), symbol.value % (1 << 32), symbol.size, info, 0, home)
    first_global = 1 + sum(symbol.binding == "local" for symbol in symbols)
    out.add(out.name(".symtab"), _SYMTAB, 0, table, strings, first_global, 4, _SYMBOL.size)
    places = {symbol if symbol.name else symbol.section: index for index, symbol in enumerate(symbols, 1)}
    for section in relocated:
        entries = bytearray()
        for offset, kind, symbol, addend in section.relocations:
            index = places.get(symbol if symbol.name else symbol.section, 0)
            entries += _RELOCATION.pack(offset, index << 8 | RELOCATIONS[kind].number, addend)
        links = (len(unit.sections) + 1, numbers[section], 4, _RELOCATION.size)
        out.add(out.name(f".rela{section.name}"), _RELA, _INFO_LINK, entries, *links)
    return out.finish()


def _section(entry: Any, data: bytes) -> Section:
    size, alignment, flags = entry["sh_size"], entry["sh_addralign"] or 1, entry["sh_flags"]
    zeroed = entry["sh_type"] == "SHT_NOBITS"
    if max(size, alignment) > SRAM_BYTES or alignment & alignment - 1:
        raise IpuError(f"{entry.name} has a size of {size:,} and an alignment of {alignment:,}, which no tile can hold")
    contents = bytearray(size if zeroed else data[entry["sh_offset"] : entry["sh_offset"] + size])
    if len(contents) < size:
        raise IpuError(f"the object is damaged: {entry.name} runs past the end of the file")
    return Section(entry.name, contents, alignment, bool(flags & _EXECUTE), bool(flags & _WRITE), zeroed)


def _symbol(entry: Any, sections: dict[int, Section]) -> Symbol | None:
    """None for a symbol in a section that is not loaded, such as one for debuggers."""
    home, kind = entry["st_shndx"], {"STT_FUNC": "function", "STT_OBJECT": "object"}.get(entry["st_info"]["type"], "")
    binding = {"STB_LOCAL": "local", "STB_WEAK": "weak"}.get(entry["st_info"]["bind"], "global")
    symbol = Symbol(entry.name, sections.get(home), entry["st_value"], entry["st_size"], binding, kind)
    if home == "SHN_COMMON" and symbol.size <= SRAM_BYTES:
        common = Section(f".bss.{symbol.name}", bytearray(symbol.size), symbol.value or 1, writable=True, zeroed=True)
        sections[-len(sections) - 1] = common
        return Symbol(symbol.name, common, 0, symbol.size, "weak", kind)
    if entry["st_info"]["type"] == "STT_SECTION":
        symbol.name = ""
    symbol.defined = home != "SHN_UNDEF" or not symbol.name
    known = symbol.section or home in ("SHN_UNDEF", "SHN_ABS")
    return symbol if known and entry["st_info"]["type"] != "STT_FILE" else None


def _relocate(section: Section, table: Any, symbols: list[Symbol | None]) -> None:
    for entry in table.iter_relocations():
        number, offset, index = entry["r_info_type"], entry["r_offset"], entry["r_info_sym"]
        if not number:
            continue
        if number not in _NUMBERED or not entry.is_RELA():
            raise IpuError(f"{section.name}+{offset:#x} has a relocation of type {number}, which is not supported")
        symbol = symbols[index] if index < len(symbols) else None
        if not symbol or offset + RELOCATIONS[_NUMBERED[number]].size > len(section.data):
            raise IpuError(f"the object is damaged: a relocation of {section.name} names no place or no symbol")
        section.relocations.append(Relocation(offset, _NUMBERED[number], symbol, entry["r_addend"]))


def _read(file: Any, data: bytes, name: str) -> Object:
    machine, chip = int.from_bytes(data[18:20], "little"), file["e_flags"] & 0xFF
    if (file.elfclass, file.little_endian, machine) != (32, True, MACHINE) or chip not in (IPU1, IPU2, IPU21):
        raise IpuError(f"this ELF file is not for an IPU: its machine is {file['e_machine']}, with flags {chip:#x}")
    if file["e_type"] != "ET_REL":
        raise IpuError("this ELF file is linked already, and only objects can be read")
    entries = list(file.iter_sections())
    loaded = {index: entry for index, entry in enumerate(entries) if entry["sh_flags"] & _ALLOC}
    if sum(entry["sh_size"] for entry in entries) > MAX_FILE_BYTES:
        raise IpuError("the object is damaged: its sections are far larger than a tile")
    sections = {index: _section(entry, data) for index, entry in loaded.items()}
    tables = [entry for entry in entries if entry["sh_type"] == "SHT_SYMTAB"][:1]
    symbols = [_symbol(entry, sections) for table in tables for entry in table.iter_symbols()]
    for entry in entries:
        if entry["sh_type"] in ("SHT_RELA", "SHT_REL") and entry["sh_info"] in sections:
            _relocate(sections[entry["sh_info"]], entry, symbols)
    return Object(name, list(sections.values()), [symbol for symbol in symbols if symbol and symbol.name])


def read_object(data: bytes, name: str = "<object>") -> Object:
    """The object in an ELF file, ours or the vendor's. Sections that a tile would not load are left out."""
    from elftools.common.exceptions import ELFError
    from elftools.construct.core import ConstructError
    from elftools.elf.elffile import ELFFile

    with prefixed(name):
        if not data.startswith(MAGIC):
            raise IpuError("not an ELF object; `ipu asm` writes one")
        try:
            return _read(ELFFile(io.BytesIO(data)), data, name)
        except (ELFError, ConstructError, ValueError, TypeError, LookupError, AssertionError, RecursionError) as error:
            raise IpuError(f"the object is damaged: {error}") from None


def load_object(path: PathLike, amp_flags: AmpFlags | None = None, defines: Mapping[str, int] | None = None) -> Object:
    """The object in an ELF file, or that of a source file."""
    name, data = os.fspath(path), read_bytes(path, MAX_FILE_BYTES)
    if data.startswith(MAGIC) or name.endswith(".o"):
        return read_object(data, name)
    return assemble(decode_text(data, name), name, amp_flags, defines)
