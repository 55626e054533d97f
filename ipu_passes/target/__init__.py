"""From low to package bytes: placement, scheduling, encoding, linking and the prediction of cycles. Internal."""

PASSES = {
    "low-place": "ipu_passes.target.place:PlacePass",
    "low-encode": "ipu_passes.target.fitting:EncodePass",
    "target-predict": "ipu_passes.target.prediction:PredictPass",
}
