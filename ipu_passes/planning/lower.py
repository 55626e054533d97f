"""Lowers a planned graph to mid, with a pattern for each kind of op."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, TensorType, UnrealizedConversionCastOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ipu_dialects import graph, low, mid
from ipu_dialects.settings import store_settings
from ipu_passes.graph.precision import precision_of
from ipu_passes.lowerings.lowering import lowerings_of
from ipu_passes.lowerings.values import Carried, Entry
from ipu_passes.manager import Conversion, Pass, PassContext, bridge, linear
from ipu_passes.planning.pins import plan_text
from ipu_passes.planning.program import program_of
from ipu_passes.planning.saved import SOURCE_DIGEST
from ipu_passes.planning.stepping import has_choices
from ipu_passes.planning.writing import MidWriter
from ipu_target.package import OpEntry


@dataclass
class _Pattern(RewritePattern):
    writer: MidWriter

    def replace(self, op: Operation, rewriter: PatternRewriter) -> None:
        self.writer.write(op, rewriter)
        self.writer.bridge(rewriter, op.results, self.writer.followed[op].values)
        rewriter.erase(op)


@dataclass
class LowerOperator(_Pattern):
    """An op of one class becomes the moves and kernel calls that its `Lowering` built for its plan."""

    kind: type[graph.GraphOp]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if type(op) is self.kind:
            self.replace(op, rewriter)


class LowerHostValue(_Pattern):
    """Inputs, weights and constants leave no op here: the first op to read one has the host lay it out."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: graph.InputOp | graph.ParameterOp | graph.ConstantOp, rewriter: PatternRewriter
    ) -> None:
        self.replace(op, rewriter)


class LowerView(_Pattern):
    """A view leaves no op: it becomes part of the move of whichever op needs the bytes."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.ViewOp | graph.ConcatOp, rewriter: PatternRewriter) -> None:
        self.replace(op, rewriter)


class LowerOutput(_Pattern):
    """graph.output -> mid.output, after a move if the value is more than a reshaping or transposition."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.OutputOp, rewriter: PatternRewriter) -> None:
        self.replace(op, rewriter)


class LowerState(_Pattern):
    """graph.state leaves a mid.state where it is first used. graph.assign and graph.program become their namesakes."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.StateAccess | graph.ProgramOp, rewriter: PatternRewriter) -> None:
        self.replace(op, rewriter)


class LowerRepeat(_Pattern):
    """graph.repeat -> mid.repeat around the same body, whose ops are lowered next and add the operands they need."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.RepeatOp, rewriter: PatternRewriter) -> None:
        writer, body = self.writer, op.body.block
        followed, ops = writer.followed[op], list(body.ops)
        carried, stacked = ([n for n in followed.nodes if isinstance(n.action, kind)] for kind in (Carried, Entry))
        writer.write(op, rewriter, [node for node in followed.nodes if node not in carried + stacked])
        groups = [[writer.values[node.inputs[0]] for node in nodes] for nodes in (carried, (), stacked)]
        loop = rewriter.insert(mid.RepeatOp(op.label or op.name, op.count, groups))
        for node, argument in zip(carried + stacked, loop.body.block.args, strict=True):
            writer.define(node, [argument])
        writer.bridge(rewriter, body.args, followed.values, InsertPoint.at_end(loop.body.block))
        rewriter.inline_block(body, InsertPoint.at_end(loop.body.block))
        for parameter in (inner for inner in ops if isinstance(inner, mid.ParameterOp)):
            _hoist(parameter, loop, rewriter)
        end = writer.followed[ops[-1]]
        writer.define(end.nodes[-1], loop.results)
        writer.bridge(rewriter, op.results, end.values)
        rewriter.erase(op)


