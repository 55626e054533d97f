"""The words of an exchange row as instructions that can be read and edited: `send events=64 from=0x200 sctl=1`."""

import re

import numpy as np
from numpy.typing import NDArray

from ipu_target import topology
from ipu_target.exchange import instructions as isa
from ipu_target.exchange.instructions import Instruction
from ipu_target.exchange.rows import Rows

_OPS = {name: op for op, name in enumerate(isa.NAMES) if op != isa.UNKNOWN}
_FIELDS = ("events", "from", "sctl", "tile", "mux", "pair_tile", "pair_mux", "pointer", "format")


def _item_bytes(sctl: int) -> int:
    return 8 if sctl & isa.WIDE else 4


def _text(instruction: Instruction) -> str:
    op, duration, address, sctl, xpic, pic = instruction
    parts = [isa.NAMES[op]]
    if duration:
        parts.append(f"events={duration}")
    if address or op == isa.SEND:
        parts.append(f"from={address * _item_bytes(sctl):#x}")
    if sctl:
        parts.append(f"sctl={sctl}")
    if xpic != isa.NONE:
        prefix, mux = "pair_" if xpic & isa.PAIR_MUX else "", xpic & ~isa.PAIR_MUX
        parts.append(f"{prefix}tile={topology.logical(mux)}" if mux < topology.TILES else f"{prefix}mux={mux:#x}")
    if pic != isa.NONE:
        parts.append(f"format={pic & ~isa.FORMAT}" if pic & isa.FORMAT else f"pointer={4 * pic:#x}")
    return " ".join(parts)


def row_lines(tiles: NDArray[np.int32], cells: NDArray[np.int32]) -> list[str]:
    """The rows of a table of (tile, word), in order of tile. A word that no instruction gives back stays in hex."""
    words = cells.view(np.uint32)
    listing = Rows(words, np.append(np.flatnonzero(np.diff(tiles, prepend=-1)), len(words))).listing()
    first, second = isa.encode(listing.instructions)
    lines: list[str | None] = [
        f"[{tile}, {word:#010x}]" for tile, word in zip(tiles.tolist(), words.tolist(), strict=True)
    ]
    columns = (listing.word, listing.clock, first, second, *listing.instructions)
    for at, clock, head, tail, *fields in zip(*(column.tolist() for column in columns), strict=True):
        instruction = Instruction(*fields)
        encoded = [head, tail] if instruction.op == isa.SENDPICP else [head]
        end = at + len(encoded)
        if instruction.op != isa.UNKNOWN and words[at:end].tolist() == encoded and tiles[end - 1] == tiles[at]:
            lines[at:end] = [f"[{tiles[at]}, {_text(instruction)}]  // at {clock}", None][: len(encoded)]
    return [line for line in lines if line is not None]


def _instruction(name: str, fields: dict[str, int]) -> Instruction:
    sctl, xpic, pic = fields.get("sctl", 0), isa.NONE, isa.NONE
    address, rest = divmod(fields.get("from", 0), _item_bytes(sctl))
    if rest or fields.get("pointer", 0) % 4:
        raise ValueError("an address must be a multiple of the size of an item")
    for key, value in fields.items():
        if key.endswith("tile") and value >= topology.TILES:
            raise ValueError(f"there is no tile {value}")
        if key.endswith(("tile", "mux")):
            mux = topology.physical(value) if key.endswith("tile") else value
            xpic = mux | isa.PAIR_MUX if key.startswith("pair") else mux
        elif key in ("pointer", "format"):
            pic = value // 4 if key == "pointer" else value | isa.FORMAT
    return Instruction(_OPS[name], fields.get("events", 0), address, sctl, xpic, pic)


def words_of(text: str) -> list[int]:
    """Raises ValueError unless `text` is one instruction whose operands fit it."""
    name, *operands = re.split(r"\s+(?=\w+=)", text.strip())
    if name not in _OPS:
        raise ValueError(f"expected a number, or one of the instructions {', '.join(_OPS)}")
    fields = {}
    for operand in operands:
        key, _, value = operand.partition("=")
        if key not in _FIELDS or not re.fullmatch(r"0x[0-9a-fA-F]{1,8}|0|[1-9]\d{0,8}", value):
            raise ValueError(f"cannot read '{operand}'; the operands are {', '.join(_FIELDS)}, each with a number")
        fields[key] = int(value, 0)
    instruction = _instruction(name, fields)
    first, second = (int(word) & 0xFFFFFFFF for word in isa.encode(instruction))
    if tuple(map(int, isa.decode(first, second))) != instruction:
        raise ValueError(f"the operands do not fit '{name}'")
    return [first, second] if instruction.op == isa.SENDPICP else [first]
