"""Gives every cycle of a run to exactly one sample, so that shares add up to the total.

An exchange owns the time from the last tile's arrival to the end of its longest row. The time between two exchanges
goes to the samples of the tile that finished computing last, as that is the tile the others waited for.
"""

import numpy as np

from ipu_target.profile import Profile
from ipu_target.profile.model import COMPUTE, EXCHANGE, SYNCHRONIZATION

# Cycles from `start` to `end` belong to `sample`. `horizon` is the scheduled length of an exchange.
SPAN = np.dtype([("sample", "<i8"), ("start", "<i8"), ("end", "<i8"), ("horizon", "<i8")])


def largest_in_groups(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` groups, the index of its first largest value, or -1 if it is empty."""
    largest, found = np.full(count, np.iinfo(np.int64).min), np.full(count, len(values))
    np.maximum.at(largest, groups, values)
    winners = np.flatnonzero(values == largest[groups])
    np.minimum.at(found, groups[winners], winners)
    return np.where(found < len(values), found, -1)


def exchange_spans(profile: Profile, samples: np.ndarray) -> np.ndarray:
    """Each run of each exchange, in order, from the last arrival to the end. It belongs to the tile that ends last."""
    steps = profile.steps
    runs, step_run = np.unique(steps["phase"].astype(np.uint64) << 32 | steps["iteration"], return_inverse=True)
    active = np.flatnonzero(profile.column(samples, "kind") == EXCHANGE)
    run = step_run[samples["step"][active]]
    last_in = largest_in_groups(run, samples["start"][active], len(runs))
    last_out = largest_in_groups(run, samples["end"][active], len(runs))
    spans = np.zeros(np.count_nonzero(last_in >= 0), SPAN)
    spans["sample"] = active[last_out[last_in >= 0]]
    spans["start"], spans["end"] = samples["start"][active[last_in[last_in >= 0]]], samples["end"][spans["sample"]]
    spans["horizon"] = profile.column(samples[spans["sample"]], "horizon")
    return spans[np.argsort(spans["start"], kind="stable")]


def _critical_tiles(profile: Profile, samples: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """For each gap, the tile of the compute sample that ends last in it, or failing that, of any sample."""
    gap = np.minimum(np.searchsorted(gaps[:, 1], samples["end"]), len(gaps) - 1)
    kinds = profile.column(samples, "kind")
    working = (kinds == COMPUTE) & (samples["end"] > gaps[gap, 0])
    last = largest_in_groups(gap, samples["end"] + (working << 60) + ((kinds == SYNCHRONIZATION) << 59), len(gaps))
    return samples["tile"][last]


def critical_path(profile: Profile, samples: np.ndarray) -> np.ndarray:
    """Disjoint spans, in order, that cover the time from the first of `samples` to the last."""
    if not len(samples):
        return np.zeros(0, SPAN)
    exchanges, starts, ends = exchange_spans(profile, samples), samples["start"], samples["end"]
    reached = np.maximum.accumulate(np.r_[starts.min(), exchanges["end"]])
    exchanges["start"], exchanges["end"] = np.maximum(exchanges["start"], reached[:-1]), reached[1:]
    gaps = np.stack([reached, np.r_[exchanges["start"], ends.max()]], axis=1)
    tile_first = np.searchsorted(samples["tile"], np.arange(len(profile.tiles) + 1))
    parts = [exchanges]
    for (low, high), tile in zip(gaps.tolist(), _critical_tiles(profile, samples, gaps).tolist(), strict=True):
        if low < high:
            first, own = tile_first[tile], ends[tile_first[tile] : tile_first[tile + 1]]
            last = min(int(np.searchsorted(own, high)), len(own) - 1)
            chosen = np.arange(min(int(np.searchsorted(own, low, "right")), last), last + 1)
            edges = np.maximum.accumulate(np.r_[low, own[chosen[:-1]].clip(low, high), high])
            parts.append(spans := np.zeros(len(chosen), SPAN))
            spans["sample"], spans["start"], spans["end"] = first + chosen, edges[:-1], edges[1:]
    path = np.concatenate(parts)
    path = path[path["end"] > path["start"]]
    return path[np.argsort(path["start"])]


def wall_cycles(path: np.ndarray, samples: int) -> np.ndarray:
    """The cycles that a critical path gives to each sample."""
    cycles = np.zeros(samples, np.int64)
    np.add.at(cycles, path["sample"], path["end"] - path["start"])
    return cycles
