"""What occupies tile memory, and when. Packages carry this, and so does the error of a program that does not fit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_BYTES

ROLES = ("code", "tables", "runtime", "weight", "input", "output", "temporary")
FIXED_ROLES = ROLES[:3]
UNPLACED = 0
FOREVER = 0xFFFFFFFF


@dataclass
class Buffer:
    """`size` bytes at one address on each of the logical `tiles`, live from `first_step` through `last_step`.

    `used` is empty, or says for each of `tiles` how much of the space it really fills, as code and tables need.
    """

    name: str
    op: str
    role: str
    address: int
    size: int
    tiles: np.ndarray
    first_step: int = 0
    last_step: int = FOREVER
    used: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))

    @property
    def filled(self) -> np.ndarray:
        """The bytes that it fills on each of its tiles."""
        return self.used.astype(np.int64) if len(self.used) else np.full(len(self.tiles), self.size)

    def is_live(self, step: Any) -> Any:
        return (self.first_step <= step) & (step <= self.last_step)


@dataclass(frozen=True)
class Usage:
    """For each tile: the step at which it has the most live bytes, and those bytes by role, as [ROLES, tiles]."""

    peak_steps: np.ndarray
    by_role: np.ndarray

    @property
    def fullest_tile(self) -> int:
        return int(self.by_role.sum(axis=0).argmax())


def usage(buffers: list[Buffer], tiles: int) -> Usage:
    live, peak, peak_steps = (np.zeros(tiles, np.int64) for _ in range(3))
    # Releases sort before the claims of the same step.
    events = [(buffer.first_step, 1, index) for index, buffer in enumerate(buffers)]
    events += [(buffer.last_step + 1, -1, index) for index, buffer in enumerate(buffers)]
    for step, sign, index in sorted(events):
        live[buffers[index].tiles] += sign * buffers[index].filled
        peak_steps[live > peak] = step
        np.maximum(peak, live, out=peak)
    by_role = np.zeros((len(ROLES), tiles), np.int64)
    for buffer in buffers:
        by_role[ROLES.index(buffer.role), buffer.tiles] += buffer.filled * buffer.is_live(peak_steps[buffer.tiles])
    return Usage(peak_steps, by_role)


def describe_limit(budget: int | None) -> tuple[int, str]:
    """The bytes that a tile may use, and a phrase for them."""
    if budget and budget < SRAM_BYTES:
        return budget, f"the memory budget of {budget:,} bytes"
    return SRAM_BYTES, f"a tile's {SRAM_BYTES:,} bytes"


@dataclass(frozen=True)
class Shortfall:
    """Why a program does not fit, and how far the figures can be trusted. The texts are clauses.

    `worst` is the tile and step that need the most, and `unplaced` indexes the buffer that found no room.
    """

    budget: int | None = None
    worst: tuple[int, int] | None = None
    cause: str = ""
    caveat: str = ""
    unplaced: int | None = None


class OutOfMemoryError(IpuError):
    """A program does not fit. `buffers` holds all it wanted, with the address UNPLACED where none was found.

    `step_ops` gives the graph op of each step that the lifetimes count, and `failed` names the buffer that found no
    room, if placement got that far.
    """

    def __init__(
        self,
        message: str,
        buffers: list[Buffer],
        step_ops: list[str],
        tiles: int,
        failed: str = "",
        shortfall: Shortfall | None = None,
    ):
        super().__init__(message)
        self.buffers, self.step_ops, self.tiles, self.failed = buffers, step_ops, tiles, failed
        named = (index for index, buffer in enumerate(buffers) if (buffer.name, buffer.address) == (failed, UNPLACED))
        self.shortfall = shortfall or Shortfall(unplaced=next(named, None))

    def __reduce__(self):  # So that it can come back from a caller's worker process.
        return type(self), (str(self), self.buffers, self.step_ops, self.tiles, self.failed, self.shortfall)
