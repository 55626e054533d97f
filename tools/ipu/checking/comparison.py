"""The comparison behind `--check`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ipu_dialects.graph import Array


@dataclass(frozen=True)
class Comparison:
    """The worst figures over all outputs, and a sentence for each rule that was broken."""

    max_abs_error: float
    cosine: float
    failures: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return not self.failures


def compare_array(name: str, actual: Array, expected: Array, min_cosine: float, norm_tolerance: float) -> Comparison:
    """Only places where `expected` is finite count. Figures stay finite, for JSON's sake."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    if actual.shape != expected.shape:
        return Comparison(0.0, 0.0, (f"{name} has shape {list(actual.shape)}, not {list(expected.shape)}",))
    failures: list[str] = []
    judged = np.isfinite(expected)
    if (broken := judged & ~np.isfinite(actual)).any():
        first = np.argwhere(broken)[0].tolist()
        failures.append(f"{name} has {broken.sum()} values that should be finite and are not, the first at {first}")
    actual, expected = np.where(broken, 0, actual)[judged], expected[judged]
    norm, expected_norm = float(np.linalg.norm(actual)), float(np.linalg.norm(expected))
    cosine = float(actual @ expected) / norm / expected_norm if norm and expected_norm else float(norm == expected_norm)
    if abs(norm - expected_norm) > norm_tolerance * expected_norm:
        failures.append(f"{name} has norm {norm:.6g}, not within {norm_tolerance:.0%} of {expected_norm:.6g}")
    if cosine < min_cosine:
        failures.append(f"{name} has cosine {cosine:.10g}, below {min_cosine}")
    return Comparison(float(np.abs(actual - expected).max(initial=0)), min(cosine, 1.0), tuple(failures))


def compare(
    outputs: Mapping[str, Array], reference: Mapping[str, Array], min_cosine: float, norm_tolerance: float
) -> Comparison:
    parts = [
        compare_array(f"output '{name}'", outputs[name], expected, min_cosine, norm_tolerance)
        if name in outputs
        else Comparison(0.0, 0.0, (f"output '{name}' of the reference is missing",))
        for name, expected in reference.items()
    ]
    return Comparison(
        max((part.max_abs_error for part in parts), default=0.0),
        min((part.cosine for part in parts), default=1.0),
        tuple(failure for part in parts for failure in part.failures),
    )
