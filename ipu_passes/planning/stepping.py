"""Carries out one event under one plan. Planning does this many times to compare, and lowering once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Operation, SSAValue

from ipu_dialects import graph, mid
from ipu_dialects.layout import REPLICA, Layout
from ipu_dialects.moves import Move
from ipu_dialects.source import Source
from ipu_passes.cost.calls import KernelCall
from ipu_passes.cost.routes import price_move
from ipu_passes.lowerings.builder import Builder
from ipu_passes.lowerings.elementwise import SPREADS
from ipu_passes.lowerings.homes import open_state
from ipu_passes.lowerings.hubs import on_hubs
from ipu_passes.lowerings.lowering import (
    WAYS_TO_LOWER,
    Lowering,
    Plan,
    PlanError,
    lowerings_of,
    plan_counts,
    plan_word,
    rule,
)
from ipu_passes.lowerings.spreading import in_rows
from ipu_passes.lowerings.values import (
    Action,
    Assign,
    Begin,
    Carried,
    Entry,
    Given,
    Home,
    Input,
    LoopResults,
    MidNode,
    Read,
    State,
    Tensor,
    Unplaced,
    Value,
)
from ipu_passes.planning.program import Event, Program, defined_by, label_of, rearranged
from ipu_target.host_memory import HostMemoryError
from ipu_target.view import View

COMMON_KEYS = ("lowering", "fuse", "tiles", "precision")
"""Keys that any plan may have: which lowering, whether producers may fuse in, how much of the chip the op may use,
and the precision, which the graph passes have already applied."""

CARRIES = ("operand", *SPREADS)
CARRY_LAYOUTS = {**SPREADS, "hubs": on_hubs}
"""A loop of projections carries its values on the `hubs`, where they leave their results."""


@dataclass(frozen=True)
class Frontier:
    """Everything that later events can see."""

    values: dict[SSAValue, Value] = field(default_factory=dict)
    inputs: dict[Unplaced, Value] = field(default_factory=dict)
    outputs: tuple[Tensor, ...] = ()
    homes: dict[State | Source, Home] = field(default_factory=dict)


def plan_keys(op: Operation, plan: Plan) -> tuple[str, ...]:
    """The keys that make a plan for `op` complete."""
    if isinstance(op, graph.RepeatOp):
        return ("carry",)
    return lowering_for(op, plan).keys if has_choices(op) else ()


def has_choices(op: Operation) -> bool:
    structural = (graph.PortOp, graph.StateAccess, graph.ParameterOp, graph.ConstantOp, graph.YieldOp)
    return isinstance(op, graph.GraphOp) and not isinstance(op, (*structural, graph.ViewOp, graph.ConcatOp))


def lowering_for(op: Operation, plan: Plan) -> Lowering:
    known, name = lowerings_of(op), plan.get("lowering", "")
    rule(known, f"no lowering is registered for {op.name}\nnote: {WAYS_TO_LOWER}")
    if not name and name not in known:
        return next(iter(known.values()))
    rule(name in known, f"lowering={name} must be one of: {', '.join(filter(None, known)) or 'none'}")
    return known[name]


def _carry(b: Builder, value: Value, choice: str) -> Value:
    """The value as a loop's body first sees it."""
    stored = value.stored if choice == "operand" else None
    if stored and stored[0].layout.parts(REPLICA) == 1:
        layout, back = stored[0].layout, stored[1]
    else:
        shape = value.shape if len(value.shape) < 3 else (math.prod(value.shape[:-1]), value.shape[-1])
        layout, back = CARRY_LAYOUTS.get(choice, in_rows)(value.dtype, shape, b.tiles), View(shape).reshape(value.shape)
    layout = layout.like(value.dtype)
    return b.add(MidNode(Carried(), (_exactly(b, value.viewed(back.inverse()), layout),), (layout,))).value.viewed(back)


def _exactly(b: Builder, value: Value, layout: Layout) -> Tensor:
    """A loop's types must match to the letter, so a tensor that promises more forgets it."""
    tensor = b.move(value, layout)
    if tensor.layout == layout:
        return tensor
    return b.add(MidNode(Move(((tensor.layout, View(layout.logical_shape)),), layout), (tensor,), (layout,)))


