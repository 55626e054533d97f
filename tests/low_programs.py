"""Builds low programs by hand, and works out beside them, in plain numpy, what they must compute."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from ipu_device.kernels import Specialisation
from ipu_dialects import low
from ipu_dialects.settings import store_settings
from ipu_dialects.source import Literal, SourceAttr
from ipu_dialects.table import Table
from ipu_target.block import Block, left_order, right_order, row_major
from ipu_target.host_layout import HostLayout
from ipu_target.view import View


@dataclass
class Value:
    """A row of f32 on each of `tiles`. `compute(inputs, iteration)` gives the rows."""

    buffer: object
    tiles: np.ndarray
    width: int
    compute: object


def row_block(width):
    return Block("f32", (1, width), row_major(2), (1, 1))


def row_layout(count, width):
    return HostLayout(View((count, width)), row_block(width), (tuple(range(count + 1)), (0, width)))


def add_spec(width):
    block = row_block(width)
    return Specialisation(
        "pointwise", (block,), (block, block), (("expression", "add.f32($0, $1)"),), (((1, width),) * 3,)
    )


def gemm_spec(rows, inner, columns):
    result = Block("f16", (rows, columns), left_order(2, 16), (1, 16))
    left = Block("f16", (rows, inner), left_order(2, 16), (1, 16))
    right = Block("f16", (inner, columns), right_order(2, 16), (16, 16))
    return Specialisation("gemm", (result,), (left, right), (), ((result.extents, left.extents, right.extents),))


def exchange_table(*columns):
    return Table.of(dict(zip(low.EXCHANGE_COLUMNS, columns, strict=True)))


def remembered(compute):
    """Values are read many times, and a chain of them would otherwise take exponential time."""

    def lookup(state, iteration):
        if (compute, iteration) not in state:
            state[compute, iteration] = compute(state, iteration)
        return state[compute, iteration]

    return lookup


class Program:
    def __init__(self, tiles, seed=0, **settings):
        self.rng, self.shapes, self.outputs, self.count = np.random.default_rng(seed), {}, {}, 0
        self.function = FuncOp("main", ((), ()))
        self.module = ModuleOp([self.function])
        self.top = self.block = self.function.body.block
        store_settings(self.module, tiles=tiles, **settings)

    def emit(self, op):
        self.block.add_op(op)
        return op

    def label(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def buffer(self, tiles, size, memory="any"):
        return self.emit(low.BufferOp(self.label("b"), tiles, size, memory))

    def input(self, tiles, width):
        name, tiles = self.label("x"), np.asarray(tiles)
        buffer, self.shapes[name] = self.buffer(tiles, 4 * width), (len(tiles), width)
        self.emit(low.BindOp(buffer, "input", name, row_layout(len(tiles), width), tiles))
        return Value(buffer, tiles, width, lambda state, iteration: state[name])

    def weight(self, tiles, width):
        tiles = np.asarray(tiles)
        data, buffer = self.rng.integers(-9, 10, (len(tiles), width)).astype("<f4"), self.buffer(tiles, 4 * width)
        source = SourceAttr(Literal("f32", data.shape, data.tobytes()))
        self.emit(low.BindOp(buffer, "weight", self.label("w"), row_layout(*data.shape), tiles, source))
        return Value(buffer, tiles, width, lambda state, iteration: data)

    def output(self, value):
        name = self.label("y")
        self.emit(low.BindOp(value.buffer, "output", name, row_layout(len(value.tiles), value.width), value.tiles))
        self.outputs[name] = value

    def add(self, a, b, into=None, origin=None, memory="any"):
        buffer, table = into or self.buffer(a.tiles, 4 * a.width, memory), Table.of(tile=a.tiles, variant=0)
        self.emit(low.CallOp(origin or self.label("add"), add_spec(a.width), [buffer, a.buffer, b.buffer], table))
        return Value(buffer, a.tiles, a.width, remembered(lambda *at: a.compute(*at) + b.compute(*at)))

    def move(self, a, tiles, rows=None, width=None, origin=None):
        """Tile `tiles[i]` gets row `rows[i]` of `a`, cut to `width` or padded with zeros."""
        tiles, origin, width = np.asarray(tiles), origin or self.label("move"), width or a.width
        rows = self.rng.integers(len(a.tiles), size=len(tiles)) if rows is None else np.asarray(rows)
        buffer, words, source = self.buffer(tiles, 4 * width), min(width, a.width), a.tiles[rows]
        if width > words:
            self.emit(low.FillOp(origin, buffer, Table.of(tile=tiles, offset=4 * words, bytes=4 * (width - words))))
        local = source == tiles
        remote = np.flatnonzero(~local)[np.argsort(source[~local], kind="stable")]
        if remote.size:
            table = exchange_table(source[remote], source[remote], 0, 0, tiles[remote], 1, 0, words)
            self.emit(low.ExchangeOp(origin, [a.buffer, buffer], table))
        if local.any():
            columns = dict(zip(low.COPY_COLUMNS, [tiles[local], 0, 0, words, 4, 4, *[1, 0, 0] * 3], strict=True))
            self.emit(low.CopyOp(origin, buffer, a.buffer, 4, Table.of(columns)))
        padding = ((0, 0), (0, width - words))
        return Value(buffer, tiles, width, remembered(lambda *at: np.pad(a.compute(*at)[rows, :words], padding)))

    def mirror(self, a):
        """Each tile gets the row of the next, backwards, so that no two transfers can be joined."""
        buffer, (row, word) = self.buffer(a.tiles, 4 * a.width), np.indices((len(a.tiles), a.width)).reshape(2, -1)
        ends = np.roll(a.tiles, -1)[row], 0, 4 * word, a.tiles[row], 1, 4 * (a.width - 1 - word)
        self.emit(
            low.ExchangeOp(self.label("mirror"), [a.buffer, buffer], exchange_table(np.arange(len(row)), *ends, 1))
        )
        return Value(buffer, a.tiles, a.width, lambda *at: np.roll(a.compute(*at), -1, 0)[:, ::-1])

    def repeat(self, count, start, stacks, body):
        """Runs `carried += body(carried, *slices of the stacks)`, from twice `start`."""
        first = self.add(start, start)
        self.block = self.emit(low.RepeatOp(count)).body.block
        slices = [self._slice(stack, stack.width // count) for stack in stacks]
        carried = Value(first.buffer, first.tiles, first.width, None)
        carried.compute = lambda state, i: following.compute(state, i - 1) if i else first.compute(state, 0)
        following = self.add(carried, body(carried, *slices), into=first.buffer)
        self.block = self.top
        return Value(first.buffer, first.tiles, first.width, lambda state, _: following.compute(state, count - 1))

    def _slice(self, stack, width):
        step = self.emit(low.StepOp(stack.buffer, 4 * width))
        return Value(step, stack.tiles, width, lambda state, i: stack.compute(state, 0)[:, i * width : (i + 1) * width])

    def finish(self):
        self.emit(ReturnOp())
        self.module.verify()
        return self.module

    def example(self):
        """Random inputs, and the outputs that they must give."""
        inputs = {name: self.rng.integers(-9, 10, shape).astype(np.float32) for name, shape in self.shapes.items()}
        state = dict(inputs)
        return inputs, {name: value.compute(state, 0) for name, value in self.outputs.items()}


def random_program(seed, tiles=16, steps=8, **settings):
    """Moves, sums and loops over a few inputs, on tile sets that mostly begin at tile 0 as a planner's do."""
    program = Program(tiles, seed, **settings)
    rng = program.rng

    def some_tiles():
        count = int(rng.integers(1, tiles // rng.choice([1, 3, 3]) + 1))
        return np.arange(count) if rng.random() < 0.8 else rng.permutation(tiles)[:count]

    def some_width():
        return 2 * int(rng.integers(1, rng.choice([8, 300])))

    def combine(a, b, where=None, width=None):
        where, width, origin = some_tiles() if where is None else where, width or some_width(), program.label("op")
        a, b = (program.move(value, where, width=width, origin=origin) for value in (a, b))
        into = a.buffer if rng.random() < 0.5 else None
        return program.add(a, b, into, origin, rng.choice(["any", "standard", "interleaved"]))

    def layer(carried, remote, local):
        mixed = combine(remote, carried if rng.random() < 0.7 else local, carried.tiles, carried.width)
        return program.add(mixed, local)

    values = [program.input(some_tiles(), some_width()) for _ in range(3)] + [program.weight(some_tiles(), 40)]
    for _ in range(steps):
        a, b = (values[index] for index in rng.integers(len(values), size=2))
        if rng.random() < 0.2:
            count = int(rng.integers(1, 5))
            stacks = [program.weight(some_tiles(), count * some_width()), program.weight(a.tiles, count * a.width)]
            values.append(program.repeat(count, a, stacks, layer))
        elif rng.random() < 0.3:
            origin = program.label("op")
            values.append(program.add(program.move(b, a.tiles, width=a.width, origin=origin), a, origin=origin))
        else:
            values.append(combine(a, b))
    for value in values[-3:]:
        program.output(value)
    program.finish()
    return program
