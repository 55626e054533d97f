"""Corrections to the cycle laws, as `ipu profile calibrate` writes them and `--cost-model` loads them."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ipu_target.errors import IpuError
from ipu_target.files import PathLike, read_text

VERSION = 1
MAX_BYTES = 1 << 20
# From the last tile's arrival to the first event of the rows, as measured. It covers the whole entry sequence.
PHASE_CYCLES = 260


def _number(value: object, name: str, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise IpuError(f"{name} must be a number from {low:g} to {high:g}")
    return value


def _object(value: object, name: str, keys: set[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise IpuError(f"{name} must be a JSON object")
    if keys and (unknown := value.keys() - keys):
        raise IpuError(f"{name} has the unknown key {min(unknown)!r}; it takes {', '.join(sorted(keys))}")
    return value


@dataclass(frozen=True)
class CostModel:
    """The fixed cycles of an exchange phase, and a (kernel, factor) pair for each law that needs scaling."""

    phase_cycles: int = PHASE_CYCLES
    factors: tuple[tuple[str, float], ...] = ()

    def kernel_cycles(self, kernel: str, cycles: Any) -> Any:
        """A law's cycles, an integer or an array, with the kernel's correction applied."""
        for name, factor in self.factors:
            if name == kernel:
                return np.rint(cycles * factor).astype(np.int64) if np.ndim(cycles) else round(float(cycles) * factor)
        return cycles

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, "phase_cycles": self.phase_cycles, "kernels": dict(self.factors)})

    @staticmethod
    @lru_cache(maxsize=16)
    def from_json(text: str) -> "CostModel":
        """An empty text means no corrections."""
        if not text:
            return CostModel()
        try:
            fields = _object(json.loads(text), "a cost model")
        except (ValueError, RecursionError) as error:
            raise IpuError(f"a cost model must be JSON: {error}") from None
        if (version := fields.get("version")) != VERSION:
            raise IpuError(f"the cost model has format version {version!r}, and this release reads only {VERSION}")
        _object(fields, "the cost model", {"version", "phase_cycles", "kernels"})
        phase_cycles = _number(fields.get("phase_cycles", PHASE_CYCLES), "phase_cycles", 0, 1e6)
        kernels = sorted(_object(fields.get("kernels", {}), "kernels").items())
        factors = tuple((name, _number(factor, f"the factor of {name!r}", 0.01, 100)) for name, factor in kernels)
        return CostModel(round(phase_cycles), factors)


def read_cost_model(path: PathLike) -> CostModel:
    text = read_text(path, MAX_BYTES)
    try:
        return CostModel.from_json(text or " ")
    except IpuError as error:
        raise IpuError(f"{path}: {error}; `ipu profile calibrate` writes a valid file") from None
