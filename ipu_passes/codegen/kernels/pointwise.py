"""An expression at every element. A fused chain loads each input once, and stores only its result."""

import math
from dataclasses import dataclass, field, replace

from ipu_device.kernels.expression import Apply, Expression, Input, members
from ipu_device.kernels.functions import FUNCTIONS
from ipu_device.kernels.pointwise import expression_of, stacked_inputs
from ipu_passes.codegen.outlines.digits import Digit, Position, digits_of, in_vectors, merged
from ipu_passes.codegen.outlines.functions import call
from ipu_passes.codegen.outlines.vectors import NoCode, Operand, Vector
from ipu_passes.codegen.outlines.walks import Outliner
from ipu_target.block import Block
from ipu_target.numbers import ceil_div, itemsize

MOST_UNROLLED_PARTIALS = 7


def _entry(stack: Block) -> Block:
    """One entry of a stack of partial sums."""
    order = tuple((axis - 1, unit) for axis, unit in stack.order if axis)
    return replace(stack, extents=stack.extents[1:], order=order, grains=stack.grains[1:])


@dataclass
class _Evaluation:
    """The expression at one position."""

    k: Outliner
    at: Position
    values: dict[Expression, Vector] = field(default_factory=dict)

    def partials(self, first: Vector, operand: int) -> Vector:
        """Sums in f32. Whole vectors of f16 go through the accumulators, which take 8 lanes in a turn."""
        k, stack, at = self.k, self.k.spec.operands[operand], self.at
        stride = math.prod(stack.extents[1:]) * itemsize(stack.dtype)
        at = at if stride % 16 == 0 else replace(at, places=tuple(replace(x, wide=False) for x in at.places))
        if stack.extents[0] == 1 and first.dtype == stack.dtype != "i1":
            return first + at.load(operand)
        accumulates = first.dtype == stack.dtype == "f16" and at.lanes >= 4
        wide = "f32" if first.is_float else "i32"
        total = None if accumulates else k.variable(first.to(wide).spread(at.lanes))

        def add(term: Vector) -> None:
            if total is None:
                k.accumulate(term.spread(at.lanes))
            else:
                total.value = total.value + term.to(wide)

        if accumulates:
            add(first)
        if stack.extents[0] <= MOST_UNROLLED_PARTIALS:
            for index in range(stack.extents[0]):
                add(at.moved(operand, index, stride).load(operand))
        else:
            with k.loop(k.vector(stack.extents[0], "i32")) as index:
                add(at.moved(operand, index, stride).load(operand))
        return k.drain("f16", at.lanes) if total is None else total.value

    def of(self, expression: Expression) -> Operand:
        if not isinstance(expression, Input | Apply):
            return expression
        if expression not in self.values:
            self.values[expression] = self.vector(expression)
        return self.values[expression]

    def vector(self, expression: Input | Apply) -> Vector:
        if isinstance(expression, Input):
            return self.at.load(1 + expression.index)
        first, last = expression.arguments[0], expression.arguments[-1]
        if expression.function == "add_partials" and isinstance(last, Input):
            return self.partials(self.k.vector(self.of(first), expression.dtype), 1 + last.index).to(expression.dtype)
        return call(self.k, expression.function, expression.dtype, [self.of(each) for each in expression.arguments])


def _zero_padding(k: Outliner, axis: int) -> None:
    """Clears an f8 result from the end of an axis on, starting at the first panel that is not full."""
    out, used = k.spec.results[0], k.used[0]
    every = digits_of([out], out.padded(used), range(out.rank))
    along = sorted((digit for digit in every if digit.axis == axis), key=lambda digit: -digit.unit)
    across, is_inner = merged([digit for digit in every if digit.axis != axis]), every[-1].axis == axis
    for lanes in (8, 4):
        if found := in_vectors(along if is_inner else across, [out], lanes, every[:-1], overrun=False):
            break
    if not found or not found[1].contiguous[0]:
        raise NoCode("it would write f8 in pieces of less than a word")
    along, across = (found[0], across) if is_inner else (along, found[0])
    if not along or along[0].fixed:
        along.insert(0, Digit(1, 1, (0,), False, axis, out.extents[axis]))
    top, first = along[0], used[axis] // along[0].unit
    at = Position(k, (k.operand(0),), ("f8",), found[1]).stepped(top, k.size(first))
    longest = max(across, key=lambda digit: digit.full, default=None)

    def clear(at: Position, digits: list[Digit], left: Vector) -> None:
        if not digits:
            at.store(0, (k.lanes_below(left, lanes) if is_inner else left > 0).choose(at.load(0), 0))
            return
        digit, shared = digits[0], digits[0] is (longest or top)
        with k.loop(digit.count - first if digit is top else digit.count, shared) as index:
            clear(at.stepped(digit, index), digits[1:], left - index * digit.unit if digit in along else left)

    k.barrier()
    clear(at, [*along, *sorted(across, key=lambda digit: digit is longest)], k.size(used[axis] % top.unit))


def pointwise(k: Outliner) -> None:
    spec, expression = k.spec, expression_of(k.spec)
    out, stacked = spec.results[0], stacked_inputs(expression)
    blocks = [out, *(_entry(block) if index in stacked else block for index, block in enumerate(spec.inputs))]
    if (
        len(
            powers := {x.scale for x in spec.inputs if x.dtype == "f8"} | ({-out.scale} if out.dtype == "f8" else set())
        )
        > 1
    ):
        raise NoCode("it converts f8 at several scales")
    for power in powers:
        k.scale_f8(power)
    turns = sum(FUNCTIONS[member.function].bundles for member in members(expression))
    for at in k.elements(turns, 8 if stacked and out.dtype == "f16" else 0, blocks):
        at.store(0, _Evaluation(k, at).vector(expression))
    for axis, grain in enumerate(out.grains):
        if out.dtype == "f8" and any(variant[0][axis] % grain for variant in spec.variants):
            _zero_padding(k, axis)


def widen(k: Outliner) -> None:
    with k.loop(ceil_div(math.prod(k.spec.inputs[0].extents), 4), shared=True) as index:
        word = k.load(k.operand(1).plus(index, 4), "i32")
        for place, value in enumerate((word & 255, word >> 8 & 255, word >> 16 & 255, word >> 24 & 255)):
            k.store(k.operand(0).plus(index, 16).plus(4 * place), value)
