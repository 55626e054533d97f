"""Lowers a planned graph to mid."""

from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ipu_dialects import graph, low, mid
from ipu_dialects.base import error_at
from ipu_dialects.moves import Move
from ipu_dialects.settings import store_settings
from ipu_dialects.source import Source
from ipu_passes.cost.calls import KernelCall
from ipu_passes.graph.precision import precision_of
from ipu_passes.lowerings.builder import ENTRY, Input
from ipu_passes.lowerings.lowering import PlanError
from ipu_passes.lowerings.values import Node, Tensor
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.planning.pins import plan_text
from ipu_passes.planning.program import Event, Program, program_of
from ipu_passes.planning.stepping import CARRIED, LOOP, Frontier, Read, plan_keys, refusal, step


@dataclass
class _Loop:
    """The body of a mid.repeat as it is being built. Operands are added as the body comes to need them."""

    block: Block = field(default_factory=Block)
    groups: tuple[dict[SSAValue, SSAValue], ...] = field(default_factory=lambda: ({}, {}, {}))
    """The operand of each carried, invariant and stacked argument."""

    def argument(self, group: int, operand: SSAValue, node: Node | None = None) -> SSAValue:
        index = sum(map(len, self.groups[: group + 1]))
        argument = self.block.insert_arg(mid.TensorType(node.layouts[0]) if node else operand.type, index)
        self.groups[group][argument] = operand
        return argument

    def inside(self, value: SSAValue) -> SSAValue:
        owner = value.owner
        if self.block in (owner, owner.parent):
            return value
        known = [argument for argument, operand in self.groups[1].items() if operand is value]
        return known[0] if known else self.argument(1, value)


@dataclass
class FollowPlans(RewritePattern):
    """Puts the mid ops of each graph op before it. Views leave nothing until some later op needs their bytes."""

    program: Program
    frontier: Frontier = field(default_factory=Frontier)
    values: dict[Tensor, SSAValue] = field(default_factory=dict)
    loop: _Loop = field(default_factory=_Loop)

    def __post_init__(self) -> None:
        self.events = {event.op: event for event in self.program.events}

    def _op(self, node: Node, label: str, inputs: list[SSAValue]) -> Operation:
        match action := node.action:
            case Input():
                return mid.InputOp(action.name, action.view, node.layouts[0])
            case Read():
                return (mid.OutputOp if action.is_output else mid.CheckpointOp)(action.name, inputs[0], action.view)
            case Move():
                sources = [(value, view) for value, (_, view) in zip(inputs, action.sources, strict=True)]
                return mid.MoveOp(label, sources, action.target, action.take)
            case KernelCall():
                return mid.ComputeOp(label, action.kernel, inputs, action.results, dict(action.params), node.absorbs)
        return mid.ParameterOp(label, action, node.layouts[0])

    def _build(self, node: Node, event: Event, outer: list[Operation]) -> list[SSAValue]:
        loop, op = self.loop, event.op
        inputs = [self.values[tensor] for tensor in node.inputs]
        if node.action in (CARRIED, ENTRY):
            return [loop.argument(0 if node.action == CARRIED else 2, inputs[0], node)]
        in_body = event.iterations and not isinstance(node.action, Input | Source)
        inputs = [loop.inside(value) for value in inputs] if in_body else inputs
        if node.action == LOOP and isinstance(repeat := op.parent_op(), graph.RepeatOp):
            loop.block.add_op(mid.YieldOp(inputs))
            groups = [list(group.values()) for group in loop.groups]
            new = mid.RepeatOp(repeat.label or repeat.name, repeat.count, groups, Region(loop.block))
            self.loop, in_body = _Loop(), False
        else:
            named = op.parent_op() if isinstance(op, graph.YieldOp) else op
            new = self._op(node, getattr(named, "label", None) or getattr(op, "tensor_name", op.name), inputs)
        new.location = op.location
        loop.block.add_op(new) if in_body else outer.append(new)
        return list(new.results)

    def _follow(self, event: Event, outer: list[Operation]) -> None:
        op, plan = event.op, event.op.plan or {}
        try:
            if lacking := [key for key in plan_keys(op, plan) if key not in plan]:
                raise error_at(
                    op, f"the plan of '{op.label or op.name}' lacks {', '.join(lacking)}; run graph-plan first"
                )
            self.frontier, builder = step(self.program, event, plan, self.frontier)
        except PlanError as error:
            raise error_at(op, refusal(op, plan, error)) from None
        for node in builder.nodes:
            results = self._build(node, event, outer)
            self.values.update({Tensor(node, number): value for number, value in enumerate(results)})

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.GraphOp, rewriter: PatternRewriter) -> None:
        if isinstance(op.parent_op(), graph.RepeatOp):
            return
        outer: list[Operation] = []
        for inner in graph.graph_ops(op):
            if inner in self.events:
                self._follow(self.events[inner], outer)
        rewriter.insert(outer)


@dataclass(frozen=True)
class LowerGraphPass(Pass):
    """Lowers each graph op to mid ops by following its plan."""

    name = "graph-lower"
    stage = "graph"
    produces = "mid"
    contract = linear(visits=2, analyses=0.01, workspace=8192, retained=8192)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        main, ops = low.main_function(module), list(graph.graph_ops(module))
        plans = {op.label: plan_text(op.plan) for op in ops if op.label and op.plan}
        pattern, flops = FollowPlans(program_of(module, context)), graph.total_flops(module)
        store_settings(module, precision=precision_of(module))
        context.rewrite(main, [pattern], recursive=False)
        for op in reversed([op for op in ops if op.parent_op() is main]):
            main.body.block.erase_op(op)
        low.describe_program(main, flops, plans)
