"""Layer norm and RMS norm. Statistics are f32, and the variance is taken about the mean, in a sweep of its own."""

import functools
from collections.abc import Callable, Sequence

from ipu_device.kernels.norm import STATISTICS
from ipu_passes.codegen.outlines.digits import Position
from ipu_passes.codegen.outlines.rows import Row, Term
from ipu_passes.codegen.outlines.vectors import Vector
from ipu_passes.codegen.outlines.walks import Outliner
from ipu_target.numbers import F16_MAX, itemsize


def _moments(k: Outliner, row: Row, x: Term, operands: Sequence[int]) -> tuple[Vector | None, Vector]:
    """The mean, unless the norm is not centred, and the variance."""
    dtype, share = k.spec.inputs[0].dtype, k.real(1 / k.used[1][-1])
    if k.spec.param("centred") != "1":
        return None, row.sum_of_squares(x, dtype, operands) * share
    mean = row.reduce("add", x, dtype, operands, 8) * share
    # Subtracting in f16 is exact where it matters, near the mean. What rounding the mean adds is taken off again.
    shift = (-mean).convert(dtype)
    squares, error = row.sum_of_squares(lambda at: x(at) + shift, dtype, operands), mean + shift.to("f32")
    return mean, (squares * share - error * error).clamp(0, float("inf"))


def _standardiser(k: Outliner, mean: Vector | None, variance: Vector) -> Callable[[Vector], Vector]:
    """Gives `(x - mean) / deviation`. For f16 it stays in f16, which takes half the turns and two more roundings."""
    dtype, epsilon = k.spec.results[0].dtype, float(k.spec.param("epsilon"))
    factor = (variance + k.real(epsilon)).apply("math.rsqrt")
    in_range = dtype != "f16" or epsilon * F16_MAX**2 >= 1
    factors = [factor.convert(dtype)] if in_range else [factor.apply("math.sqrt").convert(dtype)] * 2
    shift = None if mean is None else (-mean).convert(dtype)
    rest = (
        None if mean is None or shift is None or dtype != "f16" else ((mean + shift.to("f32")) * -factor).convert(dtype)
    )

    def standardise(x: Vector) -> Vector:
        y = functools.reduce(Vector.__mul__, factors, x.to(dtype) if shift is None else x.to(dtype) + shift)
        return y if rest is None else y + rest

    return standardise


def _normalise(
    k: Outliner, row: Row, x: Term, mean: Vector | None, variance: Vector, inputs: Sequence[int], affine: Sequence[int]
) -> None:
    dtype, standardise = k.spec.results[0].dtype, _standardiser(k, mean, variance)
    for at in row.sweep([0, *inputs, *affine], 8 // itemsize(dtype)):
        y = standardise(x(at))
        for operand, combine in zip(affine, (Vector.__mul__, Vector.__add__), strict=False):
            y = combine(y, at.load(operand).to(dtype))
        at.store(0, y)


def norm(k: Outliner) -> None:
    inputs = [1, 2] if k.spec.param("residual") else [1]

    def x(at: Position) -> Vector:
        return at.load(1) + at.load(2) if len(inputs) == 2 else at.load(1)

    for row in k.rows(turns=2, sweeps=3):
        _normalise(k, row, x, *_moments(k, row, x, inputs), inputs, range(1 + len(inputs), len(k.spec.operands)))


def statistics(k: Outliner) -> None:
    for row in k.rows(turns=0.7, sweeps=2, width_of=1):
        (mean, variance), zero = _moments(k, row, lambda at: at.load(1), [1]), k.vector(0, "f32")
        with row.once():
            k.store(row.place(0), k.pack([zero if mean is None else mean, variance, k.real(k.used[1][-1]), zero]))


def _merged_moments(k: Outliner, row: Row) -> tuple[Vector, Vector]:
    """Each part counts by its width, and adds its own variance to that of its mean."""
    parts, zero = k.size(k.used[2][-1] // STATISTICS), k.vector(0, "f32")
    width, total, spread = k.variable(zero), k.variable(zero), k.variable(zero)

    def fields(part: Vector) -> list[Vector]:
        return [k.load(row.place(2).plus(part, 4 * STATISTICS).plus(4 * field), "f32") for field in range(3)]

    with k.loop(parts) as part:
        mean, _, count = fields(part)
        width.value, total.value = width.value + count, total.value + mean * count
    whole = total.value / width.value
    with k.loop(parts) as part:
        mean, variance, count = fields(part)
        spread.value = spread.value + (variance + (mean - whole) * (mean - whole)) * count
    return whole, spread.value / width.value


def apply(k: Outliner) -> None:
    for row in k.rows(turns=1.25, sweeps=1):
        mean, variance = _merged_moments(k, row)
        centre = mean if k.spec.param("centred") == "1" else None
        _normalise(k, row, lambda at: at.load(1), centre, variance, [1], range(3, len(k.spec.operands)))
