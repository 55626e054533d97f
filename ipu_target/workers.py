"""Spreads independent work over processes, with the results and the first error of a plain loop."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from ipu_target.errors import IpuError

Item = TypeVar("Item")
Result = TypeVar("Result")


def ordered_map(function: Callable[[Item], Result], items: Sequence[Item], jobs: int) -> list[Result]:
    """`[function(item) for item in items]`, on up to `jobs` forked workers.

    Workers inherit `function` and `items`, so only results need be picklable, and their side effects are lost.
    However this call ends, no worker outlives it.
    """
    jobs = min(jobs, len(items), 4 * (os.cpu_count() or 1))
    if jobs < 2 or "fork" not in multiprocessing.get_all_start_methods():
        return [function(item) for item in items]
    with _workers(function, items, jobs) as pipes:
        results = _collect(pipes, len(items))
    # An item that failed is run again here, so that its error is raised just as with one job.
    return [results[index] if index in results else function(item) for index, item in enumerate(items)]


@contextmanager
def _workers(function: Callable[[Any], Any], items: Sequence[Any], jobs: int) -> Iterator[list[Connection]]:
    context, pipes, processes = multiprocessing.get_context("fork"), [], []
    try:
        # Ctrl-C reaches the whole process group. Workers keep it blocked, and leave the stopping to this process.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            for _ in range(jobs):
                ours, theirs = context.Pipe()
                pipes.append(ours)
                process = context.Process(target=_serve, args=(function, items, theirs, pipes))
                process.start()
                processes.append(process)
                theirs.close()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield pipes
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()
        for pipe in pipes:
            pipe.close()


def _serve(function: Callable[[Any], Any], items: Sequence[Any], pipe: Connection, inherited: list[Connection]) -> None:
    for other in inherited:  # With these closed, the parent's death shows as the end of the pipe.
        other.close()
    try:
        while True:
            item = items[pipe.recv()]
            try:
                pipe.send((True, function(item)))
            except Exception:
                pipe.send((False, None))
    except (EOFError, OSError):
        return


def _collect(idle: list[Connection], count: int) -> dict[int, Any]:
    """The results of the items that succeed. After a failure no more are handed out."""
    results: dict[int, Any] = {}
    running: dict[Any, int] = {}
    idle, waiting = list(idle), list(reversed(range(count)))
    try:
        while waiting or running:
            while idle and waiting:
                running[idle[-1]] = waiting[-1]
                idle.pop().send(waiting.pop())
            ready: list[Any] = wait(list(running))
            for pipe in ready:
                index, (succeeded, result) = running.pop(pipe), pipe.recv()
                idle.append(pipe)
                if succeeded:
                    results[index] = result
                else:
                    waiting.clear()
    except (EOFError, OSError):
        raise IpuError("a worker process died, perhaps for lack of memory; try fewer --jobs") from None
    return results
