"""What fills one tile at one step, in the words that the out-of-memory error and the report share."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ipu_target.memory_map import FIXED_ROLES, Buffer

_PLURALS = {"weight": "weights", "input": "inputs", "output": "outputs", "temporary": "temporaries"}
_FIXED = "code, tables and the runtime"


class Holding(NamedTuple):
    """The buffers of one role and one name."""

    role: str
    name: str
    size: int
    pieces: int

    def __str__(self) -> str:
        return f"{self.role} '{self.name}'" + (f", in {self.pieces} pieces" if self.pieces > 1 else "")


def tensor_names(buffers: Sequence[Buffer]) -> list[str]:
    """Each op lays out its own piece of a weight, as `op.weight`. Without the op, the pieces have one name."""
    ops = {op for buffer in buffers for op in buffer.op.split(" + ")}

    def name_of(buffer: Buffer) -> str:
        dots = [at for at, letter in enumerate(buffer.name) if letter == "." and buffer.name[:at] in ops]
        own = [at for at in dots if buffer.name[:at] in buffer.op.split(" + ")]
        return buffer.name[max(own or dots, default=-1) + 1 :]

    return [name_of(buffer) if buffer.role == "weight" else buffer.name for buffer in buffers]


def holdings(buffers: Sequence[Buffer], tile: int, step: int) -> list[Holding]:
    """All that is live on a tile at a step, the largest first."""
    sizes = defaultdict[tuple[str, str], list[int]](list)
    for buffer, name in zip(buffers, tensor_names(buffers), strict=True):
        if buffer.is_live(step) and (here := buffer.tiles == tile).any():
            sizes[buffer.role, name].append(int(buffer.filled[here].sum()))
    found = [Holding(role, name, sum(pieces), len(pieces)) for (role, name), pieces in sizes.items()]
    return sorted(found, key=lambda holding: -holding.size)


def main_cause(held: Sequence[Holding], limit: int) -> str:
    """A clause that names what takes most of a tile. It names a tensor only if that tensor's kind takes most."""
    kinds = defaultdict[str, list[Holding]](list)
    for holding in held:
        kinds[_FIXED if holding.role in FIXED_ROLES else _PLURALS[holding.role]].append(holding)
    sizes = {kind: sum(holding.size for holding in members) for kind, members in kinds.items()}
    if (fixed := sizes.get(_FIXED, 0)) > limit:
        return f"{_FIXED} alone take {fixed:,} bytes, which leaves no room for any tensor"
    if not (total := sum(sizes.values())):
        return "nothing is live"
    kind = max(sizes, key=sizes.__getitem__)
    clause, largest = f"{kind} take the most, {sizes[kind]:,} bytes ({sizes[kind] / total:.0%})", kinds[kind][0]
    return clause if kind == _FIXED else f"{clause}; the largest is {largest}, with {largest.size:,} bytes"
