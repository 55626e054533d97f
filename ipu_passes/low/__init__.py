"""Passes on the low dialect, which end mid-to-low. Internal."""

PASSES = {
    "low-pack-phases": "ipu_passes.low.packing:PackPhasesPass",
    "low-forward-copies": "ipu_passes.low.forwarding:ForwardCopiesPass",
    "low-merge-phases": "ipu_passes.low.merging:MergePhasesPass",
    "low-check-reads": "ipu_passes.low.check_reads:CheckReadsPass",
    "print-tile": "ipu_passes.low.show_tile:PrintTilePass",
}
