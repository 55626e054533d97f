"""The comparison behind `--check`, `--check-ops`, `--verify-numerics` and `check_lowering`.

Each output is judged alone. `docs/checking.md` states the rules.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ipu_dialects.graph import Array
from ipu_target.description import Target
from ipu_target.numbers import MASK_BELOW

ROUNDING = {"f32": 2.0**-17, "f16": 2.0**-8, "f8": 2.0**-6}
"""An error of this share of the values is rounding, even where it drowns their variation about the mean."""
ROW_SLACK = {"f32": 0.25, "f16": 1.5, "f8": 3.5}
"""How much worse one row may be than the cosine allows the whole output to be."""
LONG_ROW = 8
"""A shorter row has no mean or spread worth the name."""
FILL_LEAST, FILL_GAP, REST_LEAST = 1e3, 50.0, 1e-3
"""Elements of at least FILL_LEAST that are FILL_GAP times the rest would hide it, so the two are judged apart."""

Excuse = Callable[[Array, Array], Array]
"""From an integer output and its reference, the places where a near tie explains the difference."""


class Tolerance(NamedTuple):
    min_cosine: float
    norm_tolerance: float
    precision: str = "f16"

    @staticmethod
    def of(target: Target, precision: str, min_cosine: float | None = None) -> "Tolerance":
        """What the target's numerics contract allows."""
        least = target.min_cosine(precision) if min_cosine is None else min_cosine
        return Tolerance(least, target.norm_tolerance, precision)

    @property
    def error(self) -> float:
        """The relative error of a result that has just the lowest cosine."""
        return math.sqrt(2 * (1 - self.min_cosine))


class Element(NamedTuple):
    place: list[int]
    actual: float
    expected: float

    def __str__(self) -> str:
        return f"element {self.place} is {self.actual:.7g}, not {self.expected:.7g}"


@dataclass(frozen=True)
class Verdict:
    """How one array compares. The error and the cosine are over the elements that are finite and no mask."""

    failures: tuple[str, ...]
    max_abs_error: float = 0.0
    cosine: float = 0.0
    worst: Element | None = None
    argmax_agreement: float | None = None
    """The share of rows along the last axis whose largest element is in the same place."""
    near_ties: int = 0

    def figures(self) -> dict[str, Any]:
        worst = self.worst and {"index": self.worst.place, "actual": self.worst.actual, "expected": self.worst.expected}
        return vars(self) | {"passed": not self.failures, "worst": worst}


@dataclass(frozen=True)
class Comparison:
    outputs: dict[str, Verdict]

    @property
    def max_abs_error(self) -> float:
        return max((verdict.max_abs_error for verdict in self.outputs.values()), default=0.0)

    @property
    def cosine(self) -> float:
        return min((verdict.cosine for verdict in self.outputs.values()), default=1.0)

    @property
    def failures(self) -> tuple[str, ...]:
        """A sentence for each rule that was broken."""
        return tuple(failure for verdict in self.outputs.values() for failure in verdict.failures)

    @property
    def passed(self) -> bool:
        return not self.failures


def _rms(values: Array) -> float:
    return float(np.linalg.norm(values)) / math.sqrt(values.size or 1)


def _cosine(actual: Array, expected: Array) -> float:
    norm, expected_norm = float(np.linalg.norm(actual)), float(np.linalg.norm(expected))
    if not (norm and expected_norm):
        return float(norm == expected_norm)
    return min(float(actual @ expected) / norm / expected_norm, 1.0)


def _element(actual: Array, expected: Array, badness: Array) -> Element:
    place = np.unravel_index(np.argmax(badness), badness.shape)
    return Element([int(index) for index in place], actual[place].item(), expected[place].item())


