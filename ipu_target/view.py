"""Index maps: which element of a source tensor each element of a result is, if any."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ipu_target.block import Shape, integers


@dataclass(frozen=True)
class Step:
    """One rearrangement, and the shape it gives."""

    kind: str
    arguments: tuple[Shape, ...]
    shape: Shape

    def apply(self, array: np.ndarray, hole: int = 0) -> np.ndarray:
        match self.kind, self.arguments:
            case "reshape", _:
                return array.reshape(self.shape)
            case "transpose", (permutation,):
                return array.transpose(permutation)
            case "broadcast", _:
                return np.broadcast_to(array, self.shape)
            case "slice", (starts, sizes, steps):
                ahead = array[tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))]
                return np.asarray(ahead[tuple(map(slice, sizes))])
            case "pad", (lows, highs):
                return np.pad(array, list(zip(lows, highs, strict=True)), constant_values=hole)
            case _, (axes, sizes, strides, dilations):
                for axis, size, stride, dilation in zip(axes, sizes, strides, dilations, strict=True):
                    windows = np.lib.stride_tricks.sliding_window_view(array, (size - 1) * dilation + 1, axis)
                    array = windows[(slice(None),) * axis + (slice(None, None, stride),)][..., ::dilation]
                return array
        raise AssertionError(self.kind)


STEP_KINDS = ("reshape", "transpose", "broadcast", "slice", "pad", "window")


@dataclass(frozen=True)
class View:
    """A chain of rearrangements of a tensor of shape `source`. Each method gives a longer chain.

    The methods raise ValueError on arguments that do not fit the current shape. Padding makes holes, which read
    as zero unless another source of the same move fills them.
    """

    source: Shape
    steps: tuple[Step, ...] = ()

    @property
    def shape(self) -> Shape:
        return self.steps[-1].shape if self.steps else self.source

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.source, self.steps))

    def _add(self, kind: str, shape: Sequence[int], *arguments: Sequence[int]) -> "View":
        if min(shape, default=1) < 1:
            raise ValueError(f"{kind} gives the empty shape {list(shape)}")
        step = Step(kind, tuple(tuple(map(int, argument)) for argument in arguments), tuple(map(int, shape)))
        return View(self.source, (*self.steps, step))

    def _last(self, kind: str) -> Step | None:
        return self.steps[-1] if self.steps and self.steps[-1].kind == kind else None

    def _check_rank(self, kind: str, *arguments: Sequence[int]) -> None:
        if any(len(argument) != len(self.shape) for argument in arguments):
            raise ValueError(f"{kind} needs one entry for each of the {len(self.shape)} axes")

    def reshape(self, shape: Sequence[int]) -> "View":
        if math.prod(shape) != math.prod(self.shape):
            raise ValueError(f"cannot reshape {list(self.shape)} to {list(shape)}")
        base = View(self.source, self.steps[:-1]) if self._last("reshape") else self
        return base if base.shape == tuple(shape) else base._add("reshape", shape, shape)

    def transpose(self, permutation: Sequence[int]) -> "View":
        if sorted(permutation) != list(range(len(self.shape))):
            raise ValueError(f"{list(permutation)} is not a permutation of {len(self.shape)} axes")
        if last := self._last("transpose"):
            return View(self.source, self.steps[:-1]).transpose([last.arguments[0][axis] for axis in permutation])
        shape = [self.shape[axis] for axis in permutation]
        moving = [axis for axis in permutation if self.shape[axis] > 1]
        return self.reshape(shape) if moving == sorted(moving) else self._add("transpose", shape, permutation)

    def broadcast(self, shape: Sequence[int]) -> "View":
        """Repeats axes of size 1, adding leading axes as numpy does."""
        base = self.reshape((1,) * (len(shape) - len(self.shape)) + self.shape)
        if len(base.shape) != len(shape) or any(n not in (1, m) for n, m in zip(base.shape, shape, strict=True)):
            raise ValueError(f"cannot broadcast {list(self.shape)} to {list(shape)}")
        return base if base.shape == tuple(shape) else base._add("broadcast", shape, shape)

    def slice(self, starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int] | None = None) -> "View":
        """Takes `sizes` elements along each axis, from `starts`, `steps` apart. A step may be negative."""
        steps = [1] * len(starts) if steps is None else steps
        self._check_rank("slice", starts, sizes, steps)
        for axis, (n, start, size, step) in enumerate(zip(self.shape, starts, sizes, steps, strict=True)):
            if step == 0 or not (0 <= start < n and 0 <= start + (size - 1) * step < n):
                raise ValueError(f"{size} elements from {start} by {step} do not fit axis {axis} of size {n}")
        if tuple(sizes) == self.shape and not any(starts):
            return self
        return self._add("slice", sizes, starts, sizes, steps)

    def narrow(self, axis: int, start: int, size: int) -> "View":
        """A slice along one axis."""
        starts, sizes = [0] * len(self.shape), list(self.shape)
        starts[axis], sizes[axis] = start, size
        return self.slice(starts, sizes)

    def pad(self, lows: Sequence[int], highs: Sequence[int]) -> "View":
        self._check_rank("pad", lows, highs)
        if min((*lows, *highs), default=0) < 0:
            raise ValueError("padding cannot be negative")
        shape = tuple(map(sum, zip(lows, self.shape, highs, strict=True)))
        return self if shape == self.shape else self._add("pad", shape, lows, highs)

    def window(
        self, axes: Sequence[int], sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
    ) -> "View":
        """Each of `axes` comes to count windows, and gains a trailing axis for the place inside a window."""
        shape = list(self.shape)
        if len(set(axes)) < len(axes) or not set(axes) <= set(range(len(shape))):
            raise ValueError(f"{list(axes)} are not distinct axes of a tensor of rank {len(shape)}")
        if {len(sizes), len(strides), len(dilations)} != {len(axes)} or min((1, *sizes, *strides, *dilations)) < 1:
            raise ValueError("each window needs a positive size, stride and dilation")
        for axis, size, stride, dilation in zip(axes, sizes, strides, dilations, strict=True):
            shape[axis] = (shape[axis] - (size - 1) * dilation - 1) // stride + 1
        return self._add("window", [*shape, *sizes], axes, sizes, strides, dilations)

    def step(self, kind: str, arguments: Sequence[Sequence[int]]) -> "View":
        """Calls the method named `kind`."""
        expected = {"slice": 3, "pad": 2, "window": 4}.get(kind, 1)
        if kind not in STEP_KINDS or len(arguments) != expected:
            raise ValueError(f"no view step '{kind}' takes {len(arguments)} lists")
        return getattr(self, kind)(*arguments)

    def then(self, other: "View") -> "View":
        assert other.source == self.shape
        view = self
        for step in other.steps:
            view = view.step(step.kind, step.arguments)
        return view

    @property
    def is_permutation(self) -> bool:
        """Whether every source element appears exactly once."""
        return all(step.kind in ("reshape", "transpose") for step in self.steps)

    def inverse(self) -> "View":
        assert self.is_permutation
        view = View(self.shape)
        before = [self.source, *(step.shape for step in self.steps)]
        for step, shape in reversed(list(zip(self.steps, before, strict=False))):
            view = (
                view.reshape(shape)
                if step.kind == "reshape"
                else view.transpose(np.argsort(step.arguments[0]).tolist())
            )
        return view

    def apply(self, array: np.ndarray, hole: int = 0) -> np.ndarray:
        for step in self.steps:
            array = step.apply(array, hole)
        return array

    def to_data(self) -> list[Any]:
        return [self.source, *([step.kind, *step.arguments] for step in self.steps)]

    @staticmethod
    def from_data(data: Any) -> "View":
        source, *steps = data
        view = View(integers(source))
        for kind, *arguments in steps:
            view = view.step(kind, [integers(argument) for argument in arguments])
        return view
