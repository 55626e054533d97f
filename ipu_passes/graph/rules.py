"""What the graph passes share: rewrite rules that replace one value, and questions about values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ipu_dialects import graph
from ipu_dialects.graph import (
    ConcatOp,
    ConstantOp,
    GraphOp,
    ParameterOp,
    RepeatOp,
    ReshapeOp,
    TransposeOp,
    ViewOp,
    shape_of,
)

OpT = TypeVar("OpT", bound=GraphOp)


class Emitter:
    """Inserts ops before `anchor`, with its location."""

    def __init__(self, anchor: Operation, rewriter: PatternRewriter | None = None):
        self.anchor, self.rewriter = anchor, rewriter
        self.made: list[GraphOp] = []

    def __call__(self, op: GraphOp, like: GraphOp | None = None) -> SSAValue:
        """Returns the op's result. It takes the label, plan and location of `like`."""
        op.location = (like or self.anchor).location
        if like is not None:
            op.attributes = like.attributes | op.attributes
        if self.rewriter is not None:
            self.rewriter.insert(op)
        else:
            assert self.anchor.parent is not None
            self.anchor.parent.insert_op_before(op, self.anchor)
        self.made.append(op)
        return op.result

    def reshape(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        return value if shape_of(value) == tuple(shape) else self(ReshapeOp(value, shape))

    def swap_last_axes(self, value: SSAValue) -> SSAValue:
        rank = len(shape_of(value))
        return self(TransposeOp(value, permutation=[*range(rank - 2), rank - 1, rank - 2]))

    def again(self, op: GraphOp, *operands: SSAValue, **parameters: Any) -> SSAValue:
        """`op` on other operands, for the ops whose operands decide their type."""
        kept = {key: getattr(op, key) for key in op.properties}
        return self(type(op)(*operands, **kept | parameters), op)


@dataclass
class Rule(RewritePattern):
    """Replaces the result of an op of a `kind` with what `function` gives, unless that is None.

    A new op that takes an old one's place also takes its label and plan.
    """

    kind: Any
    function: Callable[[Any, Emitter], SSAValue | None]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not isinstance(op, self.kind):
            return
        emit = Emitter(op, rewriter)
        if (value := self.function(op, emit)) is None:
            return
        if emit.made and not any(new.attributes for new in emit.made):
            heir = next((new for new in reversed(emit.made) if not isinstance(new, ViewOp)), emit.made[-1])
            heir.attributes = dict(op.attributes)
        rewriter.replace(op, [], [value])


def replaces(kind: Any) -> Callable[[Callable[[Any, Emitter], SSAValue | None]], Rule]:
    return lambda function: Rule(kind, function)


def made_by(value: SSAValue, kind: type[OpT]) -> OpT | None:
    return value.owner if isinstance(value.owner, kind) else None


def only_user(value: SSAValue) -> Operation | None:
    return value.get_user_of_unique_use()


def splat_of(value: SSAValue) -> float | None:
    return value.owner.splat if isinstance(value.owner, ConstantOp) else None


def either_order(op: Operation) -> tuple[tuple[SSAValue, SSAValue], ...]:
    a, b = op.operands
    return (a, b), (b, a)


def only_moves(op: GraphOp) -> bool:
    """Whether each float of the result is one of an operand's, so that nothing is rounded."""
    if isinstance(op, graph.ReduceOp | graph.PoolOp):
        return op.kind in ("max", "min")
    choosing = graph.GatherOp | graph.ScatterOp | graph.SelectOp | graph.MaxOp | graph.MinOp | graph.TopKOp
    return isinstance(op, ViewOp | ConcatOp | choosing)


def rounds_to_whole(op: GraphOp) -> bool:
    if isinstance(op, graph.CastOp):
        return op.dtype == "i32"
    return isinstance(op, graph.FloorOp | graph.CeilOp | graph.RoundOp | graph.TruncOp)


def takes_infinity(op: GraphOp, index: int) -> bool:
    """Whether operand `index` may be an infinite f16. A tile's f16 arithmetic would make NaN of it."""
    if isinstance(op, graph.AttentionOp):
        return index == 3
    tests = graph.CompareOp | graph.IsNanOp
    return only_moves(op) or isinstance(op, tests | graph.CastOp | graph.ReluOp | graph.SoftmaxOp) or not op.results


class Statics:
    """Knows which values the host can work out: parameters and constants, under views and concats."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, bool] = {}

    def __contains__(self, value: SSAValue) -> bool:
        pending = [] if value in self._known else [value]
        while pending:
            sources = _sources(top := pending[-1])
            if unknown := [source for source in sources if source not in self._known]:
                pending += unknown
                continue
            derived = bool(sources) and all(self._known[source] for source in sources)
            self._known[pending.pop()] = derived or isinstance(top.owner, ParameterOp | ConstantOp)
        return self._known[value]


def _sources(value: SSAValue) -> Sequence[SSAValue]:
    if isinstance(value, BlockArgument):
        loop = value.block.parent_op()
        return [loop.operands[value.index]] if isinstance(loop, RepeatOp) and value.index >= len(loop.results) else []
    return value.owner.operands if isinstance(value.owner, ViewOp | ConcatOp) else []
