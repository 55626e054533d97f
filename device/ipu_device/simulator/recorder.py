"""Collects a profile while a program runs.

Every tile gets a sample for every step, an idle one of no length if it has no part, so that the tiles' lists line up
and can share their descriptions.
"""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from ipu_device.simulator.code_map import NO_STEP
from ipu_device.simulator.counting import CodeCounter
from ipu_device.simulator.fabric.phase import Activities, Phase
from ipu_target import topology
from ipu_target.errors import IpuError
from ipu_target.exchange.columns import by_tile
from ipu_target.package import Package, Summary
from ipu_target.profile import Profile, Program
from ipu_target.profile.model import (
    ACTIVITY,
    COMPUTE,
    EXCHANGE,
    EXCHANGE_PHASE,
    IDLE,
    MAX_SAMPLES,
    SAMPLE,
    STEP,
    SYNCHRONIZATION,
    Metadata,
    owners_of,
)

T = TypeVar("T", bound=Hashable)
_NO_PHASE = EXCHANGE_PHASE - 1
_EVIDENCE = ("executed", "measured", "estimated")
EXECUTED, MEASURED, ESTIMATED = range(len(_EVIDENCE))
"""What the cycles of a call rest on: its instructions, or a law of either kind."""
_NOTES = ("lawCycles", "evidence", "invocations", "setupCycles")
"""The metadata of a call's sample. The setup is the supervisor's work before the call, which no law covers."""


class _Codes(dict[T, int], Generic[T]):
    """Numbers its keys as it first meets them."""

    def __missing__(self, key: T) -> int:
        self[key] = len(self)
        return self[key]


@dataclass
class _Calls:
    """The calls of one kernel in one step. A tile's merge into one sample; `totals` has a column for each tile."""

    step: int
    iteration: int
    name: str
    ends: np.ndarray
    totals: np.ndarray


