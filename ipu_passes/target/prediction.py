"""Predicts the simulator's cycle count from a target program, with one clock for each tile."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation

from ipu_dialects import low, target
from ipu_dialects.settings import Settings
from ipu_passes.cost.patching import patch_cycles
from ipu_passes.cost.prices import cost_model_of
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.target.linker import check_program
from ipu_target.cost_model import CostModel

CLOCK, ESTIMATED, EXCHANGE = range(3)


@dataclass(frozen=True)
class Prediction:
    """`exchange_cycles` run from the last arrival at each barrier to the end of its phase.

    `estimated_cycles` are those on the critical path that rest on estimated laws.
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


def _advance(op: Operation, state: np.ndarray, model: CostModel) -> None:
    tiles = state.shape[1]
    if isinstance(op, target.CallOp):
        table, cycles = op.rows.data, call_cycles(op, model)
        state[CLOCK] += np.bincount(table["tile"], cycles, tiles).astype(np.int64)
        state[ESTIMATED] += np.bincount(table["tile"], cycles * (table["estimated"] != 0), tiles).astype(np.int64)
    elif isinstance(op, target.ExchangeOp):
        if op.patches:
            state[CLOCK] += patch_cycles(np.bincount(op.patches.data["tile"], minlength=tiles), model)
        state[:] = state[:, state[CLOCK].argmax(), None].copy()
        state[CLOCK] += model.phase_cycles
        state[CLOCK, op.rows.data["tile"]] += op.rows.data["horizon"]
        state[EXCHANGE] += model.phase_cycles + op.horizon
    elif isinstance(op, target.RepeatOp):
        _run(op.body.block, state, model)
        if further := op.count.value.data - 1:
            # A barrier levels the clocks, so every iteration after the first adds the same.
            before = state.copy()
            _run(op.body.block, state, model)
            state += (further - 1) * (state - before)


def _run(body: Block, state: np.ndarray, model: CostModel) -> None:
    for op in body.ops:
        _advance(op, state, model)


def predict_block(body: Block, settings: Settings) -> Prediction:
    state = np.zeros((3, settings.tiles), np.int64)
    _run(body, state, cost_model_of(settings))
    cycles, estimated, exchange = state[:, state[CLOCK].argmax()].tolist()
    return Prediction(cycles, exchange, estimated)


def predict_function(function: FuncOp, settings: Settings) -> Prediction:
    check_program(function, settings.tiles)
    return predict_block(function.body.block, settings)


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
