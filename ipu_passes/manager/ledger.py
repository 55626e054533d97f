"""The ledger admits work before it runs, and keeps the bound beside what the work really took."""

import time
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ipu_passes.manager.contracts import Bounds
from ipu_target.errors import IpuError

MAX_BOUND = (1 << 64) - 1


class WorkError(IpuError):
    """Work was refused before it ran, or stopped."""


class WorkExhausted(WorkError):
    """The bound of the next piece of work is more than the limit leaves."""


class BoundOverflow(WorkError):
    """A bound, or the total charged, does not fit 64 bits."""


class ContractBroken(WorkError):
    """Under a limit, a pass or analysis did more work than its contract allowed."""


class MissingContract(WorkError):
    """A pass or analysis has no contract where one is required."""


class UnmodelledOption(WorkError):
    """A pass was given an option that its contract does not allow for."""


@dataclass
class Account:
    """One run of a pass or analysis. Its memory and time include the steps and analyses that it asked for.

    `kind` is pass, analysis, or trial for a pass that runs on a planner's copy of the module.
    """

    kind: str
    name: str
    own: Bounds
    steps: Bounds = Bounds()
    visits: int = 0
    analyses: int = 0
    peak: int = 0
    retained: int = 0
    seconds: float = 0
    hits: int = 0

    @property
    def bound(self) -> Bounds:
        own, steps = self.own, self.steps
        workspace = own.workspace + steps.workspace + steps.retained
        return Bounds(
            own.visits + steps.visits, own.analyses + steps.analyses, workspace, own.retained + steps.retained
        )

    @property
    def actual(self) -> Bounds:
        """Memory is measured only while `tracemalloc` is tracing."""
        return Bounds(self.visits, self.analyses, self.peak, self.retained)

    @property
    def excess(self) -> str | None:
        """What it has done beyond its bound so far, in words."""
        if self.visits > (bound := self.own.visits + self.steps.visits):
            return f"it made {self.visits:,} visits, and its contract allows {bound:,}"
        if self.analyses > (bound := self.own.analyses + self.steps.analyses):
            return f"it computed {self.analyses:,} analyses, and its contract allows {bound:,}"
        return None

    def add_step(self, step: Bounds) -> None:
        """Steps run one after another, so only what they retain adds up, and not the rest of their workspace."""
        old = self.steps
        workspace = max(old.workspace, step.workspace - step.retained)
        self.steps = Bounds(
            old.visits + step.visits, old.analyses + step.analyses, workspace, old.retained + step.retained
        )


class Ledger:
    def __init__(self, limit: int | None = None):
        self.limit = limit
        self.charged = 0
        self.runs: list[Account] = []
        self.active: list[Account] = []
        self.hits: dict[str, int] = {}
        self.refusal: WorkError | None = None

    def refuse(self, kind: type[WorkError], name: str, reason: str) -> WorkError:
        """Closes the ledger, and gives the error to raise."""
        outer = self.active[0].name if self.active else name
        self.refusal = kind(f"pass '{outer}'{'' if outer == name else f', in {name!r}'}: {reason}")
        return self.refusal

    def check_open(self) -> None:
        if self.refusal:
            raise type(self.refusal)(f"the work ledger was closed by an earlier refusal: {self.refusal}")

    def charge(self, name: str, bounds: Bounds) -> None:
        self.check_open()
        if not all(0 <= bound <= MAX_BOUND for bound in (*bounds, self.charged + bounds.charge)):
            raise self.refuse(BoundOverflow, name, "its work bound overflows 64 bits")
        if self.limit is not None and self.charged + bounds.charge > self.limit:
            reason = f"it may need {bounds.charge} units, and {self.limit - self.charged} of {self.limit} are left"
            raise self.refuse(WorkExhausted, name, f"work exhausted: {reason}; raise --work-limit")
        self.charged += bounds.charge

    def visit(self, count: int) -> None:
        self.active[-1].visits += count
        self._hold_to_contract()

    def _hold_to_contract(self) -> None:
        if self.limit is not None and (excess := self.active[-1].excess):
            raise self.refuse(ContractBroken, self.active[-1].name, f"{excess}; declare a larger contract")

    def hit(self, name: str) -> None:
        self.hits[name] = self.hits.get(name, 0) + 1
        if self.active:
            self.active[-1].hits += 1

    @contextmanager
    def running(self, kind: str, name: str, bounds: Bounds) -> Iterator[Account]:
        if kind == "analysis" and self.active:
            self.active[-1].analyses += 1
            self._hold_to_contract()
        self.charge(name, bounds)
        run, outer = Account(kind, name, bounds), self.active[-1] if self.active else None
        self.runs.append(run)
        self.active.append(run)
        held, outer_peak = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        start = time.perf_counter()
        try:
            yield run
        finally:
            run.seconds = time.perf_counter() - start
            now, peak = tracemalloc.get_traced_memory()
            peak = max(peak, run.peak)  # Until here `run.peak` is the highest level that an inner run reset.
            run.peak, run.retained = peak - held, max(0, now - held)
            self.active.pop()
            if outer:
                outer.peak = max(outer.peak, outer_peak, peak)
                outer.add_step(Bounds(workspace=run.bound.workspace, retained=run.bound.retained))