def _enter(op: graph.RepeatOp, plan: Plan, b: Builder, operands: Sequence[Value]) -> list[Value]:
    for value in operands[len(op.results) :]:
        for leaf, view in value.pieces:
            if isinstance(leaf, State):  # Inside the loop, it would be taken for one with an entry for each iteration.
                open_state(b, leaf, value.dtype, View(view.source), None)
    choice, first, second = (
        plan_word(plan, "carry", "operand", *CARRY_LAYOUTS),
        len(op.results),
        len(op.results) + op.invariants,
    )
    arguments = [_carry(b, value, choice) for value in operands[:first]] + list(operands[first:second])
    for value in operands[second:]:
        if not value.source:
            stack = b.move(value, replace(in_rows(value.dtype, value.shape[1:], b.tiles), stack=op.count))
            value = b.add(MidNode(Entry(), (stack,), (replace(stack.layout, stack=0),))).value
        arguments.append(value)
    return arguments


def _leave(loop: graph.RepeatOp, b: Builder, operands: Sequence[Value], frontier: Frontier) -> list[Value]:
    carried = [stored for argument in loop.carried_args if (stored := frontier.values[argument].stored)]
    pairs = zip(operands, carried, strict=True)
    yielded = [_exactly(b, value.viewed(view.inverse()), tensor.layout) for value, (tensor, view) in pairs]
    node = b.add(MidNode(LoopResults(), tuple(yielded), tuple(tensor.layout for tensor in yielded))).node
    return [Tensor(node, number).value.viewed(view) for number, (_, view) in enumerate(carried)]


def _read(b: Builder, value: Value, name: str, is_output: bool) -> Tensor:
    tensor, view = b.settle(value)
    b.add(MidNode(Read(name, view, is_output), (tensor,), ()))
    return tensor


def _assign(b: Builder, name: str, value: Value) -> None:
    """If nothing has read the state yet, it takes the layout that the value has."""
    tensor, back = value.stored or (None, View(value.shape))
    state, hosted = open_state(b, State(name), value.dtype, back.inverse(), tensor and tensor.layout)
    b.add(MidNode(Assign(name), (state, b.move(value.viewed(hosted), state.layout)), ()))


