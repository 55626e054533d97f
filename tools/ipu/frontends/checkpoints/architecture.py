"""The one form of decoder that every supported checkpoint is put into."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ipu.frontends.checkpoints.files import Tensors
from ipu_dialects.graph import Array, Shape


class Recipe(NamedTuple):
    """A weight's shape, and how to make it from the checkpoint's tensors for the layer of a given number."""

    shape: Shape
    make: Callable[[int], Array]


@dataclass(frozen=True)
class Architecture:
    """Pre-norm layers with RMS norms. Matrices are [outputs, inputs].

    `layer` has `qkv`, `out`, `up` and `down`, each perhaps with a `.bias`, and `qkv.norm` and `up.norm`. It may have
    `q.norm` and `k.norm`, for each head. An `up` of [2, hidden, width] is gated. `outer` has `embedding` and
    `head.norm`, and may have `positions`, `head` and `head.bias`; with no `head`, the embedding serves.
    """

    tensors: Tensors
    layers: int
    heads: int
    groups: int
    head_size: int
    activation: str
    epsilon: float
    longest: int
    """The longest context."""
    limit: str
    """The entry of config.json that sets it."""
    layer: dict[str, Recipe]
    outer: dict[str, Recipe]
    rotation: Callable[[int], Array] | None = None
    """The table of rotary cosines and sines for a context."""
    centred: bool = False
    """Whether the mean is taken out of the embedded tokens."""
