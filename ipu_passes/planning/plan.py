"""The planning pass. All it does to the module is write a `plan` on each op."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ipu_device.kernels.body import STACK_BYTES
from ipu_device.runtime import HOST_CODE_BYTES
from ipu_dialects import graph
from ipu_dialects.settings import Settings
from ipu_passes.lowerings.lowering import PlanError
from ipu_passes.manager import Pass, PassContext, linear
from ipu_passes.manager.manager import PipelineStep
from ipu_passes.memory.image import AREAS_BYTES
from ipu_passes.memory.usage import LARGEST_LISTED, WINDOW_BYTES
from ipu_passes.planning.candidates import is_complete
from ipu_passes.planning.clusters import fusion_clusters
from ipu_passes.planning.explain import explanation
from ipu_passes.planning.finalists import EFFORTS, Contest, capacity_of, first_goal, write_plans
from ipu_passes.planning.pins import Plans, read_pins
from ipu_passes.planning.program import Program, label_of, program_of
from ipu_passes.planning.saved import load_plans, save_plans
from ipu_passes.planning.search import Search, weight_bytes
from ipu_passes.planning.stepping import has_choices
from ipu_target.holdings import holdings, main_cause
from ipu_target.memory_map import UNPLACED, Buffer, OutOfMemoryError, Shortfall, describe_limit
from ipu_target.numbers import itemsize

RUNTIME_BYTES = HOST_CODE_BYTES + AREAS_BYTES + STACK_BYTES
"""Host code, runtime state and stacks: the least that a tile cannot give to tensors."""


def _tensor_bytes(value: SSAValue) -> int:
    return graph.size_of(value) * itemsize(graph.dtype_of(value))


def _least_needs(program: Program) -> list[Buffer]:
    """The weights and the largest result, each spread evenly over all tiles. The largest comes first."""
    tiles, ops = program.machine.tiles, [event.op for event in program.events]

    def spread(op: Operation, role: str, size: float) -> Buffer:
        name = label_of(op)
        return Buffer(name, name, role, UNPLACED, math.ceil(size / tiles), np.arange(tiles))

    stored = [op for op in ops if has_choices(op) or isinstance(op, graph.InputOp | graph.OutputOp)]
    sizes = [(op, _tensor_bytes(value)) for op in stored for value in op.results or op.operands]
    op, size = max(sizes, key=lambda entry: entry[1], default=(ops[0], 0))
    weights = [spread(op, "weight", size) for op, size in zip(ops, weight_bytes(program), strict=True) if size]
    return sorted([*weights, spread(op, "temporary", size)], key=lambda buffer: -buffer.size)


def _with_runtime(tensors: list[Buffer], tiles: int) -> tuple[list[Buffer], int]:
    """A memory map of two steps, and the fuller one. The host loads through its window, and then the result is made."""
    everywhere = np.arange(tiles)
    runtime = Buffer("host code and stacks", "", "runtime", UNPLACED, RUNTIME_BYTES, everywhere)
    window = Buffer("host window", "", "runtime", UNPLACED, WINDOW_BYTES, everywhere, 0, 0)
    result = next(replace(buffer, first_step=1) for buffer in tensors if buffer.role == "temporary")
    weights = [buffer for buffer in tensors if buffer.role == "weight"]
    return [*weights, result, runtime, window], int(result.size > window.size)


def remedies(settings: Settings) -> str:
    options = {
        "more --tiles": settings.tiles < settings.target.tiles,
        "a larger --memory-budget": settings.memory_budget is not None,
        "--precision f8": settings.precision != "f8" and "f8" in settings.target.formats,
        "smaller --dim sizes, which 'ipu fit --largest DIM' finds": True,
    }
    return ", or ".join(option for option, helps in options.items() if helps)


def refuse_if_too_large(program: Program, context: PassContext) -> None:
    """No plan can help if the weights and the largest tensor exceed the chip."""
    tiles, buffers = program.machine.tiles, _least_needs(program)
    needed = tiles * sum(buffer.size for buffer in buffers)
    if needed <= (available := tiles * max(capacity_of(context) - RUNTIME_BYTES, 0)):
        return
    buffers, step = _with_runtime(buffers, tiles)
    held, (limit, limit_text) = holdings(buffers, 0, step), describe_limit(context.settings.memory_budget)
    caveat = (
        "these figures are lower bounds, as planning and placement never ran: the weights of each op and the largest "
        "result are spread evenly over the tiles, and no kernel is counted"
    )
    shortfall = Shortfall(context.settings.memory_budget, (0, step), main_cause(held, limit), caveat)
    least = RUNTIME_BYTES + WINDOW_BYTES
    advice = f"a --memory-budget well above {least:,} bytes" if limit < least else remedies(context.settings)
    lines = [
        f"out of memory: the graph needs at least {needed:,} bytes, and {available:,} are available on {tiles} tile(s)",
        f"each tile needs at least {sum(holding.size for holding in held):,} bytes, against {limit_text}",
        f"cause: {shortfall.cause}",
        *(f"{holding.size:>11,}  {holding}" for holding in held[:LARGEST_LISTED]),
        f"note: {caveat}",
        f"try: {advice}",
    ]
    raise OutOfMemoryError("\n".join(lines), buffers, ["", ""], tiles, shortfall=shortfall)


def pins_of(module: ModuleOp, context: PassContext, saved: Plans | None = None) -> Plans:
    """What is already in the IR, then any saved plans, then the pins, each laid over the last."""
    pins: Plans = {op: op.plan for op in graph.graph_ops(module) if op.plan}
    for more in (saved or {}, read_pins(module, context.settings.pin)):
        pins.update({op: {**pins.get(op, {}), **plan} for op, plan in more.items()})
    return pins


def followed_pins(module: ModuleOp, program: Program, context: PassContext) -> Plans:
    """The pins, with as much of the plan file as can still be followed. Warns of what is left to plan."""
    if not (path := context.settings.plan):
        return pins_of(module, context)
    saved = load_plans(path, module, context.settings)
    pins, own = pins_of(module, context, saved.plans), pins_of(module, context)
    goal = first_goal(program, context, EFFORTS[0][0])
    search = Search(program, pins, goal, context, {op: own.get(op, {}) for op in saved.plans})
    search.run()
    left = [label_of(e.op) for e in program.events if not is_complete(e.op, pins.get(e.op, {}))]
    if search.given_up or not saved.is_exact:
        why = search.given_up[0] if search.given_up else "the optimised graph has changed since it was saved"
        rest = f"{len(left)} will be planned afresh: {', '.join(left[:8])}{', ...' if len(left) > 8 else ''}"
        count = len(saved.plans) - len(search.given_up)
        done = f"{count} op(s) follow it by label, and {rest if left else 'none is left to plan'}"
        context.warn(module, f"{path}: {why}; {done}. --save-plan writes a current plan")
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
    preserves = (fusion_clusters,)
    save: str | None = None
    explain: bool = False

    @abstractmethod
    def finish(self) -> Sequence[PipelineStep]:
        """What takes a trial on to target IR, if the pipeline that is running stops short of that."""

    def run(self, module: ModuleOp, context: PassContext) -> None:
        program = program_of(module, context)
        refuse_if_too_large(program, context)
        pins = followed_pins(module, program, context)
        contest = Contest(module, program, pins, context, self.finish(), wants_proof=self.explain or bool(self.save))
        if _all_pinned(program, pins):
            search = Search(program, pins, first_goal(program, context, EFFORTS[0][0]), context)
            state = search.run()[0]
        else:
            winner = contest.run()
            search, state = winner.search, winner.state
        if self.explain:
            ops = [op for op in graph.graph_ops(module) if not isinstance(op, graph.YieldOp)]
            context.print("\n".join(f"// {line}" for line in explanation(ops, search, state, contest.finalists)))
        write_plans([event.op for event in program.events], state)
        if self.save and not context.is_trial:
            save_plans(self.save, module, context.settings)
