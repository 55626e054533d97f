"""Joins the planner, which only searches, to the pipeline that comes before and after it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ipu_dialects import graph
from ipu_dialects.settings import settings
from ipu_passes.graph.calibrate import CalibratePass, f8_products
from ipu_passes.manager.manager import PassManager, PipelineStep
from ipu_passes.pipelines import Named, expand
from ipu_passes.planning.fit import Fit, FitPass
from ipu_passes.planning.plan import PlanPass


@dataclass(frozen=True)
class GraphPlanPass(PlanPass):
    """Chooses a plan for every op. A plan that is already there is a pin."""

    def finish(self) -> Sequence[PipelineStep]:
        return [Named("compile", {}, after=f"graph-to-mid/{self.name}")]


def estimate_fit(module: ModuleOp, manager: PassManager, options: dict[str, Any]) -> Fit:
    """Skips calibration, which would read the weights, and takes every product that may be f8 as f8."""
    steps = expand([Named("graph-to-mid", options)], module)
    before_planning = itertools.takewhile(lambda step: not isinstance(step, PlanPass), steps)
    manager.run(module, [step for step in before_planning if not isinstance(step, CalibratePass)])
    for op in f8_products(graph.graph_ops(module), settings(module).precision):
        op.scales = op.scales or dict.fromkeys(op.scale_names, 0)
    manager.run(module, [FitPass()])
    return manager.results["fit"]
