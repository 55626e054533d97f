"""What can go wrong in a run. Tiles are logical."""

from dataclasses import dataclass

import numpy as np

from ipu_target.errors import IpuError


def some_tiles(tiles: np.ndarray) -> str:
    names = ", ".join(map(str, tiles[:4].tolist())) + (f" and {len(tiles) - 4} more" if len(tiles) > 4 else "")
    return f"{'tiles' if len(tiles) > 1 else 'tile'} {names}"


class Fault(IpuError):
    """A tile did what would fault a card, at `symbol`, while it worked on the graph op `op`."""

    def __init__(self, tile: int, pc: int, symbol: str, op: str, cause: str):
        place = f"{pc:#x}" if symbol == f"{pc:#x}" else f"{symbol} (pc {pc:#x})"
        super().__init__(f"tile {tile} faulted at {place}" + (f" in op '{op}'" if op else "") + f": {cause}")
        self.tile, self.pc, self.symbol, self.op = tile, pc, symbol, op


class Deadlock(IpuError):
    """Some tiles wait for a barrier that others will never reach."""


@dataclass(frozen=True)
class NonFinite:
    """Where the first NaN or infinity of a run came from: a kernel call, or the input `op` if there is no kernel."""

    op: str
    kernel: str = ""
    tile: int = 0
    iteration: int = 0
    wrapped: bool = False
    """It was an integer that left 32 bits."""

    def __str__(self) -> str:
        if not self.kernel:
            return f"input '{self.op}' holds a NaN"
        place = f"op '{self.op}', kernel {self.kernel}, on tile {self.tile}"
        what = "integer to overflow 32 bits" if self.wrapped else "overflow or NaN"
        return f"the first {what} came from {place}" + f" in iteration {self.iteration}" * (self.iteration > 0)
