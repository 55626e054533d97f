"""Whether a model fits, and if not, by how much it misses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ipu_dialects.settings import Settings
from ipu_dialects.weights import Weights
from ipu_passes.planning.plan import RUNTIME_BYTES
from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_BYTES
from ipu_target.memory_map import OutOfMemoryError
from ipu_target.numbers import ceil_div

SMALL_ELEMENTS = 4096


class SmallWeights(Weights):
    """Only the weights that are small enough to be scalars, masks or tables that the graph passes look into."""

    def load(self, name: str, shape: Sequence[int] | None = None) -> NDArray[Any]:
        if shape is None or np.prod(shape) > SMALL_ELEMENTS:
            raise IpuError(f"weight '{name}' is not read when only shapes are asked about")
        return super().load(name, shape)


@dataclass(frozen=True)
class Fit:
    """Bytes are for the fullest tile. `cycles` is None if the model does not fit, and `chips` is a lower bound."""

    needed: int
    available: int
    cycles: int | None
    chips: int = 1

    @property
    def fits(self) -> bool:
        return self.cycles is not None


def available_bytes(settings: Settings) -> int:
    return min(settings.memory_budget or SRAM_BYTES, SRAM_BYTES)


def miss(error: OutOfMemoryError, settings: Settings) -> Fit:
    """What a refusal says that the model needs."""
    buffers, steps = error.buffers, len(error.step_ops)
    changes = np.zeros((steps + 1, error.tiles), np.int64)
    for buffer in buffers:
        size = buffer.used if len(buffer.used) else buffer.size
        changes[min(buffer.first_step, steps - 1), buffer.tiles] += size
        changes[min(buffer.last_step + 1, steps), buffer.tiles] -= size
    live = changes[:-1].cumsum(0)
    available, tensors = available_bytes(settings), int((live - RUNTIME_BYTES).clip(0).sum(1).max())
    chips = ceil_div(tensors, settings.target.tiles * (SRAM_BYTES - RUNTIME_BYTES))
    has_whole_chip = (settings.tiles, available) == (settings.target.tiles, SRAM_BYTES)
    return Fit(int(live.max()), available, None, max(chips, 2 if has_whole_chip else 1))
