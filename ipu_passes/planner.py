"""Joins the planner, which only searches, to the pipeline that comes before and after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ipu_dialects import graph, low, target
from ipu_dialects.settings import SETTINGS, settings
from ipu_passes.graph.calibrate import CalibratePass, f8_products
from ipu_passes.manager.manager import PassManager, PipelineStep
from ipu_passes.memory.usage import tile_bytes
from ipu_passes.pipelines import Named, expand
from ipu_passes.planning.fit import Fit, available_bytes, miss
from ipu_passes.planning.plan import PlanPass
from ipu_passes.target.linker import link
from ipu_passes.target.prediction import predict_ops
from ipu_passes.target.programs import programs_of
from ipu_target.memory_map import OutOfMemoryError


@dataclass(frozen=True)
class GraphPlanPass(PlanPass):
    """Chooses a plan for every op. A plan that is already there is a pin."""

    def finish(self) -> Sequence[PipelineStep]:
        return [Named("compile", {}, after=f"graph-to-mid/{self.name}")]


def estimate_fit(module: ModuleOp, manager: PassManager, options: dict[str, Any]) -> Fit:
    """Compiles a graph up to the target dialect, for which no weight is needed. The cycles are its first program's.

    Calibration would read the weights, so it is skipped, and every product that may be f8 is taken as f8.
    """
    steps = expand([Named("graph-optimise", {name: options[name] for name in options.keys() - {"calibrate"}})], module)
    manager.run(module, [step for step in steps if not isinstance(step, CalibratePass)])
    chosen, rest = settings(module), {name: value for name, value in options.items() if name not in SETTINGS}
    for op in f8_products(graph.graph_ops(module), chosen.precision):
        op.scales = op.scales or dict.fromkeys(op.scale_names, 0)
    last = [step.name for step in steps if isinstance(step, ModulePass)][-1]
    try:
        manager.run(module, [Named("compile", rest, after=f"graph-to-mid/{last}")])
    except OutOfMemoryError as error:
        return miss(error, chosen)
    function = low.main_function(module)
    body = function.body.block
    buffers = [op.entry() for op in body.ops if isinstance(op, target.BufferOp)]
    first = predict_ops(next(iter(programs_of(body).values()), body.ops), chosen, target.VERSION)
    return Fit(int(tile_bytes(link(function, chosen).image, buffers).max()), available_bytes(chosen), first.cycles)
