"""Passes on mid: clean-up, the chain of analyses from schedule to kernel outlines, and the lowering to low."""

PASSES = {
    "mid-canonicalise": "ipu_passes.mid.cleanup:CanonicalisePass",
    "mid-cse": "ipu_passes.mid.cleanup:CsePass",
    "mid-dce": "ipu_passes.mid.cleanup:DcePass",
    "mid-spread-parameters": "ipu_passes.mid.spread_parameters:SpreadParametersPass",
    "mid-print-schedule": "ipu_passes.mid.printing:PrintSchedulePass",
    "mid-print-buffers": "ipu_passes.mid.printing:PrintBuffersPass",
    "mid-print-layouts": "ipu_passes.mid.printing:PrintLayoutsPass",
    "mid-print-outlines": "ipu_passes.mid.printing:PrintOutlinesPass",
    "mid-write-records": "ipu_passes.mid.records:WriteRecordsPass",
    "mid-outline-kernels": "ipu_passes.mid.outline_kernels:OutlineKernelsPass",
    "mid-snapshot-state": "ipu_passes.mid.snapshots:SnapshotStatePass",
    "mid-bufferize": "ipu_passes.mid.bufferize:BufferizePass",
    "mid-call-kernels": "ipu_passes.mid.call_kernels:CallKernelsPass",
    "mid-expand-moves": "ipu_passes.mid.expand_moves:ExpandMovesPass",
}
