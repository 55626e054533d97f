"""The prices that the search, the screening of grids, phase packing and phase merging all go by."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ipu_device.kernels import Cost
from ipu_dialects.settings import Settings
from ipu_passes.cost.calls import KernelCall, price_call
from ipu_passes.cost.patching import patch_cycles
from ipu_passes.cost.routes import TABLE_BYTE_CYCLES
from ipu_passes.manager import PassContext
from ipu_target.cost_model import CostModel, read_cost_model

ROUTE_CYCLES = 200
"""A route takes from 18 to 164 cycles, and tiles do not all start at once."""
PHASE_CODE_BYTES = 32


@dataclass(frozen=True)
class Prices:
    """The kernels' laws and the fixed cycles of a phase, with the corrections of `--cost-model` applied."""

    corrections: CostModel = field(default_factory=CostModel)
    stepping: bool = True
    """Whether a base register may follow a source that moves, which saves patching. No card has shown that."""

    @property
    def phase(self) -> int:
        """What an exchange phase costs beyond the words of its busiest tile."""
        return self.corrections.phase_cycles + ROUTE_CYCLES

    def kernel(self, name: str, cycles: Any) -> Any:
        """The cycles that a kernel's or routine's law gives, corrected. They may be an array."""
        return self.corrections.kernel_cycles(name, cycles)

    def call(self, call: KernelCall) -> Cost:
        """A call on its busiest tile."""
        cycles, estimated = price_call(call)[0]
        return Cost(self.kernel(call.kernel, cycles), estimated)

    def patching(self, words: np.ndarray) -> np.ndarray:
        return patch_cycles(words, self.corrections)


def _read_prices(path: str | None, stepping: bool = True) -> Prices:
    return Prices(read_cost_model(path) if path else CostModel(), stepping)


def prices_of(context: PassContext) -> Prices:
    return context.shared(_read_prices, context.settings.cost_model, not context.settings.conservative_exchange)


def cost_model_of(settings: Settings) -> CostModel:
    return _read_prices(settings.cost_model).corrections


@dataclass
class Price:
    """For the busiest tile. `exchange` is the part of `cycles` that is only a guess until it is scheduled."""

    compute: float = 0
    exchange: float = 0
    table_bytes: int = 0
    resident_bytes: float = 0
    rows: int = 0

    @property
    def cycles(self) -> float:
        return self.compute + self.exchange

    @property
    def weight(self) -> float:
        """One number by which to compare two ways of doing the same thing."""
        return self.cycles + TABLE_BYTE_CYCLES * self.table_bytes