def _lowered(event: Event, plan: Plan, b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
    op = event.op
    if (fuse := plan_word({"fuse": "auto", **plan}, "fuse", "auto", "yes", "no")) != "no":
        b.always_fuse = fuse == "yes" or event.in_region
        b.fusable = {tensor for index in event.fusable for tensor in operands[index].tensors}
    lowering = lowering_for(op, plan)
    results = lowering.emit(op, plan, b, operands)
    are_values = isinstance(results, list | tuple) and all(isinstance(value, Value) for value in results)
    rule(are_values, f"{type(lowering).__name__}.emit must return a list of Values, such as [tensor.value]")
    fused = any(node.absorbs for node in b.nodes)
    rule(
        fused or fuse != "yes" or not event.fusable,
        "fuse=yes needs its producer on the same tiles, in the same order",
    )
    built = [(value.shape, value.dtype) for value in results]
    expected = [(graph.shape_of(result), graph.dtype_of(result)) for result in op.results]
    rule(built == expected, f"its lowering built {built} for results of {expected}")
    return results


def _across_cast(op: UnrealizedConversionCastOp, b: Builder, value: Value) -> Value:
    return _exactly(b, value, type.data).value if isinstance(type := op.results[0].type, mid.TensorType) else value


class Stepped(NamedTuple):
    frontier: Frontier
    builder: Builder
    results: Sequence[Value]
    """One for each value that the event defines."""


def _step(program: Program, event: Event, plan: Plan, frontier: Frontier) -> Stepped:
    op, outputs = event.op, frontier.outputs
    (tiles,) = plan_counts(plan, "tiles", 1) if "tiles" in plan else (program.machine.tiles,)
    b = Builder(program.machine, min(tiles, program.machine.tiles), event.iterations, shared=program.shared)
    b.inputs, b.homes = dict(frontier.inputs), dict(frontier.homes)
    operands = [program.resident.get(value) or frontier.values[value] for value in op.operands]
    results: Sequence[Value] = []
    if isinstance(op, graph.InputOp):
        results = [Value.of(Unplaced(op.tensor_name, op.in_bytes), op.dtype, op.shape)]
        if op.result.first_use is None:
            b.settle(results[0])
    elif isinstance(op, graph.OutputOp):
        outputs += (_read(b, operands[0], op.tensor_name, True),)
    elif isinstance(op, graph.StateOp):
        results = [Value.of(State(op.tensor_name), op.dtype, op.shape)]
    elif isinstance(op, graph.AssignOp):
        _assign(b, op.tensor_name, operands[0])
    elif isinstance(op, graph.ProgramOp):
        rule(
            all(value in program.resident for value in frontier.values),
            "a value of the program before it is used after it",
        )
        b.inputs, outputs = {}, ()
        b.add(MidNode(Begin(op.tensor_name), (), ()))
    elif isinstance(op, graph.RepeatOp):
        results = _enter(op, plan, b, operands)
    elif isinstance(op, graph.YieldOp) and isinstance(loop := op.parent_op(), graph.RepeatOp):
        results = _leave(loop, b, operands, frontier)
    elif isinstance(op, UnrealizedConversionCastOp):
        results = [_across_cast(op, b, operands[0])]
    elif isinstance(op, mid.MidOp):
        tensors = [value.tensors[0] for value in operands]
        results = [tensor.value for tensor in b.take_as_given(op, tensors)]
        if isinstance(op, mid.OutputOp):
            outputs += tuple(tensors)
    elif value := rearranged(op, operands):
        results = [value]
    else:
        results = _lowered(event, plan, b, operands)
        for number, value in enumerate(results) if program.checkpoints else ():
            _read(b, value, mid.CheckpointOp.label_for(label_of(op), number), False)
    values = {**frontier.values, **dict(zip(defined_by(op), results, strict=True))}
    for value in event.dying:
        del values[value]
    return Stepped(Frontier(values, b.inputs, outputs, b.homes), b, results)


def step(program: Program, event: Event, plan: Plan, frontier: Frontier) -> Stepped:
    """Raises PlanError if the plan cannot be followed from here."""
    try:
        return _step(program, event, plan, frontier)
    except HostMemoryError as error:
        raise PlanError(str(error)) from error


def _held(frontier: Frontier) -> set[Tensor]:
    values = list(frontier.values.values())
    waiting = {leaf for value in values for leaf, _ in value.pieces if isinstance(leaf, Unplaced)}
    values += [value for leaf, value in frontier.inputs.items() if leaf in waiting]
    return {tensor.storage for tensor in (*frontier.outputs, *(t for value in values for t in value.tensors))}


def _is_given_temporary(action: Action) -> bool:
    return isinstance(action, Given) and not isinstance(action.op, mid.ParameterOp)


def peak_bytes(before: Frontier, b: Builder, after: Frontier) -> int:
    """The most bytes of temporaries that a tile holds while the builder's steps run."""
    ends = dict.fromkeys(_held(before), -1)
    for index, node in enumerate(b.nodes):
        ends.update({tensor.storage: index for tensor in node.inputs})
    ends.update(dict.fromkeys(_held(after), len(b.nodes)))
    starts = {node: index for index, node in enumerate(b.nodes)}
    live = [0] * len(b.nodes)
    for tensor, end in ends.items():
        action = tensor.node.action
        if isinstance(action, Move | KernelCall | Input | Carried | LoopResults) or _is_given_temporary(action):
            for index in range(starts.get(tensor.node, 0), min(end + 1, len(live))):
                live[index] += tensor.layout.nbytes
    for index, node in enumerate(b.nodes):
        if isinstance(node.action, Move):
            live[index] += price_move(node.action, b.machine.paired).staging_bytes
    return max(live, default=0)


def refusal(op: Operation, plan: Plan, error: PlanError) -> str:
    text = ",".join(f"{key}={value}" for key, value in plan.items())
    return f"'{label_of(op)}' cannot " + (f"follow the plan '{text}'" if plan else "be lowered") + f": {error}"
