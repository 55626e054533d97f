"""An architecture as a graph, written with the public builder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ipu.frontends.checkpoints.architecture import Architecture, Recipe
from ipu.frontends.checkpoints.quantising import MIDDLE, group_size, quantise
from ipu.graph import Graph, Tensor
from ipu_dialects.graph import Array, Shape
from ipu_dialects.graph.dequantise import WORD_BITS
from ipu_dialects.weights import Weights

MATRICES = ("qkv", "out", "up", "down")


class MadeWeights(Weights):
    """Weights that are made from the checkpoint each time they are read, so that no more than one is in memory."""

    def __init__(self) -> None:
        super().__init__()
        self.makers: dict[str, Callable[[], Array]] = {}

    def names(self) -> list[str]:
        return sorted({*self.arrays, *self.makers})

    def load(self, name: str, shape: Sequence[int] | None = None) -> Array:
        return self.makers[name]() if name in self.makers else super().load(name, shape)


@dataclass
class Network:
    """Builds the forward pass into `g`, any number of times. The layers' matrices rest in `bits`."""

    model: Architecture
    g: Graph
    context: int
    dtype: str
    bits: int

    def __post_init__(self) -> None:
        self.g.weights = self.weights = MadeWeights()

    def _weight(self, name: str, shape: Shape, make: Callable[[], Array], dtype: str | None = None) -> Tensor:
        self.weights.makers[name] = make
        return self.g.stored(name, shape, dtype or self.dtype)

    def _stack(self, name: str, recipe: Recipe, dtype: str | None = None) -> Tensor:
        layers = self.model.layers
        return self._weight(name, (layers, *recipe.shape), lambda: np.stack([*map(recipe.make, range(layers))]), dtype)

    def _quantised(self, name: str, recipe: Recipe, size: int) -> dict[str, Tensor]:
        *rows, width = recipe.shape
        parts = cache(lambda i: quantise(recipe.make(i), self.bits, size))

        def part(role: str, length: int, dtype: str | None = None) -> dict[str, Tensor]:
            stack = self._stack(f"layers.{name}.{role}", Recipe((*rows, length), lambda i: parts(i)[role]), dtype)
            return {f"{name}.{role}": stack}

        stacks = part("words", width * self.bits // WORD_BITS, "i32") | part("scale", width // size)
        return stacks if self.bits == 8 else stacks | part("zero", width // size)

    def _stacks(self) -> dict[str, Tensor]:
        stacks = {}
        for name, recipe in self.model.layer.items():
            if name in MATRICES and self.bits < 16 and (size := group_size(recipe.shape[-1])):
                stacks |= self._quantised(name, recipe, size)
            else:
                stacks[name] = self._stack(f"layers.{name}", recipe)
        return stacks

    def _project(self, name: str, x: Tensor, w: dict[str, Tensor], **more: Any) -> Tensor:
        g, matrix = self.g, w.get(name)
        if matrix is None:
            zero = w[f"{name}.zero"] if self.bits == 4 else g.constant(MIDDLE, self.dtype)
            matrix = g.dequantise(w[f"{name}.words"], w[f"{name}.scale"], zero, self.bits, label=f"{name}.widen")
        if f"{name}.norm" in w:
            more["epsilon"] = self.model.epsilon
        return g.project(x, matrix, w.get(f"{name}.norm"), w.get(f"{name}.bias"), label=name, **more)

    def _layer(self, x: Tensor, w: dict[str, Tensor]) -> Tensor:
        g, model, tokens = self.g, self.model, x.shape[0]
        heads = self._project("qkv", x, w).reshape(tokens, -1, model.head_size)
        q, k, v = heads[:, : model.heads], heads[:, model.heads : -model.groups], heads[:, -model.groups :]
        if "q.norm" in w:
            q = g.rms_norm(q, w["q.norm"], epsilon=model.epsilon, label="q.norm")
            k = g.rms_norm(k, w["k.norm"], epsilon=model.epsilon, label="k.norm")
        cache = g.state("cache", (2, model.groups, self.context, model.head_size), self.dtype)
        mixed, cache = g.cached_attention(q, k, v, cache, w["position"], w.get("rotation"), label="attention")
        g.assign("cache", cache)
        x = self._project("out", mixed.reshape(tokens, -1), w, residual=x)
        return self._project("down", self._project("up", x, w, activation=model.activation), w, residual=x)

    def __call__(self, tokens: Tensor, position: Tensor) -> Tensor:
        """The f32 logits `[T, vocabulary]` of T tokens from `position` on, which enter the cache."""
        g, model, count, context = self.g, self.model, tokens.shape[0], self.context
        w = {name: self._weight(name, shape, lambda make=make: make(0)) for name, (shape, make) in model.outer.items()}
        x, shared = g.gather(w["embedding"], tokens, label="embed"), {"position": position}
        if "positions" in w:
            x = x + g.read_slice(w["positions"][:context], position, count, label="place")
        if model.centred:
            x = x - g.reduce("mean", x, [1], keepdims=True)
        if rotation := model.rotation:
            table = self._weight("rotation", (context, model.head_size), lambda: rotation(context))
            shared["rotation"] = g.read_slice(table, position, count, label="angles")
        stacks = self._stacks()

        def body(x: Tensor, *values: Tensor) -> Tensor:
            return self._layer(x, dict(zip([*shared, *stacks], values, strict=True)))

        (x,) = g.repeat(model.layers, body, [x], [*shared.values()], [*stacks.values()], label="layers")
        return self._project("head", x, {"head": w["embedding"], **w}, wide=True)
