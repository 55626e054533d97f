"""From low to package bytes: placement, scheduling, encoding, linking and the prediction of cycles. Internal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ipu_passes.manager import Pass
    from ipu_passes.options import Options

PASSES = {
    "low-place": "ipu_passes.target.place:PlacePass",
    "low-encode": "ipu_passes.target.fitting:EncodePass",
    "target-predict": "ipu_passes.target.prediction:PredictPass",
}


def pipeline(options: "Options") -> "list[str | Pass]":
    from ipu_passes.target.fitting import EncodePass

    return ["low-check-reads", "low-place", EncodePass(snapshot=options.exchange_snapshot), "target-predict"]
