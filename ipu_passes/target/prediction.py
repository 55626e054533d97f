"""Predicts the simulator's cycle count from a target program, with one clock for each tile."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation

from ipu_device import runtime
from ipu_dialects import low, target
from ipu_dialects.settings import Settings
from ipu_passes.cost.patching import patch_cycles
from ipu_passes.cost.prices import cost_model_of
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.target import released
from ipu_passes.target.frames import moving_tiles
from ipu_passes.target.linker import check_program
from ipu_passes.target.programs import programs_of
from ipu_target.cost_model import CostModel
from ipu_target.topology import WORKERS

CLOCK, ESTIMATED, EXCHANGE = range(3)
STALL = 7
"""The supervisor's cycles from a result to its use, from a taken branch to its target, and for a `put`."""
JUMP = 2 * STALL
START = (1 + WORKERS) * STALL


@dataclass(frozen=True)
class Prediction:
    """`exchange_cycles` run from the last arrival at each barrier to the end of its phase.

    `estimated_cycles` are those on the critical path in calls that have no code.
    """

    cycles: int
    exchange_cycles: int
    estimated_cycles: int

    @property
    def compute_cycles(self) -> int:
        return self.cycles - self.exchange_cycles

    @property
    def estimated_share(self) -> float:
        return self.estimated_cycles / max(self.cycles, 1)


def call_cycles(op: target.CallOp, model: CostModel) -> np.ndarray:
    """The corrected cycles of each call."""
    spec = op.callee.specialisation
    name = str(spec.value[0]) if spec and isinstance(spec.value, list) and spec.value else op.callee.symbol.data
    return model.kernel_cycles(name, op.rows.data["cycles"].astype(np.int64))


class _Clocks:
    """Only a package with code has its supervisor's own instructions timed."""

    def __init__(self, settings: Settings, version: int):
        self.state, self.model = np.zeros((3, settings.tiles), np.int64), cost_model_of(settings)
        self.timed = version > 1

    def per_tile(self, tiles: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(tiles, weights, self.state.shape[1]).astype(np.int64)

    def supervise(self, cycles: np.ndarray | int) -> None:
        if self.timed:
            self.state[CLOCK] += cycles

    def call(self, op: target.CallOp) -> None:
        table, cycles = op.rows.data, call_cycles(op, self.model)
        self.supervise(self.per_tile(table["tile"]) * len(op.arguments))
        self.state[CLOCK] += self.per_tile(table["tile"], cycles)
        self.state[ESTIMATED] += self.per_tile(table["tile"], cycles * (table["estimated"] != 0))

    def exchange(self, op: target.ExchangeOp) -> None:
        state, table = self.state, op.rows.data
        if op.patches:
            law = patch_cycles if self.timed else released.patch_cycles
            state[CLOCK] += law(self.per_tile(op.patches.data["tile"]), self.model)
        self.supervise(STALL * self.per_tile(table["tile"], table["base_stride"] != 0))
        state[:] = state[:, state[CLOCK].argmax(), None].copy()
        state[CLOCK] += self.model.phase_cycles
        state[CLOCK, table["tile"]] += table["horizon"]
        state[EXCHANGE] += self.model.phase_cycles + op.horizon

    def repeat(self, op: target.RepeatOp) -> None:
        moving = [tiles for step in op.body.block.ops for tiles in moving_tiles(step).values()]
        words = 1 + sum(map(self.per_tile, moving))
        stage, leaving = np.maximum(words, STALL), STALL + 1
        self.supervise(1 + stage + words)
        before = self.state
        for _ in range(min(op.count.value.data, 2)):
            before = self.state.copy()
            self.run(op.body.ops)
            self.supervise(2 * stage + words + 1 + JUMP)
        # A barrier levels the clocks, so every iteration after the first adds the same.
        self.state += max(op.count.value.data - 2, 0) * (self.state - before)
        self.supervise(leaving - 1 - JUMP)

    def run(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            match op:
                case target.CallOp():
                    self.call(op)
                case target.ExchangeOp():
                    self.exchange(op)
                case target.RepeatOp():
                    self.repeat(op)


def predict_ops(ops: Iterable[Operation], settings: Settings, version: int) -> Prediction:
    clocks = _Clocks(settings, version)
    clocks.supervise(START)
    clocks.run(ops)
    clocks.supervise(JUMP + runtime.COMPLETE_CYCLES)
    cycles, estimated, exchange = clocks.state[:, clocks.state[CLOCK].argmax()].tolist()
    return Prediction(cycles, exchange, estimated)


def predict_block(body: Block, settings: Settings, version: int = target.VERSION) -> Prediction:
    """Of several programs, the sum: one call of each."""
    each = [astuple(predict_ops(ops, settings, version)) for ops in programs_of(body).values() or [body.ops]]
    return Prediction(*map(sum, zip(*each, strict=True)))


def predict_function(function: FuncOp, settings: Settings) -> Prediction:
    check_program(function, settings.tiles)
    return predict_block(function.body.block, settings, target.version_of(function))


@dataclass(frozen=True)
class PredictPass(Pass):
    """Notes on the function how many cycles the simulator will count, and how many of them are exchange."""

    name = "target-predict"
    stage = "target"
    contract = linear(tile_bytes=4, keeps=0.25)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        function = low.main_function(module)
        context.walk(function)
        for name, cycles in vars(predict_function(function, context.settings)).items():
            function.attributes[name] = IntegerAttr(cycles, i64)
