"""Joins objects: keeps the sections that some root needs, gives them addresses and fills in their relocations."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ipu_target.errors import IpuError, prefixed
from ipu_target.isa.objects import RELOCATIONS, Object, Section, Symbol
from ipu_target.memory import INTERLEAVED_START, SRAM_END, SRAM_START
from ipu_target.options import close_match


class Chunk(NamedTuple):
    address: int
    data: bytes
    section: Section


class Image(NamedTuple):
    """`symbols` has the global names and the roots. `labels` has every name in a kept section, by address."""

    symbols: dict[str, int]
    chunks: list[Chunk]
    labels: list[tuple[int, str]]


def _exported(objects: Sequence[Object]) -> dict[str, Symbol]:
    """The definition that each global name means: a strong one, or else the first weak one."""
    found: dict[str, Symbol] = {}
    owners: dict[str, str] = {}
    for owner in objects:
        for symbol in owner.symbols:
            if symbol.binding == "local" or not symbol.defined:
                continue
            earlier = found.get(symbol.name)
            if earlier and earlier.binding == symbol.binding == "global":
                raise IpuError(f"duplicate symbol '{symbol.name}': defined in {owners[symbol.name]} and {owner.name}")
            if not earlier or symbol.binding == "global":
                found[symbol.name], owners[symbol.name] = symbol, owner.name
    return found


class Linker:
    """`sections` lists what the `roots` need, in the order of the objects, before any address is chosen.

    `externals` gives addresses to names that no object defines.
    """

    def __init__(self, objects: Sequence[Object], roots: Iterable[str], externals: Mapping[str, int] | None = None):
        self._objects = objects
        self._owners = {section: owner.name for owner in objects for section in owner.sections}
        outside = {name: Symbol(name, value=address) for name, address in (externals or {}).items()}
        self._globals = outside | _exported(objects)
        self._roots = {name: self._root(name) for name in roots}
        live = self._reach()
        self.sections = [section for section in self._owners if section in live]

    def _root(self, name: str) -> Symbol:
        """A root may also be a label that was not made global, if only one object has it."""
        if name in self._globals:
            return self._globals[name]
        labels = [symbol for owner in self._objects for symbol in owner.symbols if symbol.section]
        matches = [symbol for symbol in labels if symbol.name == name]
        if len(matches) > 1:
            raise IpuError(f"several objects have a local symbol '{name}'; mark the one that is meant with .globl")
        if not matches:
            raise IpuError(f"undefined symbol '{name}'{close_match(name, {symbol.name for symbol in labels})}")
        return matches[0]

    def _resolve(self, symbol: Symbol) -> Symbol:
        return symbol if symbol.binding == "local" else self._globals.get(symbol.name, symbol)

    def _reach(self) -> set[Section]:
        waiting = [symbol.section for symbol in self._roots.values()]
        live: set[Section] = set()
        undefined: dict[str, str] = {}
        while waiting:
            if not (section := waiting.pop()) or section in live:
                continue
            live.add(section)
            for relocation in section.relocations:
                symbol = self._resolve(relocation.symbol)
                waiting.append(symbol.section)
                if not symbol.defined and symbol.binding != "weak":
                    undefined.setdefault(symbol.name, self._where(section, relocation.offset))
        if undefined:
            raise IpuError("\n".join(f"{where}: undefined symbol '{name}'" for name, where in undefined.items()))
        return live

    def _where(self, section: Section, offset: int) -> str:
        return f"{self._owners[section]}: {section.name}+{offset:#x}"

    def _check(self, starts: dict[Section, int]) -> None:
        end, previous = SRAM_START, "the start of memory"
        for section, start in sorted(starts.items(), key=lambda item: item[1]):
            if not section.data:
                continue
            where = f"{self._owners[section]}: {section.name}, of {len(section.data):,} bytes at {start:#x},"
            if start % section.alignment:
                raise IpuError(f"{where} must be aligned to {section.alignment}")
            if start < end:
                raise IpuError(f"{where} runs into {previous}")
            end, previous = start + len(section.data), f"{section.name} of {self._owners[section]}"
            if end > (limit := INTERLEAVED_START if section.executable else SRAM_END):
                raise IpuError(f"{where} passes {limit:#x}, where the memory that can hold it ends")

    def place(self, addresses: Sequence[int]) -> Image:
        """The image with each of `sections` at its address."""
        starts = dict(zip(self.sections, addresses, strict=True))
        self._check(starts)

        def address(symbol: Symbol) -> int:
            return symbol.value + (starts[symbol.section] if symbol.section else 0)

        chunks = []
        for section, start in starts.items():
            data = bytearray(section.data)
            for relocation in section.relocations:
                target = address(self._resolve(relocation.symbol)) + relocation.addend
                with prefixed(f"{self._where(section, relocation.offset)}: cannot refer to {relocation.target}"):
                    RELOCATIONS[relocation.kind].apply(data, relocation.offset, target)
            chunks.append(Chunk(start, bytes(data), section))
        named = self._globals | self._roots
        symbols = {name: address(each) for name, each in named.items() if not each.section or each.section in starts}
        kept = [symbol for owner in self._objects for symbol in owner.symbols if symbol.section in starts]
        return Image(symbols, chunks, sorted((address(symbol), symbol.name) for symbol in kept))


def link(
    objects: Sequence[Object], roots: Iterable[str], text: int, data: int, externals: Mapping[str, int] | None = None
) -> Image:
    """The image with its code laid end to end from `text`, and its other sections from `data`."""
    linker = Linker(objects, roots, externals)
    ends, addresses = {True: text, False: data}, []
    for section in linker.sections:
        start = ends[section.executable] + -ends[section.executable] % section.alignment
        ends[section.executable] = start + len(section.data)
        addresses.append(start)
    return linker.place(addresses)
