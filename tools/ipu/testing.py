"""Public helpers for testing lowerings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ipu.api import Executable
from ipu.checking.comparison import compare
from ipu.checking.debugging import tolerance_in
from ipu.checking.execute_mid import execute_mid
from ipu.checking.ties import near_ties
from ipu.graph import Graph, Tensor
from ipu_dialects import graph
from ipu_dialects.graph.inputs import seeded_inputs
from ipu_dialects.settings import settings
from ipu_passes.lowerings.lowering import Plan, PlanError
from ipu_passes.manager import Pass, PassContext, PassManager, linear
from ipu_passes.pipelines import named, parse_pipeline
from ipu_passes.planning.finalists import EFFORTS, first_goal
from ipu_passes.planning.pins import pin_text
from ipu_passes.planning.program import label_of, program_of
from ipu_passes.planning.search import Search
from ipu_passes.target.emit import emit

__all__ = ["AWKWARD_SHAPES", "check_lowering"]

AWKWARD_SHAPES = ((1, 1), (3, 17), (33, 7), (37, 257))
"""One element, primes, and one past a panel."""
SUBJECT = "subject"


class _ListPlans(Pass):
    """Notes the subject's candidates that can be followed from where the plain plan leaves its operands."""

    name = "list-plans"
    contract = linear(visits=2, analyses=8)

    def run(self, module: ModuleOp, context: PassContext) -> None:
        program = program_of(module, context)
        search = Search(program, {}, first_goal(program, context, EFFORTS[1][0]), context)
        path, usable = search.run()[0].path(), []
        context.results["others"] = {
            label_of(event.op): state.plan for event, state in zip(program.events, path, strict=True)
        }
        for event, state in zip(program.events, path, strict=True):
            for plan in search.candidates(event) if label_of(event.op) == SUBJECT and state.parent else ():
                try:
                    usable.append(search.after(state.parent or state, event, plan).plan)
                except PlanError:
                    continue
        context.results["plans"] = usable


def _check_plan(g: Graph, planned: ModuleOp, plans: Mapping[str, Plan], inputs: Any, expected: Any) -> None:
    module, manager = planned.clone(), PassManager(g.weights)
    ops = {op.label or "": op for op in graph.graph_ops(module)}
    for label, op in ops.items():
        op.plan = dict(plans.get(label, {})) or None
    pin, shape = pin_text(ops[SUBJECT], plans[SUBJECT]), list(ops[SUBJECT].shape)
    where = f"--pin '{pin}' on {settings(module).tiles} tiles, for a result of {shape}"
    tolerance = tolerance_in(module)
    ties = near_ties(g.module, g.weights, inputs, tolerance.precision)
    manager.run(module, parse_pipeline("graph-lower"))
    failures = compare(execute_mid(module, g.weights, inputs), expected, *tolerance, ties=ties).failures
    assert not failures, f"with poisoned padding, {where}: {failures[0]}"
    manager.run(module, parse_pipeline("mid-to-low,low-to-target"))
    outputs = Executable(emit(module, g.weights)).simulator.run(inputs).outputs
    failures = compare(outputs, expected, *tolerance, ties=ties).failures
    assert not failures, f"in the simulator, {where}: {failures[0]}"


def check_lowering(
    build: Callable[..., Tensor | Sequence[Tensor]],
    shapes: Iterable[Iterable[int]] = AWKWARD_SHAPES,
    tiles: Iterable[int] = (1, 5, 64),
    **options: Any,
) -> int:
    """Checks every candidate plan of the op that `build(g, *shape)` ends with, and returns how many it checked.

    All the op's results are judged, by the rules of `--check`.
    Each plan runs against the graph's reference twice: as mid IR, with poisoned padding and guard bytes around every
    kernel operand, and as a package in the simulator. `options` are those of `ipu.compile`. Raises AssertionError,
    naming the plan as a pin.
    """
    checked = 0
    for shape in shapes:
        g = Graph()
        result = build(g, *shape)
        subject = (result if isinstance(result, Tensor) else result[0]).value.owner
        assert isinstance(subject, graph.GraphOp)
        subject.label = SUBJECT
        for value in subject.results:
            g.output(f"y{value.index or ''}", Tensor(g, value))
        inputs = seeded_inputs(g.module)
        expected = g.evaluate(**inputs)
        for count in tiles:
            module, manager = g.module.clone(), PassManager(g.weights)
            manager.run(module, [named("graph-optimise", tiles=count, **options), _ListPlans()])
            assert manager.results["plans"], f"{subject.name} has no candidate for {list(shape)} on {count} tiles"
            for plan in manager.results["plans"]:
                _check_plan(g, module, {**manager.results["others"], SUBJECT: plan}, inputs, expected)
                checked += 1
    return checked
