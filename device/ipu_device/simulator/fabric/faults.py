"""What would fault a card during an exchange."""

import numpy as np

from ipu_target.errors import IpuError

MAX_SPANS = 1 << 23  # Runs of words written in one phase; a million transfers make about an eighth of this.


class FabricFault(IpuError):
    def __init__(self, tile: int, reason: str):
        super().__init__(tile, reason)
        self.tile, self.reason = tile, reason

    def __str__(self) -> str:
        return f"tile {self.tile}: exchange: {self.reason}"


def fault_if(bad: np.ndarray, tile: np.ndarray, reason: str, *columns: np.ndarray) -> None:
    """Faults on the first bad row, with `reason` formatted from that row of `columns`."""
    if bad.any():
        row = bad.argmax()
        raise FabricFault(int(tile[row]), reason.format(*(int(column[row]) for column in columns)))


def limit_spans(counts: np.ndarray, tile: np.ndarray) -> None:
    reason = f"the phase writes more separate runs of words than the simulator's limit of {MAX_SPANS:,}"
    fault_if(np.cumsum(counts) > MAX_SPANS, tile, reason)
