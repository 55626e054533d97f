"""A profile as numpy tables: what each tile did, and when."""

from dataclasses import dataclass, field

import numpy as np

from ipu_target.memory_map import Buffer
from ipu_target.package import DebugSymbol, OpEntry, ProgramStep, Summary

KINDS = ("exchange", "compute", "synchronization", "idle")
EXCHANGE, COMPUTE, SYNCHRONIZATION, IDLE = range(4)
ACTIVITY_KINDS = ("send", "receive", "partnerBusy")
# An exchange's `phase` is this plus its index among the program's exchanges. Any other is the index of its step.
EXCHANGE_PHASE = 0x80000000
MAX_SAMPLES = 12_000_000

# `tile` indexes Profile.tiles, and `step` Profile.steps. Cycles count from the earliest sample and do not wrap.
SAMPLE = np.dtype([("tile", "<i4"), ("step", "<i4"), ("start", "<i8"), ("end", "<i8")])
# `operation`, `kernel` and `metadata` index the profile's lists of those names, and `activities` its activity lists.
STEP = np.dtype(
    [
        ("local_index", "<u4"),
        ("phase", "<u4"),
        ("iteration", "<u4"),
        ("kind", "<u2"),
        ("horizon", "<u4"),
        ("operation", "<i4"),
        ("kernel", "<i4"),
        ("metadata", "<i4"),
        ("activities", "<i4"),
    ],
    align=True,
)
# The wire layout of an ExchangeActivity. Times are events of the phase.
ACTIVITY = np.dtype([("kind", "<u2"), ("fanout", "<u2"), ("start", "<u4"), ("end", "<u4"), ("paired", "<u4")])

Metadata = tuple[tuple[str, str], ...]


def owners_of(steps: list[ProgramStep]) -> list[str]:
    """The op that each step is charged to. A step that ops share is named `a + b`, and goes to the first."""
    known = {step.op for step in steps}
    return [first if (first := step.op.partition(" + ")[0]) in known else step.op for step in steps]


@dataclass
class CodeCounts:
    """What one logical tile executed in all its `calls` of `symbol` in `steps[step]`, which took `cycles` together.

    The group at each of the ascending `addresses` issued `counts` times. `words` has its word and the next.
    """

    step: int
    symbol: str
    tile: int
    calls: int
    cycles: int
    addresses: np.ndarray
    counts: np.ndarray
    words: np.ndarray


@dataclass
class Program:
    """What a simulated profile keeps of its package. The summary holds the simulator's counts.

    Format version 1 has no `ops`, `symbols` or `code`, and `code` lacks the kernels that were run as models.
    """

    summary: Summary
    steps: list[ProgramStep]
    buffers: list[Buffer]
    ops: list[OpEntry] = field(default_factory=list)
    symbols: list[DebugSymbol] = field(default_factory=list)
    code: list[CodeCounts] = field(default_factory=list)

    @property
    def exchanges(self) -> list[ProgramStep]:
        return [step for step in self.steps if step.kind == "exchange"]

    @property
    def owners(self) -> list[str]:
        return owners_of(self.steps)


@dataclass
class Profile:
    """`samples` is sorted by tile and then by time, and `tiles` holds physical numbers.

    Activity list i is `activities[activity_first[i] : activity_first[i + 1]]`. Only the simulator sets `program`.
    """

    clock_hz: int
    tiles: np.ndarray
    samples: np.ndarray
    steps: np.ndarray
    operations: list[str]
    kernels: list[str]
    metadata: list[Metadata]
    activities: np.ndarray
    activity_first: np.ndarray
    program: Program | None = None

    @property
    def cycles(self) -> int:
        return int(self.samples["end"].max(initial=0))

    def column(self, samples: np.ndarray, name: str) -> np.ndarray:
        """A field of the step of each of these samples."""
        return self.steps[name][samples["step"]]

    def activities_of(self, step: int) -> np.ndarray:
        index = self.steps["activities"][step]
        return self.activities[self.activity_first[index] : self.activity_first[index + 1]]

    def __repr__(self) -> str:
        return f"Profile({len(self.tiles)} tiles, {len(self.samples)} samples, {self.cycles} cycles)"
