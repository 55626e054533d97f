"""What occupies tile memory, and when. Packages carry this, and so does the error of a program that does not fit."""

from dataclasses import dataclass, field

import numpy as np

from ipu_target.errors import IpuError

ROLES = ("code", "tables", "runtime", "weight", "input", "output", "temporary")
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


class OutOfMemoryError(IpuError):
    """A program does not fit. `buffers` holds all it wanted, with the address UNPLACED where none was found.

    `step_ops` gives the graph op of each step that the lifetimes count, and `failed` the buffer that found no room.
    """

    def __init__(self, message: str, buffers: list[Buffer], step_ops: list[str], tiles: int, failed: str = ""):
        super().__init__(message)
        self.buffers, self.step_ops, self.tiles, self.failed = buffers, step_ops, tiles, failed

    def __reduce__(self):  # A worker process can raise it.
        return type(self), (str(self), self.buffers, self.step_ops, self.tiles, self.failed)
