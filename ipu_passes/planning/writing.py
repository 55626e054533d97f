"""Follows the plans of a graph, and writes the steps that they give as mid ops."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from ipu_dialects import graph, mid
from ipu_dialects.base import error_at
from ipu_dialects.moves import Move
from ipu_dialects.source import Source, children
from ipu_passes.cost.calls import KernelCall
from ipu_passes.lowerings.lowering import PlanError
from ipu_passes.lowerings.values import Assign, Begin, Entry, Given, Input, Kept, MidNode, Read, Tensor, Value
from ipu_passes.manager import bridge
from ipu_passes.planning.program import Program, label_of
from ipu_passes.planning.stepping import Frontier, plan_keys, refusal, step


@dataclass(frozen=True)
class Followed:
    """What an op's plan makes of it: steps, and a value for each result. A loop's values are its body's arguments."""

    label: str
    nodes: Sequence[MidNode]
    values: Sequence[Value]


def follow_plans(program: Program) -> dict[Operation, Followed]:
    """Every lowering runs here, before any op is replaced, so that it sees the graph that the planner saw."""
    followed = {
        op: Followed(label_of(op), (), [value])
        for result, value in program.resident.items()
        if isinstance(op := result.owner, Operation)
    }
    frontier = Frontier()
    for event in program.events:
        op = event.op
        plan = (op.plan or {}) if isinstance(op, graph.GraphOp) else {}
        try:
            if lacking := [key for key in plan_keys(op, plan) if key not in plan]:
                raise error_at(op, f"the plan of '{label_of(op)}' lacks {', '.join(lacking)}; run graph-plan first")
            frontier, builder, values = step(program, event, plan, frontier)
        except PlanError as error:
            raise error_at(op, refusal(op, plan, error)) from None
        followed[op] = Followed(_step_label(op), builder.nodes, values)
    return followed


def _step_label(op: Operation) -> str:
    """A yield's steps belong to its loop."""
    return (getattr(op.parent_op(), "label", None) or op.name) if isinstance(op, graph.YieldOp) else label_of(op)


class MidWriter:
    """What the patterns of graph-lower share: the steps of each op, and the mid value of each tensor so far."""

    def __init__(self, program: Program):
        self.followed = follow_plans(program)
        self.values: dict[Tensor, SSAValue] = {}
        for node in (node for followed in self.followed.values() for node in followed.nodes):
            if isinstance(node.action, Given):
                self.define(node, node.action.op.results)
        self._names: dict[object, str | None] = {
            value.source: result.name_hint
            for result, value in program.resident.items()
            if isinstance(result.owner, graph.ParameterOp)
        }
        self._names |= {
            op.tensor_name: op.result.name_hint for op in self.followed if isinstance(op, graph.InputOp | graph.StateOp)
        }

    def define(self, node: MidNode, results: Sequence[SSAValue]) -> None:
        self.values.update({Tensor(node, number): value for number, value in enumerate(results)})

    def seen_from(self, op: Operation, tensor: Tensor) -> SSAValue:
        """The mid value of a tensor. One from outside the loop that `op` is in is passed in."""
        value, loop = self.values[tensor], op.parent_op()
        return loop.pass_in(value) if isinstance(loop, mid.RepeatOp) else value

    def _source_name(self, source: Source) -> str | None:
        return self._names.get(source) or next(filter(None, map(self._source_name, children(source))), None)

    def _host_op(self, node: MidNode, label: str) -> Operation | None:
        if isinstance(action := node.action, Input):
            new, name = mid.InputOp(action.name, action.view, node.layouts[0]), self._names.get(action.name)
        elif isinstance(action, Kept):
            new, name = mid.StateOp(action.name, node.layouts[0]), self._names.get(action.name)
        elif isinstance(action, Source):
            new, name = mid.ParameterOp(label, action, node.layouts[0]), self._source_name(action)
        else:
            return None
        new.results[0].name_hint = name
        return new

    def _step_op(self, node: MidNode, label: str, inputs: Sequence[SSAValue]) -> Operation:
        match action := node.action:
            case Read():
                return (mid.OutputOp if action.is_output else mid.CheckpointOp)(action.name, inputs[0], action.view)
            case Assign():
                return mid.AssignOp(action.name, *inputs)
            case Begin():
                return mid.ProgramOp(action.name)
            case Move():
                sources = [(value, view) for value, (_, view) in zip(inputs, action.sources, strict=True)]
                return mid.MoveOp(label, sources, action.target, action.take)
            case KernelCall():
                return mid.ComputeOp(label, action.kernel, inputs, action.results, dict(action.params), node.absorbs)
        raise AssertionError(f"{action} is no op of its own")

    def write(self, op: Operation, rewriter: PatternRewriter, nodes: Sequence[MidNode] | None = None) -> None:
        """Inserts the steps of `op` before it. What the host writes goes before the loop that `op` is in."""
        followed, loop = self.followed[op], op.parent_op()
        for node in followed.nodes if nodes is None else nodes:
            if isinstance(node.action, Entry) and isinstance(loop, mid.RepeatOp):
                self.define(node, [loop.step_through(self.values[node.inputs[0]])])
            elif new := self._host_op(node, followed.label):
                rewriter.insert(new, InsertPoint.before(loop if isinstance(loop, mid.RepeatOp) else op))
                self.define(node, new.results)
            else:
                inputs = [self.seen_from(op, tensor) for tensor in node.inputs]
                self.define(node, rewriter.insert(self._step_op(node, followed.label, inputs)).results)

    def bridge(
        self, rewriter: PatternRewriter, old: Sequence[SSAValue], new: Sequence[Value], at: InsertPoint | None = None
    ) -> None:
        """Casts, for each graph value, the tensors that it has become a view of."""
        for result, value in zip(old, new, strict=True):
            bridge(rewriter, result, [self.values[tensor] for tensor in value.tensors], at)
