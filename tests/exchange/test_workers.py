import multiprocessing
import os
import signal
import time

import pytest

from ipu_target.errors import IpuError
from ipu_target.workers import ordered_map


def test_results_come_in_order_from_other_processes():
    results = ordered_map(lambda item: (item * item, os.getpid()), range(9), jobs=3)
    assert [square for square, _ in results] == [item * item for item in range(9)]
    assert os.getpid() not in {pid for _, pid in results}


def test_the_error_is_that_of_the_first_failing_item():
    def fail(item):
        time.sleep(0.1 * (item == 1))
        if item:
            raise IpuError(f"item {item}")

    with pytest.raises(IpuError, match="item 1"):
        ordered_map(fail, range(5), jobs=3)


def test_a_dead_worker_is_reported_and_the_others_are_stopped():
    with pytest.raises(IpuError, match="worker process died"):
        ordered_map(lambda item: os._exit(9) if item else time.sleep(600), range(2), jobs=2)
    assert not multiprocessing.active_children()


def test_an_interrupt_leaves_no_process():
    parent = os.getpid()

    def interrupt(item):
        if item:
            os.kill(os.getpid(), signal.SIGINT)
            os.kill(parent, signal.SIGINT)
        time.sleep(600)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ordered_map(interrupt, range(2), jobs=2)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not multiprocessing.active_children()
