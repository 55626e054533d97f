"""Chooses a plan for every graph op, and lowers the graph to mid by following those plans. Internal."""

PASSES = {
    "graph-identify": "ipu_passes.planning.saved:IdentifyPass",
    "graph-print-clusters": "ipu_passes.planning.clusters:PrintClustersPass",
    "graph-lower-added": "ipu_passes.planning.lower:LowerAddedPass",
    "graph-lower": "ipu_passes.planning.lower:LowerGraphPass",
    "graph-take-turns": "ipu_passes.planning.turns:TakeTurnsPass",
}
