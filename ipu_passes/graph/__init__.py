"""Passes on the graph: simplify, recover and fuse, choose precisions, and roll layers into a loop."""

PASSES = {
    "graph-merge-programs": "ipu_passes.graph.programs:MergeProgramsPass",
    "graph-canonicalise": "ipu_passes.graph.canonicalise:CanonicalisePass",
    "graph-cse": "ipu_passes.graph.cleanup:CsePass",
    "graph-dce": "ipu_passes.graph.cleanup:DcePass",
    "graph-recover-gelu": "ipu_passes.graph.recover_gelu:RecoverGeluPass",
    "graph-recover-norms": "ipu_passes.graph.recover_norms:RecoverNormsPass",
    "graph-recover-attention": "ipu_passes.graph.recover_attention:RecoverAttentionPass",
    "graph-label": "ipu_passes.graph.label:LabelPass",
    "graph-fold-query-scale": "ipu_passes.graph.fold_query_scale:FoldQueryScalePass",
    "graph-pad-heads": "ipu_passes.graph.pad_heads:PadHeadsPass",
    "graph-merge-qkv": "ipu_passes.graph.merge_qkv:MergeQkvPass",
    "graph-calibrate-f16": "ipu_passes.graph.calibrate_f16:CalibrateF16Pass",
    "graph-precision": "ipu_passes.graph.precision:PrecisionPass",
    "graph-roll-layers": "ipu_passes.graph.roll_layers:RollLayersPass",
    "graph-calibrate": "ipu_passes.graph.calibrate:CalibratePass",
}
