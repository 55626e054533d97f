"""Runs a mid program in numpy. Moves are plain indexing, so this shares nothing with their expansion.

Padding that a type does not promise to be zero is poisoned, and a kernel that breaks such a promise is an error.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp
from xdsl.ir import Block, Operation, SSAValue

from ipu.checking.staging import POISON, run_staged
from ipu_device.kernels import KernelFault
from ipu_dialects import low, mid, source
from ipu_dialects.base import error_at
from ipu_dialects.graph.types import REFERENCE
from ipu_dialects.layout import PARTIAL, Layout
from ipu_dialects.weights import Weights
from ipu_passes.cost.calls import call_of
from ipu_passes.graph.rounding import Rounder
from ipu_target.errors import IpuError
from ipu_target.numbers import STORAGE, itemsize


def _one_partial(layout: Layout) -> Layout:
    grid = tuple(axis for axis in layout.grid if axis.role != PARTIAL)
    return replace(layout, grid=grid)


def _unused_bytes(layout: Layout, with_padding: bool) -> np.ndarray:
    """Marks the bytes of each shard that hold no element: all such, or only those past the padding."""
    shape = layout.block.padded(layout.shape) if with_padding else layout.shape
    marks = replace(
        _one_partial(layout), shape=shape, dtype={1: "f8", 2: "f16", 4: "f32"}[itemsize(layout.dtype)], scale=0
    )
    # Minus 3/7 has no zero byte in any of the three types.
    used = marks.for_host().scatter(np.full(marks.logical_shape, -3 / 7, np.float32))
    return np.tile(used == 0, (layout.parts(PARTIAL), 1))


def _scatter(layout: Layout, shards: np.ndarray) -> np.ndarray:
    shards[_unused_bytes(layout, layout.zeroed)] = POISON
    return shards


def _gather(layout: Layout, shards: np.ndarray) -> np.ndarray:
    """The tensor, with a first axis over its partial sums."""
    return np.stack([_one_partial(layout).for_host().gather(part) for part in np.split(shards, layout.parts(PARTIAL))])


def _taken(op: mid.MoveOp, terms: np.ndarray) -> np.ndarray:
    """The partial sums that each element's owner takes."""
    assert op.take
    held, target = mid.layout_of(op.operands[0]), replace(op.layout, stack=0, dtype="i32")
    makers = np.isin(target.tiles, held.tiles)
    numbers = np.where(makers, held.part_on(np.where(makers, target.tiles, held.base), PARTIAL), 0).astype(np.int32)
    own = target.for_host().gather(np.repeat(numbers, target.nbytes // 4).view(np.uint8))
    turns = [op.take.first + entry for entry in range(max(op.layout.stack, 1))]
    others = [(own + n) % len(terms) if op.take.rotated or not n else n - (n <= own) for n in turns]
    return np.take_along_axis(terms, np.stack(others), axis=0).reshape(op.layout.logical_shape)


class _Machine:
    def __init__(self, weights: Weights, inputs: Mapping[str, np.ndarray]):
        self.weights, self.inputs = weights, inputs
        self.shards: dict[SSAValue, np.ndarray] = {}
        """A row for each tile, in the order of `Layout.tiles`."""
        self.outputs: dict[str, np.ndarray] = {}

    def move(self, op: mid.MoveOp) -> np.ndarray:
        pieces = [(_gather(mid.layout_of(value), self.shards[value]), view) for value, view in op.sources]
        if op.take:
            return _taken(op, np.stack([pieces[0][1].apply(term) for term in pieces[0][0]]))
        whole = pieces[0][1].apply(pieces[0][0][0])
        for terms, view in pieces[1:]:
            whole = np.where(view.apply(np.ones(view.source, bool)), view.apply(terms[0]), whole)
        return whole

    def compute(self, op: mid.ComputeOp) -> None:
        (spec, table), operands = call_of(op).on_tiles(), [*op.results, *op.operands]
        for result in op.results:
            layout = mid.layout_of(result)
            self.shards[result] = np.full((layout.tile_count, layout.nbytes), POISON, np.uint8)
        rows = [
            np.argsort(tiles)[np.isin(np.sort(tiles), table[:, 0])]
            for tiles in (mid.layout_of(v).tiles for v in operands)
        ]
        staged = [self.shards[value][some] for value, some in zip(operands, rows, strict=True)]
        try:
            run_staged(spec, staged, table[:, 1:])
        except KernelFault as fault:
            raise error_at(op, f"tile {table[fault.tile, 0]}, in '{op.label.data}': {fault.message}") from None
        for number, result in enumerate(op.results):
            layout, shards = mid.layout_of(result), self.shards[result]
            shards[rows[number]] = staged[number]
            padding = _unused_bytes(layout, False) & ~_unused_bytes(layout, True)
            # Zero times a negative number leaves a sign bit, which is still a zero.
            if layout.zeroed and (shards[padding] & 0x7F).any():
                raise error_at(
                    op, f"'{op.label.data}' promises zeros in the padding of result {number}, but wrote others"
                )
            _scatter(layout, shards)

    def repeat(self, op: mid.RepeatOp) -> None:
        carried, invariant, stacked = op.bindings
        values = [self.shards[value] for _, value in carried]
        self.shards.update({argument: self.shards[value] for argument, value in invariant})
        for iteration in range(op.count.value.data):
            self.shards.update({argument: value for (argument, _), value in zip(carried, values, strict=True)})
            for argument, value in stacked:
                self.shards[argument] = np.split(self.shards[value], op.count.value.data, axis=1)[iteration]
            self.run(op.body.block)
            values = [self.shards[value] for value in op.yielded]
        self.shards.update(zip(op.results, values, strict=True))

    def input(self, op: mid.InputOp) -> np.ndarray:
        name, shape = op.label.data, op.host_layout.shape
        if name not in self.inputs or np.shape(self.inputs[name]) != shape:
            raise IpuError(f"input '{name}' must be given, with shape {list(shape)}")
        return op.view.data.apply(np.asarray(self.inputs[name]))

    def execute(self, op: Operation) -> None:
        match op:
            case mid.ComputeOp():
                self.compute(op)
            case mid.RepeatOp():
                self.repeat(op)
            case mid.OutputOp():
                self.outputs[op.label.data] = op.host_layout.gather(self.shards[op.input])
            case mid.InputOp() | mid.MoveOp():
                self.write(op, self.move(op) if isinstance(op, mid.MoveOp) else self.input(op))
            case mid.StateOp():  # Each run starts from a reset, so an assignment shows in no output.
                self.write(op, np.zeros(op.layout.logical_shape, STORAGE[op.layout.dtype]))
            case mid.SnapshotOp():
                self.shards[op.result] = self.shards[op.input]
            case mid.ParameterOp():
                self.write(op, source.evaluate(op.source.data, self.weights))

    def run(self, body: Block) -> None:
        reads = {value: op for op in body.ops for value in op.operands}
        for op in body.ops:
            self.execute(op)
            for value in op.operands if isinstance(op, mid.MidOp) else ():
                if reads[value] is op and value.owner is not body:
                    self.shards.pop(value, None)

    def write(self, op: mid.MidOp, values: np.ndarray) -> None:
        self.shards[op.results[0]] = _scatter(op.layout, op.layout.for_host().scatter(values))


class MixedEvaluator(Rounder):
    """Runs a graph of which some ops are already in mid. A distributed tensor's array is its shards."""

    def compute_other(self, op: Operation, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        machine = _Machine(self.weights, self._inputs)
        if isinstance(op, mid.MidOp):
            machine.shards, machine.outputs = dict(zip(op.operands, arrays, strict=True)), self._outputs
            machine.execute(op)
            return [machine.shards[result] for result in op.results]
        if isinstance(op, UnrealizedConversionCastOp) and len(op.operands) == len(op.results) == 1:
            if isinstance(type := op.results[0].type, mid.TensorType):
                return [_scatter(type.data, type.data.for_host().scatter(arrays[0]))]
            if isinstance(type := op.operands[0].type, mid.TensorType):
                return [np.asarray(type.data.for_host().gather(arrays[0]), REFERENCE[type.data.dtype])]
        return super().compute_other(op, arrays)


def execute_mid(module: ModuleOp, weights: Weights, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The outputs of a mid program, by name."""
    machine = _Machine(weights, inputs)
    machine.run(low.main_function(module).body.block)
    return machine.outputs
