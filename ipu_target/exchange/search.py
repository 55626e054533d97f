"""Looks for a short timing: tries a few orderings, then repairs the endpoints that finish last.

Groups of tiles that exchange nothing with each other are independent, so each keeps its own best attempt, and only
the groups that decide the horizon are tried again.
"""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from ipu_target.exchange.columns import by_tile
from ipu_target.exchange.dependencies import Dependencies
from ipu_target.exchange.messages import WRITE_MARGIN, Messages, Timing
from ipu_target.exchange.ordering import Ordering, independent_groups, order_in_waves
from ipu_target.exchange.placement import Policy, place

_IN_WAVES = Policy(window=1, backlog=0, loyalty=0, thrift=0, run_on=200)
_NEARLY_IN_WAVES = Policy(window=4, backlog=0, loyalty=8, thrift=0, run_on=0)

# By effort: the most repairs, and the work units after which no new repair is begun.
_BUDGETS = ((0, 0), (3, 6_000_000), (8, 60_000_000), (24, 600_000_000))
_CLOSE_ENOUGH = 1.01
_NEARLY_CRITICAL = 0.8
_FAR_FROM_WAVES = 1.6  # Unicasts that strict waves leave this far above their bound have no pattern to keep to.
_HUGE_PHASE = 300_000  # Messages. Beyond this, low efforts look at fewer at a time.
_LATE_PERCENTILE = 70


@dataclass(frozen=True, eq=False)
class Problem:
    messages: Messages
    dependencies: Dependencies
    one_control: np.ndarray
    gapless: bool
    effort: int

    def shape(self) -> bytes:
        """A digest of all that the search can see.

        Of addresses that is only their order, which destinations adjoin, and which share an element with a source.
        So a timing found for one problem is the very timing that another of this shape would get.
        """
        messages, transfers = self.messages, self.messages.transfers
        low = by_tile(transfers.tile, transfers.address)
        places = np.unique(np.concatenate((low, low + 4 * transfers.words[transfers.owner])), return_inverse=True)[1]
        digest = hashlib.sha256(bytes((self.gapless, self.effort)))
        for column in (
            *(transfers.source, transfers.words, messages.wide, transfers.first, transfers.tile, places),
            transfers.source_elements & transfers.shared_elements[transfers.source],
            transfers.destination_elements & transfers.shared_elements[transfers.tile],
            *(*self.dependencies, self.one_control),
        ):
            digest.update(len(column).to_bytes(8, "little") + column.astype(np.int32).tobytes())
        return digest.digest()


class _Attempts:
    """The placements tried so far. Every array has a row for each message."""

    def __init__(self, problem: Problem):
        messages, transfers = problem.messages, problem.messages.transfers
        self.problem, self.work = problem, 0
        self.group = independent_groups(messages)[transfers.source]
        self.tail = messages.items + np.maximum.reduceat(messages.latency, transfers.first[:-1]) + WRITE_MARGIN - 1
        self.starts: list[np.ndarray] = []
        self.horizons: list[np.ndarray] = []  # Of the message's group.
        self.best = np.full(len(transfers), np.iinfo(np.int64).max)

    def add(self, ordering: Ordering, policy: Policy, share: float = 0) -> np.ndarray:
        """Places again the groups that exceed the bound, and this share of the horizon.

        Returns when each of their messages is over, and 0 for the others.
        """
        problem = self.problem
        critical = self.best > max(_CLOSE_ENOUGH * problem.messages.lower_bound, share * self.best.max())
        if not critical.any():
            return np.zeros_like(self.best)
        ordering = replace(ordering, order=ordering.order[critical[ordering.order]])
        start, work = place(
            problem.messages, problem.dependencies, ordering, policy, problem.one_control, problem.gapless
        )
        finish = (start + self.tail) * critical
        self.work += work
        self.starts.append(start)
        self.horizons.append(np.where(critical, _most_by(self.group, finish)[self.group], self.best))
        self.best = np.minimum(self.best, self.horizons[-1])
        return finish

    def choose(self) -> np.ndarray:
        """Each group's first attempt that is good enough: earlier ones are more regular, so have shorter rows."""
        horizon = self.best.max()
        return np.select([horizons <= horizon + horizon // 200 for horizons in self.horizons], self.starts)


def search(problem: Problem) -> tuple[Timing, int]:
    """The best timing found, and the work units spent."""
    attempts, ordering = _Attempts(problem), order_in_waves(problem.messages, problem.dependencies)
    attempts.add(ordering, _IN_WAVES)
    multicasts = (problem.messages.transfers.fan_out > 1).any()
    if multicasts or attempts.best.max() < _FAR_FROM_WAVES * problem.messages.lower_bound:
        attempts.add(ordering, _NEARLY_IN_WAVES)
    repairs, budget = _BUDGETS[problem.effort]
    ordering, policy = _busiest_first(problem.messages, ordering, problem.effort)
    finish = attempts.add(ordering, policy)
    for _ in range(repairs):
        if attempts.work > budget or not finish.any():
            break
        ordering = _repair(ordering, problem.messages.transfers.source, finish)
        finish = attempts.add(ordering, policy, _NEARLY_CRITICAL)
    return Timing(attempts.choose(), problem.one_control), attempts.work


def _busiest_first(messages: Messages, ordering: Ordering, effort: int) -> tuple[Ordering, Policy]:
    """For phases without a pattern. The weights were found by trial, on scatters and all-to-alls of many sizes."""
    lane, items, transfers = ordering.lane, messages.items, messages.transfers
    count = np.bincount(lane)
    # With each lane ahead by its usual skew, a sender is asked for its events nearly in order, and left with few gaps.
    skew = np.bincount(lane, messages.skew[transfers.first[:-1]] * (transfers.fan_out == 1)) / count
    lead = skew + np.bincount(lane, items) / np.maximum(count / 4, 5)
    # Long messages would be passed over for ever by short ones, which fit more gaps.
    urgency = ordering.urgency + items // 3
    # However unequal the senders' loads, waiting for a busier one is never worth much more than a message.
    unevenness = messages.loads[0][np.unique(transfers.source)].std() / items.mean()
    window = 24 if len(items) > _HUGE_PHASE and effort < 2 else 32
    policy = Policy(window=window, backlog=0.6 / max(float(unevenness), 4), loyalty=0.25, thrift=2, run_on=0)
    return replace(ordering, lead=lead.astype(np.int64), urgency=urgency), policy


def _repair(ordering: Ordering, source: np.ndarray, finish: np.ndarray) -> Ordering:
    """Gives a head start to the senders and lanes in which the longest chains end, the more the later they are."""
    lanes = _most_by(ordering.lane, finish)
    late = np.maximum(finish - int(np.percentile(lanes[lanes > 0], _LATE_PERCENTILE)), 0)
    urgency = ordering.urgency + _most_by(source, late)[source] // 12
    return replace(ordering, urgency=urgency, lead=ordering.lead + _most_by(ordering.lane, late) // 4)


def _most_by(key: np.ndarray, values: np.ndarray) -> np.ndarray:
    most = np.zeros(key.max() + 1, np.int64)
    np.maximum.at(most, key, values)
    return most
