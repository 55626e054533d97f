"""Attention's row kernels: the exponentials of scores, and the merge of a block of keys into running sums."""

from collections.abc import Callable
from dataclasses import dataclass

from ipu_device.kernels.softmax import LOWEST
from ipu_passes.codegen.outlines.digits import Position
from ipu_passes.codegen.outlines.rows import Row, only_row
from ipu_passes.codegen.outlines.vectors import Vector
from ipu_passes.codegen.outlines.walks import Outliner
from ipu_target.numbers import F16_MAX, itemsize

WEIGHTS, STATISTICS, SCORES, MASK = range(4)
_NOTHING = -float("inf")


@dataclass
class _Exponentials:
    """One row. `visible` is how many keys it sees, or True for all."""

    k: Outliner
    row: Row
    visible: Vector | bool

    def __post_init__(self) -> None:
        self.scale, self.is_masked = float(self.k.spec.param("scale")), len(self.k.spec.inputs) > 1
        self.inputs = [SCORES, MASK] if self.is_masked else [SCORES]

    def largest(self, term: Callable[[Position], Vector], dtype: str, *written: int) -> Vector:
        operands = [*written, *self.inputs]
        return self.row.reduce("max", term, dtype, operands, 8, masked=self.visible, unroll=dtype == "f16")

    def total(self, weight: Callable[[Position], Vector], dtype: str) -> Vector:
        """Stores the weights, with zeros for keys that the row does not see, and returns their sum."""
        out = self.k.spec.results[0]

        def stored(at: Position) -> Vector:
            weights = at.masked(weight(at), 0)
            at.store(WEIGHTS, weights.convert("f16").convert("f8") if out.dtype == "f8" else weights.convert(out.dtype))
            return weights

        if out.dtype == "f8":
            self.k.scale_f8(-out.scale)
        operands, lanes = [WEIGHTS, *self.inputs], 8 if dtype == "f16" or out.dtype == "f8" else 2
        return self.row.sum(stored, dtype, operands, lanes, masked=self.visible, unroll=dtype == "f16")

    def plain(self) -> tuple[Vector, Vector]:
        """f16 with no mask. The maximum comes off before the scale goes on, which loses nothing near the maximum."""
        largest = self.largest(lambda at: at.load(SCORES), "f16")
        shift = (-largest).clamp(-F16_MAX, F16_MAX).convert("f16")

        def weight(at: Position) -> Vector:
            x = at.load(SCORES)
            if self.scale != 1:
                return ((x + shift) * self.scale).apply("math.exp")
            # Scores that no product made may hold a mask, and f16 arithmetic turns an infinity into NaN.
            return (x == _NOTHING).choose(0, (x + shift).apply("math.exp"))

        return largest * self.scale, self.total(weight, "f16")

    def level(self) -> Vector:
        """An f16 mask's own maximum comes off first, so that a wholly masked row keeps its scores' digits."""
        return self.largest(lambda at: at.load(MASK), "f16")

    def masked(self, common_level: Vector | None) -> tuple[Vector, Vector]:
        """f16 with a mask."""
        level = self.level() if common_level is None else common_level
        swallowed = level == -F16_MAX
        scale, lift = swallowed.choose(0, self.scale).convert("f16"), (-level).clamp(-F16_MAX, F16_MAX).convert("f16")

        keeps_scores = self.k.spec.results[0].dtype == "f16"  # They wait where their weights will be.

        def score(at: Position) -> Vector:
            return at.load(SCORES) * scale + (at.load(MASK) + lift)

        def kept(at: Position) -> Vector:
            at.store(WEIGHTS, value := score(at))
            return value

        largest = self.largest(kept, "f16", WEIGHTS) if keeps_scores else self.largest(score, "f16")
        shift = (-largest).clamp(-F16_MAX, F16_MAX).convert("f16")

        def weight(at: Position) -> Vector:
            value = at.load(WEIGHTS) if keeps_scores else score(at)
            return (at.load(MASK) == _NOTHING).choose(0, (value + shift).apply("math.exp"))

        return swallowed.choose(LOWEST, level + largest), self.total(weight, "f16")

    def wide(self) -> tuple[Vector, Vector]:
        def score(at: Position) -> Vector:
            x = at.load(SCORES).to("f32") * self.scale
            if not self.is_masked:
                return x
            mask = at.load(MASK)
            return x + (mask.to("f32") if mask.dtype == "f32" else (mask == -F16_MAX).choose(LOWEST, mask.to("f32")))

        largest = self.largest(score, "f32").larger(LOWEST)
        shift = -largest
        return largest, self.total(lambda at: (score(at) + shift).apply("math.exp"), "f32")


def softmax(k: Outliner) -> None:
    spec, causal = k.spec, k.spec.param("causal")
    in_f16 = all(block.dtype == "f16" for block in spec.inputs) and 2**-14 <= float(spec.param("scale")) <= F16_MAX
    one_mask = in_f16 and not causal and len(spec.inputs) > 1 and max(spec.inputs[1].extents[:-1]) == 1
    level = _Exponentials(k, only_row(k, k.places(), spec.operands, 0), True).level() if one_mask else None
    for row in k.rows(turns=2 if in_f16 else 8, sweeps=1 + len(spec.inputs) - one_mask, numbered=bool(causal)):
        visible = (k.origin() + k.size(1 - int(causal)) + row.index).smaller(k.size(k.used[0][-1])) if causal else True
        each = _Exponentials(k, row, visible)
        largest, total = each.wide() if not in_f16 else each.masked(level) if each.is_masked else each.plain()
        with row.once():
            k.store(row.place(STATISTICS), k.pack([largest.larger(LOWEST), total]))


def _divide_f16(row: Row, product: int, reciprocal: Vector) -> None:
    """In two factors, which stay within the normal numbers of f16 however long the row of keys was."""
    first = reciprocal[0].apply("math.sqrt").convert("f16")
    second = (reciprocal[0] / first.to("f32")).convert("f16")
    for at in row.sweep([0, product], 4, unroll=True):
        at.store(0, at.load(product) * first * second)


def merge(k: Outliner) -> None:
    results, out = len(k.spec.results), k.spec.results[0]
    product, statistics, state, old_statistics = range(results, results + 4)
    has_state = len(k.spec.inputs) == 4
    for row in k.rows(turns=2):
        both = k.load(row.place(statistics), "f32", 2)
        largest, total, factors = both[0], both[1], k.vector(1, "f32").spread(2)
        if has_state:
            old = k.load(row.place(old_statistics), "f32", 2)
            highest = largest.larger(old[0])
            factors = (k.pack([largest, old[0]]) - highest).apply("math.exp")
            largest, total = highest, total * factors[0] + old[1] * factors[1]
        if results == 1:
            divisor = (total == 0).choose(1, total)
            factors = factors / divisor if has_state else 1 / divisor
        else:
            with row.once():
                k.store(row.place(1), k.pack([largest, total]))
        if not has_state and out.dtype == k.spec.inputs[0].dtype == "f16":
            _divide_f16(row, product, factors)
            continue
        for at in row.sweep([0, product, state] if has_state else [0, product], 8 // itemsize(out.dtype)):
            value = at.load(product).to("f32") * factors[0]
            at.store(0, (value + at.load(state).to("f32") * factors[1] if has_state else value).convert(out.dtype))
