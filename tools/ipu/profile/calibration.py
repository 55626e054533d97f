"""Compares the cycles in a profile from a card with our laws, and derives corrections from them."""

import numpy as np

from ipu.profile.query import Filter, Row, window
from ipu.profile.wall_time import exchange_spans
from ipu_target.cost_model import PHASE_CYCLES, CostModel
from ipu_target.errors import IpuError
from ipu_target.profile import Profile
from ipu_target.profile.model import COMPUTE


def _computing(profile: Profile) -> np.ndarray:
    return profile.samples[profile.column(profile.samples, "kind") == COMPUTE]


def _cycles(note: dict[str, str], key: str) -> int:
    text = note.get(key, "") if note.get("law") else ""
    return int(text) if text.isdecimal() and len(text) < 12 else 0


def _laws(profile: Profile, samples: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The laws that the samples' metadata name, and three rows with a column for each sample.

    These are its index among the laws, the cycles that its law predicts or 0, and those that set its calls up.
    """
    notes = [dict(metadata) for metadata in profile.metadata]
    names, codes = np.unique([note.get("law", "") for note in notes], return_inverse=True)
    rows = np.array([codes, *([_cycles(note, key) for note in notes] for key in ("lawCycles", "setupCycles"))])
    return names.tolist(), rows[:, profile.column(samples, "metadata")]


def _call_keys(profile: Profile, samples: np.ndarray, symbols: dict[str, int]) -> np.ndarray:
    """A key for each sample: its tile, its kernel's symbol, and how often the tile has called that before."""
    codes = np.array([symbols.setdefault(symbol, len(symbols)) for symbol in profile.kernels])
    pairs = codes[profile.column(samples, "kernel")] << 11 | profile.tiles[samples["tile"]]
    order, keys = np.argsort(pairs, kind="stable"), pairs << 24
    keys[order] += np.arange(len(pairs)) - np.searchsorted(pairs[order], pairs[order])
    return keys


def _kernel_rows(card: Profile, simulated: Profile | None) -> tuple[list[Row], list[str]]:
    """A row for each law, and the symbols of the card's samples that no law describes."""
    samples = _computing(card)
    names, known = _laws(card, samples)
    if simulated is not None:
        ours, symbols = _computing(simulated), dict[str, int]()
        names, our_rows = _laws(simulated, ours)
        keys = _call_keys(card, samples, symbols), _call_keys(simulated, ours, symbols)
        _, theirs, matched = np.intersect1d(*keys, return_indices=True)
        known = np.zeros_like(known)
        known[:, theirs] = our_rows[:, matched]
    # The prediction times the setup itself, so a factor that took it in would count it twice.
    law, predicted, setup = known
    measured, rows = samples["end"] - samples["start"] - setup, list[Row]()
    for code in np.unique(law[predicted > 0]).tolist():
        chosen = (law == code) & (predicted > 0)
        x, y = predicted[chosen], measured[chosen]
        factor = float(np.clip(round(y.sum() / x.sum(), 4), 0.01, 100))
        figures = {"predicted": int(x.sum()), "measured": int(y.sum()), "factor": factor}
        residual = float(np.abs(y / (factor * x) - 1).max())
        rows.append({"law": names[code], "samples": len(x), **figures, "worst_residual": residual})
    return rows, [card.kernels[code] for code in np.unique(card.column(samples[predicted == 0], "kernel"))]


def calibrate(card: Profile, simulated: Profile | None = None) -> tuple[CostModel, Row]:
    """The corrections, and the comparison behind them.

    A sample's law is in its metadata, or else in that of the same call in `simulated`, a profile of the same package.
    """
    rows, unmatched = _kernel_rows(card, simulated)
    spans = exchange_spans(card, window(card, Filter()))
    overheads = (spans["end"] - spans["start"] - spans["horizon"])[spans["horizon"] > 0]
    if not rows and not len(overheads):
        raise IpuError("the profile has no exchange and no sample that names one of our laws; try --simulated")
    phase_cycles = int(np.clip(np.median(overheads), 0, 1e6)) if len(overheads) else PHASE_CYCLES
    model = CostModel(phase_cycles, tuple((row["law"], row["factor"]) for row in rows))
    return model, {"phase_cycles": phase_cycles, "phases": len(overheads), "kernels": rows, "unmatched": unmatched}