def _whole_faults(actual: Array, expected: Array, tolerance: Tolerance) -> Iterator[str]:
    norm, expected_norm = float(np.linalg.norm(actual)), float(np.linalg.norm(expected))
    if abs(norm - expected_norm) > tolerance.norm_tolerance * expected_norm:
        yield f"norm {norm:.6g}, not within {tolerance.norm_tolerance:.0%} of {expected_norm:.6g}"
    if (cosine := _cosine(actual, expected)) < tolerance.min_cosine:
        yield f"cosine {cosine:.10g}, below {tolerance.min_cosine}"
    elif actual.size >= LONG_ROW:
        ours, theirs = actual - actual.mean(), expected - expected.mean()
        is_rounding = _rms(ours - theirs) <= ROUNDING[tolerance.precision] * _rms(expected)
        if not is_rounding and (cosine := _cosine(ours, theirs)) < tolerance.min_cosine:
            yield f"cosine {cosine:.10g} about its mean, below {tolerance.min_cosine}"


def _row_faults(actual: Array, expected: Array, judged: Array, tolerance: Tolerance) -> Iterator[str]:
    """Rows lie along the last axis. One is at fault if it is bad in itself and far worse than most."""
    counts = np.maximum(judged.sum(-1), 1)

    def rms(rows: Array) -> Array:
        return np.sqrt(np.einsum("...i,...i", rows, rows) / counts)

    def spread(rows: Array) -> Array:
        return rms(np.where(judged, rows - (rows.sum(-1) / counts)[..., None], 0))

    values = np.where(judged, expected, 0)
    differences = np.where(judged, actual, 0) - values
    sizes, errors, spreads, long = rms(values), rms(differences), spread(values), counts >= LONG_ROW
    scrambled, variation = _rms(spread(differences)[long]), _rms(spreads[long])
    if scrambled > max(3 * tolerance.error * variation, ROUNDING[tolerance.precision] * _rms(sizes[long])):
        yield f"errors of {scrambled:.3g} within rows that vary by only {variation:.3g}"
    if not (live := sizes > 0).any():
        return
    scales = np.where(long, np.maximum(spreads, sizes / 10), sizes)
    usual_scale = np.quantile(scales[live], 0.75, method="lower")
    shares = errors / np.maximum(scales, usual_scale)
    usual_share = np.quantile(shares[live], 0.75, method="lower")
    own = errors / np.maximum(scales, usual_scale / 4)
    # In a short row, terms may cancel by chance and leave little to measure the error by.
    limit = ROW_SLACK[tolerance.precision] * tolerance.error * np.where(long, 1, 1 + 4 / counts)
    bad = (own > np.minimum(limit, max(0.7, tolerance.error))) & (shares > (4 + 6 / np.sqrt(counts)) * usual_share)
    if bad.any():
        row = np.unravel_index(np.argmax(np.where(bad, own, 0)), bad.shape)
        place = f"{[int(index) for index in row]} is off by {own[row]:.1%}"
        yield f"{bad.sum()} row(s) far worse than {tolerance.precision} explains: row {place}"


def _groups(expected: Array, ordinary: Array) -> list[Array]:
    """The ordinary elements, in two groups if some, such as a fill of -10,000, tower over the rest."""
    sizes = np.where(ordinary, np.abs(expected), 0)
    ladder = np.concatenate([[sizes[sizes < FILL_LEAST].max(initial=0)], np.unique(sizes[sizes >= FILL_LEAST])])
    for below in ladder[:-1][ladder[1:] >= FILL_GAP * ladder[:-1]]:
        rest = ordinary & (sizes <= below)
        if _rms(sizes[rest]) >= REST_LEAST:
            return [rest, ordinary & ~rest]
    return [ordinary]


def _argmax_agreement(actual: Array, expected: Array) -> float | None:
    if expected.ndim == 0 or expected.shape[-1] < 2:
        return None
    chosen = np.take_along_axis(expected, actual.argmax(-1, keepdims=True), -1)
    return float(np.mean((chosen == expected.max(-1, keepdims=True)) | np.isnan(chosen)))


