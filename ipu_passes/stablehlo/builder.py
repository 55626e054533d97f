"""A builder that writes graph ops as a person would, from the fully explicit ops of StableHLO.

StableHLO spells out every broadcast, drops reduced axes and then adds them again, and transposes freely. This builder
looks through those views and computes on the tensors beneath them, so the views meet and cancel. It also folds
constants, builds equal ops once, and puts each op outside the loops that it does not depend on.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import Array, GraphOp, Shape, shape_of
from ipu_dialects.graph.builder import Graph, Tensor
from ipu_dialects.graph.types import broadcast_shapes
from ipu_passes.stablehlo.idioms import simplify

MAX_FOLDED_ELEMENTS = 1 << 22
FOLDABLE = graph.PointwiseOp | graph.ViewOp | graph.ConcatOp | graph.ReduceOp | graph.CumSumOp | graph.GatherOp

Axes = Sequence[int | None]


class Peeled(NamedTuple):
    """A tensor as a view of `base`. `axes` gives the axis of the base behind each of its own, or None if it is
    the same all along one."""

    base: Tensor
    axes: Axes

    @property
    def order(self) -> list[int]:
        return [axis for axis in self.axes if axis is not None]

    @property
    def in_order(self) -> bool:
        return self.order == sorted(self.order)


def _long(shape: Shape) -> list[int]:
    return [size for size in shape if size > 1]


def known(value: SSAValue) -> Array | None:
    """The elements of a constant, or of a broadcast of one."""
    op = value.owner
    if isinstance(op, graph.BroadcastOp) and (array := known(op.input)) is not None:
        return np.broadcast_to(array, op.shape)
    return op.evaluate() if isinstance(op, graph.ConstantOp) else None


class Builder(Graph):
    def __init__(self, block: Block):
        super().__init__()
        self._scopes = [block]
        self._built: dict[Hashable, Operation] = {}

    @contextmanager
    def inside(self, block: Block, isolated: bool = False) -> Iterator[list[Tensor]]:
        """Builds the body of a loop, and gives its arguments. Nothing is moved out of an `isolated` one."""
        outer = self._scopes
        self._scopes = [block] if isolated else [*outer, block]
        try:
            yield [Tensor(self, argument) for argument in block.args]
        finally:
            self._scopes = outer

    def _folded(self, op: Operation) -> Operation:
        if not isinstance(op, FOLDABLE) or isinstance(op, graph.BroadcastOp) or len(op.results) != 1:
            return op
        if not all(isinstance(value.owner, graph.ConstantOp | graph.BroadcastOp) for value in op.operands):
            return op
        if graph.size_of(op.result) > MAX_FOLDED_ELEMENTS:
            return op
        arrays: list[Any] = [known(value) for value in op.operands]
        if any(array is None for array in arrays):
            return op
        op.drop_all_references()
        with np.errstate(all="ignore"):
            return graph.ConstantOp(op.evaluate(*arrays), op.dtype, op.shape)

    def emit(self, op: Operation) -> Operation:
        """Adds `op`, and returns it or the op that stands for it."""
        op = op if op.attributes else self._folded(op)
        homes = {value.owner if isinstance(value.owner, Block) else value.owner.parent for value in op.operands}
        block = next((scope for scope in reversed(self._scopes) if scope in homes), self._scopes[0])
        if isinstance(op, GraphOp) and not (op.is_root or op.regions or op.attributes):
            key = block, op.name, tuple(op.operands), frozenset(op.properties.items()), tuple(op.result_types)
            if (first := self._built.setdefault(key, op)) is not op:
                op.drop_all_references()
                return first
        op.location = self.location
        block.add_op(op)
        return op

    def _insert(self, kind: Any, /, *arguments: Any, **parameters: Any) -> Any:
        return self.emit(kind(*arguments, **parameters))

    def _tensors(self, operands: Sequence[Any]) -> list[Tensor]:
        """Numbers and arrays take the type of the tensors beside them."""
        dtypes = [item.dtype for item in operands if isinstance(item, Tensor)]
        dtype = next((dtype for dtype in dtypes if dtype != "i1"), None)
        return [item if isinstance(item, Tensor) else self.constant(item, dtype) for item in operands]

    def _values(self, operands: Sequence[Any]) -> list[SSAValue]:
        return [tensor.value for tensor in self._tensors(operands)]

    def reshape(self, x: Tensor, shape: Iterable[int]) -> Tensor:
        op = x.value.owner
        return super().reshape(Tensor(self, op.input) if isinstance(op, graph.ReshapeOp) else x, shape)

    def peel(self, x: Tensor) -> Peeled:
        """Looks through transposes, broadcasts, and reshapes that only add or drop axes of size 1."""
        op = x.value.owner
        if isinstance(op, graph.ConstantOp) and op.splat is not None:
            return Peeled(self.constant(op.elements[0], op.dtype), [None] * x.rank)
        regroups = isinstance(op, graph.ReshapeOp) and _long(op.shape) != _long(shape_of(op.input))
        if regroups or not isinstance(op, graph.TransposeOp | graph.BroadcastOp | graph.ReshapeOp):
            return Peeled(x, [axis if size > 1 else None for axis, size in enumerate(x.shape)])
        base, axes = self.peel(Tensor(self, op.input))
        if isinstance(op, graph.TransposeOp):
            return Peeled(base, [axes[axis] for axis in op.permutation])
        if isinstance(op, graph.BroadcastOp):
            return Peeled(base, [*[None] * (x.rank - len(axes)), *axes])
        long = (axis for axis, size in zip(axes, shape_of(op.input), strict=True) if size > 1)
        return Peeled(base, [next(long) if size > 1 else None for size in x.shape])

    def place(self, base: Tensor, axes: Axes, shape: Sequence[int] | None = None) -> Tensor:
        """The inverse of `peel`, in at most one transpose. Without a `shape`, nothing is broadcast."""
        beneath, own = self.peel(base)
        if graph.size_of(beneath.value) == graph.size_of(base.value):
            base, axes = beneath, [None if axis is None else own[axis] for axis in axes]
        peeled = Peeled(base, [None if axis is None or base.shape[axis] == 1 else axis for axis in axes])
        compact = [1 if axis is None else base.shape[axis] for axis in peeled.axes]
        if not peeled.in_order:
            units = [axis for axis, size in enumerate(base.shape) if size == 1]
            spare = iter(units)
            kept = [next(spare, None) if axis is None else axis for axis in peeled.axes]
            base = self.transpose(base, [*spare, *(axis for axis in kept if axis is not None)])
        return self.broadcast(self.reshape(base, compact), compact if shape is None else shape)

    def arrange(self, x: Tensor, axes: Axes, shape: Sequence[int] | None = None) -> Tensor:
        """`x` with its axes in the order of `axes`, where None is a new one."""
        base, own = self.peel(x)
        whole = [1 if axis is None else x.shape[axis] for axis in axes] if shape is None else shape
        return self.place(base, [None if axis is None else own[axis] for axis in axes], whole)

    def _frame(self, operands: Sequence[Peeled]) -> tuple[Axes, int]:
        """Where to compute: on the axes of an operand that has them all, or else on those of the result."""
        rank = len(operands[0].axes)
        varying = [axis if any(item.axes[axis] is not None for item in operands) else None for axis in range(rank)]
        full = [item for item in operands if len(item.order) == rank - varying.count(None)]
        if not full:
            return varying, rank

        def preference(item: Peeled) -> tuple[bool, ...]:
            return isinstance(item.base.value.owner, graph.ConstantOp), item.base.dtype == "i1", not item.in_order

        leader = min(full, key=preference)
        return leader.axes, leader.base.rank

    def _aligned(self, operand: Peeled, frame: Axes, rank: int) -> Tensor:
        moves = {to: axis for to, axis in zip(frame, operand.axes, strict=True) if axis is not None}
        if operand.base.rank <= rank and all(to == axis + rank - operand.base.rank for to, axis in moves.items()):
            return operand.base
        first = min((to for to in moves if to is not None), default=rank)
        return self.place(operand.base, [moves.get(axis) for axis in range(first, rank)])

    def apply(self, kind: type[GraphOp], /, *operands: Any, **parameters: Any) -> Tensor:
        if not issubclass(kind, graph.PointwiseOp):
            return super().apply(kind, *operands, **parameters)
        tensors = self._tensors(operands)
        shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
        peeled = [Peeled(base, [*[None] * (len(shape) - len(axes)), *axes]) for base, axes in map(self.peel, tensors)]
        frame, rank = self._frame(peeled)
        aligned = [self._aligned(item, frame, rank) for item in peeled]
        result = simplify(self, kind, aligned)
        if result is None:
            result = super().apply(kind, *aligned, **parameters)
        missing = rank - result.rank
        return self.place(result, [None if axis is None or axis < missing else axis - missing for axis in frame], shape)

    def reduce(self, kind: str, x: Tensor, axes: Iterable[int], **parameters: Any) -> Tensor:
        axes, keepdims = {x.axis(axis) for axis in axes}, parameters.get("keepdims", False)
        base, own = self.peel(x)
        if any(own[axis] is None and x.shape[axis] > 1 for axis in axes):
            base, own = x, range(x.rank)
        if beneath := [axis for axis in map(own.__getitem__, axes) if axis is not None]:
            base = super().reduce(kind, base, beneath, keepdims=True)
        kept = [axis for axis in range(x.rank) if keepdims or axis not in axes]
        return self.place(base, [own[axis] for axis in kept], [1 if axis in axes else x.shape[axis] for axis in kept])

    def iota(self, shape: Sequence[int], axis: int) -> Tensor:
        """Each element's index along `axis`."""
        places = [0 if other == axis else None for other in range(len(shape))]
        return self.place(self.constant(np.arange(shape[axis]), "i32"), places, shape)

    def section(self, x: Tensor, axis: int, start: int, size: int) -> Tensor:
        """`size` elements of one axis."""
        starts, sizes = [0] * x.rank, list(x.shape)
        starts[axis], sizes[axis] = start, size
        return self.slice(x, starts, sizes)

    def flip(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return x[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(x.rank))]

    def merged(self, x: Tensor, *groups: Sequence[int]) -> Tensor:
        """`x` with one axis for each group of its own."""
        arranged = self.arrange(x, [axis for group in groups for axis in group])
        return self.reshape(arranged, [math.prod(x.shape[axis] for axis in group) for group in groups])
