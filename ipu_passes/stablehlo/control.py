"""Patterns for loops and branches, and for the scalars and slices with which an `scf.for` indexes."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.ir import Block, Operation, Region

from ipu_dialects import graph
from ipu_dialects.graph.builder import Tensor
from ipu_dialects.stablehlo import HloOp, element_of, numpy_of
from ipu_passes.graph.rules import splat_of
from ipu_passes.stablehlo.converter import DTYPES, Converter, declared_shape, pattern
from ipu_passes.stablehlo.indexing import slice_at, update_at
from ipu_passes.stablehlo.integers import wrapped
from ipu_passes.stablehlo.loops import loop, unrolled
from ipu_passes.stablehlo.pointwise import literal
from ipu_target.errors import IpuError

_ARITHMETIC = {
    "addi": graph.AddOp,
    "subi": graph.SubOp,
    "muli": graph.MulOp,
    "divsi": graph.DivOp,
    "remsi": graph.RemOp,
}


def _fixed(body: Block) -> list[bool]:
    """Which of the last arguments the body returns as they came."""
    assert body.last_op is not None
    returned = body.last_op.operands
    return [value is arg for value, arg in zip(returned, body.args[len(body.args) - len(returned) :], strict=True)]


def _used(op: Operation) -> list[bool]:
    return [result.first_use is not None for result in op.results]


@pattern("while")
def while_(g: Converter, op: HloOp, *inits: Tensor) -> Sequence[Tensor]:
    condition, body = op.regions
    return loop(
        g, inits, lambda xs: g.convert(condition, xs), lambda xs: g.convert(body, xs), _fixed(body.block), _used(op)
    )


@pattern("scf.for")
def for_(g: Converter, op: scf.ForOp, low: Tensor, high: Tensor, stride: Tensor, *inits: Tensor) -> Sequence[Tensor]:
    if any(splat_of(bound.value) is None for bound in (low, high, stride)) or (splat_of(stride.value) or 0) < 1:
        raise IpuError("its bounds must be constants, and its step positive")

    def step(carried: Sequence[Tensor]) -> list[Tensor]:
        return [carried[0] + stride, *g.convert(op.body, carried)]

    fixed, used = [False, *_fixed(op.body.block)], [False, *_used(op)]
    return loop(g, [low, *inits], lambda carried: [carried[0] < high], step, fixed, used)[1:]


@pattern("graph.repeat")
def repeat(g: Converter, op: graph.RepeatOp, *operands: Tensor) -> Sequence[Tensor]:
    first, second = len(op.results), len(op.results) + op.invariants
    if g.unrolling:
        rows = iter([stack[row] for stack in operands[second:]] for row in range(op.count))
        return unrolled(
            op.count,
            len(op.body.ops),
            operands[:first],
            lambda carried: g.convert(op.body, [*carried, *operands[first:second], *next(rows)]),
        )
    values = [operand.value for operand in operands]
    copy = graph.RepeatOp(op.count, values[:first], values[first:second], values[second:])
    copy.attributes = dict(op.attributes)
    with g.unrolling_loops(), g.inside(copy.body.block, isolated=True) as arguments:
        copy.body.block.add_op(graph.YieldOp(*(x.value for x in g.convert(op.body, arguments))))
    return [Tensor(g, result) for result in g.emit(copy).results]


def _chosen(g: Converter, index: Tensor, branches: Sequence[Region]) -> list[Tensor]:
    """Every tile runs the same steps, so all branches are computed. An index out of range takes the last."""
    if (constant := splat_of(index.value)) is not None:
        return g.convert(branches[int(constant) if 0 <= constant < len(branches) else -1], [])
    results = g.convert(branches[-1], [])
    for number, branch in enumerate(branches[:-1]):
        taken = g.compare("eq", index, number)
        results = [g.select(taken, a, b) for a, b in zip(g.convert(branch, []), results, strict=True)]
    return results


@pattern("case")
def case(g: Converter, op: HloOp, index: Tensor) -> list[Tensor]:
    return _chosen(g, index, op.regions)


@pattern("if")
def if_(g: Converter, op: HloOp, condition: Tensor) -> list[Tensor]:
    return _chosen(g, g.cast(condition, "i32"), op.regions[::-1])


@pattern("arith.constant")
def constant(g: Converter, op: arith.ConstantOp) -> Tensor:
    element = element_of(op.result.type)
    if isinstance(op.value, DenseIntOrFPElementsAttr):
        return literal(g, numpy_of(op.value), element)
    assert isinstance(op.value, IntegerAttr | FloatAttr)
    return literal(g, np.asarray(op.value.value.data), element)


@pattern(*(f"arith.{name}" for name in _ARITHMETIC))
def arithmetic(g: Converter, op: Operation, a: Tensor, b: Tensor) -> Tensor:
    return wrapped(g, g.apply(_ARITHMETIC[op.name.removeprefix("arith.")], a, b), element_of(op.result_types[0]))


@pattern("arith.index_cast", "arith.sitofp")
def cast(g: Converter, op: Operation, x: Tensor) -> Tensor:
    element = element_of(op.result_types[0])
    return wrapped(g, g.cast(x, DTYPES[element]), element)


@pattern("tensor.from_elements")
def from_elements(g: Converter, op: Operation, *elements: Tensor) -> Tensor:
    return g.reshape(g.concat([g.reshape(x, [1]) for x in elements]), declared_shape(op.result_types[0]))


@pattern("tensor.splat", "tensor.empty")
def splat(g: Converter, op: Operation, *element: Tensor) -> Tensor:
    type = op.result_types[0]
    return g.broadcast(element[0] if element else g.constant(0, DTYPES[element_of(type)]), declared_shape(type))


def _box(
    g: Converter, op: tensor.ExtractSliceOp | tensor.InsertSliceOp, offsets: Sequence[Tensor]
) -> tuple[list[Tensor], Sequence[int]]:
    if op.sizes or op.strides or set(op.static_strides.get_values()) - {1}:
        raise IpuError("its sizes must be static, and its strides 1")
    given = iter(offsets)
    starts = [next(given) if start == DYNAMIC_INDEX else g.constant(start) for start in op.static_offsets.get_values()]
    return starts, op.static_sizes.get_values()


@pattern("tensor.extract_slice")
def extract_slice(g: Converter, op: tensor.ExtractSliceOp, x: Tensor, *offsets: Tensor) -> Tensor:
    return g.reshape(slice_at(g, x, *_box(g, op, offsets)), declared_shape(op.result.type))


@pattern("tensor.insert_slice")
def insert_slice(g: Converter, op: tensor.InsertSliceOp, update: Tensor, x: Tensor, *offsets: Tensor) -> Tensor:
    starts, sizes = _box(g, op, offsets)
    return update_at(g, x, g.reshape(update, sizes), starts)
