import numpy as np
import pytest
from simulator.assembly import WIDTH, declare_square, pipeline

from ipu_device.simulator import Simulator


@pytest.fixture
def simulate(monkeypatch):
    """Runs the hand-written pipeline with a profile."""
    declare_square(monkeypatch)

    def run(repeats=2, first="first", **fields):
        return Simulator(pipeline(repeats, first).package(**fields)).run({"x": np.ones(4 * WIDTH)}, profile=True)

    return run
