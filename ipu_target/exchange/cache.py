"""Schedules many phases, in worker processes if asked, and searches only once for each shape."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field

from ipu_target.exchange.scheduler import KnownTimings, Schedule, schedule, warm_up
from ipu_target.exchange.transfers import Transfers
from ipu_target.workers import ordered_map


@dataclass(frozen=True)
class ScheduleCache:
    """Keeps timings across placements. Neither what it holds nor `jobs` changes any result, only the time taken."""

    gapless: bool = True
    paired: bool = True
    effort: int = 1
    known: KnownTimings = field(default_factory=dict, repr=False)

    def schedule_all(self, phases: Sequence[Transfers], jobs: int = 1) -> list[Schedule]:
        if jobs > 1:
            warm_up()
        results = ordered_map(self._schedule, phases, jobs)
        for _, learnt in results:
            self.known.update(learnt)
        return [result for result, _ in results]

    def _schedule(self, transfers: Transfers) -> tuple[Schedule, KnownTimings]:
        """Returns the timings that it used as well, since a worker's own cache ends with it."""
        learnt: KnownTimings = {}
        known = ChainMap(learnt, self.known)
        result = schedule(transfers, gapless=self.gapless, paired=self.paired, effort=self.effort, known=known)
        self.known.update(learnt)
        return result, learnt
