"""Gives each request one address, the same on all its tiles, so that no two that are live together overlap.

It knows nothing of the IR. Each attempt is greedy; when one fails, the request that found no room moves up the order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ipu_target.memory import INTERLEAVED_ELEMENT_BYTES, INTERLEAVED_START, SRAM_END, STANDARD_ELEMENT_BYTES

Span = tuple[int, int]
UNPLACED = -1
# Each order is tried again up to this often, but less for a program so large that it would take more searches.
RETRIES, RETRIED_SEARCHES = 12, 6000


@dataclass
class Request:
    """`size` bytes inside one of the `allowed` spans, from step `first` through `last`, on the tiles of `group`.

    It shares no memory element with the requests in `apart`. It would rather share none with those in `avoids`, whose
    values say how much that matters.
    """

    size: int
    first: int
    last: int
    group: int
    allowed: Sequence[Span] = ()
    alignment: int = 8
    from_top: bool = False
    apart: set[int] = field(default_factory=set)
    avoids: dict[int, int] = field(default_factory=dict)


@dataclass
class Allocation:
    """`failed` is the request that found no room, if any. `tries` counts the searches for a gap."""

    addresses: NDArray[np.int64]
    failed: int | None
    tries: int


def element_floor(address: int) -> int:
    return address & -(STANDARD_ELEMENT_BYTES if address < INTERLEAVED_START else INTERLEAVED_ELEMENT_BYTES)


def element_ceiling(address: int) -> int:
    size = STANDARD_ELEMENT_BYTES if address <= INTERLEAVED_START else INTERLEAVED_ELEMENT_BYTES
    return -(-address // size) * size


class _Allocator:
    def __init__(self, requests: Sequence[Request], masks: NDArray[np.bool_]):
        self.requests, self.tries = requests, 0
        fields = [(request.size, request.first, request.last, request.group) for request in requests]
        self.size, self.first, self.last, self.group = np.array(fields, np.int64).reshape(-1, 4).T
        self.meets = masks.astype(np.float32) @ masks.T.astype(np.float32) > 0
        self.width = masks.sum(1)[self.group]
        self.addresses = np.full(len(requests), UNPLACED, np.int64)

    def elements(self, index: int) -> Span:
        start = int(self.addresses[index])
        return element_floor(start), element_ceiling(start + self.requests[index].size)

    def placed(self, indices: Sequence[int] | set[int]) -> list[int]:
        return [index for index in indices if self.addresses[index] != UNPLACED]

    def find(self, index: int, shunned: Sequence[int], best_fit: bool) -> int:
        """An address for a request outside the elements of the `shunned` ones, or UNPLACED."""
        self.tries += 1
        request = self.requests[index]
        rivals = np.flatnonzero((self.first <= request.last) & (self.last >= request.first))
        rivals = rivals[self.meets[request.group, self.group[rivals]] & (self.addresses[rivals] != UNPLACED)]
        edges = [0, *(edge for span in request.allowed for edge in span), SRAM_END]
        closed = [*zip(edges[::2], edges[1::2], strict=True), *map(self.elements, shunned)]
        starts = np.concatenate([self.addresses[rivals], [span[0] for span in closed]])
        ends = np.concatenate([self.addresses[rivals] + self.size[rivals], [span[1] for span in closed]])
        order = np.argsort(starts, kind="stable")
        lowest = (np.maximum.accumulate(ends[order])[:-1] + request.alignment - 1) & -request.alignment
        highest = (starts[order][1:] - request.size) & -request.alignment
        if not (gaps := np.flatnonzero(lowest <= highest)).size:
            return UNPLACED
        gap = gaps[(highest - lowest)[gaps].argmin() if best_fit else -1 if request.from_top else 0]
        return int(highest[gap] if request.from_top else lowest[gap])

    def find_spaced(self, index: int, best_fit: bool = False) -> int:
        """An address clear of as many of the requests it avoids as may be, the heaviest first."""
        request = self.requests[index]
        apart, avoided = self.placed(request.apart), self.placed(list(request.avoids))
        avoided.sort(key=lambda other: -request.avoids[other])
        while (address := self.find(index, apart + avoided, best_fit)) == UNPLACED and avoided:
            avoided = avoided[: len(avoided) * 2 // 3]
        return address

    def attempt(self, order: Sequence[int], spaced: bool, best_fit: bool) -> int | None:
        """Places requests in order, and returns the first that finds no room."""
        self.addresses[:] = UNPLACED
        for index in order:
            apart = self.placed(self.requests[index].apart)
            self.addresses[index] = self.find_spaced(index) if spaced else self.find(index, apart, best_fit)
            if self.addresses[index] == UNPLACED:
                return index
        return None

    def crowding(self, index: int) -> int:
        """The weight of the requests that this one avoids and yet shares an element with."""
        start, end = self.elements(index)
        spans = ((self.elements(other), weight) for other, weight in self.requests[index].avoids.items())
        return sum(weight for span, weight in spans if span[0] < end and start < span[1])

    def spread(self) -> None:
        """Moves requests out of the elements that they avoid, where the room that is left allows."""
        for index in sorted(range(len(self.requests)), key=lambda index: -self.crowding(index)):
            if before := self.crowding(index):
                address, self.addresses[index] = self.addresses[index], UNPLACED
                self.addresses[index] = self.find_spaced(index)
                if self.crowding(index) >= before:
                    self.addresses[index] = address

    def orders(self) -> Iterator[tuple[list[int], list[int]]]:
        """The requests that last the whole program, and then the others in a few promising orders."""
        length = self.last - self.first + 1
        lasting = length > self.last.max()
        floor = np.array([request.allowed[-1][0] if request.allowed else 0 for request in self.requests])
        bound = np.array([request.from_top or bool(request.apart) for request in self.requests])
        # Wide ones go first, so that narrow ones do not leave holes beneath them on the other tiles.
        fixed = [index for index in np.lexsort((-self.size, floor, -self.width)).tolist() if lasting[index]]
        for keys in ((-self.size, ~bound), (-self.size * length,), (-self.size,), (-self.size, -length), (self.first,)):
            yield fixed, [index for index in np.lexsort(keys).tolist() if not lasting[index]]


def most_tries(requests: Sequence[Request]) -> int:
    """An upper bound on the searches for a gap in one attempt, and in spreading its result."""
    return 2 * sum(1 + min(len(request.avoids), 2 * len(request.avoids).bit_length()) for request in requests)


def allocate(
    requests: Sequence[Request],
    masks: NDArray[np.bool_],
    thorough: bool = True,
    before_attempt: Callable[[], None] = lambda: None,
) -> Allocation:
    """Places every request, or fails. `masks[group]` says which tiles a group has.

    Unless `thorough`, it gives up after one attempt in each order.
    """
    allocator, failed = _Allocator(requests, masks), None
    orders = list(allocator.orders()) if requests else []
    attempts = [(orders[0], True, False)] if requests else []
    attempts += [(order, False, best_fit) for best_fit in (False, True)[: 1 + thorough] for order in orders]
    for (fixed, others), spaced, best_fit in attempts:
        fixed, others = list(fixed), list(others)
        for _ in range(min(RETRIES, 1 + RETRIED_SEARCHES // len(requests)) if thorough and not spaced else 1):
            before_attempt()
            if (failed := allocator.attempt(fixed + others, spaced, best_fit)) is None:
                allocator.spread()
                return Allocation(allocator.addresses, None, allocator.tries)
            if not _promote(failed, fixed, others):
                break
    return Allocation(allocator.addresses, failed, allocator.tries)


def _promote(index: int, fixed: list[int], others: list[int]) -> bool:
    """Moves a request to the head of its list, or from there to the head of all. False if it was first already."""
    if index in others[1:]:
        others.insert(0, others.pop(others.index(index)))
        return True
    if index == (fixed + others)[0]:
        return False
    (others if index in others else fixed).remove(index)
    fixed.insert(0, index)
    return True
