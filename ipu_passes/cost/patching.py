"""What it costs to rewrite words of an exchange row before it runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipu_device.runtime import PATCH_ROW, PATCH_ROW_WORKERS, Routine
from ipu_target.cost_model import CostModel


def patch_routines(counts: NDArray[np.integer]) -> list[tuple[Routine, NDArray[np.bool_]]]:
    """Each routine, and the counts of words for which it is the faster. Starting the workers pays only for many."""
    few = PATCH_ROW.cycles(counts) <= PATCH_ROW_WORKERS.cycles(counts)
    return [(PATCH_ROW, few), (PATCH_ROW_WORKERS, ~few)]


def patch_cycles(counts: NDArray[np.integer], model: CostModel) -> Any:
    routines = patch_routines(counts)
    return sum(model.kernel_cycles(r.symbol, r.cycles(counts)) * chosen for r, chosen in routines) * (counts > 0)
