"""Schedules many phases, on several threads if asked, and searches only once for each shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ipu_target.exchange.scheduler import KnownTimings, Schedule, schedule
from ipu_target.exchange.transfers import Transfers
from ipu_target.workers import ordered_map


@dataclass(frozen=True)
class ScheduleCache:
    """Keeps timings across placements. Neither what it holds nor `jobs` changes any result, only the time taken."""

    gapless: bool = True
    paired: bool = True
    effort: int = 1
    known: KnownTimings = field(default_factory=dict, repr=False)

    def schedule(self, transfers: Transfers) -> Schedule:
        """Several threads may call it at once."""
        return schedule(transfers, gapless=self.gapless, paired=self.paired, effort=self.effort, known=self.known)

    def schedule_all(self, phases: Sequence[Transfers], jobs: int = 1) -> list[Schedule]:
        return list(ordered_map(self.schedule, phases, jobs))