class Recorder:
    def __init__(self, package: Package):
        self._package, self._tiles = package, len(package.tiles)
        self._operations, self._kernels, self._metadata = _Codes[str](), _Codes[str](), _Codes[Metadata]()
        self._no_metadata = self._metadata[()]
        self._exchanges = np.cumsum([step.kind == "exchange" for step in package.steps]) - 1
        self._owners = owners_of(package.steps)
        self._steps: list[np.ndarray] = []
        self._choices: list[np.ndarray] = []
        self._ends = [np.zeros(self._tiles, np.int64)]
        self._activities, self._counts = [np.zeros(0, ACTIVITY)], [np.zeros(1, np.int64)]
        self._known: dict[bytes, int] = {}
        self._open: _Calls | None = None
        self.counter = CodeCounter(package.steps)

    @property
    def _full(self) -> bool:
        return len(self._ends) * self._tiles > MAX_SAMPLES

    def _describe(self, count: int, step: int, iteration: int, kind: int, kernel: str, barrier: bool) -> np.ndarray:
        """`count` equal descriptions for the next sample of the tiles."""
        steps, known = np.zeros(count, STEP), step != NO_STEP
        steps["local_index"], steps["iteration"], steps["kind"] = len(self._steps), iteration, kind
        steps["operation"] = self._operations[self._owners[step] if known else ""]
        steps["kernel"], steps["metadata"] = self._kernels[kernel], self._no_metadata
        if barrier:
            listed = known and self._package.steps[step].kind == "exchange"
            steps["phase"] = EXCHANGE_PHASE + (self._exchanges[step] if listed else _NO_PHASE)
        else:
            steps["phase"] = step if known else _NO_PHASE
        return steps

    def _add(self, steps: np.ndarray, choices: np.ndarray | int, ends: np.ndarray | int) -> None:
        if self._full:
            return
        self._steps.append(steps)
        self._choices.append(np.broadcast_to(choices, self._tiles))
        self._ends.append(np.maximum(self._ends[-1], ends))

    def _close(self) -> None:
        if (calls := self._open) is None:
            return
        self._open = None
        kernel, count, law, evidence, spent = calls.totals
        setup = (calls.ends - self._ends[-1] - spent).clip(min=0)
        _, first, choices = np.unique(law * (1 << 32) + (count << 20) + kernel, return_index=True, return_inverse=True)
        steps = self._describe(len(first), calls.step, calls.iteration, IDLE, "idle", barrier=False)
        busy = count[first] > 0
        first = first[busy]
        steps["kind"][busy], steps["kernel"][busy] = COMPUTE, kernel[first]
        values = law[first], np.array(_EVIDENCE)[evidence[first]], count[first], setup[first]
        steps["metadata"][busy] = [
            self._metadata[("law", calls.name), *zip(_NOTES, map(str, row), strict=True)]
            for row in zip(*(column.tolist() for column in values), strict=True)
        ]
        self._add(steps, choices, calls.ends)

    def calls(
        self,
        place: tuple[int, int],
        name: str,
        symbol: str,
        tiles: np.ndarray,
        starts: np.ndarray,
        ends: np.ndarray,
        law: np.ndarray,
        evidence: np.ndarray,
    ) -> None:
        """`tiles` called a kernel or routine in `place`, a step and iteration. `law` has uncorrected cycles."""
        if self._open is None or (self._open.step, self._open.iteration, self._open.name) != (*place, name):
            self._close()
            self._open = _Calls(*place, name, np.zeros(self._tiles, np.int64), np.zeros((5, self._tiles), np.int64))
        kernel, count, cycles, weakest, spent = self._open.totals
        kernel[tiles] = self._kernels[symbol]
        count[tiles] += 1
        cycles[tiles] += law
        spent[tiles] += ends - starts
        weakest[tiles] = np.maximum(weakest[tiles], evidence)
        self._open.ends[tiles] = ends

    def _activity_lists(self, given: Activities) -> np.ndarray:
        """The index of each tile's list. The iterations of a loop share theirs."""
        digest = hashlib.sha1(usedforsecurity=False)
        for column in given:
            digest.update(np.ascontiguousarray(column).data)
        if digest.digest() not in self._known:
            self._known[digest.digest()] = sum(map(len, self._counts))
            order = np.argsort(by_tile(given.tile, given.start), kind="stable")
            order = order[given.tile[order] < self._tiles]  # The last tile may lend a wire that no image owns.
            activities = np.zeros(len(order), ACTIVITY)
            for name in ("kind", "start", "end", "paired"):
                activities[name] = getattr(given, name)[order]
            self._activities.append(activities)
            self._counts.append(np.bincount(given.tile, minlength=self._tiles)[: self._tiles])
        return self._known[digest.digest()] + np.arange(self._tiles)

    def exchange(self, place: tuple[int, int], arrival: int, ends: np.ndarray, phase: Phase | None) -> None:
        """All tiles waited for the last `arrival`, and then for the barrier. Those of `phase` ran their rows."""
        self._close()
        self._add(self._describe(1, *place, SYNCHRONIZATION, "wait", barrier=True), 0, arrival)
        steps = self._describe(self._tiles, *place, SYNCHRONIZATION, "sync", barrier=True)
        active = phase.tiles if phase else slice(None)
        steps["kind"][active], steps["kernel"][active] = EXCHANGE, self._kernels["exchange"]
        if phase:
            steps["horizon"], steps["activities"] = phase.horizons.max(), self._activity_lists(phase.activities)
        self._add(steps, np.arange(self._tiles), ends)

    def finish(self, summary: Summary) -> Profile:
        self._close()
        if self._full:
            raise IpuError(f"the profile would exceed the limit of {MAX_SAMPLES:,} samples; profile a shorter loop")
        self._add(self._describe(1, NO_STEP, 0, IDLE, "idle", barrier=False), 0, summary.cycles)
        samples, ends = np.empty((self._tiles, len(self._steps)), SAMPLE), np.array(self._ends).T
        offsets = np.cumsum([0, *map(len, self._steps[:-1])])
        samples["tile"], samples["step"] = np.arange(self._tiles)[:, None], np.array(self._choices).T + offsets
        samples["start"], samples["end"] = ends[:, :-1], ends[:, 1:]
        package, nowhere = self._package, np.zeros(0, np.int32)
        steps = [replace(step, starts=nowhere, ends=nowhere) for step in package.steps]
        return Profile(
            summary.clock_hz,
            topology.physical(np.arange(self._tiles)),
            samples.ravel(),
            np.concatenate(self._steps).astype(STEP, copy=False),
            list(self._operations),
            list(self._kernels),
            list(self._metadata),
            np.concatenate(self._activities),
            np.r_[0, np.cumsum(np.concatenate(self._counts))],
            Program(summary, steps, package.buffers, package.ops, package.debug_symbols, self.counter.finish()),
        )
