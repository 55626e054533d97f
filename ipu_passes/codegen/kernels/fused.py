"""Traces a kernel's own outline with an expression in the place of its loads from an input, or ahead of its stores."""

from collections.abc import Callable
from dataclasses import replace

from ipu_device.kernels.expression import Apply, Expression, Input
from ipu_device.kernels.fused import parts_of
from ipu_passes.codegen.outlines.builder import Place
from ipu_passes.codegen.outlines.functions import call
from ipu_passes.codegen.outlines.vectors import NoCode, Operand, Vector
from ipu_passes.codegen.outlines.walks import Outliner


class _Inner(Outliner):
    """The builder that the inner kernel sees. It adds to the trace of `outer`."""

    def __init__(self, outer: Outliner):
        vars(self).update(vars(outer))
        self.outer, self.parts = outer, parts_of(outer.spec)
        self.spec, self.used = self.parts.inner, self.parts.of_inner(outer.used)
        self.meeting, self.has_met = self.operand(self.parts.meeting).base, False

    def operand(self, index: int) -> Place:
        return self.outer.operand(self.parts.own[index])

    def origin(self, index: int = 0) -> Vector:
        return self.outer.origin(index)

    def scratch(self, size: int) -> Place:
        return self.outer.scratch(size)

    def _evaluate(self, place: Place, dtype: str, lanes: int, result: Vector | None) -> Vector:
        if dtype != self.spec.operands[self.parts.meeting].dtype:
            raise NoCode("it takes the operand for another type")
        self.has_met = True
        inputs = [
            self.outer.load(replace(place, base=self.outer.operand(index).base), dtype, lanes)
            if index or result is None
            else result
            for index in self.parts.inputs
        ]

        def value(expression: Expression) -> Operand:
            if isinstance(expression, Apply):
                return call(self, expression.function, expression.dtype, [value(x) for x in expression.arguments])
            return inputs[expression.index] if isinstance(expression, Input) else expression

        return self.vector(value(self.parts.expression), dtype).spread(lanes)

    def load(self, place: Place, dtype: str, lanes: int = 1) -> Vector:
        if place.base is not self.meeting:
            return self.outer.load(place, dtype, lanes)
        if not self.parts.meeting:
            raise NoCode("it reads its result back")
        return self._evaluate(place, dtype, lanes, None)

    def store(self, place: Place, value: Vector) -> None:
        if place.base is self.meeting:
            if self.parts.meeting:
                raise NoCode("it writes its input")
            value = self._evaluate(replace(place, wide=False), value.dtype, value.lanes, value)
        self.outer.store(place, value)


def fused(k: Outliner, write_outline: Callable[[Outliner], None]) -> None:
    write_outline(inner := _Inner(k))
    users = {step.name for step in k.trace.steps if inner.meeting.number in step.operands}
    if not inner.has_met or not users <= {"tile.load", "tile.store"}:
        raise NoCode("it has no outline that only loads or stores the operand")
