"""One tile's code as text."""

from collections.abc import Iterator

import numpy as np

from ipu_target import isa, topology
from ipu_target.exchange import instructions
from ipu_target.exchange.disassembly import disassemble_row
from ipu_target.isa.listing import listed
from ipu_target.package.model import EXECUTE, Package, Segment, TileImage


def _instruction(word: int, symbols: dict[int, str]) -> str:
    if not (instruction := isa.decode(word)):
        return "  (data)" if word else "  (padding)"
    jumps = instruction.form.operands[-1].name == "target" or instruction.form.id == "setzi.m"
    name = symbols.get(instruction.values[-1]) if jumps else None
    return f"{listed(word)}  <{name}>" if name else f"{listed(word)}"


def _meanings(words: np.ndarray, symbols: dict[int, str]) -> list[str]:
    """What each word means. A run of exchange instructions is shown as a row, with the `br m10` that may close it."""
    ops = instructions.decode(words).op
    in_row = ops < instructions.RETURN
    in_row[1:] |= ops[:-1] == instructions.SENDPICP
    ends = np.r_[np.flatnonzero(~in_row), len(words)]
    lines: list[str] = []
    while (at := len(lines)) < len(words):
        if in_row[at]:
            end = ends[np.searchsorted(ends, at)]
            lines += disassemble_row(words[at : end + (instructions.RETURN in ops[end : end + 1])])
        else:
            lines.append(_instruction(int(words[at]), symbols))
    return lines


def _segment_lines(segment: Segment, symbols: dict[int, str], steps: dict[int, str]) -> Iterator[str]:
    words = np.frombuffer(segment.data[: len(segment.data) & -4], "<u4")
    for index, (word, meaning) in enumerate(zip(words.tolist(), _meanings(words, symbols), strict=True)):
        address = segment.address + 4 * index
        if address in symbols:
            yield f"{symbols[address]}:"
        if address in steps:
            yield steps[address]
        yield f"  {address:#x}  {word:08x}  {meaning}"
    for address, name in sorted(symbols.items()):
        if 4 * len(words) <= address - segment.address < segment.memory_size:
            yield f"  {address:#x}  room for {name}"


def disassemble_tile(package: Package, image: TileImage) -> Iterator[str]:
    """The tile's segments in address order, with the words of those that hold code."""
    tile = topology.logical(image.physical_tile)
    symbols = {symbol.address: symbol.name for symbol in package.debug_symbols}
    steps = {
        int(step.starts[tile]): f"  # step {index}: {step.kind} {step.name}" + f" of {step.op!r}" * bool(step.op)
        for index, step in enumerate(package.steps)
        if tile < len(step.starts) and step.starts[tile] < step.ends[tile]
    }
    yield f"tile {tile} (physical {image.physical_tile}) starts at {image.entry_point:#x}"
    for segment in sorted(image.segments, key=lambda segment: segment.address):
        flags = "".join(letter if segment.flags >> bit & 1 else "-" for bit, letter in enumerate("rwx"))
        yield ""
        yield f"segment {segment.address:#x}..{segment.address + segment.memory_size:#x} {flags}"
        if segment.flags & EXECUTE:
            yield from _segment_lines(segment, symbols, steps)
