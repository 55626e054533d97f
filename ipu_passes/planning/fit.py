"""Whether a model fits, from its shapes alone: a plain plan priced by formula, with no weights, addresses or rows."""

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ipu_dialects import graph
from ipu_dialects.settings import settings
from ipu_passes.configure import ConfigurePass
from ipu_passes.graph.calibrate import CalibratePass, f8_products
from ipu_passes.manager import ALL, Pass, PassContext, PassManager, linear
from ipu_passes.options import options_for
from ipu_passes.pipelines import passes_of
from ipu_passes.planning.finalists import EFFORTS, capacity_of, first_goal
from ipu_passes.planning.plan import RUNTIME_BYTES, pins_of, refuse_if_too_large, remedies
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
class _FitPass(Pass):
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
        state = Search(program, pins_of(module, context), goal, context).run()[0]
        context.results["fit"] = Fit(state.tile_bytes, goal.capacity, round(state.cycles), remedies(context.settings))


def estimate_fit(module: ModuleOp, manager: PassManager, options: dict[str, Any]) -> Fit:
    """Skips calibration, which would read the weights, and takes every product that may be f8 as f8."""
    passes = passes_of(("graph", "legalise"), options_for(module, options))
    manager.run(
        module, [ConfigurePass(tuple(options.items())), *(p for p in passes if not isinstance(p, CalibratePass))]
    )
    for op in f8_products(graph.graph_ops(module), settings(module).precision):
        op.scales = op.scales or dict.fromkeys(op.scale_names, 0)
    manager.run(module, [_FitPass()])
    return manager.results["fit"]
