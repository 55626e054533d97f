"""Packages written by hand, so that the simulator is tested apart from the compiler."""

from typing import ClassVar

import numpy as np

from ipu_device import runtime
from ipu_device.kernels import Cost, Kernel, Specialisation, kernels
from ipu_target import supervisor as sv
from ipu_target import topology
from ipu_target.block import Block
from ipu_target.exchange.scheduler import schedule
from ipu_target.exchange.transfers import Transfers
from ipu_target.host_layout import HostLayout
from ipu_target.memory_map import Buffer
from ipu_target.package import (
    EXECUTE,
    READ,
    Binding,
    DebugRegion,
    DebugSymbol,
    KernelEntry,
    Package,
    ProgramStep,
    Segment,
    Summary,
    TileImage,
    shard_slices,
)
from ipu_target.view import View

CODE, ROWS, KERNEL = 0x5C000, 0x60000, 0x4D000
X, T, Y = 0x80000, 0x90000, 0xA0000
WIDTH = 8
ROUTINES = {routine: 0x4C100 + 0x100 * index for index, routine in enumerate(runtime.ROUTINES)}
BLOCK = Block("f32", (WIDTH,), ((0, 1),), (1,))


class Square(Kernel):
    """Variant 0 takes 1,000 cycles by a measured law, and variant 1 takes 3,000 by an estimate."""

    name: ClassVar[str] = "test_square"

    def cost(self, spec, used):
        return Cost(1000, False) if used[0] == (WIDTH,) else Cost(3000, True)

    def compute(self, call):
        return [call.inputs[0] * call.inputs[0]]


SQUARE = Specialisation(
    Square.name,
    (Block("f32", (WIDTH,), ((0, 1),), (WIDTH,)),),
    (Block("f32", (WIDTH,), ((0, 1),), (WIDTH,)),),
    variants=(((WIDTH,), (WIDTH,)), ((WIDTH - 1,), (WIDTH - 1,))),
)


def declare_square(monkeypatch):
    monkeypatch.setitem(kernels(), Square.name, Square())


def layout(tiles, dtype="f32"):
    bounds = tuple(range(0, WIDTH * tiles + 1, WIDTH))
    return HostLayout(View((WIDTH * tiles,)), Block(dtype, (WIDTH,), ((0, 1),), (1,)), (bounds,))


def binding(name, tiles, address, dtype="f32"):
    cut = layout(tiles, dtype)
    return Binding(
        name, dtype, [WIDTH * tiles], shard_slices(np.arange(tiles), address, cut.shard_bytes), cut.to_json()
    )


def words(values):
    return np.array(values, "<u4").tobytes()


class Assembly:
    def __init__(self, tiles):
        self.tiles, self.steps, self.horizons = tiles, [], []
        self.code = [[sv.setzi(sv.STACK, runtime.STACK_TOP)] for _ in range(tiles)]
        self.rows = [[] for _ in range(tiles)]

    def here(self):
        return np.array([CODE + 4 * len(code) for code in self.code])

    def step(self, kind, op, code_of, **details):
        starts = self.here()
        for tile, code in enumerate(self.code):
            code += code_of(tile)
        self.steps.append(ProgramStep(kind, op, kind, starts, self.here(), **details))

    def square(self, op, result, source, variants):
        """`variants` maps each tile that takes part to its variant."""
        call = [sv.setzi(2, result), sv.setzi(3, source), sv.call(sv.LINK, KERNEL)]
        self.step(
            "compute", op, lambda t: [sv.setzi(4, variants[t]), *call] if t in variants else [], plan=f"{op} plan"
        )

    def exchange(self, op, transfers):
        phase = schedule(Transfers.of(transfers), paired=False)
        self.horizons.append(phase.tile_horizons[: self.tiles])

        def enter(tile):
            if not len(phase.row(tile)):
                return [sv.sans(0), sv.sync(1)]
            self.rows[tile] += [0] * (len(self.rows[tile]) % 2)
            row = ROWS + 4 * len(self.rows[tile])
            self.rows[tile] += phase.row(tile).tolist()
            bases = [sv.put(sv.INCOMING_BASE, sv.ZERO), sv.put(sv.OUTGOING_BASE, sv.ZERO)]
            return [*bases, sv.call(7, ROUTINES[runtime.WORKER_BARRIER]), sv.sync(3), sv.call(sv.LINK, row)]

        self.step("exchange", op, enter, horizon=phase.horizon, lower_bound=phase.lower_bound)

    def repeat(self, count, body):
        self.step("control", "", lambda tile: [sv.setzi(11, count)])
        top = self.here()
        body()
        done = self.here() + 16
        self.step("control", "", lambda t: [sv.add(11, 11, -1), sv.brz(11, done[t]), *sv.jump(top[t])])

    def package(self, **fields):
        low = Segment(runtime.ENTRY_POINT, 0x1100, words(sv.jump(CODE)), READ | EXECUTE)
        images = []
        for tile in range(self.tiles):
            own = {CODE: words(self.code[tile] + sv.jump(ROUTINES[runtime.COMPLETE])), ROWS: words(self.rows[tile])}
            segments = [Segment(address, len(data), data, READ | EXECUTE) for address, data in own.items()]
            images.append(TileImage(topology.physical(tile), [low, *segments]))
        everywhere = np.arange(self.tiles)
        defaults = {
            "inputs": [binding("x", self.tiles, X)],
            "outputs": [binding("y", self.tiles, Y)],
            "debug_symbols": [DebugSymbol(routine.symbol, at) for routine, at in ROUTINES.items()]
            + [DebugSymbol("main", CODE), DebugSymbol("rows", ROWS), DebugSymbol(SQUARE.symbol, KERNEL)],
            "debug_regions": [DebugRegion("program", CODE, 0x8000)],
            "summary": Summary(precision="f32", flops=WIDTH * self.tiles),
            "kernels": [KernelEntry(KERNEL, SQUARE.symbol, SQUARE.to_json())],
            "steps": self.steps,
            "buffers": [
                Buffer("code", "", "code", CODE, 4096, everywhere, used=4 * np.array([*map(len, self.code)])),
                Buffer("x", "", "input", X, 4 * WIDTH, everywhere, 0, 0),
                Buffer("wide", "first", "temporary", T, 50_000, everywhere[1:2], 0, 1),
            ],
        }
        return Package(images, **defaults | fields)


def pipeline(repeats=0, first="first"):
    """On 4 tiles: square, with tile 2 slow; swap the shards of tiles 0 and 1, which then square theirs again."""
    program = Assembly(4)

    def body():
        program.square(first, T, X, {0: 0, 1: 0, 2: 1, 3: 0})
        program.exchange("swap", [(0, T, WIDTH, [(1, X)]), (1, T, WIDTH, [(0, X)])])
        program.square("second", Y, X, {0: 0, 1: 0})

    program.repeat(repeats, body) if repeats else body()
    return program
