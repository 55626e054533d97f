"""Work contracts: upper bounds on what a pass or analysis may cost, from a cheap census of its input."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


class Census(NamedTuple):
    """The size of an input. `rows` and `bytes` are those of its tables and literals."""

    ops: int = 0
    values: int = 0
    operands: int = 0
    rows: int = 0
    bytes: int = 0
    tiles: int = 0

    @property
    def size(self) -> int:
        return self.ops + self.values + self.operands


class Bounds(NamedTuple):
    """`workspace` is the peak of bytes held while running, and `retained` the bytes still held afterwards."""

    visits: int = 0
    analyses: int = 0
    workspace: int = 0
    retained: int = 0

    @property
    def charge(self) -> int:
        """The cost in the units of `--work-limit`."""
        return self.visits + self.analyses


@dataclass(frozen=True)
class Contract:
    """`estimate` takes the census and the pass, whose options it may read. `models` names the options it allows for."""

    estimate: Callable[[Census, Any], Bounds]
    version: int = 1
    models: tuple[str, ...] = ()
    name: str = ""
    """Defaults to the name of the pass or analysis."""


BASE_BYTES = 1 << 16
"""What any run may allocate, however small its input. Half of it may stay in caches."""
STEP_BYTES = 1 << 12
"""What any step may leave behind."""


def linear(
    visits: float = 2,
    *,
    analyses: float = 0,
    workspace: float = 2048,
    retained: float = 1024,
    rows: float = 0,
    row_bytes: float = 0,
    tile_bytes: float = 0,
    copies: float = 0,
    keeps: float = 1,
    tables: int = 0,
    version: int = 1,
    models: tuple[str, ...] = (),
    name: str = "",
) -> Contract:
    """The contract of work that grows in step with its input.

    `visits`, `analyses`, `workspace` and `retained` are for each op, value and operand. `rows` is visits for each
    table row. Memory also grows by `row_bytes` a row, `tile_bytes` for each op on each tile, and `copies` times the
    bytes of tables and literals; the share `keeps` of that may be retained. `tables` is the bytes of look-up
    tables that are built on first use. A step has a `name`.
    """

    def estimate(census: Census, owner: Any) -> Bounds:
        bulk = row_bytes * census.rows + tile_bytes * census.ops * census.tiles + copies * census.bytes
        kept = (STEP_BYTES if name else BASE_BYTES / 2) + tables + keeps * bulk
        return Bounds(
            visits=1 + int(visits * census.size + rows * census.rows),
            analyses=int(analyses * census.size) + (6 if analyses else 0),
            workspace=int(BASE_BYTES + 4 * tables + bulk + workspace * census.size),
            retained=int(kept + retained * census.size),
        )

    return Contract(estimate, version, models, name)