def _compare_floats(name: str, actual: Array, expected: Array, tolerance: Tolerance) -> Verdict:
    masked, finite = expected <= MASK_BELOW, np.isfinite(expected)
    with np.errstate(invalid="ignore"):
        errors = np.abs(actual - expected)
    # A value just across the line between masks and numbers is still right.
    as_masked = (actual <= MASK_BELOW) | (finite & (errors <= tolerance.error * np.abs(expected)))
    lost = np.where(masked, ~as_masked, ~finite & (actual != expected) & ~(np.isnan(actual) & np.isnan(expected)))
    broken, ordinary = finite & ~masked & ~np.isfinite(actual), finite & ~masked & np.isfinite(actual)
    kinds = {"should be finite and are not": broken, "are NaN, infinite or a mask in the reference only": lost}
    faults = [f"{places.sum()} values that {what}" for what, places in kinds.items() if places.any()]
    groups, rows = _groups(expected, ordinary), [size for size in expected.shape if size > 1]
    for group in groups:
        faults += _whole_faults(actual[group], expected[group], tolerance)
    if not faults and rows:
        rows = rows if len(rows) > 1 else [1, *rows]
        faults += _row_faults(actual.reshape(rows), expected.reshape(rows), groups[0].reshape(rows), tolerance)
    errors = np.where(ordinary, errors, 0)
    worst = _element(actual, expected, np.where(broken | lost, np.inf, errors))
    return Verdict(
        tuple(f"{name} has {fault}; {worst}" for fault in faults),
        float(errors.max()),
        min(_cosine(actual[group], expected[group]) for group in groups),
        worst,
        _argmax_agreement(actual, expected),
    )


def _compare_integers(name: str, actual: Array, expected: Array, excuse: Excuse | None) -> Verdict:
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    differs = wrong = actual != expected
    if excuse and 0 < differs.sum() <= max(2, differs.size // 2):  # Ties are not the rule.
        wrong = differs & ~excuse(actual, expected)
    errors = np.nan_to_num(np.abs(ours - theirs))
    worst = _element(actual, expected, np.where(wrong, errors + 1, 0) if wrong.any() else errors)
    failures = (f"{name} has {wrong.sum()} of {wrong.size} values that differ; {worst}",) if wrong.any() else ()
    cosine = _cosine(ours.ravel(), theirs.ravel())
    return Verdict(failures, float(errors.max()), cosine, worst, near_ties=int(differs.sum() - wrong.sum()))


def compare_array(
    name: str,
    actual: Array,
    expected: Array,
    min_cosine: float,
    norm_tolerance: float,
    precision: str = "f16",
    excuse: Excuse | None = None,
) -> Verdict:
    """The type of `expected` says whether these are floats, or integers and booleans that must be equal."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape:
        return Verdict((f"{name} has shape {list(actual.shape)}, not {list(expected.shape)}",))
    if not expected.size:
        return Verdict((), cosine=1.0)
    if expected.dtype.kind in "iub":
        return _compare_integers(name, actual, expected, excuse)
    tolerance = Tolerance(min_cosine, norm_tolerance, precision)
    return _compare_floats(name, actual.astype(np.float64), expected.astype(np.float64), tolerance)


def compare(
    outputs: Mapping[str, Array],
    reference: Mapping[str, Array],
    min_cosine: float,
    norm_tolerance: float,
    precision: str = "f16",
    ties: Callable[[str], Excuse] | None = None,
) -> Comparison:
    """`ties` gives the excuse for each output by name. Without it, integers must be equal everywhere."""
    verdicts = {}
    for name, expected in reference.items():
        title, excuse = f"output '{name}'", ties(name) if ties else None
        if name in outputs:
            verdicts[name] = compare_array(
                title, outputs[name], expected, min_cosine, norm_tolerance, precision, excuse
            )
        else:
            verdicts[name] = Verdict((f"{title} of the reference is missing",))
    return Comparison(verdicts)
