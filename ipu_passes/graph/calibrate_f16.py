"""Finds the ops that f16 would spoil on real inputs, such as by a large mean or a growing residual, and pins them."""

import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ipu_dialects import graph
from ipu_dialects.graph import Array, GraphOp, dtype_of
from ipu_dialects.weights import Weights
from ipu_passes.graph.pins import pinned_precision
from ipu_passes.graph.precision import precision_of, retype
from ipu_passes.graph.rounding import Rounder
from ipu_passes.graph.rules import Statics
from ipu_passes.graph.samples import HEADROOM, Sample, evaluate_on, read_samples
from ipu_passes.manager import Pass, PassContext, linear
from ipu_target.numbers import F16_MAX, MASK_BELOW

MAX_OUTPUT_ERROR = {"f16": 0.01, "f8": 0.05}
"""Of the worst element, as a share of its size plus the output's root mean square."""
OWN_SHARE = 0.3
"""An op that causes this share of the allowed error by itself is kept. Plain rounding causes a tenth of that."""
MAX_TRIALS = 64
COPY = linear(4, workspace=24576, retained=12288, name="retype-copy")


def _error(actual: Array, expected: Array) -> float:
    """The worst element's error, or half the error about the mean. For integers, the share that differ."""
    if expected.dtype.kind != "f":
        return float(np.mean(actual != expected))
    judged = np.isfinite(expected) & (expected > MASK_BELOW)
    values = expected[judged].astype(np.float64)
    if not (errors := np.nan_to_num(np.abs(actual[judged] - values), nan=1e30, posinf=1e30)).any():
        return 0.0
    size = np.sqrt(np.mean(values**2)) or 1.0
    about_mean = np.sqrt(np.mean(errors**2)) / max(values.std(), size / 16)
    return float(max((errors / (np.abs(values) + size)).max(), about_mean / 2))


def _halves(op: GraphOp) -> list[int]:
    """Which of the operands and results, counted together, are f16. Attention saturates its own mask."""
    masks = (3,) if isinstance(op, graph.AttentionOp) and op.mask else ()
    values = (*op.operands, *op.results)
    return [index for index, value in enumerate(values) if dtype_of(value) == "f16" and index not in masks]


class _Peaks(Rounder):
    """Evaluates in f32, and notes the largest magnitude that each op holds in f16."""

    def __init__(self, weights: Weights, ops: Sequence[GraphOp]):
        super().__init__(weights, only=())
        self.largest = dict.fromkeys(ops, 0.0)

    def compute(self, op: GraphOp, arrays: Sequence[Array]) -> Sequence[Array]:
        results = super().compute(op, arrays)
        for array in ([*arrays, *results][index] for index in (_halves(op) if op in self.largest else ())):
            ordinary = np.abs(array[np.isfinite(array) & (array > MASK_BELOW)])
            self.largest[op] = max(self.largest[op], float(ordinary.max(initial=0)))
        return results


class _Calibration:
    """Works on a retyped copy of the graph. `candidates` maps its f16 ops to the module's own."""

    def __init__(self, module: ModuleOp, context: PassContext):
        self.copy, self.context = module.clone(), context
        originals = dict(zip(graph.graph_ops(self.copy), graph.graph_ops(module), strict=True))
        retype(self.copy, context)
        statics = Statics()
        movable = (op for op in originals if op.results and not op.regions and op.result not in statics)
        free = (
            op for op in movable if _halves(op) and not (pinned_precision(op) or isinstance(op, graph.KernelCallOp))
        )
        self.candidates = {op: originals[op] for op in free if not (isinstance(op, graph.ProductOp) and op.scales)}

    def keep_f32(self, op: GraphOp, reason: str) -> None:
        original = self.candidates.pop(op)
        original.plan = (original.plan or {}) | {"precision": "f32"}
        self.context.remark(original, f"stays in f32: {reason}")
        self.context.results.setdefault("kept_in_f32", []).append(original.label)

    def keep_in_range(self, samples: Sequence[Sample]) -> list[Sample]:
        """Keeps the ops that come near the end of f16's range, and returns the f32 outputs."""
        peaks = _Peaks(self.context.weights, list(self.candidates))
        outputs = evaluate_on(samples, peaks, self.copy, self.context)
        for op, largest in peaks.largest.items():
            if largest * HEADROOM > F16_MAX:
                self.keep_f32(op, f"it holds values up to {largest:.3g}, and f16 ends at {F16_MAX:g}")
        return outputs

    def errors(self, ops: Sequence[GraphOp], samples: Sequence[Sample], expected: Sequence[Sample]) -> list[float]:
        """The error of the worst output for each sample, when only `ops` are f16."""
        outputs = evaluate_on(samples, Rounder(self.context.weights, set(ops)), self.copy, self.context)
        pairs = zip(outputs, expected, strict=True)
        return [max((_error(actual[name], exact[name]) for name in exact), default=0.0) for actual, exact in pairs]

    def keep_harmful(self, sample: Sample, expected: Sample, total: float, allowed: float) -> None:
        """Halves the most harmful run of ops until single ops are left, or the trials are spent."""
        pending, order, trials = [(-total, 0, list(self.candidates))], itertools.count(1), 0
        while pending:
            negated, _, ops = heapq.heappop(pending)
            if len(ops) > 1 and trials < MAX_TRIALS:
                for half in (ops[: len(ops) // 2], ops[len(ops) // 2 :]):
                    trials += 1
                    if (error := self.errors(half, [sample], [expected])[0]) > OWN_SHARE * allowed:
                        heapq.heappush(pending, (-error, next(order), half))
            elif len(ops) == 1 or -negated > allowed:
                cause = "it" if len(ops) == 1 else f"it is among {len(ops)} ops that"
                for op in ops:
                    self.keep_f32(op, f"{cause} would put an output off by {min(-negated, 1):.1%} in f16")


@dataclass(frozen=True)
class CalibrateF16Pass(Pass):
    """Pins to f32 the ops that overflow f16, or lose too much in it, on the inputs of --calibrate."""

    name = "graph-calibrate-f16"
    stage = "graph"
    contract = linear(1)
    preserves = ("fusion-clusters",)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        ops = context.walk(module)
        if (path := context.settings.calibrate) is None:
            return
        if (precision := precision_of(module)) == "f32":
            return context.warn(module, "--calibrate has no effect in f32")
        context.admit(COPY, ops=len(ops))
        calibration, samples = _Calibration(module, context), read_samples(path, module)
        expected, allowed = calibration.keep_in_range(samples), MAX_OUTPUT_ERROR[precision]
        errors = calibration.errors(list(calibration.candidates), samples, expected)
        if errors[worst := int(np.argmax(errors))] > allowed:
            calibration.keep_harmful(samples[worst], expected[worst], errors[worst], allowed)
