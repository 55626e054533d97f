"""Rows as text: each word, the events it takes, and what it does."""

from collections.abc import Sequence

import numpy as np

from ipu_target import topology
from ipu_target.exchange import instructions as isa
from ipu_target.exchange.instructions import Instruction
from ipu_target.exchange.rows import Rows

_DIRECTIONS = ("nowhere", "in direction 1", "in direction 2", "both ways")


def disassemble_row(words: Sequence[int] | np.ndarray) -> list[str]:
    """One line for each word. Addresses are relative to the base registers, and tiles are logical."""
    listing = Rows(np.asarray(words, np.uint32), np.array([0, len(words)])).listing()
    lines = [f"{'':15}  (second word)"] * len(words)
    for word, clock, *fields in zip(
        *(c.tolist() for c in (listing.word, listing.clock, *listing.instructions)), strict=True
    ):
        instruction = Instruction(*fields)
        events = f"{clock + 1}..{clock + instruction.duration}" if instruction.duration else ""
        lines[word] = f"{events:>15}  {isa.NAMES[instruction.op]:<9}  {_meaning(instruction, clock)}".rstrip()
    return lines


def _meaning(instruction: Instruction, clock: int) -> str:
    op, duration, address, sctl, xpic, pic = instruction
    parts = []
    if op in (isa.SEND, isa.SENDPICP) and sctl:
        size = 8 if sctl & isa.WIDE else 4
        parts.append(f"{duration} x {8 * size} bits from {address * size:#x} {_DIRECTIONS[sctl & isa.BOTH_DIRECTIONS]}")
    elif op in (isa.SENDOFF, isa.SENDPIC):
        parts.append(f"{duration} more")
    event = clock + (duration if op in (isa.DELAYPIC, isa.DELAYXPIC) else 1)
    if xpic != isa.NONE:
        register, value = "pair mux" if xpic & isa.PAIR_MUX else "mux", xpic & ~isa.PAIR_MUX
        name = f"tile {topology.logical(value)}" if value < topology.TILES else f"{value:#x}"
        parts.append(f"{register} := {'neutral' if value == isa.NEUTRAL else name} at {event}")
    if pic != isa.NONE:
        setting = f"format := {pic & ~isa.FORMAT}" if pic & isa.FORMAT else f"pointer := {4 * pic:#x}"
        parts.append(f"{setting} at {event}")
    return "; ".join(parts)
