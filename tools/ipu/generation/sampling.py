"""Draws a token from the best few."""

import math
from dataclasses import dataclass

import numpy as np

from ipu_target.errors import UsageError


@dataclass(frozen=True)
class Sampling:
    """The `top_k` best tokens (0 for all) are weighed at `temperature`, and cut to those that hold `top_p` of it.

    With none of the three given, or a temperature of 0, decoding is greedy.
    """

    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.temperature is not None and not 0 <= self.temperature < math.inf:
            raise UsageError(f"the temperature must be a number that is not negative, got {self.temperature}")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise UsageError(f"top-p must be above 0 and at most 1, got {self.top_p}")
        if min(self.top_k or 0, self.seed) < 0:
            raise UsageError("top-k and the seed cannot be negative")

    @property
    def is_greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1 or (self.temperature, self.top_k, self.top_p) == (None,) * 3

    @property
    def count(self) -> int:
        return 50 if self.top_k is None else self.top_k

    def draw(self, logits: np.ndarray, tokens: np.ndarray, random: np.random.Generator) -> int:
        """`logits` are those of `tokens`, the largest first."""
        logits = logits[: self.count or None].astype(np.float64)
        totals = np.cumsum(np.exp((logits - logits[0]) / (self.temperature or 1)))
        totals = totals[: np.searchsorted(totals, (self.top_p or 1) * totals[-1]) + 1]
        return int(tokens[np.searchsorted(totals, random.random() * totals[-1])])
