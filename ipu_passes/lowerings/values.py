"""What lowerings pass around: tensors on tiles, and values, which are views that nothing has carried out yet."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ipu_device.kernels.gemm import GemmAdd
from ipu_dialects.layout import Layout
from ipu_dialects.mid import MidOp
from ipu_dialects.moves import Move
from ipu_dialects.source import Joined, Literal, Source
from ipu_passes.cost.calls import KernelCall
from ipu_target import numbers
from ipu_target.block import Shape
from ipu_target.view import View


@dataclass(frozen=True)
class Input:
    """The host writes the tensor before each run."""

    name: str
    view: View


@dataclass(frozen=True)
class Read:
    """The host reads the node's input: an output, or else a checkpoint."""

    name: str
    view: View
    is_output: bool


@dataclass(frozen=True)
class Entry:
    """The current iteration's entry of a stack."""


@dataclass(frozen=True)
class Carried:
    """What a loop carries into the current iteration."""


@dataclass(frozen=True)
class LoopResults:
    """What a loop's last iteration yields."""


@dataclass(frozen=True)
class Given:
    """An op that is already in mid."""

    op: MidOp


@dataclass(frozen=True)
class Kept:
    """The state of this name, as the program finds it."""

    name: str


@dataclass(frozen=True)
class Assign:
    """The state that is the node's first input takes its second."""

    name: str


@dataclass(frozen=True)
class Begin:
    """One of several programs begins."""

    name: str


Action = Kept | Assign | Begin | Move | KernelCall | Source | Input | Read | Entry | Carried | LoopResults | Given


@dataclass(eq=False)
class MidNode:
    """A step that a builder recorded. It becomes one mid op, or an argument of a loop.

    The search builds and drops thousands of these, for which real ops would be far too slow.
    """

    action: Action
    inputs: tuple["Tensor", ...]
    layouts: tuple[Layout, ...]
    absorbs: tuple[int, ...] = ()
    fused: KernelCall | None = field(default=None, repr=False)
    """For a kernel call, the call with its absorbed producers fused in."""


class Tensor(NamedTuple):
    """A distributed tensor: one result of a step."""

    node: MidNode
    number: int = 0

    @property
    def layout(self) -> Layout:
        return self.node.layouts[self.number]

    @property
    def value(self) -> "Value":
        return Value.of(self, self.layout.dtype, self.layout.logical_shape)

    @property
    def storage(self) -> "Tensor":
        """The tensor that owns the bytes, which differs where a move needs no work or a product is added in place."""
        action = self.node.action
        adds = isinstance(action, KernelCall) and action.kernel == GemmAdd.name
        return self.node.inputs[0].storage if adds or (isinstance(action, Move) and action.is_alias) else self


@dataclass(frozen=True)
class Unplaced:
    """An input that no op has asked for yet, so that the first can choose its layout."""

    name: str
    in_bytes: bool = False


@dataclass(frozen=True)
class State(Unplaced):
    """A state, whose layout is likewise left to the first op that uses it."""


class Home(NamedTuple):
    """Where a state or a shared weight rests: the layout of a `view` of it, and for a weight the tensor."""

    layout: Layout
    view: View
    tensor: Tensor | None = None


Leaf = Tensor | Unplaced | Source


@dataclass(frozen=True)
class Value:
    """Views of one shape that fill each other's holes. Views cost nothing until `Builder.move` needs the bytes."""

    dtype: str
    pieces: tuple[tuple[Leaf, View], ...]

    @staticmethod
    def of(leaf: Leaf, dtype: str, shape: Shape) -> "Value":
        return Value(dtype, ((leaf, View(shape)),))

    @property
    def shape(self) -> Shape:
        return self.pieces[0][1].shape

    def viewed(self, view: View) -> "Value":
        return Value(self.dtype, tuple((leaf, own.then(view)) for leaf, own in self.pieces))

    def reshape(self, *shape: int) -> "Value":
        return self.viewed(View(self.shape).reshape(shape))

    def transpose(self, *permutation: int) -> "Value":
        return self.viewed(View(self.shape).transpose(permutation))

    def swapped(self) -> "Value":
        """With its last two axes exchanged."""
        rank = len(self.shape)
        return self.transpose(*range(rank - 2), rank - 1, rank - 2)

    def broadcast(self, *shape: int) -> "Value":
        return self.viewed(View(self.shape).broadcast(shape))

    def narrow(self, axis: int, start: int, size: int) -> "Value":
        return self.viewed(View(self.shape).narrow(axis, start, size))

    @property
    def source(self) -> Source | None:
        """The value as the host would work it out, if it is made of weights and constants alone."""
        pieces = tuple((leaf, view) for leaf, view in self.pieces if not isinstance(leaf, Tensor | Unplaced))
        if len(pieces) < len(self.pieces):
            return None
        return pieces[0][0] if len(pieces) == 1 and not pieces[0][1].steps else Joined(self.dtype, self.shape, pieces)

    @property
    def stored(self) -> tuple[Tensor, View] | None:
        """The tensor on tiles that this is a reshaping or transposition of, if there is one."""
        (leaf, view), *others = self.pieces
        return (leaf, view) if isinstance(leaf, Tensor) and view.is_permutation and not others else None

    @property
    def splat(self) -> float | int | None:
        """The one number that a constant repeats."""
        (leaf, view), *others = self.pieces
        if others or not isinstance(leaf, Literal) or leaf.shape or any(step.kind == "pad" for step in view.steps):
            return None
        return np.frombuffer(leaf.data, numbers.STORAGE[self.dtype]).item()

    @property
    def tensors(self) -> list[Tensor]:
        return [leaf for leaf, _ in self.pieces if isinstance(leaf, Tensor)]

    @property
    def signature(self) -> Hashable:
        """Equal for values that cost the same to use."""
        return tuple((leaf.layout if isinstance(leaf, Tensor) else type(leaf), view) for leaf, view in self.pieces)


def concatenate(values: Sequence[Value], axis: int) -> Value:
    """The values end to end along an axis. Like any view, it costs nothing until the bytes are needed."""
    total, start, pieces = sum(value.shape[axis] for value in values), 0, []
    for value in values:
        lows, highs = [0] * len(value.shape), [0] * len(value.shape)
        lows[axis], highs[axis] = start, total - start - value.shape[axis]
        pieces += value.viewed(View(value.shape).pad(lows, highs)).pieces
        start += value.shape[axis]
    whole = Value(values[0].dtype, tuple(pieces))
    return Value.of(source, whole.dtype, whole.shape) if (source := whole.source) else whole
