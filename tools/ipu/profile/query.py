"""Filters, groups and sorts the samples of a profile. Tiles are logical."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from ipu.profile.wall_time import critical_path, wall_cycles
from ipu_target import topology
from ipu_target.profile import Profile
from ipu_target.profile.model import EXCHANGE_PHASE, KINDS

KEYS = ("kind", "kernel", "operation", "op_kind", "tile", "phase", "iteration")
MEASURES = ("wall_cycles", "share", "tile_cycles", "samples", "tiles", "max_cycles", "start", "end")
UNKNOWN_KIND = "unknown"
Row = dict[str, Any]


@dataclass(frozen=True)
class Filter:
    """An empty field matches everything. Names match exactly or as shell patterns, and `end` is exclusive."""

    kinds: Sequence[str] = ()
    kernels: Sequence[str] = ()
    operations: Sequence[str] = ()
    tiles: Sequence[int] = ()
    phases: Sequence[int] = ()
    iterations: Sequence[int] = ()
    start: int = 0
    end: int = 1 << 62
    op_kinds: Sequence[str] = ()


def op_kinds(profile: Profile) -> list[str]:
    """The kind of graph op that each of the profile's operations was, where the profile says."""
    known = {op.label: op.kind for op in profile.program.ops} if profile.program else {}
    return [known.get(name, UNKNOWN_KIND) for name in profile.operations]


def phase_name(phase: int) -> str:
    """Exchanges are x0, x1 and so on; other steps have their number."""
    return f"x{phase - EXCHANGE_PHASE}" if phase >= EXCHANGE_PHASE else str(phase)


def window(profile: Profile, wanted: Filter) -> np.ndarray:
    """The samples of the wanted tiles that last for some of the wanted cycles, cut to those cycles."""
    samples = profile.samples
    keep = np.minimum(samples["end"], wanted.end) > np.maximum(samples["start"], wanted.start)
    if wanted.tiles:
        keep &= np.isin(topology.logical(profile.tiles), wanted.tiles)[samples["tile"]]
    samples = samples[keep]
    samples["start"], samples["end"] = samples["start"].clip(min=wanted.start), samples["end"].clip(max=wanted.end)
    return samples


def matches(profile: Profile, samples: np.ndarray, wanted: Filter) -> np.ndarray:
    """Which samples are of a wanted kind, kernel, operation, kind of op, phase and iteration."""
    keep = np.ones(len(profile.steps), bool)
    for field, names, patterns in (
        ("kind", KINDS, wanted.kinds),
        ("kernel", profile.kernels, [*wanted.kernels, *(f"{name}_*" for name in wanted.kernels)]),
        ("operation", profile.operations, wanted.operations),
        ("operation", op_kinds(profile), wanted.op_kinds),
    ):
        if patterns:
            known = [any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns) for name in names]
            keep &= np.array(known)[profile.steps[field]]
    for field, numbers in (("phase", wanted.phases), ("iteration", wanted.iterations)):
        if numbers:
            keep &= np.isin(profile.steps[field], numbers)
    return keep[samples["step"]]


def _key_column(profile: Profile, samples: np.ndarray, key: str) -> tuple[np.ndarray, list[Any]]:
    """A small code for each sample's value of a key, and the value of each code."""
    if key == "tile":
        return samples["tile"], topology.logical(profile.tiles).tolist()
    if key == "op_kind":
        kinds, codes = np.unique(op_kinds(profile), return_inverse=True)
        return codes[profile.column(samples, "operation")], kinds.tolist()
    if names := {"kind": KINDS, "kernel": profile.kernels, "operation": profile.operations}.get(key):
        return profile.column(samples, key), list(names)
    values, codes = np.unique(profile.steps[key], return_inverse=True)
    label: Callable[[int], Any] = phase_name if key == "phase" else int
    return codes[samples["step"]], [label(value) for value in values.tolist()]


def _renumber(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique with the inverse, but without a sort where the codes are small."""
    if codes.max(initial=0) > 1 << 24:
        return np.unique(codes, return_inverse=True)
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[codes]


def aggregate(profile: Profile, samples: np.ndarray, wall: np.ndarray, total: int, keys: Sequence[str]) -> list[Row]:
    """One row of `keys` and MEASURES for each group. `wall` is each sample's part of the `total` cycles."""
    columns = {key: _key_column(profile, samples, key) for key in keys}
    group = np.zeros(len(samples), np.int64)
    for codes, values in columns.values():
        group = _renumber(group * len(values) + codes)[1]
    count, length = int(group.max(initial=-1)) + 1, samples["end"] - samples["start"]

    def reduce(how: np.ufunc, values: np.ndarray, initial: int = 0) -> np.ndarray:
        result = np.full(count, initial, np.int64)
        how.at(result, group, np.ascontiguousarray(values))
        return result

    pairs = _renumber(group * len(profile.tiles) + samples["tile"])[0]
    member, cycles = reduce(np.maximum, np.arange(len(samples))), reduce(np.add, wall)
    measures = {
        "wall_cycles": cycles,
        "share": cycles / max(total, 1),
        "tile_cycles": reduce(np.add, length),
        "samples": np.bincount(group, minlength=count),
        "tiles": np.bincount(pairs // len(profile.tiles), minlength=count),
        "max_cycles": reduce(np.maximum, length),
        "start": reduce(np.minimum, samples["start"], 1 << 62),
        "end": reduce(np.maximum, samples["end"]),
    }
    table = {key: [values[code] for code in codes[member].tolist()] for key, (codes, values) in columns.items()}
    table |= {name: column.tolist() for name, column in measures.items()}
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def sort_rows(rows: list[Row], column: str) -> list[Row]:
    """Keys and times ascend, and amounts descend."""
    if column == "phase":
        return sorted(rows, key=lambda row: (row[column][0] == "x", int(row[column].lstrip("x"))))
    if column in (*KEYS, "start", "end"):
        return sorted(rows, key=lambda row: row[column])
    return sorted(rows, key=lambda row: (-row[column], -row["tile_cycles"]))


def select(profile: Profile, wanted: Filter, keys: Sequence[str]) -> tuple[list[Row], int]:
    """The groups of the wanted samples, and the wall cycles of the wanted tiles and window, of which they have shares.

    Wall time follows the critical path through the wanted tiles, so for one tile it is that tile's own time.
    """
    samples = window(profile, wanted)
    wall, keep = wall_cycles(critical_path(profile, samples), len(samples)), matches(profile, samples, wanted)
    total = int(wall.sum())
    return aggregate(profile, samples[keep], wall[keep], total, keys), total
