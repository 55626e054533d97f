"""Rotary position embeddings, with the scalings that config.json can ask for."""

import math
from collections.abc import Callable

import numpy as np

from ipu.frontends.checkpoints.config import Config
from ipu_dialects.graph import Array

Scaled = tuple[Array, float]
"""The frequencies, and the factor on every cosine and sine."""


def _plain(rope: Config, frequencies: Array, longest: int) -> Scaled:
    return frequencies, 1.0


def _linear(rope: Config, frequencies: Array, longest: int) -> Scaled:
    return frequencies / rope.number("factor"), 1.0


def _blend(frequencies: Array, kept: Array, factor: float) -> Array:
    """Where `kept` is 1 or more a frequency stays, and where it is 0 or less it is slowed by the whole factor."""
    kept = kept.clip(0, 1)
    return frequencies * (kept + (1 - kept) / factor)


def _llama3(rope: Config, frequencies: Array, longest: int) -> Scaled:
    turns = rope.count("original_max_position_embeddings", longest) * frequencies / (2 * math.pi)
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    if high <= low:
        raise rope.refusal("high_freq_factor", "it must be above low_freq_factor")
    return _blend(frequencies, (turns - low) / (high - low), rope.number("factor")), 1.0


def _yarn(rope: Config, frequencies: Array, longest: int) -> Scaled:
    original, pairs = rope.count("original_max_position_embeddings", longest), len(frequencies)
    factor, theta = rope.number("factor", longest / original), rope.number("rope_theta")
    if theta <= 1:
        raise rope.refusal("rope_theta", "it must be above 1")

    def pair_that_turns(times: float) -> float:
        return pairs * math.log(original / (2 * math.pi * times)) / math.log(theta)

    def growth(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(factor, 1))

    low, high = pair_that_turns(rope.number("beta_fast", 32)), pair_that_turns(rope.number("beta_slow", 1))
    if rope.flag("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, 2 * pairs - 1)
    magnitude = growth(1)
    if rope.get("mscale") and rope.get("mscale_all_dim"):
        magnitude = growth(rope.number("mscale")) / growth(rope.number("mscale_all_dim"))
    kept = 1 - (np.arange(pairs) - low) / (high - low or 0.001)
    return _blend(frequencies, kept, factor), rope.number("attention_factor", magnitude)


# Dynamic scaling begins only past max_position_embeddings, which no context here exceeds.
SCALINGS = {"default": _plain, "dynamic": _plain, "linear": _linear, "llama3": _llama3, "yarn": _yarn}


def rotation_table(config: Config, head_size: int, longest: int) -> Callable[[int], Array]:
    """A function from the context to `[context, head_size]`: the cosines of each position, and then its sines."""
    rope = config.table("rope_scaling" if config.get("rope_scaling") else "rope_parameters")
    theta = config.table("rope_parameters").get("rope_theta", config.get("rope_theta", 10000))
    rope = Config(rope.place, {"rope_theta": theta, "rope_type": rope.get("type"), **rope.data})
    for entries in (config, rope):
        entries.only("partial_rotary_factor", 1)
    config.only("rope_interleaved", False)
    if head_size % 2:
        raise config.refusal("head_dim", "rotary embeddings need an even head size")
    plain = rope.number("rope_theta") ** (-np.arange(0, head_size, 2) / head_size)
    frequencies, magnitude = rope.choice("rope_type", SCALINGS, "default")(rope, plain, longest)

    def table(context: int) -> Array:
        angles = np.outer(np.arange(context), frequencies)
        return (magnitude * np.concatenate([np.cos(angles), np.sin(angles)], axis=1)).astype(np.float32)

    return table
