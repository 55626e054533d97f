"""Products of a few rows with a matrix, as dot products with f32 sums.

The AMP would spend longer loading a weight than a worker takes to use it: a worker multiplies four at each turn.
"""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ipu_device.kernels import writing
from ipu_device.kernels.body import Body
from ipu_device.kernels.kernel import Call, Cost, Extents, Kernel, OperandRule, Rules, Specialisation, require
from ipu_device.kernels.reduce import check_rows
from ipu_device.kernels.registry import register_kernel
from ipu_device.kernels.writing import WORKER, Launch
from ipu_target.numbers import round_f16, saturate_f16
from ipu_target.topology import WORKERS

LANES = 4
"""The f16 elements of one load. Rows are a multiple of this."""
ROW_TURNS = 6
"""What a dot product takes beyond a turn for each load."""
CHUNKS = (1, 2, 6)
"""The ways in which the workers can share a row whose squares they add."""

_LOAD_BOTH = "ld2x64pace $a0:1, $a2:3, $m0:1+=, $mzero, 0"
_MULTIPLY = "f16v4cmac $a0:1, $a2:3"
_TAKE_SUMS, _ADD_SUMS = "f32v2gina $a4:5, $azeros, 0", "f32add $a4, $a4, $a5"
_CLEAR = ("setzi $a0, 1 << CSR_W_FP_CLR__ZAACC__SHIFT", "uput $FP_CLR, $a0")


