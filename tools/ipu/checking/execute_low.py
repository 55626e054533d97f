"""Runs a low program in numpy, with an array for each buffer. It needs no placement, schedule or package."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ipu.checking.staging import POISON, run_staged
from ipu_device import kernels
from ipu_dialects import low
from ipu_dialects.base import error_at
from ipu_dialects.weights import Weights
from ipu_passes.cost.steps import checked_rules, specialisation
from ipu_passes.memory.timeline import timeline
from ipu_passes.target.bindings import host_layout, weight_slices
from ipu_target.errors import IpuError
from ipu_target.memory import SRAM_BYTES
from ipu_target.topology import TILES


def _from(shards: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each tile's bytes from its start on."""
    if not (last := starts.max()):
        return shards
    return np.take_along_axis(shards, starts[:, None] + np.arange(shards.shape[1] - last), axis=1)


class _Machine:
    def __init__(self, module: ModuleOp):
        program = timeline(low.main_function(module))
        self.arrays: dict[low.BufferOp, np.ndarray] = {}
        self.iteration = 0
        self.dead_after = defaultdict(list)
        for buffer, life in program.lives.items():
            self.dead_after[program.steps[life.last]].append(buffer)

    def view(self, value: SSAValue) -> tuple[np.ndarray, np.ndarray]:
        """A value's bytes, with a row for each tile that holds it, and the row of each tile of the chip."""
        buffer = low.root(value)
        if buffer not in self.arrays:
            if (size := buffer.size.value.data) > SRAM_BYTES:
                raise error_at(buffer, f"{size:,} bytes do not fit in a tile's {SRAM_BYTES:,}")
            self.arrays[buffer] = np.full((len(buffer.tiles.array), size), POISON, np.uint8)
        rows = np.zeros(TILES, np.intp)
        rows[buffer.tiles.array] = np.arange(len(buffer.tiles.array))
        start = self.iteration * low.size_of(value) * isinstance(value.owner, low.StepOp)
        return self.arrays[buffer][:, start : start + low.size_of(value)], rows

    def run(self, body: Block) -> None:
        for op in body.ops:
            match op:
                case low.CallOp():
                    self.call(op)
                case low.CopyOp():
                    self.copy(op)
                case low.FillOp():
                    array, rows = self.view(op.dst)
                    for tile, offset, size in op.table.columns.T.tolist():
                        array[rows[tile], offset : offset + size] = 0
                case low.ExchangeOp():
                    self.exchange(op)
                case low.RepeatOp():
                    for iteration in range(op.count.value.data):
                        self.iteration = iteration
                        self.run(op.body.block)
            for buffer in self.dead_after.get(op, ()):
                self.arrays.pop(buffer, None)

    def call(self, op: low.CallOp) -> None:
        checked_rules(op)
        tiles, views = op.table.columns[0], {value: self.view(value) for value in op.operands}
        shards = {value: array[rows[tiles]] for value, (array, rows) in views.items()}
        operands = [_from(shards[value], op.start_of(index)) for index, value in enumerate(op.operands)]
        try:
            run_staged(specialisation(op), operands, op.table.columns[1:].T)
        except kernels.KernelFault as fault:
            raise error_at(op, f"tile {tiles[fault.tile]}, in '{op.origin.data}': {fault.message}") from None
        except IpuError as error:
            raise error_at(op, str(error)) from None
        for value in op.outputs:
            array, rows = views[value]
            array[rows[tiles]] = shards[value]

    def copy(self, op: low.CopyOp) -> None:
        (source, source_rows), (result, rows), item = self.view(op.src), self.view(op.dst), f"V{op.itemsize.value.data}"
        for tile, src, dst, *axes in op.table.columns.T.tolist():
            counts, source_strides, strides = axes[-3::-3], axes[-2::-3], axes[::-3]
            box = np.ndarray(counts, item, source[source_rows[tile]], src, source_strides)
            np.ndarray(counts, item, result[rows[tile]], dst, strides)[...] = box

    def exchange(self, op: low.ExchangeOp) -> None:
        arrays, rows = zip(*map(self.view, op.buffers), strict=True)
        _, sender, source, start, tile, buffer, offset, words = op.table.columns
        rows = np.array(rows)
        columns = source, rows[source, sender], start, buffer, rows[buffer, tile], offset, 4 * words
        for a, a_row, a_start, b, b_row, b_start, size in zip(*(column.tolist() for column in columns), strict=True):
            arrays[b][b_row, b_start : b_start + size] = arrays[a][a_row, a_start : a_start + size]

    def slices(self, op: low.BindOp) -> tuple[np.ndarray, tuple[np.ndarray, slice]]:
        array, rows = self.view(op.buffer)
        return array, (rows[op.tiles.array], slice(host_layout(op).shard_bytes))


def _input_slices(op: low.BindOp, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
    layout, name = host_layout(op), op.label.data
    if name not in inputs:
        raise IpuError(f"input '{name}' is missing; it has shape {list(layout.shape)}")
    if (shape := np.shape(inputs[name])) != layout.shape:
        raise IpuError(f"input '{name}' has shape {list(shape)}, but the program expects {list(layout.shape)}")
    return layout.scatter(np.asarray(inputs[name]))


def execute_low(module: ModuleOp, weights: Weights, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The outputs of a low program, by name."""
    machine, body = _Machine(module), low.main_function(module).body.block
    binds = [op for op in body.ops if isinstance(op, low.BindOp)]
    for op in binds:
        if op.role.data != low.Role.OUTPUT:
            array, where = machine.slices(op)
            array[where] = weight_slices(op, weights) if op.role.data == low.Role.WEIGHT else _input_slices(op, inputs)
    machine.run(body)
    outputs = {}
    for op in binds:
        if op.role.data == low.Role.OUTPUT:
            array, where = machine.slices(op)
            outputs[op.label.data] = host_layout(op).gather(array[where])
    return outputs
