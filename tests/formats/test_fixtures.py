"""Files of format version 1, which every later release must open. Never write them again."""

from pathlib import Path

import numpy as np

import ipu
from ipu.profile.analysis import Analysis
from ipu_target.profile import read_profile

FIXTURES = Path(__file__).with_name("fixtures")
# The package computes x @ W on 4 tiles. Small integers are exact in f16.
X, W = np.arange(32 * 64).reshape(32, 64) % 5 - 2, np.arange(64 * 32).reshape(64, 32) % 7 - 3


def test_the_package_still_runs():
    np.testing.assert_array_equal(ipu.load(FIXTURES / "v1.ipuexe").run(x=X).outputs["y"], X @ W)


def test_the_profile_still_opens():
    profile = read_profile(FIXTURES / "v1.ipuprofile")
    summary = Analysis(profile).summary()
    assert (summary["tiles"], summary["flops"]) == (4, 2 * 32 * 64 * 32)
    assert summary["cycles"] == profile.program.summary.cycles
    assert summary["exchange_cycles"] == profile.program.summary.exchange_cycles > 0
