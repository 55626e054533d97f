import threading
import time

import pytest

from ipu_target.errors import IpuError
from ipu_target.workers import ordered_map


def test_items_run_side_by_side_and_results_come_in_order():
    together = threading.Barrier(3)

    def square(item):
        together.wait(timeout=60)
        return item * item

    assert list(ordered_map(square, range(9), jobs=3)) == [item * item for item in range(9)]


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("kind", [IpuError, KeyboardInterrupt])
def test_the_first_failing_item_gives_the_error_and_ends_the_work(kind, jobs):
    begun, threads = [], threading.active_count()

    def fail(item):
        begun.append(item)
        time.sleep(0.1 if item == 1 else 0.01)
        if item:
            raise kind(f"item {item}")

    with pytest.raises(kind, match=r"item 1$"):
        list(ordered_map(fail, range(10_000), jobs))
    assert len(begun) < 10_000
    assert threading.active_count() == threads
