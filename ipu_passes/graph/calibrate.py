"""Chooses which products take f8 operands, and at what power-of-two scales, by running the graph in f32."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ipu_dialects import graph
from ipu_dialects.base import error_at
from ipu_dialects.graph import ProductOp
from ipu_dialects.graph.inputs import seeded_inputs
from ipu_passes.graph.pins import pinned_precision
from ipu_passes.graph.quantised import Observer, Quantiser, Scales, relative_error
from ipu_passes.graph.rules import Statics
from ipu_passes.graph.samples import HEADROOM, Sample, evaluate_on, read_samples
from ipu_passes.manager import Pass, PassContext, linear
from ipu_target.numbers import choose_scale

# F143 keeps its precision over 15 binades, so room above the largest activation seen costs next to nothing.
BLIND_HEADROOM = 8.0
MAX_OWN_ERROR = 0.075
"""Twice the 3.7% that rounding both operands costs any GEMM. More means that its terms cancel, or underflow."""
MAX_OUTPUT_ERROR = 0.1
"""A cosine of 0.995: half of what --check allows, leaving the rest for other inputs and for f16 sums."""
MAX_TRIALS = 12
SEEDED_DEPTH = 2
"""Seeded layers are alike, so this many iterations stand for all."""


def f8_products(ops: Iterable[Operation], precision: str) -> list[ProductOp]:
    """The products that take f8 operands unless calibration finds that they lose too much."""
    in_f16 = (op for op in ops if isinstance(op, ProductOp) and op.dtype == "f16")
    return [op for op in in_f16 if op.scales or (pinned_precision(op) or precision) == "f8"]


def _costliest(
    ops: Sequence[ProductOp], total: float, error_of: Callable[[Sequence[ProductOp]], float]
) -> list[ProductOp]:
    """The ops to leave in f16 so that the `total` error falls within bounds. Squared errors roughly add."""
    size = -(-len(ops) // MAX_TRIALS)
    groups = [ops[start : start + size] for start in range(0, len(ops), size or 1)]
    shares = [min(error_of(group), 1.0) ** 2 for group in groups]
    allowed, left = sum(shares) * (MAX_OUTPUT_ERROR / total) ** 2, sum(shares)
    chosen: list[ProductOp] = []
    for index in np.argsort(shares, kind="stable")[::-1]:
        if left > allowed:
            chosen += groups[index]
            left -= shares[index]
    return chosen


def _least_bytes(products: Sequence[ProductOp]) -> int:
    """The f8 weights of the products, and the largest of their other operands and results."""
    statics, weights, largest = Statics(), {}, 0
    for op in products:
        loop = op.parent_op()
        for value in (*(op.operands[index] for index in op.scale_names), op.result):
            if value not in statics:
                largest = max(largest, graph.size_of(value))
            elif isinstance(loop, graph.RepeatOp) and value in loop.stacked_args:
                weights[value] = graph.size_of(value) * loop.count
            elif isinstance(value.owner, graph.ParameterOp):
                weights[value] = graph.size_of(value)
    return sum(weights.values()) + largest


class _Calibration:
    def __init__(self, module: ModuleOp, context: PassContext, products: list[ProductOp]):
        self.module, self.context, self.products = module, context, products
        self.scales: dict[ProductOp, Scales] = {op: op.scales for op in products}
        self.optional = [op for op in products if not op.scales and pinned_precision(op) is None]

    def keep_f16(self, op: ProductOp, reason: str) -> None:
        del self.scales[op]
        self.optional.remove(op)
        self.context.remark(op, f"stays in f16: {reason}")

    def choose(self, samples: Sequence[Sample], headroom: float, depth: int | None) -> list[Sample]:
        """Sets scales from the operands' ranges, and returns the f32 outputs."""
        observer, statics = Observer(self.context.weights, self.products, depth), Statics()
        outputs = evaluate_on(samples, observer, self.module, self.context)
        for op in self.products:
            seen = observer.observed[op]
            room = {index: 1.0 if op.operands[index] in statics and not depth else headroom for index in seen.largest}
            self.scales[op] = op.scales or {index: choose_scale(seen.largest[index] * room[index]) for index in room}
            if op in self.optional and (error := seen.error(self.scales[op])) > MAX_OWN_ERROR:
                self.keep_f16(op, f"f8 operands would change its result by {error:.1%}")
        return outputs

    def trial(
        self, ops: Sequence[ProductOp], samples: Sequence[Sample], expected: Sequence[Sample]
    ) -> tuple[float, Quantiser]:
        """The worst relative error of an output when only `ops` are f8."""
        quantiser = Quantiser(self.context.weights, {op: self.scales[op] for op in ops})
        pairs = zip(evaluate_on(samples, quantiser, self.module, self.context), expected, strict=True)
        errors = (relative_error(actual[name], exact[name]) for actual, exact in pairs for name in exact)
        return max(errors, default=0.0), quantiser

    def refine(self, samples: Sequence[Sample], expected: Sequence[Sample]) -> None:
        """Keeps more ops in f16 if the outputs stray too far, and reports what is left."""
        error, quantiser = self.trial(list(self.scales), samples, expected)
        if error > MAX_OUTPUT_ERROR and self.optional:
            for op in _costliest(self.optional, error, lambda ops: self.trial(ops, samples[:1], expected[:1])[0]):
                self.keep_f16(op, f"it is a main cause of an output error of {error:.1%} with f8 operands")
            error, quantiser = self.trial(list(self.scales), samples, expected)
        clipped = {op: quantiser.clipped[op] / quantiser.elements[op] for op in self.scales}
        for op, share in clipped.items():
            scales = " and ".join(map(str, self.scales[op].values()))
            self.context.remark(op, f"f8 at scale {scales}; {share:.4%} of elements clipped")
        self.context.results["calibration"] = {
            "output_error": min(error, 1e30),
            "clipped": {op.label: share for op, share in clipped.items()},
            "kept_in_f16": [op.label for op in self.products if op not in self.scales],
        }


@dataclass(frozen=True)
class CalibratePass(Pass):
    """Gives f8 scales to the products that are to be f8, and keeps in f16 those that would lose too much."""

    name = "graph-calibrate"
    stage = "graph"
    contract = linear(1)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        settings, ops = context.settings, context.walk(module)
        products = f8_products(ops, settings.precision)
        if products and "f8" not in settings.target.formats:
            raise error_at(products[0], f"the target '{settings.target.name}' has no f8; use --precision f16")
        if not products or (not settings.calibrate and all(op.scales for op in products)):
            return
        if settings.target.backend == "ipu" and _least_bytes(products) > settings.tiles * settings.target.tile_bytes:
            for op in products:  # The planner is about to refuse the graph, so running it would only waste memory.
                op.scales = dict.fromkeys(op.scale_names, 0)
            return
        calibration = _Calibration(module, context, products)
        if settings.calibrate:
            samples = read_samples(settings.calibrate, module)
            calibration.refine(samples, calibration.choose(samples, HEADROOM, None))
        else:
            parameters = [op for op in ops if isinstance(op, graph.ParameterOp)]
            synthetic = bool(parameters) and all(op.seed is not None for op in parameters)
            if not synthetic:
                context.warn(products[0], "f8 scales come from random inputs; pass --calibrate IN.npz with real ones")
            calibration.choose([seeded_inputs(module)], BLIND_HEADROOM, SEEDED_DEPTH if synthetic else None)
        for op, scales in calibration.scales.items():
            op.scales = dict(scales)
