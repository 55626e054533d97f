"""The laws of pointwise calls with no code: the peer's for single functions, and a sum of members for fused ones."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ipu_device.kernels.expression import Apply, Expression, Input, members
from ipu_device.kernels.functions import FUNCTIONS
from ipu_device.kernels.kernel import Cost, Extents, Specialisation
from ipu_target.block import row_major
from ipu_target.numbers import ceil_div


class Law(NamedTuple):
    launch: int
    body: int
    estimated: bool


def add_partials_law(n: int, partials: int, dtype: str) -> Law:
    """A worker sums 16 bytes at a time, so 32-bit elements take twice the rounds."""
    rounds = ceil_div(n, 48 if dtype == "f16" else 24)
    return Law(282, 6 * rounds * (9 + 2 * partials), dtype != "f16" or n % 8 != 0)


def add_law(n: int) -> Law:
    return Law(504, 18 * ceil_div(n, 24), False) if n % 4 == 0 else Law(450, 54 * ceil_div(n, 12), True)


def gelu_law(n: int) -> Law:
    if n % 16 == 0:
        return Law(330, 462 * ceil_div(n, 96), False)
    busiest = 0
    for pairs in range(ceil_div(n, 2), 0, -8)[:6]:
        blocks = (pairs - 8) // 48 + 1
        tail = max(0, pairs - 48 * blocks)
        busiest = max(busiest, 480 * blocks + 120 * tail + 12 * (tail > 0))
    return Law(330, busiest, n % 2 != 0)


def f8_cast_law(rows: int, columns: int, flat: bool) -> Law:
    """From f16. Unless `flat`, pairs of 16-wide panels merge into 32-wide ones."""
    if flat:
        return Law(330, 24 * ceil_div(rows * columns, 48), False)
    laws = [Law(330, ceil_div(columns, 32) * (120 + 72 * ceil_div(rows, 6)), False)]
    if rows <= 32 and columns >= 192:
        laws.append(Law(330, ceil_div(columns, 192) * (120 + 72 * rows), True))
    return min(laws)


def bias_gelu_cycles(rows: int, width: int) -> int:
    return 222 + rows * (228 + 90 * ceil_div(width, 24))


@dataclass(frozen=True)
class _Shard:
    spec: Specialisation
    padded: Extents

    @property
    def elements(self) -> int:
        return math.prod(self.padded[0])

    def dtypes(self, member: Apply) -> set[str]:
        arguments = (a for a in member.arguments if isinstance(a, Input | Apply))
        return {
            member.dtype,
            *(self.spec.inputs[a.index].dtype if isinstance(a, Input) else a.dtype for a in arguments),
        }

    def is_broadcast(self, argument: Expression) -> bool:
        return isinstance(argument, Input) and math.prod(self.padded[1 + argument.index]) < self.elements

    def rows_and_columns(self) -> tuple[int, int]:
        """Columns run along the axis that is innermost in memory."""
        order = self.spec.results[0].order
        columns = self.padded[0][order[-1][0]] if order else 1
        return self.elements // columns, columns

    def reloads(self, argument: Expression) -> int:
        """How often the loop over a panel must stop to fetch the next values of a broadcast input."""
        if not isinstance(argument, Input) or not self.is_broadcast(argument):
            return 0
        rows, columns = self.rows_and_columns()
        held = math.prod(self.padded[1 + argument.index])
        out = self.spec.results[0]
        in_panels = sum(axis == out.order[-1][0] for axis, _ in out.sequence) > 1
        if held == columns and (in_panels or columns <= 16):
            return ceil_div(columns, 16)
        return 1 if held == 1 else rows * (ceil_div(columns, 16) if in_panels else 1)

    def law(self, member: Apply) -> Law:
        n, dtypes = self.elements, self.dtypes(member)
        if member.function == "add_partials" and isinstance(stack := member.arguments[1], Input):
            return add_partials_law(n, 1 + self.padded[1 + stack.index][0], member.dtype)
        if member.dtype == "f8":
            out = self.spec.results[0]
            flat = all(block.sequence == out.sequence for block in self.spec.inputs if block.extents == out.extents)
            return f8_cast_law(*self.rows_and_columns(), flat)
        if dtypes == {"f16"} and member.function == "gelu_tanh":
            return gelu_law(n)
        # A reload is about 8 bundles, and the six workers take panels or rows in turn.
        reloads = 48 * sum(ceil_div(self.reloads(argument), 6) for argument in member.arguments)
        bundles = FUNCTIONS[member.function].bundles
        if dtypes != {"f16"}:
            return Law(330 if member.function == "cast" else 504, 6 * bundles * ceil_div(n, 12) + reloads, True)
        launch, body, estimated = add_law(n)
        plain_add = member.function == "add" and all(isinstance(a, Input | Apply) for a in member.arguments)
        return Law(launch, body * bundles // 3 + reloads, estimated or not plain_add or reloads > 0)

    def is_row_bias_gelu(self, expression: Apply) -> bool:
        out = self.spec.results[0]
        if str(expression) != "gelu_tanh.f16(add.f16($0, $1))" or not out.has_order(row_major(out.rank)):
            return False
        width = self.rows_and_columns()[1]
        whole = self.padded[1] == self.padded[0]
        return whole and width % 4 == 0 and self.padded[2][-1:] == (width,) == (math.prod(self.padded[2]),)


def pointwise_cost(spec: Specialisation, expression: Apply, used: Extents) -> Cost:
    """A fused kernel pays one launch, the longest of its members', and every member's whole loop."""
    shard = _Shard(spec, tuple(block.padded(n) for block, n in zip(spec.operands, used, strict=True)))
    laws = [shard.law(member) for member in members(expression)]
    cycles = max(law.launch for law in laws) + sum(law.body for law in laws)
    cost = Cost(cycles, len(laws) > 1 or laws[0].estimated)
    if shard.is_row_bias_gelu(expression):
        return min(cost, Cost(bias_gelu_cycles(*shard.rows_and_columns()), False))
    return cost
