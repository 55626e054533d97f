"""The two row kernels of attention: exponentials of scores, and merging a block of keys into running sums."""

import math
from collections.abc import Sequence

import numpy as np

from ipu_device.kernels.kernel import (
    GENERATED,
    Call,
    Cost,
    Extents,
    Kernel,
    OperandRule,
    Rules,
    Specialisation,
    require,
    same_storage,
)
from ipu_device.kernels.registry import register_kernel
from ipu_target.block import left_order, panel_depth
from ipu_target.numbers import F16_MAX, ceil_div, round_f16

RANDOM_DATA_FACTOR = 1.15
"""Several rows of random scores took this much longer on a card than the law, which fits constant scores."""
LOWEST = float(np.finfo(np.float32).min)


def softmax_cycles(rows: int, keys: int, padded: int, to_f8: bool = False) -> int:
    """The cheapest schedule for f16 scores."""
    panels, tail, rounds = max(keys // 16, 1), keys % 16, ceil_div(rows, 6)
    if keys == padded:
        cycles = 222 + 6 * rounds * (37 + 41 * panels)
    else:
        cycles = 234 + 6 * rounds * (85 + 41 * panels + 10 * ceil_div(tail, 2) + 10 * max(padded // 16 - panels - 1, 0))
    cycles += to_f8 * 6 * rounds * (8 + 7 * padded // 16)
    if keys >= 128:
        thirds = ceil_div(padded, 48)
        cycles = min(
            cycles, 408 + 6 * ceil_div(rows, 2) * (123 + 41 * thirds + to_f8 * (8 + 7 * thirds)) + 126 * rounds
        )
    return round(cycles * RANDOM_DATA_FACTOR) if rows > 1 else cycles


def merge_cycles(rows: int, values: int, first: bool, last: bool, to_f16: bool) -> int:
    fixed, per_pair, closing = (25, 4, 3) if first else (32, 6, 5)
    row = fixed + 3 * to_f16 + 3 * (values // 16) + ceil_div(values, 2) * (per_pair + to_f16) + closing * last
    return 222 + 6 * ceil_div(rows, 6) * row


@register_kernel
class Softmax(Kernel):
    """Unnormalised `exp(scale x + mask - maximum)` of whole rows in left order, with zeros in the padding.

    The second result holds each row's f32 maximum and denominator. An optional second input is the additive mask.
    With `causal`, row i sees keys up to `i - causal`, which is where this block of keys starts. A row that sees
    nothing gives zeros.
    """

    name = "softmax"
    kind = "row_pipeline"
    law = GENERATED

    def check(self, spec: Specialisation) -> None:
        require(len(spec.results) == 2 and len(spec.inputs) in (1, 2), "takes scores and gives two results")
        float(spec.param("scale"))
        for block in (spec.results[0], spec.inputs[0]):
            width = max(16, panel_depth(block.dtype))
            require(block.rank >= 2 and block.has_order(left_order(block.rank, width)), "needs rows in left order")

    def rules(self, spec: Specialisation) -> Rules:
        scratch = OperandRule(over_read=24 * math.prod(spec.results[0].extents[:-1]))
        operands = (OperandRule(), scratch, *(OperandRule(),) * len(spec.inputs))
        return Rules(operands, in_place=tuple(pair for pair in same_storage(spec) if pair[1] == 2))

    def origins(self, spec: Specialisation) -> Sequence[tuple[int, int]]:
        return [(0, spec.results[0].rank - 2)] if spec.param("causal") else []

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        out, in_f32 = spec.results[0], spec.inputs[0].dtype == "f32"
        *batch, rows, padded = out.padded(used[0])
        # Rows of one matrix share their panels, so each matrix is a launch of its own.
        cycles = math.prod(batch) * softmax_cycles(rows, used[0][-1], padded, out.dtype == "f8")
        # A mask is one more add in each of the two passes over the scores.
        masks = len(spec.inputs) - 1 + bool(spec.param("causal"))
        cycles += masks * 2 * 18 * ceil_div(math.prod(batch) * rows * padded, 24)
        return Cost(cycles * (1 + in_f32), out.dtype != "f16" or masks > 0)

    def _scores(self, call: Call) -> np.ndarray:
        spec, scale = call.spec, np.float32(call.spec.param("scale"))
        in_f16 = spec.inputs[0].dtype == "f16"
        scores = call.unpadded(0) * (np.float32(np.float16(scale)) if in_f16 else scale)
        if len(call.inputs) > 1:
            mask = call.unpadded(1)
            # A mask that f16 has saturated stands for one so large that it swallows the score.
            scores = scores + (np.where(mask == -F16_MAX, LOWEST, mask) if spec.inputs[1].dtype == "f16" else mask)
        if spec.param("causal"):
            rows = call.origins[:, 0].reshape(-1, *[1] * (scores.ndim - 1)) + np.arange(scores.shape[-2])[:, None]
            scores = np.where(np.arange(scores.shape[-1]) + int(spec.param("causal")) <= rows, scores, -np.inf)
        return scores

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        scores = self._scores(call)
        maximum = np.maximum(scores.max(axis=-1, keepdims=True), LOWEST)
        weights = np.exp(scores - maximum)
        if call.spec.inputs[0].dtype == "f16":
            eights = round_f16(np.add.reduceat(round_f16(weights), np.arange(0, weights.shape[-1], 8), axis=-1))
            weights, total = weights.astype(np.float16), eights.sum(axis=-1, keepdims=True)
        else:
            total = weights.sum(axis=-1, keepdims=True)
        return [weights, np.concatenate([maximum, total], axis=-1)]


@register_kernel
class Merge(Kernel):
    """Folds one block of keys into attention's f32 state: `product, statistics[, state, state statistics]`.

    The results are the new state and its statistics or, on the last block, the state over its denominator.
    """

    name = "merge"
    kind = "flash_attention"
    law = GENERATED

    def check(self, spec: Specialisation) -> None:
        require(len(spec.results) in (1, 2) and len(spec.inputs) in (2, 4), "takes two or four inputs")
        require(spec.results[0].extents == spec.inputs[0].extents, "gives rows as long as the product's")

    def rules(self, spec: Specialisation) -> Rules:
        return Rules(super().rules(spec).operands, in_place=same_storage(spec)[::-1])

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        *batch, rows, values = used[0]
        first, last, to_f16 = len(spec.inputs) == 2, len(spec.results) == 1, spec.results[0].dtype == "f16"
        cycles = math.prod(batch) * merge_cycles(rows, values, first, last, to_f16)
        in_f16 = spec.inputs[0].dtype == "f16"
        return Cost(cycles * (2 - in_f16), to_f16 or not in_f16)

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        state, (maximum, total) = call.unpadded(0), np.split(call.unpadded(1), 2, axis=-1)
        if len(call.inputs) == 4:
            old_maximum, old_total = np.split(call.unpadded(3), 2, axis=-1)
            highest = np.maximum(maximum, old_maximum)
            new, old = np.exp(maximum - highest), np.exp(old_maximum - highest)
            state, maximum, total = state * new + call.unpadded(2) * old, highest, total * new + old_total * old
        if len(call.spec.results) == 2:
            return [state, np.concatenate([maximum, total], axis=-1)]
        return [state / np.where(total == 0, 1, total)]
