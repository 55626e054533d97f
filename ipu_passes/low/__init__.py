"""Passes on the low dialect, which end mid-to-low. Internal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ipu_passes.manager import Pass
    from ipu_passes.options import Options

PASSES = {
    "low-pack-phases": "ipu_passes.low.packing:PackPhasesPass",
    "low-merge-phases": "ipu_passes.low.merging:MergePhasesPass",
    "low-check-reads": "ipu_passes.low.check_reads:CheckReadsPass",
    "print-tile": "ipu_passes.low.show_tile:PrintTilePass",
}


def pipeline(options: "Options") -> "list[str | Pass]":
    return ["low-pack-phases", "low-merge-phases"]
