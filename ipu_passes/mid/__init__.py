"""Passes on mid: clean-up, the chain of analyses from schedule to kernel outlines, and the lowering to low."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ipu_passes.manager import Pass
    from ipu_passes.options import Options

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
    "mid-lower": "ipu_passes.mid.lower:LowerMidPass",
}


def pipeline(options: "Options") -> "list[str | Pass]":
    from ipu_passes.mid.records import WriteRecordsPass

    records = [WriteRecordsPass(options.records)] if options.records else []
    return ["mid-canonicalise", "mid-cse", "mid-spread-parameters", *records, "mid-lower"]
