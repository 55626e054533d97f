"""Chooses a plan for every graph op, and lowers the graph to mid by following those plans. Internal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ipu_passes.manager import Pass
    from ipu_passes.options import Options

PASSES = {
    "graph-print-clusters": "ipu_passes.planning.clusters:PrintClustersPass",
    "graph-plan": "ipu_passes.planning.plan:PlanPass",
    "graph-lower": "ipu_passes.planning.lower:LowerGraphPass",
}


def pipeline(options: "Options") -> "list[str | Pass]":
    from ipu_passes.planning.plan import PlanPass

    return [PlanPass(save=options.save_plan, explain=options.explain), "graph-lower"]
