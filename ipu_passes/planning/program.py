"""A graph as the flat list of ops that planning and lowering both step through."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnrealizedConversionCastOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ipu_dialects import graph, mid
from ipu_dialects.base import error_at
from ipu_dialects.graph.types import DTYPES
from ipu_dialects.layout import PARTIAL, SHARE
from ipu_dialects.source import Iteration, Literal, Named, Seeded, Source
from ipu_passes.cost.prices import prices_of
from ipu_passes.lowerings.builder import Machine
from ipu_passes.lowerings.lowering import WAYS_TO_LOWER
from ipu_passes.lowerings.values import Value, concatenate
from ipu_passes.manager import PassContext
from ipu_passes.planning.clusters import fusion_clusters
from ipu_passes.planning.meter import StepMeter
from ipu_passes.planning.sharing import shared_weights
from ipu_target import numbers


@dataclass(frozen=True)
class Event:
    """An op that does something on tiles. A loop is its `graph.repeat`, its body and its `graph.yield`.

    In a partly lowered module it may also be a mid op, or a cast to or from a distributed tensor.
    """

    op: Operation
    iterations: int
    """The count of the loop that it is in, or 0."""
    fusable: tuple[int, ...]
    in_region: bool
    """Whether it is a pointwise op that always fuses. All other fusions go by price."""
    dying: tuple[SSAValue, ...]
    """The values that no later event reads."""


@dataclass(frozen=True)
class Program:
    events: list[Event]
    resident: dict[SSAValue, Value]
    """The weights and constants, and the views of them. No plan affects these."""
    machine: Machine
    checkpoints: bool
    shared: frozenset[Source] = frozenset()
    """The weights that rest in one layout for all their readers."""


def label_of(op: Operation) -> str:
    """What messages and mid ops call an op. A cast goes by the op that reads it."""
    if isinstance(op, UnrealizedConversionCastOp) and op.results and (use := op.results[0].first_use):
        return label_of(use.operation)
    label = op.get_attr_or_prop("label")
    return label.data if isinstance(label, StringAttr) and label.data else getattr(op, "tensor_name", op.name)


def rearranged(op: Operation, operands: Sequence[Value]) -> Value | None:
    """The result of an op that only defers a view."""
    if isinstance(op, graph.ViewOp):
        return operands[0].viewed(op.view())
    return concatenate(operands, op.axis) if isinstance(op, graph.ConcatOp) else None


def _host_value(op: Operation, resident: dict[SSAValue, Value]) -> Value | None:
    if isinstance(op, graph.ParameterOp):
        named, moments = Named(op.dtype, op.shape, op.tensor_name, op.factor), (op.mean * op.factor, op.std * op.factor)
        source = named if op.seed is None else Seeded(op.dtype, op.shape, op.seed, *moments)
        return Value.of(source, op.dtype, op.shape)
    if isinstance(op, graph.ConstantOp):
        array = op.array if op.splat is None else np.asarray(op.array[(0,) * len(op.shape)])
        literal = Literal(op.dtype, array.shape, numbers.encode(array, op.dtype).tobytes())
        return Value.of(literal, op.dtype, array.shape).broadcast(*op.shape)
    if op.operands and all(operand in resident for operand in op.operands):
        return rearranged(op, [resident[operand] for operand in op.operands])
    return None


def _pass_into_loop(op: graph.RepeatOp, resident: dict[SSAValue, Value]) -> None:
    for argument, operand in zip(op.invariant_args, op.invariant, strict=True):
        if operand in resident:
            resident[argument] = resident[operand]
    for argument, operand in zip(op.stacked_args, op.stacked, strict=True):
        if operand in resident and (stack := resident[operand].source):
            resident[argument] = Value.of(Iteration(stack.dtype, stack.shape[1:], stack), stack.dtype, stack.shape[1:])


def defined_by(op: Operation) -> Sequence[SSAValue]:
    """The values that exist once an op's event is over."""
    if isinstance(op, graph.YieldOp) and (loop := op.parent_op()):
        return loop.results
    return op.body.block.args if isinstance(op, graph.RepeatOp) else op.results


def machine_of(context: PassContext) -> Machine:
    settings = context.settings
    paired = settings.target.paired_transfers
    return Machine(settings.tiles, paired, settings.replicate_inputs, prices_of(context), StepMeter(context))


def _check_cast(op: UnrealizedConversionCastOp) -> None:
    values = [*op.operands, *op.results]
    layouts = [value.type.data for value in values if isinstance(value.type, mid.TensorType)]
    if (len(op.operands), len(op.results), len(layouts)) != (1, 1, 1):
        raise error_at(op, "the planner takes only a cast of one tensor to or from one distributed tensor")
    layout, whole = layouts[0], next(value.type for value in values if not isinstance(value.type, mid.TensorType))
    if layout.dtype not in DTYPES or whole != graph.tensor_type(layout.logical_shape, layout.dtype):
        raise error_at(
            op, f"a cast cannot change the shape or the element type: {whole} is not {mid.TensorType(layout)}"
        )
    if layout.parts(PARTIAL) > 1 or layout.parts(SHARE) > 1:
        raise error_at(op, "a graph value cannot be partial sums or shares; move it into whole shards first")


def _plannable_ops(block: Block) -> Iterator[Operation]:
    for op in block.ops:
        if isinstance(op, UnrealizedConversionCastOp):
            _check_cast(op)
        elif not isinstance(op, graph.GraphOp | mid.MidOp | ReturnOp):
            raise error_at(op, f"'{op.name}' cannot be planned: it is neither a graph op nor a mid op", WAYS_TO_LOWER)
        if not isinstance(op, ReturnOp):
            yield op
        if isinstance(op, graph.RepeatOp):
            yield from _plannable_ops(op.body.block)


def program_of(module: ModuleOp, context: PassContext) -> Program:
    fusion = context.analysis(fusion_clusters, module)
    in_region = fusion.in_regions
    effects = mid.OutputOp | mid.AssignOp | graph.AssignOp
    if not graph.outputs_of(module) and not any(isinstance(op, effects) for op in module.walk()):
        raise error_at(module, "the graph has no graph.output, so there is nothing to compile")
    graph.inputs_of(module)
    resident: dict[SSAValue, Value] = {}
    ops: list[Operation] = []
    for op in _plannable_ops(graph.main_block(module)):
        if value := _host_value(op, resident):
            resident[op.results[0]] = value
            continue
        ops.append(op)
        if isinstance(op, graph.RepeatOp):
            _pass_into_loop(op, resident)
    shared, last = shared_weights(ops, resident), dict[SSAValue, Operation]()
    for op in ops:
        loop = op.parent_op()
        # All that comes into a loop is held until its end.
        held = loop.body.block.args if isinstance(op, graph.YieldOp) and isinstance(loop, graph.RepeatOp) else ()
        last.update(dict.fromkeys((*op.operands, *defined_by(op), *held), op))
    dying: dict[Operation, list[SSAValue]] = {op: [] for op in ops}
    for value, op in last.items():
        if value not in resident:
            dying[op].append(value)
    counts = [loop.count if isinstance(loop := op.parent_op(), graph.RepeatOp) else 0 for op in ops]
    events = [
        Event(op, count, fusion.fusable.get(op, ()), op in in_region, tuple(dying[op]))
        for op, count in zip(ops, counts, strict=True)
    ]
    return Program(events, resident, machine_of(context), context.settings.checkpoints, shared)
