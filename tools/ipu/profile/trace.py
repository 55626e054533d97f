"""Writes a profile in the JSON trace format that Perfetto opens."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from ipu.profile.query import Filter, matches, phase_name, window
from ipu.profile.wall_time import critical_path
from ipu_target import topology
from ipu_target.files import PathLike, atomic_write
from ipu_target.profile import Profile
from ipu_target.profile.model import ACTIVITY_KINDS, EXCHANGE, IDLE, KINDS

# Perfetto keeps a whole JSON trace in the browser's memory.
MAX_EVENTS = 500_000
_TILES, _PATH = 1, 2
_TRACKS = ("", *(f" {kind}" for kind in ACTIVITY_KINDS))
Event = dict[str, Any]


def _name(what: str, process: int, thread: int, name: str) -> Event:
    return {"ph": "M", "name": f"{what}_name", "pid": process, "tid": thread, "args": {"name": name}}


def _slice(profile: Profile, name: str, process: int, thread: int, start: int, end: int) -> Event:
    # Whole nanoseconds, Perfetto's own unit, so that rounding never makes neighbours overlap.
    first, last = (cycle * 10**9 // profile.clock_hz for cycle in (start, end))
    return {"ph": "X", "name": name, "pid": process, "tid": thread, "ts": first / 1000, "dur": (last - first) / 1000}


def _sample(profile: Profile, index: int, process: int, thread: int, start: int, end: int) -> Event:
    step = profile.steps[index]
    operation, kernel = profile.operations[step["operation"]], profile.kernels[step["kernel"]]
    notes = {"operation": operation, "kernel": kernel, "phase": phase_name(int(step["phase"]))}
    notes |= {"iteration": int(step["iteration"]), "start_cycle": start, "cycles": end - start}
    event = _slice(profile, f"{operation}: {kernel}" if operation else kernel, process, thread, start, end)
    return event | {"cat": KINDS[step["kind"]], "args": notes}


def _tile_events(profile: Profile, tile: int, samples: np.ndarray) -> Iterator[Event]:
    """A tile has a track for its steps, and one for each kind of exchange activity that it has."""
    tracks = {0}
    for _, step, start, end in samples.tolist():
        yield _sample(profile, step, _TILES, 4 * tile + 1, start, end)
        if profile.steps["kind"][step] == EXCHANGE and len(activities := profile.activities_of(step)):
            # A row ends 6 events after its last write, or with its last send.
            origin = end - int((activities["end"] + 5 * (activities["kind"] == 1)).max())
            for kind, _, first, last, _ in activities.tolist():
                tracks.add(1 + kind)
                span = (max(origin + first, start), max(origin + last, start))
                yield _slice(profile, ACTIVITY_KINDS[kind], _TILES, 4 * tile + 2 + kind, *span)
    yield from (_name("thread", _TILES, 4 * tile + 1 + track, f"tile {tile}{_TRACKS[track]}") for track in tracks)


def _events(profile: Profile, path: np.ndarray, steps: np.ndarray, samples: np.ndarray) -> Iterator[Event]:
    yield _name("process", _PATH, 0, "wall time" + " (simulated cycles)" * (profile.program is not None))
    yield _name("thread", _PATH, 1 << 20, "critical path")
    yield _name("process", _TILES, 0, "tiles")
    for step, start, end in zip(steps.tolist(), path["start"].tolist(), path["end"].tolist(), strict=True):
        yield _sample(profile, step, _PATH, 1 << 20, start, end)
    for own in np.split(samples, np.flatnonzero(np.diff(samples["tile"])) + 1) if len(samples) else []:
        yield from _tile_events(profile, int(topology.logical(profile.tiles[own["tile"][0]])), own)


def write_trace(profile: Profile, wanted: Filter, path: PathLike) -> tuple[int, int]:
    """Writes the critical path and as many of the wanted tiles as MAX_EVENTS allows. Returns how many, of how many."""
    samples = window(profile, wanted)
    spans = critical_path(profile, samples)
    steps = samples["step"][spans["sample"]]
    samples = samples[matches(profile, samples, wanted) & (profile.column(samples, "kind") != IDLE)]
    events = 1 + np.diff(profile.activity_first)[profile.column(samples, "activities")]
    tiles = np.unique(samples["tile"])
    kept = tiles[:: max(1, -(-int(events.sum()) // MAX_EVENTS))]
    stream = _events(profile, spans, steps, samples[np.isin(samples["tile"], kept)])
    with atomic_write(path) as file:
        separator = '{"displayTimeUnit":"ns","traceEvents":['
        while batch := list(islice(stream, 10_000)):
            file.write((separator + json.dumps(batch, separators=(",", ":"))[1:-1]).encode())
            separator = ",\n"
        file.write(b"]}\n")
    return len(kept), len(tiles)
