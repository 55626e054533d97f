"""The planning pass. All it does to the module is write a `plan` on each op."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ipu_dialects import graph
from ipu_passes.lowerings.lowering import PlanError
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.planning.candidates import is_complete
from ipu_passes.planning.explain import explanation
from ipu_passes.planning.finalists import EFFORTS, Contest, capacity_of, first_goal
from ipu_passes.planning.pins import Plans, load_plans, read_pins, save_plans
from ipu_passes.planning.program import Program, program_of
from ipu_passes.planning.search import Search, weight_bytes
from ipu_passes.planning.stepping import has_choices
from ipu_target.memory_map import UNPLACED, Buffer, OutOfMemoryError
from ipu_target.numbers import itemsize

RUNTIME_BYTES = 11_060
"""Host code, runtime state and stacks: the least that a tile cannot give to tensors."""


def _tensor_bytes(value: object) -> int:
    return graph.size_of(value) * itemsize(graph.dtype_of(value))


def refuse_if_too_large(program: Program, context: PassContext) -> None:
    """No plan can help if the weights, with the operands and results of some op, exceed the chip."""
    tiles, events = program.machine.tiles, program.events
    parts = [(str(event.op.label or event.op.name), "weight", weight_bytes(program, event)) for event in events]
    working = [
        (str(op.label or getattr(op, "tensor_name", op.name)), "temporary", _tensor_bytes(value))
        for op in (event.op for event in events)
        if has_choices(op) or isinstance(op, graph.InputOp | graph.OutputOp)
        for value in op.results or op.operands
    ]
    parts = [part for part in (*parts, max(working, key=lambda part: part[2])) if part[2]]
    needed, available = int(sum(size for _, _, size in parts)), tiles * max(capacity_of(context) - RUNTIME_BYTES, 0)
    if needed > available:
        largest = sorted(parts, key=lambda part: -part[2])
        buffers = [
            Buffer(name, name, role, UNPLACED, int(-(-size // tiles)), np.arange(tiles)) for name, role, size in largest
        ]
        names = ", ".join(
            f"{'the weights' if role == 'weight' else 'the result'} of '{name}' ({size:,.0f} bytes)"
            for name, role, size in largest[:3]
        )
        raise OutOfMemoryError(
            f"out of memory: the graph needs at least {needed:,} bytes, and {available:,} are available on {tiles} "
            f"tile{'s' * (tiles > 1)}\nlargest: {names}\ntry more --tiles, smaller --dim sizes, --precision f8 or a "
            "larger --memory-budget; 'ipu fit --largest DIM' finds a size that fits",
            buffers,
            [largest[0][0]],
            tiles,
            largest[0][0],
        )


def pins_of(module: ModuleOp, context: PassContext) -> Plans:
    """What is already in the IR, then the plan file, then the pins, each laid over the last."""
    settings = context.settings
    pins: Plans = {op: op.plan for op in graph.graph_ops(module) if op.plan}
    for more in (load_plans(settings.plan, module, settings) if settings.plan else {}, read_pins(module, settings.pin)):
        pins.update({op: {**pins.get(op, {}), **plan} for op, plan in more.items()})
    return pins


def _all_pinned(program: Program, pins: Plans) -> bool:
    try:
        return all(is_complete(event.op, pins.get(event.op, {})) for event in program.events)
    except PlanError:
        return True  # The search reports it, with its place.


@dataclass(frozen=True)
class PlanPass(Pass):
    """Chooses a plan for every op. A plan that is already there is a pin."""

    name = "graph-plan"
    stage = "graph"
    contract = linear(visits=2, analyses=8, workspace=1 << 18, retained=1 << 17, models=("save", "explain"))
    save: str | None = None
    explain: bool = False

    def run(self, module: ModuleOp, context: PassContext) -> None:
        program, pins = program_of(module, context), pins_of(module, context)
        refuse_if_too_large(program, context)
        contest = Contest(module, program, pins, context)
        if _all_pinned(program, pins):
            search = Search(program, pins, first_goal(program, context, EFFORTS[0][0]), context)
            state = search.run()[0]
        else:
            winner = contest.run()
            search, state = winner.search, winner.state
        if self.explain:
            ops = [op for op in graph.graph_ops(module) if not isinstance(op, graph.YieldOp)]
            context.print("\n".join(f"// {line}" for line in explanation(ops, search, state, contest.finalists)))
        for event, after in zip(program.events, state.path(), strict=True):
            event.op.plan = dict(sorted(after.plan.items())) or None
        if self.save:
            save_plans(self.save, module, context.settings)
