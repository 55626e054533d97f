"""Spreads independent work over threads, with the results and the first error of a plain loop. Internal."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 6
"""Only numpy and compiled loops run side by side. Python's share of the work leaves more threads nothing to do."""


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], jobs: int) -> Iterator[Result]:
    """`map(function, items)`, on up to `jobs` threads. After an error or an interrupt, no further item is begun."""
    if jobs < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(min(jobs, MOST_THREADS)) as pool:
        yield from pool.map(function, items)