def _hoist(parameter: mid.ParameterOp, loop: mid.RepeatOp, rewriter: PatternRewriter) -> None:
    """The host cannot reach into a loop."""
    parameter.detach()
    rewriter.insert(parameter, InsertPoint.before(loop))
    rewriter.replace_uses_with_if(parameter.result, loop.pass_in(parameter.result), lambda use: use.operation != loop)


class LowerYield(_Pattern):
    """graph.yield -> mid.yield, after moves back into the layouts that the loop carries."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.YieldOp, rewriter: PatternRewriter) -> None:
        *moves, results = self.writer.followed[op].nodes
        self.writer.write(op, rewriter, moves)
        rewriter.replace(op, mid.YieldOp([self.writer.seen_from(op, tensor) for tensor in results.inputs]))


class LowerCastToMid(_Pattern):
    """A cast by which a given mid op reads a graph value becomes the move that lays the value out so."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: UnrealizedConversionCastOp, rewriter: PatternRewriter) -> None:
        self.writer.write(op, rewriter)
        (value,) = self.writer.followed[op].values
        bridge(rewriter, op.results[0], [self.writer.seen_from(op, value.tensors[0])])
        rewriter.erase(op)


def _entries(ops: Sequence[graph.GraphOp]) -> list[OpEntry]:
    """What a profile says of the ops that may leave steps."""
    entries: list[OpEntry] = []
    for op in ops:
        if op.label and (op.plan or (op.operands and not isinstance(op, graph.ViewOp))):
            loop = parent.label if isinstance(parent := op.parent_op(), graph.RepeatOp) else None
            entries.append(entry := OpEntry(op.label, op.name.removeprefix("graph."), loop or ""))
            if isinstance(op, graph.RepeatOp):
                entry.iterations, entry.layers = op.count, op.layers
    return entries


@dataclass(frozen=True)
class LowerGraphPass(Conversion):
    """Lowers each graph op to mid ops by following its plan. Ops that are already in mid stay as they are."""

    name = "graph-lower"
    stage = "graph"
    produces = "mid"
    contract = linear(visits=2, analyses=0.01, workspace=8192, retained=8192)

    def is_illegal(self, op: Operation) -> bool:
        if isinstance(op, UnrealizedConversionCastOp):
            return any(isinstance(type, TensorType) for type in op.operand_types)
        return op.dialect_name() not in ("builtin", "func", "mid")

    def has_pattern(self, op: Operation) -> bool:
        if isinstance(op, graph.GraphOp):
            return isinstance(op, graph.RepeatOp) or not has_choices(op) or bool(lowerings_of(op))
        return isinstance(op, UnrealizedConversionCastOp)

    def patterns(self, module: ModuleOp, context: PassContext) -> Sequence[RewritePattern]:
        ops, writer = list(graph.graph_ops(module)), MidWriter(program_of(module, context))
        plans = {op.label: plan_text(op.plan) for op in ops if op.label and op.plan}
        low.describe_program(low.main_function(module), graph.total_flops(module), plans, _entries(ops))
        seeded = [op for op in ops if isinstance(op, graph.ParameterOp) and op.seed is not None]
        low.name_seeded_weights(low.main_function(module), {f"seed{op.seed}": op.tensor_name for op in seeded})
        module.attributes.pop(SOURCE_DIGEST, None)
        store_settings(module, precision=precision_of(module))
        structural = (LowerHostValue, LowerView, LowerOutput, LowerState, LowerRepeat, LowerYield, LowerCastToMid)
        operators = dict.fromkeys(type(op) for op in ops if has_choices(op) and not isinstance(op, graph.RepeatOp))
        return [*(pattern(writer) for pattern in structural), *(LowerOperator(writer, kind) for kind in operators)]


@dataclass(frozen=True)
class LowerAddedPass(Pass):
    """Applies the patterns that plug-ins have added to graph-lower, so that the planner plans around their ops."""

    name = "graph-lower-added"
    stage = "graph"
    contract = linear(0, workspace=64, retained=0)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        LowerGraphPass().apply_added_patterns(module, context)
