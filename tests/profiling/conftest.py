import numpy as np
import pytest
from profiling.browser import CHROMIUM, browser
from profiling.layered import SMALL, write_model
from simulator.assembly import WIDTH, declare_square, pipeline

from ipu.cli import main
from ipu_device.simulator import Simulator


@pytest.fixture
def simulate(monkeypatch):
    """Runs the hand-written pipeline with a profile."""
    declare_square(monkeypatch)

    def run(repeats=2, first="first", **fields):
        return Simulator(pipeline(repeats, first).package(**fields)).run({"x": np.ones(4 * WIDTH)}, profile=True)

    return run


@pytest.fixture(scope="session")
def chromium():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with browser() as page:
        yield page


@pytest.fixture
def page(chromium):
    yield chromium
    assert not chromium.errors()
    assert len(chromium.seen("Network.requestWillBeSent")) == 1  # The page itself.
    chromium.screen()


@pytest.fixture(scope="session")
def layered(tmp_path_factory):
    """A folder with the profile `p` and the report `r.html` of a small exported transformer."""
    folder = tmp_path_factory.mktemp("layered")
    write_model(folder / "m.onnx")
    files = ["--profile", str(folder / "p"), "--report", str(folder / "r.html")]
    assert main(["run", str(folder / "m.onnx"), *SMALL, *files]) == 0
    return folder
