"""Rows that come in runs, laid end to end."""

import numpy as np


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each run of these lengths starts, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row in runs of these lengths: its run, and its position in the run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - offsets(counts)[run]


def distinct(values: np.ndarray) -> np.ndarray:
    """`np.unique` of integers in a narrow range, such as tiles, at a fraction of its cost."""
    least = values.min()
    return np.bincount((values - least).ravel()).nonzero()[0] + least


def joined(
    starts: np.ndarray, counts: np.ndarray, strides: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Joins each strided run to the one before, if it goes on from there and their `others` are equal.

    Every array has a column for each run. Returns the first run of each chain, and the chain's count.
    """
    is_first = np.ones(len(counts), bool)
    goes_on = np.flatnonzero((starts[:, 1:] == (starts + counts * strides)[:, :-1]).all(axis=0))
    is_first[goes_on + 1] = (others[:, goes_on] != others[:, goes_on + 1]).any(axis=0)
    firsts = np.flatnonzero(is_first)
    return firsts, np.add.reduceat(counts, firsts)
