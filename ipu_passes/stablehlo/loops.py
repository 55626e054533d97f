"""Turns a loop whose trip count is known into `graph.repeat`.

The body is converted once, on stand-ins for the carried values. The builder has already put outside it all that does
not depend on them. *Counters*, the carried values that depend on nothing but constants and each other, are then run
here. That gives the trip count, and a table of each value that the body makes of them. A look-up at such a value
becomes a stacked operand, which is how a scan reads its weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from ipu_dialects import graph
from ipu_dialects.graph import Array, size_of
from ipu_dialects.graph.builder import Tensor
from ipu_dialects.graph.repeat import MAX_REPEAT_COUNT
from ipu_dialects.graph.types import REFERENCE
from ipu_passes.stablehlo.builder import FOLDABLE, known
from ipu_passes.stablehlo.converter import Converter
from ipu_target.errors import IpuError

MAX_COUNTED_ELEMENTS = 256
MAX_UNROLLED_OPS = 50_000

Step = Callable[[Sequence[Tensor]], Sequence[Tensor]]


@dataclass
class _Trace:
    """One iteration. `nexts` gives the next value of each argument of `block`, and `goes_on` whether it runs."""

    block: Block
    inits: dict[SSAValue, SSAValue]
    nexts: dict[SSAValue, SSAValue]
    goes_on: SSAValue
    counted: set[SSAValue] = field(default_factory=set[SSAValue])
    states: list[dict[SSAValue, Array]] = field(default_factory=list[dict[SSAValue, Array]])
    """The counted values of each iteration, as far as they were needed, and last the counters after the loop."""

    def is_inside(self, value: SSAValue) -> bool:
        return self.block in (value.owner, value.owner.parent)

    def is_counted(self, value: SSAValue) -> bool:
        return value in self.counted or known(value) is not None

    def find_counters(self) -> None:
        small = [arg for arg in self.inits if size_of(arg) <= MAX_COUNTED_ELEMENTS]
        counters, stable = {arg for arg in small if known(self.inits[arg]) is not None}, False
        while not stable:
            self.counted = set(counters)
            for op in self.block.ops:
                is_small = isinstance(op, FOLDABLE) and size_of(op.result) <= MAX_COUNTED_ELEMENTS
                if is_small and all(map(self.is_counted, op.operands)):
                    self.counted.update(op.results)
            kept = {arg for arg in counters if self.is_counted(self.nexts[arg])}
            counters, stable = kept, kept == counters

    def value(self, value: SSAValue, state: dict[SSAValue, Array]) -> Array:
        if value not in state:
            op = value.owner
            assert isinstance(op, graph.GraphOp)
            with np.errstate(all="ignore"):
                array = op.evaluate(*(self.value(operand, state) for operand in op.operands))
            state[value] = np.asarray(array, REFERENCE[op.dtype])
        return state[value]

    def run_counters(self) -> int:
        """The trip count."""
        self.find_counters()
        if not self.is_counted(self.goes_on):
            raise IpuError("its trip count depends on data; use scan, or fori_loop with constant bounds")
        counters = [arg for arg in self.inits if arg in self.counted]
        self.states = [{arg: self.value(self.inits[arg], {}) for arg in counters}]
        while self.value(self.goes_on, state := self.states[-1]):
            if len(self.states) > MAX_REPEAT_COUNT:
                raise IpuError(f"it runs more than {MAX_REPEAT_COUNT:,} times")
            self.states.append({arg: self.value(self.nexts[arg], state) for arg in counters})
        return len(self.states) - 1

    def table(self, g: Converter, value: SSAValue) -> Tensor:
        return g.constant(np.stack([self.value(value, state) for state in self.states[:-1]]), graph.dtype_of(value))

    def stack_for(self, g: Converter, value: SSAValue) -> Tensor | None:
        """The value at every iteration, if that is known before the loop and takes no more room than its source."""
        if value in self.counted:
            return self.table(g, value)
        op = value.owner
        if not isinstance(op, graph.GatherOp) or self.is_inside(op.data) or op.indices not in self.counted:
            return None
        if (len(self.states) - 1) * size_of(value) > size_of(op.data):
            return None
        rows = g.gather(Tensor(g, op.data), self.table(g, op.indices), op.axis)
        return g.transpose(rows, [op.axis, *(axis for axis in range(rows.rank) if axis != op.axis)])


def _trace(g: Converter, inits: Sequence[Tensor], goes_on: Step, step: Step, fixed: Sequence[bool]) -> _Trace:
    block = Block(arg_types=[init.value.type for init in inits])
    with g.inside(block) as arguments:
        carried = [init if stays else arg for init, arg, stays in zip(inits, arguments, fixed, strict=True)]
        (condition,), nexts = goes_on(carried), step(carried)
    starts, ends = ({a.value: x.value for a, x in zip(arguments, group, strict=True)} for group in (inits, nexts))
    if any(arg.type != ends[arg].type for arg in block.args):
        raise IpuError("its body returns other types than it takes")
    return _Trace(block, starts, ends, condition.value)


def _repeat(g: Converter, trace: _Trace, wanted: Sequence[SSAValue]) -> dict[SSAValue, Tensor]:
    """Builds the loop that gives the last values of the `wanted` arguments."""
    carried: list[SSAValue] = []
    outer: list[SSAValue] = []
    stacks: dict[SSAValue, Tensor] = {}
    needed: set[Operation | Block] = set()
    pending, seen = list(reversed(wanted)), set()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if not trace.is_inside(value):
            outer.append(value)
        elif (stack := trace.stack_for(g, value)) is not None:
            stacks[value] = stack
        elif isinstance(value.owner, Block):
            carried.append(value)
            pending.append(trace.nexts[value])
        else:
            needed.add(value.owner)
            pending += reversed(value.owner.operands)
    # Inside the body, passes can read a constant: a splat becomes an immediate, and a mask may be causal.
    constants = [value.owner for value in outer if isinstance(value.owner, graph.ConstantOp)]
    invariant = [value for value in outer if not isinstance(value.owner, graph.ConstantOp)]
    inits, rows = [trace.inits[arg] for arg in carried], [stack.value for stack in stacks.values()]
    loop = graph.RepeatOp(len(trace.states) - 1, inits, invariant, rows)
    body = loop.body.block
    mapping: dict[SSAValue, SSAValue] = dict(zip([*carried, *invariant, *stacks], body.args, strict=True))
    for op in (*constants, *(op for op in trace.block.ops if op in needed)):
        assert isinstance(op, Operation)
        body.add_op(op.clone(mapping))
    body.add_op(graph.YieldOp(*(mapping[trace.nexts[arg]] for arg in carried)))
    return {arg: Tensor(g, result) for arg, result in zip(carried, g.emit(loop).results, strict=True)}


def unrolled(count: int, size: int, carried: Sequence[Tensor], step: Step) -> Sequence[Tensor]:
    if count * size > MAX_UNROLLED_OPS:
        raise IpuError(f"loops cannot be nested, and unrolling this one takes more than {MAX_UNROLLED_OPS:,} ops")
    for _ in range(count):
        carried = step(carried)
    return carried


def loop(
    g: Converter, inits: Sequence[Tensor], goes_on: Step, step: Step, fixed: Sequence[bool], used: Sequence[bool]
) -> Sequence[Tensor]:
    """The carried values once `goes_on` fails. `fixed` ones never change; a result that is not `used` may be wrong.

    Of two nested loops, the shorter is unrolled.
    """
    trace = _trace(g, inits, goes_on, step, fixed)
    try:
        count = trace.run_counters()
        inner = max((op.count for op in trace.block.ops if isinstance(op, graph.RepeatOp)), default=0)
        if g.unrolling or count < max(inner, 2):
            return unrolled(count, len(list(trace.block.walk())), inits, step)
        if inner:
            trace.block.drop_all_references()
            with g.unrolling_loops():
                trace = _trace(g, inits, goes_on, step, fixed)
            trace.run_counters()
        counters = [arg for arg in trace.inits if arg in trace.counted]
        last = {arg: g.constant(trace.states[-1][arg], graph.dtype_of(arg)) for arg in counters}
        changing = [arg for arg, stays, needed in zip(trace.inits, fixed, used, strict=True) if needed and not stays]
        if wanted := [arg for arg in changing if arg not in last]:
            last |= _repeat(g, trace, wanted)
        return [last.get(arg, init) for arg, init in zip(trace.inits, inits, strict=True)]
    finally:
        trace.block.drop_all_references()
