"""Spreads independent work over processes, with the results and the first error of a plain loop."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from ipu_target.errors import IpuError

Item = TypeVar("Item")
Result = TypeVar("Result")

_inherited: tuple[Callable[[Any], Any], Sequence[Any]]
"""In a worker, the function and the items."""


def ordered_map(function: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> list[Result]:
    """`[function(item) for item in items]`, on up to `jobs` forked workers.

    Workers inherit `function` and `items`, so only results need be picklable, and their side effects are lost.
    However this call ends, no worker outlives it.
    """
    jobs = min(jobs, len(items), 4 * (os.cpu_count() or 1))
    if jobs < 2 or "fork" not in multiprocessing.get_all_start_methods():
        return [function(item) for item in items]
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start, (function, items))
    try:
        attempts = pool.map(_attempt, range(len(items)))
        # An item that failed is run again here, so that its error is raised just as with one job.
        return [done[0] if done else function(item) for item, done in zip(items, attempts, strict=True)]
    except BrokenProcessPool:
        raise IpuError("a worker process died, perhaps for lack of memory; try fewer --jobs") from None
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()  # Shutting down would wait for the items that are running.
        pool.shutdown()


def _start(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    global _inherited
    _inherited = function, items
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent does the stopping.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _attempt(index: int) -> list[Any]:
    """The result in a list, or an empty one if the item failed."""
    function, items = _inherited
    try:
        return [function(items[index])]
    except Exception:
        return []
