"""Rows that come in runs, laid end to end."""

import numpy as np


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each run of these lengths starts, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row in runs of these lengths: its run, and its position in the run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - offsets(counts)[run]
