"""Passes that bring upstream MLIR to a graph: functions, `scf.for` and StableHLO."""

PASSES = {
    "inline": "ipu_passes.functions:InlinePass",
    "stablehlo-to-graph": "ipu_passes.stablehlo.to_graph:StablehloToGraphPass",
    "func-to-graph": "ipu_passes.functions:FuncToGraphPass",
}
