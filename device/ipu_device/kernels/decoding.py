"""The kernels around a decoder's products: sums of partial results, the cache, and attention over a part of it."""

from collections.abc import Sequence

import numpy as np

from ipu_device.kernels.functions import FUNCTIONS
from ipu_device.kernels.kernel import GENERATED, Call, Kernel, KernelFault, OperandRule, Rules, Specialisation, require
from ipu_device.kernels.reduce import check_rows
from ipu_device.kernels.registry import register_kernel
from ipu_target.numbers import round_f16

UNIT = 8
"""The columns of attention's result that travel together."""
RECORD = UNIT + 2
"""Those columns, not yet divided, then the largest score and the sum of the weights."""
NO_SCORE = -1e30
OPTIONAL = ("squares", "bias", "residual")


def optional_inputs(spec: Specialisation) -> dict[str, int]:
    """The number of each input of `sum_parts` after the first."""
    return {name: index for index, name in enumerate(filter(spec.param, OPTIONAL), 1)}


class _RowMajor(Kernel):
    """`ranks` has that of each operand, results first. The last `optional` of them may be left out."""

    ranks: tuple[int, ...]
    optional = 0
    law = GENERATED

    def check(self, spec: Specialisation) -> None:
        ranks = tuple(block.rank for block in spec.operands)
        fits = ranks == self.ranks[: len(ranks)] and len(ranks) >= len(self.ranks) - self.optional
        require(fits, f"takes operands of ranks {list(self.ranks)}")
        check_rows(spec)


@register_kernel
class SumParts(_RowMajor):
    """Adds up `[P, T, B, N]` over P in f32, and finishes a `graph.project` to give `[1, T, N]`.

    Params say which inputs follow: `squares [P, 1, T, C]`, for a norm over `width` with `epsilon`, then `bias [B, N]`
    and `residual [T, N]`. Where B is 2, the `activation` of the first half multiplies the second.
    """

    name = "sum_parts"
    kind = "reduction"

    def check(self, spec: Specialisation) -> None:
        ranks = [3, 4, *(4 if name == "squares" else 2 for name in optional_inputs(spec))]
        require([block.rank for block in spec.operands] == ranks, f"takes operands of ranks {ranks}")
        check_rows(spec)
        require(spec.inputs[0].extents[2] < 3 and spec.inputs[0].grains[3] % 4 == 0, "needs columns in fours")
        require(spec.param("activation", "relu") in ("silu", *FUNCTIONS), "does not know its activation")

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        spec, y = call.spec, call.inputs[0].sum(1)
        given = {name: call.inputs[index] for name, index in optional_inputs(spec).items()}
        if "squares" in given:
            mean = given["squares"].sum((1, 2, 4)) / np.float32(spec.param("width"))
            y = y / np.sqrt(mean + np.float32(spec.param("epsilon")))[..., None, None]
        y = y + given["bias"][:, None] if "bias" in given else y
        first, name = y[:, :, 0], spec.param("activation")
        if name:
            first = first / (1 + np.exp(-first)) if name == "silu" else FUNCTIONS[name].compute(first)
        y = first * y[:, :, 1] if y.shape[2] == 2 else first
        return [(y + given.get("residual", 0))[:, None]]


def _rotated(x: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    (first, second), (cos, sin) = np.split(x, 2, -1), np.split(rotation[:, :, None, None], 2, -1)
    low = round_f16(first * cos) - round_f16(second * sin)
    return np.concatenate([low, round_f16(second * cos) + round_f16(first * sin)], -1)


@register_kernel
class CacheWrite(_RowMajor):
    """Turns queries and keys by `rotation [T, D]`, if there is one, and keeps the keys and values that belong here.

    It takes a `cache [2, G, S, D]`, `heads [T, G, R + 2, D]` of R queries, a key and a value, and the `position [1]`.
    It gives the cache and the queries `[G, T, R, D]`. The param `size` is the whole cache's length.
    """

    name = "cache_write"
    kind = "shape"
    ranks, optional = (4, 4, 4, 4, 1, 2), 1
    updates = True

    def origins(self, spec: Specialisation) -> Sequence[tuple[int, int]]:
        return [(0, 2)]

    def rules(self, spec: Specialisation) -> Rules:
        return Rules((OperandRule(),) * len(spec.operands), in_place=((0, 2),))

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        (cache, heads, position, *rotation), size = call.inputs, int(call.spec.param("size"))
        tokens, start = heads.shape[1], int(position[0, 0])
        if not 0 <= start <= size - tokens:
            index = start + tokens - 1 if start >= 0 else start
            raise KernelFault(0, f"index {index} is out of range for an axis of size {size}")
        turned = _rotated(heads[:, :, :, :-1], rotation[0]) if rotation else heads[:, :, :, :-1]
        cache, local = cache.copy(), start + np.arange(tokens) - call.origins[:, :1]
        tile, token = np.nonzero((local >= 0) & (local < call.used[0][2]))
        cache[tile, 0, :, local[tile, token]] = turned[tile, token, :, -1]
        cache[tile, 1, :, local[tile, token]] = heads[tile, token, :, -1]
        return [cache, turned[:, :, :, :-1].swapaxes(1, 2)]


@register_kernel
class Attend(_RowMajor):
    """Weighs a tile's values by its `scores [G, T, R, S]` times `scale`, up to each token's place after `position`.

    The first result is `[1, T, G * R * D / 8, 10]`: a record for each 8 columns, which `merge_parts` takes. The
    second is room for the weights, each twice.
    """

    name = "attend"
    kind = "dot_general"
    ranks = (4, 5, 4, 4, 1)

    def origins(self, spec: Specialisation) -> Sequence[tuple[int, int]]:
        return [(3, 2)]

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        scores, cache, position = call.inputs
        tiles, _, tokens, _, keys = scores.shape
        last = position + np.arange(tokens) - call.origins[:, :1]
        seen = (np.arange(keys) <= last[..., None])[:, None, :, None]
        scores = np.where(seen, scores, np.float32(NO_SCORE)) * np.float32(call.spec.param("scale"))
        peak = scores.max(-1, keepdims=True)
        weights = np.exp(scores - peak) * seen
        units = (round_f16(weights) @ cache[:, 1, :, None]).reshape(*scores.shape[:-1], -1, UNIT)
        ends = [np.broadcast_to(x[..., None], (*units.shape[:-1], 1)) for x in (peak, weights.sum(-1, keepdims=True))]
        records = np.concatenate([units, *ends], -1).swapaxes(1, 2).reshape(tiles, 1, tokens, -1, RECORD)
        return [records, np.stack([weights, weights], -1)]


@register_kernel
class MergeParts(_RowMajor):
    """Merges the records `[P, T, U, 10]` of P parts of a cache under their common maximum.

    The result is one record `[1, T, U, 10]`, or else the attention itself, `[1, T, U, 8]` in f16.
    """

    name = "merge_parts"
    kind = "flash_attention"
    ranks = (4, 4)

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        columns, peaks, totals = np.split(call.inputs[0], [UNIT, UNIT + 1], -1)
        peak = peaks.max(1, keepdims=True)
        columns, total = ((np.exp(peaks - peak) * x).sum(1, keepdims=True) for x in (columns, totals))
        final = call.spec.results[0].extents[-1] == UNIT
        return [columns / total if final else np.concatenate([columns, peak, total], -1)]
