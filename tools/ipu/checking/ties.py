"""Near ties: which integers of a graph would come out otherwise if its floats were off by their rounding errors.

The floats that a comparison, a cast or a rounding reads are shaken, and the rest of the graph is evaluated again. A
difference is excused if some trial gives our value and some trial the reference's.
"""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ipu.checking.comparison import Excuse
from ipu_dialects import graph
from ipu_dialects.graph import FLOATS, Array, GraphOp, dtype_of
from ipu_dialects.mid import CheckpointOp
from ipu_dialects.weights import Weights
from ipu_passes.graph.rules import only_moves, rounds_to_whole
from ipu_target.numbers import MASK_BELOW

NOISE = {"f32": 1e-5, "f16": 5e-3, "f8": 0.15}
"""How far a computed float may be off, as a share of its size plus its tensor's root mean square."""
INPUT_NOISE = {"f32": 0.0, "f16": 2.0**-11, "f8": 2.0**-11}
TRIALS = 48

Key = str | tuple[str, int]
"""The name of an output, or an op's label and iteration."""
Ties = Callable[[Key], Excuse]


def _computed(value: SSAValue) -> set[GraphOp]:
    """The ops whose floats arrive unchanged in `value`."""
    found, seen, pending = set[GraphOp](), {value}, [value]
    while pending:
        if not isinstance(op := pending.pop().owner, GraphOp):
            continue
        if not (only_moves(op) or isinstance(op, graph.CastOp)):
            found.add(op)
            continue
        pending += (sources := {item for item in op.operands if dtype_of(item) in FLOATS} - seen)
        seen |= sources
    return found


def _noises(ops: Sequence[GraphOp], precision: str) -> dict[GraphOp, float]:
    """The noise of each op that a decision reads. What is rounded to a whole number was kept in f32 if it could be."""
    multiplied: set[object] = set()
    noises: dict[GraphOp, float] = {}
    for op in ops:
        if isinstance(op, graph.ProductOp) or op.regions or any(value.owner in multiplied for value in op.operands):
            multiplied.add(op)
        decides = isinstance(op, graph.CompareOp | graph.TopKOp) or rounds_to_whole(op)
        if not decides or dtype_of(op.operands[0]) not in FLOATS:
            continue
        plain = "f32" if rounds_to_whole(op) or precision == "f32" else "f16"
        for source in set().union(*map(_computed, op.operands)):
            if isinstance(source, graph.InputOp):
                noises[source] = INPUT_NOISE[plain]
            elif source.operands and not rounds_to_whole(source):
                noises[source] = NOISE[precision if source in multiplied else plain]
    return noises


class _Shaker(graph.Evaluator):
    """The first run notes what no noise reaches, so that later ones evaluate only the rest."""

    def __init__(self, module: ModuleOp, weights: Weights, precision: str):
        super().__init__(weights)
        ops = list(graph.graph_ops(module))
        self.noises, self.strength, self.random = _noises(ops, precision), 0.0, np.random.default_rng(0)
        self.shaken: set[Operation] = {op for op in ops if isinstance(op.parent_op(), graph.RepeatOp)}
        self.shaken |= {loop for op in self.noises if isinstance(loop := op.parent_op(), graph.RepeatOp)}
        for op in ops:
            if any(value.owner in self.shaken or value.owner in self.noises for value in op.operands):
                self.shaken.add(op)
        self.settled: dict[GraphOp, Sequence[Array]] = {}
        self.integers: dict[Key, Array] = {}

    def compute(self, op: GraphOp, arrays: Sequence[Array]) -> Sequence[Array]:
        if op in self.settled:
            results = self.settled[op]
        else:
            results = super().compute(op, arrays)
            for number, result in enumerate(results) if op in self.shaken else ():
                if result.dtype.kind != "f":
                    self.integers[CheckpointOp.label_for(op.label or "", number), self.iteration or 0] = result
            if op.results and op not in self.shaken:
                users = (use.operation for value in op.results for use in value.uses)
                needed = op in self.noises or any(user in self.shaken or not user.results for user in users)
                self.settled[op] = results if needed else [np.empty(0)] * len(results)
        return [self._shake(op, array) for array in results] if op in self.noises else results

    def _shake(self, op: GraphOp, array: Array) -> Array:
        if array.dtype.kind != "f":
            return array
        sizes = np.abs(np.where(array > MASK_BELOW, np.nan_to_num(array, posinf=0), 0))
        reach = sizes if isinstance(op, graph.InputOp) else sizes + np.sqrt(np.mean(sizes**2))
        noise = self.random.uniform(-self.strength, self.strength, array.shape) * self.noises[op] * reach
        return np.asarray(array + noise, np.float32)


def near_ties(module: ModuleOp, weights: Weights, inputs: Mapping[str, Array], precision: str) -> Ties:
    """The `ties` of `compare`, for a graph on these inputs. Nothing is evaluated until an integer differs."""

    @functools.cache
    def trials() -> list[dict[Key, Array]]:
        shaker, outcomes = _Shaker(module, weights, precision), []
        for trial in range(TRIALS if shaker.noises else 0):
            shaker.state.clear()
            outputs = shaker.run(module, inputs)
            outcomes.append(shaker.integers | {name: each for name, each in outputs.items() if each.dtype.kind != "f"})
            shaker.strength = (1.0, 1.0, 0.3, 0.1)[trial % 4]
        return outcomes

    def excuse(name: Key, actual: Array, expected: Array) -> Array:
        seen = [outputs[name] for outputs in trials() if name in outputs]
        ours, theirs = (np.any([array == wanted for array in seen], axis=0) for wanted in (actual, expected))
        return np.broadcast_to(ours & theirs, actual.shape)

    return lambda name: functools.partial(excuse, name)
