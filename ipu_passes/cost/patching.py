"""What it costs to rewrite words of an exchange row before it runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipu_device.runtime import PATCH_ROW, PATCH_ROW_WORKERS, Routine, patch_row_cycles, patch_row_workers_cycles
from ipu_target.cost_model import CostModel

ARGUMENTS = 4


def patch_routines(counts: NDArray[np.integer]) -> list[tuple[Routine, NDArray[np.bool_]]]:
    """Each routine, and the counts of words for which it is the faster. Starting the workers pays only for many."""
    few = patch_row_cycles(counts) <= patch_row_workers_cycles(counts)
    return [(PATCH_ROW, few), (PATCH_ROW_WORKERS, ~few)]


def patch_cycles(counts: NDArray[np.integer], model: CostModel) -> Any:
    alone = model.kernel_cycles(PATCH_ROW.symbol, patch_row_cycles(counts))
    shared = model.kernel_cycles(PATCH_ROW_WORKERS.symbol, patch_row_workers_cycles(counts))
    return np.where(counts > 0, ARGUMENTS + np.where(patch_routines(counts)[0][1], alone, shared), 0)
