"""The steps of a low program in order, and the steps through which each buffer must keep its bytes."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation

from ipu_dialects import low
from ipu_dialects.base import error_at


@dataclass
class Life:
    """A buffer is live from step `first` through step `last`. `role` is one of the memory map's."""

    first: int
    last: int
    role: str = "temporary"
    origin: str = ""


@dataclass(frozen=True)
class Timeline:
    """`steps` begins and ends with the function, for start-up and completion, and has a repeat at both of its ends.

    A `low.program` is there twice: the program before it completes, and its own starts.
    """

    steps: list[Operation]
    lives: dict[low.BufferOp, Life]


def origin_of(op: Operation) -> str:
    """The graph op that a step belongs to, if any."""
    if isinstance(op, low.Step):
        return op.origin.data
    return op.label.data if isinstance(op, low.CheckpointOp) else ""


def _list_steps(parent: FuncOp | low.RepeatOp, steps: list[Operation], declared: dict[low.BufferOp, int]) -> None:
    steps.append(parent)
    for op in parent.body.block.ops:
        if isinstance(op, low.Step | low.CheckpointOp):
            steps.append(op)
        elif isinstance(op, low.ProgramOp):
            steps += [op, op]
        elif isinstance(op, low.RepeatOp):
            _list_steps(op, steps, declared)
        elif isinstance(op, low.BufferOp):
            declared[op] = len(steps)
        elif not isinstance(op, low.BindOp | low.StepOp | ReturnOp):
            raise error_at(op, f"'{op.name}' cannot be part of a low program; lower it or remove it first")
    steps.append(parent)


def timeline(function: FuncOp) -> Timeline:
    steps: list[Operation] = []
    declared: dict[low.BufferOp, int] = {}
    _list_steps(function, steps, declared)
    ends = {op: index for index, op in enumerate(steps)}
    starts = {op: index for index, op in reversed(list(enumerate(steps)))}
    used: dict[low.BufferOp, Life] = {}
    for step in steps:
        for buffer in map(low.root, step.operands):
            loop = step.parent_op()
            whole = loop if isinstance(loop, low.RepeatOp) and buffer.parent_op() is not loop else step
            used.setdefault(buffer, Life(starts[whole], 0, origin=origin_of(step))).last = ends[whole]
    lives = {buffer: used.get(buffer, Life(index, index)) for buffer, index in declared.items()}
    for bind in function.body.block.ops:
        if isinstance(bind, low.BindOp):
            life, role = lives[low.root(bind.buffer)], bind.role.data
            life.first = life.first if role == low.Role.OUTPUT else 0
            life.last = life.last if role == low.Role.INPUT else len(steps) - 1
            life.role = life.role if life.role == "weight" else str(role.value)
    return Timeline(steps, lives)
