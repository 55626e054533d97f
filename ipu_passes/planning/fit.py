"""Whether a model fits, from its shapes alone: a plain plan priced by formula, with no weights, addresses or rows."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ipu_passes.manager import ALL, Pass, PassContext, linear
from ipu_passes.planning.finalists import EFFORTS, capacity_of, first_goal
from ipu_passes.planning.plan import RUNTIME_BYTES, followed_pins, refuse_if_too_large, remedies
from ipu_passes.planning.program import program_of
from ipu_passes.planning.search import Search
from ipu_target.memory_map import OutOfMemoryError


@dataclass(frozen=True)
class Fit:
    """Bytes are for the fullest tile. `cycles` is None where the tensors alone exceed the chip."""

    needed: int
    available: int
    cycles: int | None
    remedies: str

    @property
    def fits(self) -> bool:
        return self.cycles is not None and self.needed <= self.available


@dataclass(frozen=True)
class FitPass(Pass):
    """Leaves an estimate of a plain plan's memory and cycles in the results, under `fit`."""

    name = "graph-fit"
    stage = "graph"
    contract = linear(visits=2, analyses=8, workspace=1 << 18, retained=1 << 17)
    preserves = ALL

    def run(self, module: ModuleOp, context: PassContext) -> None:
        program = program_of(module, context)
        try:
            refuse_if_too_large(program, context)
        except OutOfMemoryError as error:
            needed = RUNTIME_BYTES + sum(buffer.size for buffer in error.buffers)
            context.results["fit"] = Fit(needed, capacity_of(context), None, remedies(context.settings))
            return
        goal = first_goal(program, context, EFFORTS[0][0])
        state = Search(program, followed_pins(module, program, context), goal, context).run()[0]
        context.results["fit"] = Fit(state.tile_bytes, goal.capacity, round(state.cycles), remedies(context.settings))