def _dots(operands: tuple[int, int, int], batches: int, tokens: int, rows: int, depth: int) -> Launch:
    """`[batches, tokens, rows]` from `[batches, tokens, depth]` and `[batches, rows, depth]`, which are `operands`."""
    w, pitch = Launch("dots"), 2 * depth
    w.pointer("$m2", operands[0], 4, aux=_CLEAR[0])
    w.pointer("$m3", operands[1], aux=_CLEAR[1])
    w.pointer("$m4", operands[2], pitch)
    most = w.take_every_sixth("$m5", rows)
    if batches > 1:
        w.issue(f"setzi $m9, {batches - 1}")
    with w.loop("$m9", batches):
        if tokens > 1:
            w.issue(f"setzi $m8, {tokens - 1}")
        with w.loop("$m8", tokens):
            for copy, original in (("$m0", "$m3"), ("$m1", "$m4"), ("$m10", "$m2"), ("$m7", "$m5")):
                w.issue(f"or {copy}, {original}, 0")
            with w.loop("$m7", most):
                w.issue(_LOAD_BOTH)
                w.repeat(depth // LANES - 1, [(_LOAD_BOTH, _MULTIPLY)])
                w.add("$m1", (WORKERS - 1) * pitch, _MULTIPLY)
                w.issue("or $m0, $m3, 0", _TAKE_SUMS)
                w.issue("", _ADD_SUMS)
                w.issue(f"st32step $a4, $mzero, $m10+=, {WORKERS}")
            if batches * tokens > 1:
                w.add("$m2", 4 * rows)
                w.add("$m3", pitch)
        if batches > 1:
            w.add("$m4", rows * pitch)
    return w


def _scaling(tokens: int, chunks: int, depth: int) -> Launch:
    """Multiplies x by the norm's scale, and adds up its squares. Operands are those of a normed `matvec`."""
    w, pitch = Launch("scaling"), 2 * depth // chunks
    w.pointer("$m0", 3, pitch, aux=_CLEAR[0])
    w.pointer("$m1", 2, pitch, aux=_CLEAR[1])
    w.pointer("$m2", 1, 4)
    if chunks == 2:
        w.issue(f"and $m7, {WORKER}, 1")
    w.pointer("$m3", 5, pitch if chunks > 1 else 0, "$m7" if chunks == 2 else WORKER)
    with w.loop("$m5", w.take_every_sixth("$m5", tokens * chunks)):
        w.issue("or $m4, $m3, 0")
        w.issue(load := "ld64step $a0:1, $mzero, $m0+=, 1")
        bundles = [("ld64step $a2:3, $mzero, $m4+=, 1", "f16v4cmac $a0:1, $a0:1")]
        bundles += [(load, "f16v4mul $a2:3, $a0:1, $a2:3"), ("st64step $a2:3, $mzero, $m1+=, 1", "")]
        w.repeat(pitch // 8, bundles)
        w.add("$m0", (WORKERS - 1) * pitch - 8, _TAKE_SUMS)
        w.add("$m1", (WORKERS - 1) * pitch, _ADD_SUMS)
        w.issue(f"st32step $a4, $mzero, $m2+=, {WORKERS}")
    return w


class WrittenKernel(Kernel):
    """Its code covers its operands' whole blocks, whatever a tile uses of them."""

    @abstractmethod
    def launches(self, spec: Specialisation) -> list[Launch]: ...

    def body(self, spec: Specialisation) -> Body:
        return writing.body(spec, self.launches(spec))

    def cost(self, spec: Specialisation, used: Extents) -> Cost:
        return Cost(writing.cycles(spec, self.launches(spec)), estimated=False)

    def stub_bytes(self, spec: Specialisation) -> int:
        return 64 + sum(6 * len(launch.lines) for launch in self.launches(spec))


def _check_dots(spec: Specialisation, left: int, right: int) -> None:
    check_rows(spec)
    (out, *_), depth = spec.results, spec.operands[left].extents[-1]
    types = out.dtype, spec.operands[left].dtype, spec.operands[right].dtype
    require(types == ("f32", "f16", "f16"), "multiplies f16 into f32")
    depths = {spec.padded(variant)[side][-1] for variant in range(len(spec.variants)) for side in (left, right)}
    require(depths == {depth} and depth % LANES == 0, f"needs rows of one length on all tiles, a multiple of {LANES}")


@register_kernel
class Matvec(WrittenKernel):
    """`x [T, K], w [B, N, K] -> [1, T, B, N]` in f32.

    With a third input, a norm's `scale [K]`, it multiplies x by that first. Its further results are then the sums of
    squares `[1, 1, T, C]` of C chunks of each row of x, and the scaled x.
    """

    name = "matvec"
    kind = "dot_general"
    law = "from its loops: a turn for each 4 weights and 6 for each row, and with a norm 3 for each 4 of x"

    def check(self, spec: Specialisation) -> None:
        ranks, first = [block.rank for block in spec.operands], len(spec.results)
        require(ranks in ([4, 2, 3], [4, 4, 2, 2, 3, 1]), "takes x [T, K], w [B, N, K] and perhaps a scale [K]")
        _check_dots(spec, first, first + 1)
        x, w = spec.inputs[:2]
        require(spec.results[0].extents == (1, x.extents[0], *w.extents[:2]), "has shards that do not multiply")
        if first > 1:
            chunks = spec.results[1].extents[-1]
            require(chunks in CHUNKS and x.extents[1] % (LANES * chunks) == 0, f"cannot cut x in {chunks} chunks")

    def rules(self, spec: Specialisation) -> Rules:
        normed = len(spec.results) > 1
        return Rules((OperandRule(over_read=8),) * len(spec.operands), distinct=((2, 4) if normed else (1, 2),))

    def launches(self, spec: Specialisation) -> list[Launch]:
        (tokens, depth), (halves, rows, _) = spec.inputs[0].extents, spec.inputs[1].extents
        if len(spec.results) == 1:
            return [_dots((0, 1, 2), 1, tokens, halves * rows, depth)]
        return [_scaling(tokens, spec.results[1].extents[-1], depth), _dots((0, 2, 4), 1, tokens, halves * rows, depth)]

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        x, w, *scale = call.inputs
        scaled = round_f16(saturate_f16(x * scale[0][:, None])) if scale else x
        sums = (scaled[:, None] @ w.mT).swapaxes(1, 2)[:, None]
        if not scale:
            return [sums]
        chunks = x.reshape(*x.shape[:2], call.spec.results[1].extents[-1], -1)
        return [sums, np.square(chunks).sum(-1)[:, None, None], scaled]


@register_kernel
class Scores(WrittenKernel):
    """`q [G, T, R, D], cache [2, G, S, D] -> [G, T, R, S]` in f32: each query against each key of its group."""

    name = "scores"
    kind = "dot_general"
    law = "from its loops: a turn for each 4 elements of a key and 6 for each key"

    def check(self, spec: Specialisation) -> None:
        require([block.rank for block in spec.operands] == [4, 4, 4], "takes q [G, T, R, D] and a cache [2, G, S, D]")
        _check_dots(spec, 1, 2)
        out, q, cache = spec.operands
        fits = out.extents == (*q.extents[:3], cache.extents[2]) and q.extents[0] == cache.extents[1]
        require(fits, "has shards that do not multiply")

    def rules(self, spec: Specialisation) -> Rules:
        return Rules((OperandRule(),) * 3, distinct=((1, 2),))

    def launches(self, spec: Specialisation) -> list[Launch]:
        groups, tokens, heads, depth = spec.inputs[0].extents
        return [_dots((0, 1, 2), groups, tokens * heads, spec.inputs[1].extents[2], depth)]

    def compute(self, call: Call) -> Sequence[np.ndarray]:
        return [call.inputs[0] @ call.inputs[1][:, 0, :, None].mT]
