"""Gives every message a start event, sweeping forward in time.

The lane that falls idle first looks at the first few of its messages, and books the one that wastes least. It favours
senders with much left to send, so that the busiest endpoints stay busy.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from ipu_target.exchange.dependencies import Dependencies
from ipu_target.exchange.messages import Messages
from ipu_target.exchange.ordering import Ordering
from ipu_target.exchange.timeline import Timeline, book, earliest, kernel, muxes_free, new_timeline, records, stranded
from ipu_target.jit import compiled

_LANE_BITS = 22
_NEVER = 1 << 60
_END = -1
_PROMPT_RETRIES = 8
_BRIEF_WAIT = 6  # Events; not worth choosing again for.
_MOST_SKIPPED = 8
_FEWEST_CANDIDATES = 12  # However many receivers each has, if the window is as large.


class Policy(NamedTuple):
    """How a lane chooses."""

    window: int  # How many receivers' worth of messages it looks at.
    backlog: float  # The events it will wait for each item more that a sender has left.
    loyalty: float  # The events it will wait rather than pass over one message.
    thrift: float  # The events it will wait to save one that a sender would be left unable to use.
    run_on: float  # The events a lane of multicasts will wait to keep its receivers to itself. With 0 it takes turns.


class _Queues(NamedTuple):
    """Each lane's linked list of the messages whose dependencies are booked."""

    entries: Any
    lanes: Any
    unsent: np.ndarray


def place(
    messages: Messages,
    dependencies: Dependencies,
    ordering: Ordering,
    policy: Policy,
    one_control: np.ndarray,
    gapless: bool,
) -> tuple[np.ndarray, int]:
    """The starts of the messages in `ordering`, and the work done: a unit for each receiver of each one looked at."""
    transfers, short, long = messages.transfers, np.int32, np.int64
    entries = records(
        len(transfers), start=long, urgency=long, lane=short, next=short, blockers=short, near=np.int16, far=np.int16
    )
    entries["lane"], entries["urgency"] = ordering.lane, ordering.urgency
    entries["blockers"] = np.bincount(dependencies.after, minlength=len(transfers))
    entries["near"] = np.minimum.reduceat(messages.skew, transfers.first[:-1])
    entries["far"] = np.maximum.reduceat(messages.skew, transfers.first[:-1])
    lanes = records(len(ordering.lead), lead=long, idle_since=long, head=short, tail=short, retries=short, work=long)
    lanes["head"], lanes["lead"] = _END, ordering.lead
    queues = _Queues(entries, lanes, messages.loads[0].copy())
    timeline = new_timeline(messages, one_control, gapless)
    _sweep(timeline, queues, dependencies, ordering.order, Policy(policy.window, *map(float, policy[1:])))
    return entries["start"].copy(), int(lanes["work"].sum())


@kernel
def _enqueue(queues: _Queues, index: int) -> bool:
    """Adds a message to its lane, and says whether the lane was empty."""
    entry = queues.entries[index]
    lane = queues.lanes[entry.lane]
    entry.next = _END
    was_empty = lane.head == _END
    if was_empty:
        lane.head = index
    else:
        queues.entries[lane.tail].next = index
    lane.tail = index
    return was_empty


@kernel
def _dequeue(queues: _Queues, lane: Any, before: int, index: int) -> None:
    if before == _END:
        lane.head = queues.entries[index].next
    else:
        queues.entries[before].next = queues.entries[index].next
    if lane.tail == index:
        lane.tail = before


@kernel
def _choose(timeline: Timeline, queues: _Queues, lane: Any, policy: Policy) -> tuple[Any, Any, int]:
    """The best of a lane's first messages, the one before it in the lane, and its start."""
    best, best_before, best_start, best_score = _END, _END, 0, _NEVER
    index, before, passed, looked = np.int64(lane.head), _END, 0, 0
    while index != _END and (looked < policy.window or passed < min(policy.window, _FEWEST_CANDIDATES)):
        message, entry = timeline.messages[index], queues.entries[index]
        bias = (entry.near + entry.far) // 2 - entry.urgency
        bias += int(policy.loyalty * passed - policy.backlog * queues.unsent[message.source])
        start = max(entry.start, muxes_free(timeline, message))
        if start + bias < best_score:
            start = earliest(timeline, message, start, best_score - bias)
            if start + bias < best_score:
                bias += int(policy.thrift * stranded(timeline, message, start))
            if start + bias < best_score:
                best, best_before, best_start, best_score = index, before, start, start + bias
        looked += message.end - message.first
        index, before, passed = np.int64(entry.next), index, passed + 1
        # This sender's next messages could start no sooner, so the window is better spent on other senders.
        for _ in range(min(policy.window - 1, _MOST_SKIPPED)):
            if index == _END or timeline.messages[index].source != message.source:
                break
            if queues.entries[index].start < entry.start:
                break
            index, before = np.int64(queues.entries[index].next), index
    lane.work += looked
    return best, best_before, best_start


@compiled(nogil=True)
def _sweep(timeline: Timeline, queues: _Queues, dependencies: Dependencies, order: np.ndarray, policy: Policy) -> None:
    """Until a message is booked, its `start` is the soonest that its dependencies allow."""
    entries, lanes = queues.entries, queues.lanes
    turns = [0][:0]
    for index in order:
        if entries[index].blockers == 0 and _enqueue(queues, index):
            heapq.heappush(turns, _turn(lanes, entries[index].lane, 0))
    turn, running_on = 0, False
    while running_on or turns:
        if not running_on:
            turn = heapq.heappop(turns)
        number = turn & ((1 << _LANE_BITS) - 1)
        lane = lanes[number]
        index, before, start = _choose(timeline, queues, lane, policy)
        message, entry = timeline.messages[index], entries[index]

        # A lane that must wait lets others use its tiles meanwhile. It comes back ever more rarely, so that many lanes
        # waiting for one tile do not all wake each time it is booked.
        now = (turn >> _LANE_BITS) + lane.lead
        tolerance, running_on = entry.far - entry.near + (policy.run_on if running_on else _BRIEF_WAIT), False
        if start + entry.near > now + tolerance:
            lane.retries += 1
            patience = (start - lane.idle_since) // 8 if lane.retries > _PROMPT_RETRIES else 0
            heapq.heappush(turns, _turn(lanes, number, start + entry.far + max(patience, 0)))
            continue

        book(timeline, message, start)
        _dequeue(queues, lane, before, index)
        entry.start, lane.idle_since, lane.retries = start, start, 0
        queues.unsent[message.source] -= message.items
        if lane.head != _END:
            free = timeline.tiles[timeline.receivers[message.first].tile].mux_free
            turn = _turn(lanes, number, free - timeline.receivers[message.first].skew + entry.near)
            running_on = policy.run_on > 0 and message.end - message.first > 1
            if not running_on:
                heapq.heappush(turns, turn)
        for edge in range(dependencies.first[index], dependencies.first[index + 1]):
            successor = entries[dependencies.after[edge]]
            successor.start = max(successor.start, start + dependencies.lag[edge])
            successor.blockers -= 1
            if successor.blockers == 0 and _enqueue(queues, dependencies.after[edge]):
                heapq.heappush(turns, _turn(lanes, successor.lane, successor.start + successor.far))


@kernel
def _turn(lanes: Any, number: int, event: int) -> int:
    return (event - lanes[number].lead) << _LANE_BITS | number
